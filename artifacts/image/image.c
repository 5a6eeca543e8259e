#include "artifacts/image/image.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"

/* Reproducible builds say 1970, or 1980 for the sake of zip. */
#define EARLIEST_TRUE_DATE "1981"

enum {
    MAX_VARIABLE_BYTES = 128 * 1024, /* the kernel's limit for one variable */
};

void image_free(struct image *image)
{
    buffer_free(&image->environment);
    *image = (struct image){0};
}

bool image_has_digest(const struct image *image, const struct digest *digest)
{
    return digest_equal(&image->digest, digest) || digest_equal(&image->id, digest);
}

bool image_is_called(const struct image *image, const char *text)
{
    struct error ignored;
    struct image_name given;
    struct image_name own;
    bool bare = image_digest_parse(text, &given.digest);
    if (!bare && (image_name_parse(text, &given, &ignored) < 0 ||
                  image_name_parse(image->name, &own, &ignored) < 0 ||
                  !image_name_same_repository(&given, &own)))
        return false;
    /* A digest stands for an image under any of its tags. */
    if (bare || given.has_digest)
        return image_has_digest(image, &given.digest);
    return strcmp(given.text, own.text) == 0;
}

uint64_t image_age_ms(const struct image *image)
{
    return clock_ms_since(&image->built);
}

int image_configure(struct image *image, const json_t *variables, const char *created,
                    struct error *err)
{
    struct timestamp now = clock_now();
    if (!clock_parse_date(created, &image->built) || strcmp(image->built.text, now.text) > 0 ||
        strcmp(image->built.text, EARLIEST_TRUE_DATE) < 0)
        image->built = now;

    if (json_array_size(variables) > IMAGE_MAX_VARIABLES)
        return error_set(err, ERROR_INVALID, "its Env has more than %d variables",
                         IMAGE_MAX_VARIABLES);
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i)) ?: "";
        /* Docker writes a bare name for a variable that is not set. */
        if (variable[0] != '=' && strchr(variable, '='))
            buffer_append_item(&image->environment, variable);
    }
    if (image->environment.size > MAX_VARIABLE_BYTES)
        return error_set(err, ERROR_INVALID, "its Env has more than %d bytes", MAX_VARIABLE_BYTES);
    return buffer_check(&image->environment, err);
}

json_t *image_to_resource(const struct image *image)
{
    json_t *notes = json_pack("{sb ss so ss}", "pinned", true, "name", image->name, "id",
                              value_from_digest(&image->id), "built", image->built.text);
    if (image->has_tree)
        value_set(&notes, "tree", value_from_digest(&image->tree));
    if (entry_link_is_set(&image->source))
        value_set(&notes, "from", statement_link(&image->source));
    return json_pack("{ss ss+ so so}", "name", "image", "uri", STATEMENT_IMAGE_PREFIX, image->name,
                     "digest", value_from_digest(&image->digest), "annotations", notes);
}

bool image_from_resource(const json_t *resource, struct image *image)
{
    const json_t *notes = json_object_get(resource, "annotations");
    snprintf(image->name, sizeof image->name, "%s", value_text(notes, "name"));
    snprintf(image->built.text, sizeof image->built.text, "%s", value_text(notes, "built"));
    image->has_tree = value_to_digest(json_object_get(notes, "tree"), &image->tree);
    const json_t *source = json_object_get(notes, "from");
    return image->name[0] && (!source || statement_read_link(source, &image->source)) &&
           value_to_digest(json_object_get(notes, "id"), &image->id) &&
           value_to_digest(json_object_get(resource, "digest"), &image->digest);
}

int image_to_pin(struct store *store, const struct image *image, json_t **pin, struct error *err)
{
    json_auto_t *variables = value_from_items(&image->environment);
    *pin = image_to_resource(image);
    if (value_spill(store, &variables, err) < 0)
        return -1;
    return json_object_set(json_object_get(*pin, "annotations"), "env", variables) < 0
               ? error_memory(err)
               : 0;
}

int image_from_pin(struct store *store, const json_t *pin, struct image *image, struct error *err)
{
    struct image named = {0};
    json_t *list = json_object_get(json_object_get(pin, "annotations"), "env");
    json_auto_t *variables = NULL;
    if (!image_from_resource(pin, &named) || !named.has_tree || !list)
        return 0;
    *image = named;
    if (value_unspill(store, list, &variables, err) < 0)
        return error_wrap(err, "the variables of %s", image->name);
    for (size_t i = 0; i < json_array_size(variables); i++) {
        if (!value_to_bytes(json_array_get(variables, i), &image->environment))
            return error_set(err, ERROR_DAMAGED, "the variables of %s are malformed", image->name);
        buffer_append_item(&image->environment, "");
    }
    return buffer_check(&image->environment, err) < 0 ? -1 : 1;
}
