#include "artifacts/log/imports.h"

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/statement.h"

void imports_free(struct imports *imports)
{
    digest_set_free(&imports->added);
    digest_set_free(&imports->brought);
    digest_set_free(&imports->omitted);
}

int imports_describe(struct store *store, struct entry *import, const struct buffer *links,
                     const struct buffer *omitted, struct error *err)
{
    json_auto_t *list = json_array();
    BUFFER_EACH (const struct entry_link, link, links)
        value_push(&list, statement_link(link));
    struct object digests;
    if (buffer_check(links, err) < 0 || value_spill(store, &list, err) < 0 ||
        object_put(store, omitted->data, omitted->size, &digests, err) < 0)
        return -1;
    value_set(&import->request, "entries", TAKE(list));
    value_set(&import->request, "omitted", value_from_digest(&digests.digest));
    return import->request ? 0 : error_memory(err);
}

static int malformed(const struct entry *import, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "%s is not the import that it is filed as",
                     import->self.id);
}

int imports_list(struct store *store, const struct entry *import, struct buffer *links,
                 struct error *err)
{
    json_auto_t *list = NULL;
    if (import->kind != ENTRY_IMPORT)
        return malformed(import, err);
    if (entry_list(store, import, "entries", &list, err) < 0)
        return error_wrap(err, "the list of %s", import->self.id);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct entry_link link = {0};
        if (!statement_read_link(json_array_get(list, i), &link))
            return malformed(import, err);
        buffer_append(links, &link, sizeof link);
    }
    return buffer_check(links, err);
}

int imports_collect(struct store *store, const struct entry *import, struct digest_set *read,
                    struct digest_set *brought, struct error *err)
{
    struct digest omitted;
    struct digest entries;
    if (import->kind != ENTRY_IMPORT ||
        !value_to_digest(json_object_get(import->request, "omitted"), &omitted))
        return malformed(import, err);
    int fresh = digest_set_add(read, &omitted, err);
    if (fresh < 0 || (fresh && object_read(store, &omitted, NULL, err) < 0))
        return error_wrap(err, "the list of %s", import->self.id);

    OWNED_BUFFER links = {0};
    bool stored = value_to_digest(json_object_get(import->request, "entries"), &entries);
    fresh = stored ? digest_set_add(read, &entries, err) : 1;
    if (fresh < 0 || (fresh && imports_list(store, import, &links, err) < 0))
        return -1;
    BUFFER_EACH (const struct entry_link, link, &links)
        if (digest_set_add(brought, &link->digest, err) < 0)
            return -1;
    return 0;
}

static int add_pair(struct digest_set *set, const struct entry *import, const struct digest *digest,
                    struct error *err)
{
    struct digest pair = digest_pair(&import->self.digest, digest);
    return digest_set_add(set, &pair, err) < 0 ? -1 : 1;
}

static int add_omitted(struct imports *imports, struct store *store, const struct entry *import,
                       struct error *err)
{
    OWNED_READER *reader = NULL;
    struct digest digest;
    if (!value_to_digest(json_object_get(import->request, "omitted"), &digest))
        return malformed(import, err);
    int more = object_open(store, &digest, &reader, err) < 0 ? -1 : 1;
    while (more > 0 && (more = object_take(reader, &digest, sizeof digest, err)) > 0)
        more = add_pair(&imports->omitted, import, &digest, err);
    return more < 0 ? error_wrap(err, "the list of %s", import->self.id) : 0;
}

int imports_add(struct imports *imports, struct store *store, const struct entry *import,
                struct error *err)
{
    OWNED_BUFFER links = {0};
    if (imports_list(store, import, &links, err) < 0 ||
        add_omitted(imports, store, import, err) < 0)
        return -1;
    BUFFER_EACH (const struct entry_link, link, &links)
        if (add_pair(&imports->brought, import, &link->digest, err) < 0)
            return -1;
    return digest_set_add(&imports->added, &import->self.digest, err) < 0 ? -1 : 0;
}

bool imports_has(const struct imports *imports, const struct digest *import)
{
    return digest_set_has(&imports->added, import);
}

bool imports_brought(const struct imports *imports, const struct digest *import,
                     const struct digest *entry)
{
    struct digest pair = digest_pair(import, entry);
    return digest_set_has(&imports->brought, &pair);
}

bool imports_omitted(const struct imports *imports, const struct digest *import,
                     const struct digest *content)
{
    struct digest pair = digest_pair(import, content);
    return digest_set_has(&imports->omitted, &pair);
}
