#include "broker/run/image_choice.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/image/user_home.h"
#include "artifacts/receipt/json_values.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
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
    return image_add_user_home(NULL, found.user, image, err);
}

static int find(const struct broker *broker, const struct policy *policy, const char *text,
                struct image_choice *choice, struct error *err)
{
    image_free(&choice->image);
    return choice->engine->find_image ? ask_engine(choice->engine, text, &choice->image, err)
                                      : images_find(broker, policy, text, &choice->image, err);
}

/* Finds an image that a receipt names, among the images that are here. The image then has the name
 * and the age that it has here. */
static int find_by_id(const struct broker *broker, const struct policy *policy,
                      const struct image *claimed, struct image_choice *choice, struct error *err)
{
    if ((find(broker, policy, claimed->name, choice, err) == 0 &&
         digest_equal(&choice->image.id, &claimed->id)) ||
        find(broker, policy, digest_name(&claimed->id).text, choice, err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND ? images_explain_absence(claimed, err) : -1;
}

static bool asks_for_writable_root(const struct run_request *request)
{
    return request->grants.writable_root || request->operator_grants.writable_root;
}

/* What another store's receipt says of an image is only a claim, so the image of an imported run
 * must be in this store's own list. So must the image of a replay that would pin it, because the
 * pin needs the image's variables. */
static int choose_for_replay(const struct broker *broker, const struct run_request *request,
                             const struct policy *policy, struct image_choice *choice,
                             struct error *err)
{
    const struct entry *original = request->repeats;
    struct image claimed = {0};
    if (!image_from_resource(original->image, &claimed) ||
        claimed.has_tree == (choice->engine->find_image != NULL))
        return error_set(err, ERROR_REFUSED,
                         "it had an image that this version cannot give; upgrade Outseal");
    int complete = original->imported
                       ? 0
                       : image_from_pin(broker->store, original->image, &choice->image, err);
    if (complete != 0)
        return complete < 0 ? -1 : 0;
    if (original->imported || asks_for_writable_root(request))
        return find_by_id(broker, policy, &claimed, choice, err);
    choice->image = claimed;
    return 0;
}

/* A name that was removed stands for no other image, so a caller may go on giving it. */
static int check_names_pin(const struct broker *broker, const char *text,
                           const struct image *pinned, struct error *err)
{
    OWNED_IMAGE named = {0};
    bool is_host = image_name_is_host(text);
    if (!is_host && images_find(broker, NULL, text, &named, err) < 0 &&
        err->kind != ERROR_NOT_FOUND)
        return -1;
    if (!is_host &&
        (named.name[0] ? digest_equal(&named.id, &pinned->id) : image_is_called(pinned, text)))
        return 0;
    return error_set(err, ERROR_CONFLICT,
                     "the state has changes to the image %.*s@%s, and '%s' is %s image; leave out "
                     "--image, or start a new channel",
                     (int)strcspn(pinned->name, "@"), pinned->name,
                     digest_name(&pinned->digest).text, text,
                     image_is_called(pinned, text) ? "now another" : "another");
}

static int choose_pinned(const struct broker *broker, const struct run_request *request,
                         const struct policy *policy, struct image_choice *choice,
                         struct error *err)
{
    if (choice->engine->find_image)
        return error_set(err, ERROR_INVALID,
                         "the state has changes to its image, which --engine %s cannot show; use "
                         "the default engine, or start a new channel",
                         choice->engine->name);
    if (images_find_pinned(broker, policy, choice->pin, &choice->image, err) < 0 ||
        policy_check_image(policy, &choice->image, err) < 0)
        return error_wrap(err, "the state has a root");
    return request->image ? check_names_pin(broker, request->image, &choice->image, err) : 0;
}

static int choose_host(const struct run_request *request, const struct policy *policy,
                       const struct engine *engine, struct error *err)
{
    if (engine->find_image)
        return error_set(err, ERROR_INVALID,
                         "--engine %s runs the daemon's own images; name one with --image",
                         engine->name);
    if (asks_for_writable_root(request))
        return error_set(err, ERROR_INVALID,
                         "--writable-root needs a pinned image, because changes to 'host' would "
                         "stop fitting when this system is updated; name one with --image");
    return policy_check_image(policy, NULL, err);
}

void image_choice_free(struct image_choice *choice)
{
    image_free(&choice->image);
    json_decref(TAKE(choice->pin));
}

/* A failure is ignored here, because the run meets it again when it takes its place on the
 * channel. */
void image_choice_find_pin(const struct broker *broker, const struct run_request *request,
                           struct image_choice *choice)
{
    OWNED_ENTRY parent = {0};
    struct error ignored;
    if (request->from
            ? ref_resolve(broker, request->from, &parent, &ignored) == 0
            : request->channel && channel_head(broker, request->channel, &parent, &ignored) > 0)
        choice->pin = entry_pinned_image(&parent);
}

static int check_engine(const struct run_request *request, const struct engine *engine,
                        struct error *err)
{
    if (engine->find_image && asks_for_writable_root(request))
        return error_set(err, ERROR_INVALID,
                         "--writable-root cannot work with --engine %s, whose daemon keeps the "
                         "changes out of the quota and the seal; use the default engine, after "
                         "'docker save IMAGE | outseal image import IMAGE -'",
                         engine->name);
    return 0;
}

int image_choice_make(const struct broker *broker, const struct run_request *request,
                      const struct policy *policy, struct image_choice *choice, struct error *err)
{
    const struct entry *original = request->repeats;
    const json_t *before = original ? original->execution : NULL;
    const char *text = request->image ?: request->operator_image;
    choice->runtime =
        original ? json_string_value(json_object_get(before, "runtime")) : request->runtime;
    if (engine_find(original ? value_text(before, "engine") : request->engine, &choice->engine,
                    err) < 0 ||
        check_engine(request, choice->engine, err) < 0)
        return -1;
    if (choice->pin)
        return choose_pinned(broker, request, policy, choice, err);
    if (original ? !original->image : image_name_is_host(text))
        return choose_host(request, policy, choice->engine, err);
    int result = original ? choose_for_replay(broker, request, policy, choice, err)
                          : find(broker, policy, text, choice, err);
    return result < 0 ? -1 : policy_check_image(policy, &choice->image, err);
}
