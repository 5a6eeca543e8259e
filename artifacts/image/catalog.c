#include "artifacts/image/catalog.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/signed_row.h"
#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"

const struct signed_row_kind catalog_rows = {
    .noun = "record",
    .payload_type = "urn:outseal:image",
    .list = "SELECT name FROM images ORDER BY name",
    .read = "SELECT signature, statement FROM images WHERE name = ?",
    .write = "REPLACE INTO images (name, signature, statement) VALUES (?, ?, ?)",
    .erase = "DELETE FROM images WHERE name = ? RETURNING 1",
};

int catalog_put(struct store *store, const struct image *image, struct error *err)
{
    OWNED_BUFFER payload = {0};
    json_auto_t *record =
        json_pack("{so so sI ss sb}", "image", image_to_resource(image), "env",
                  value_from_items(&image->environment), "size", (json_int_t)image->size, "fetched",
                  image->fetched.text, "pulled", image->pulled);
    if (value_dump(record, JSON_COMPACT, &payload, err) < 0 || content_flush(store, err) < 0)
        return -1;
    return signed_row_put(store, &catalog_rows, image->name, &payload, DB_DURABLE, err);
}

static int decode(const struct buffer *payload, const char *name, struct image *image,
                  struct error *err)
{
    json_auto_t *record = NULL;
    if (value_parse(buffer_text(payload), payload->size, 0, &record, NULL, err) < 0)
        return -1;
    if (!image_from_resource(json_object_get(record, "image"), image) ||
        strcmp(image->name, name) != 0)
        return error_set(err, ERROR_DAMAGED, "the record of %s is that of another image", name);
    const json_t *variables = json_object_get(record, "env");
    for (size_t i = 0; i < json_array_size(variables); i++)
        buffer_append_item(&image->environment, json_string_value(json_array_get(variables, i)));
    snprintf(image->fetched.text, sizeof image->fetched.text, "%s", value_text(record, "fetched"));
    image->size = value_number(record, "size");
    image->pulled = json_is_true(json_object_get(record, "pulled"));
    return buffer_check(&image->environment, err);
}

int catalog_get(struct store *store, const char *name, struct image *image, struct error *err)
{
    OWNED_BUFFER payload = {0};
    int found = signed_row_get(store, &catalog_rows, name, &payload, err);
    if (found == 0 || (found > 0 && decode(&payload, name, image, err) == 0))
        return found;
    return err->kind == ERROR_DAMAGED ? error_advise(err, "pull or import that image again") : -1;
}

int catalog_has(struct store *store, const char *name, const struct digest *tree, struct error *err)
{
    OWNED_IMAGE image = {0};
    int found = catalog_get(store, name, &image, err);
    return found < 0 && err->kind != ERROR_DAMAGED ? -1
                                                   : found > 0 && digest_equal(&image.tree, tree);
}

int catalog_remove(struct store *store, const char *name, struct error *err)
{
    return signed_row_remove(store, &catalog_rows, name, DB_DURABLE, err);
}

int catalog_list(struct store *store, struct buffer *names, struct error *err)
{
    return signed_row_list(store->db, &catalog_rows, names, err);
}
