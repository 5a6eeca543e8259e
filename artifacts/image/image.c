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
    return json_pack("{ss ss+ so so}", "name", "image", "uri", STATEMENT_IMAGE_PREFIX, image->name,
                     "digest", value_from_digest(&image->digest), "annotations", notes);
}

bool image_from_resource(const json_t *resource, struct image *image)
{
    const json_t *notes = json_object_get(resource, "annotations");
    snprintf(image->name, sizeof image->name, "%s", value_text(notes, "name"));
    snprintf(image->built.text, sizeof image->built.text, "%s", value_text(notes, "built"));
    image->has_tree = value_to_digest(json_object_get(notes, "tree"), &image->tree);
    return image->name[0] && value_to_digest(json_object_get(notes, "id"), &image->id) &&
           value_to_digest(json_object_get(resource, "digest"), &image->digest);
}
