#include "broker/run/image_choice.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/images/images.h"

static int ask_engine(const struct engine *engine, const char *text, struct image *image,
                      struct error *err)
{
    struct image_name name = {0};
    struct engine_image found = {0};
    if (image_digest_parse(text, &image->id))
        snprintf(name.text, sizeof name.text, "%s", digest_name(&image->id).text);
    else if (image_name_parse(text, &name, err) < 0)
        return -1;
    if (engine->find_image(name.text, &found, err) < 0)
        return -1;
    json_auto_t *variables = found.variables;
    if (!image_digest_parse(found.id, &image->id))
        return error_set(err, ERROR_REFUSED, "the daemon gives %s no SHA-256 id", name.text);
    memcpy(image->name, name.text, sizeof image->name);
    image->digest = name.has_digest ? name.digest : image->id;
    if (image_configure(image, variables, found.created, err) < 0)
        return error_wrap(err, "%s", name.text);
    return 0;
}

static int find(const struct broker *broker, const struct policy *policy, const char *text,
                struct image_choice *choice, struct error *err)
{
    image_free(&choice->image);
    return choice->engine->find_image ? ask_engine(choice->engine, text, &choice->image, err)
                                      : images_find(broker, policy, text, &choice->image, err);
}

/* Finds the image for a replay. What another store's receipt says of an image is only a claim, so
 * the image of an imported run must be in this store's own list. It then has the name and the age
 * that it has here. */
static int find_again(const struct broker *broker, const struct policy *policy,
                      const struct entry *original, struct image_choice *choice, struct error *err)
{
    struct image claimed = {0};
    if (!image_from_resource(original->image, &claimed) ||
        claimed.has_tree == (choice->engine->find_image != NULL))
        return error_set(err, ERROR_REFUSED,
                         "it had an image that this version cannot give; upgrade Outseal");
    if (!original->imported) {
        choice->image = claimed;
        return 0;
    }
    if ((find(broker, policy, claimed.name, choice, err) == 0 &&
         digest_equal(&choice->image.id, &claimed.id)) ||
        find(broker, policy, digest_name(&claimed.id).text, choice, err) == 0)
        return 0;
    if (err->kind != ERROR_NOT_FOUND)
        return -1;
    error_record(err, ERROR_NOT_FOUND, "its image %s, with the id %s, is not here", claimed.name,
                 digest_name(&claimed.id).text);
    if (digest_equal(&claimed.digest, &claimed.id))
        return error_advise(err, "get it from whoever made the run");
    return error_advise(err, "pull %.*s@%s", (int)strcspn(claimed.name, "@"), claimed.name,
                        digest_name(&claimed.digest).text);
}

int image_choice_make(const struct broker *broker, const struct run_request *request,
                      const struct policy *policy, struct image_choice *choice, struct error *err)
{
    const struct entry *original = request->repeats;
    const json_t *before = original ? original->execution : NULL;
    choice->runtime =
        original ? json_string_value(json_object_get(before, "runtime")) : request->runtime;
    if (engine_find(original ? value_text(before, "engine") : request->engine, &choice->engine,
                    err) < 0)
        return -1;
    const struct engine *engine = choice->engine;
    if (original ? !original->image : image_name_is_host(request->image)) {
        if (engine->find_image)
            return error_set(err, ERROR_INVALID,
                             "--engine %s runs the daemon's own images; name one with --image",
                             engine->name);
        return policy_check_image(policy, NULL, err);
    }
    int result = original ? find_again(broker, policy, original, choice, err)
                          : find(broker, policy, request->image, choice, err);
    return result < 0 ? -1 : policy_check_image(policy, &choice->image, err);
}
