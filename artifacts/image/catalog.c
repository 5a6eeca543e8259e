#include "artifacts/image/catalog.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/content.h"
#include "artifacts/memo.h"
#include "artifacts/store_private.h"
#include "artifacts/value.h"

static const struct memo_kind images = {
    .noun = "record",
    .payload_type = "urn:outseal:image",
    .list = "SELECT name FROM images ORDER BY name",
    .read = "SELECT signature, statement FROM images WHERE name = ?",
    .write = "REPLACE INTO images (name, signature, statement) VALUES (?, ?, ?)",
};

struct access {
    struct store *store;
    const char *name;
    struct buffer *payload;
    int found;
};

static int insert(void *context, struct error *err)
{
    const struct access *access = context;
    const struct signing_key *key;
    if (store_key(access->store, &key, err) < 0)
        return -1;
    return memo_write(access->store->db, &images, access->name, access->payload, key, err);
}

int catalog_put(struct store *store, const struct image *image, struct error *err)
{
    OWNED_BUFFER payload = {0};
    json_auto_t *record =
        json_pack("{so so sI ss sb}", "image", image_to_resource(image), "env",
                  value_from_items(&image->environment), "size", (json_int_t)image->size, "fetched",
                  image->fetched.text, "pulled", image->pulled);
    if (value_dump(record, JSON_COMPACT, &payload, err) < 0 || content_flush(store, err) < 0)
        return -1;
    return db_transaction(store->db, DB_DURABLE, insert,
                          &(struct access){store, image->name, .payload = &payload}, err);
}

/* Under a snapshot, so that the key is that of the row even while it is being rotated. */
static int fetch(void *context, struct error *err)
{
    struct access *access = context;
    const struct signing_key *key;
    if (store_key(access->store, &key, err) < 0)
        return -1;
    access->found = memo_read(access->store->db, &images, access->name, key, access->payload, err);
    return access->found < 0 ? -1 : 0;
}

static int decode(const struct buffer *payload, const char *name, struct image *image,
                  struct error *err)
{
    json_auto_t *record = json_loadb(buffer_text(payload), payload->size, 0, NULL);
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
    struct access access = {store, name, .payload = &payload};
    if (db_transaction(store->db, DB_SNAPSHOT, fetch, &access, err) == 0 &&
        (!access.found || decode(&payload, name, image, err) == 0))
        return access.found;
    return err->kind == ERROR_DAMAGED ? error_advise(err, "pull or import that image again") : -1;
}

static int erase(void *context, struct error *err)
{
    struct access *access = context;
    OWNED_ROW *row = NULL;
    access->found = db_query(access->store->db, &row, err,
                             "DELETE FROM images WHERE name = ? RETURNING 1", "t", access->name);
    return access->found < 0 ? -1 : 0;
}

int catalog_remove(struct store *store, const char *name, struct error *err)
{
    struct access access = {store, .name = name};
    return db_transaction(store->db, DB_DURABLE, erase, &access, err) < 0 ? -1 : access.found;
}

int catalog_list(struct store *store, struct buffer *names, struct error *err)
{
    return memo_list(store->db, &images, names, err);
}

int catalog_hand_over(struct store *store, const struct signing_key *from,
                      const struct signing_key *to, struct error *err)
{
    return memo_hand_over(store->db, &images, from, to, err);
}
