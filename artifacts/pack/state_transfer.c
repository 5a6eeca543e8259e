#include "artifacts/pack/state_transfer.h"

#include <string.h>

#include "artifacts/tree/tree.h"

void transfer_set_free(struct transfer_set *transfer_set)
{
    digest_set_free(&transfer_set->digests);
    buffer_free(&transfer_set->objects);
}

static const struct object *find(const struct transfer_set *transfer_set,
                                 const struct digest *digest)
{
    ssize_t number = digest_set_find(&transfer_set->digests, digest);
    return number < 0 ? NULL : (const struct object *)transfer_set->objects.data + number;
}

static int note(struct transfer_set *transfer_set, const struct object *object, struct error *err)
{
    ssize_t number = digest_set_find_or_add(&transfer_set->digests, &object->digest,
                                            &transfer_set->objects, sizeof *object, err);
    if (number >= 0)
        ((struct object *)transfer_set->objects.data)[number] = *object;
    return number < 0 ? -1 : 0;
}

int transfer_set_add_object(struct transfer_set *transfer_set, struct store *store,
                            const struct digest *digest, struct error *err)
{
    OWNED_READER *reader = NULL;
    if (object_open(store, digest, &reader, err) < 0)
        return -1;
    transfer_set->usage.bytes += object_left(reader);
    return note(transfer_set, &(struct object){.digest = *digest, .size = object_left(reader)},
                err);
}

struct set_addition {
    struct transfer_set *set;
    struct store *store;
    struct tree_position position;
};

static int add_node(void *context, const struct tree_entry *folder, struct tree *node,
                    struct error *err)
{
    struct set_addition *job = context;
    if (tree_load(job->store, &folder->digest, node, err) < 0 ||
        note(job->set, &(struct object){.digest = folder->digest, .size = node->bytes.size}, err) <
            0)
        return -1;
    /* An inbox holds states, one level down. */
    if ((job->set->usage.entries += node->count) > PACK_MAX_MEMBERS ||
        job->position.depth > DIR_MAX_DEPTH + 1)
        return dir_too_large(err);
    return 1;
}

static int add_leaf(void *context, const struct tree_entry *entry, struct error *err)
{
    struct transfer_set *set = ((struct set_addition *)context)->set;
    set->usage.bytes += entry->type == NODE_LINK ? strlen(entry->target) : entry->size;
    return entry->type == NODE_FILE
               ? note(set, &(struct object){.digest = entry->digest, .size = entry->size}, err)
               : 0;
}

/* The walk enters a folder as often as the folder is named, because a checkout does too. */
int transfer_set_add_tree(struct transfer_set *transfer_set, struct store *store,
                          const struct digest *root, struct error *err)
{
    struct set_addition job = {.set = transfer_set, .store = store};
    struct tree_walk walk = {.store = store,
                             .enter = add_node,
                             .visit = add_leaf,
                             .context = &job,
                             .position = &job.position};
    int result = tree_walk(&walk, NULL, root, err);
    buffer_free(&job.position.path);
    return result;
}

int transfer_set_pack(const struct transfer_set *transfer_set, struct store *store,
                      const struct pack *known, struct pack_writer *writer, struct error *err)
{
    BUFFER_EACH (const struct object, object, &transfer_set->objects)
        if (!(known && pack_find_object(known, &object->digest)) &&
            pack_add_object(writer, store, &object->digest, err) < 0)
            return -1;
    return 0;
}

struct returned_state {
    const struct transfer_set *sent;
    struct store *store;
    struct pack *returned;
    struct store *reader; /* reads the returned pack */
    struct digest_set staged;
    uint64_t bytes_left;
    uint64_t link_bytes;
    uint64_t entries;
    struct tree_position position;
};

static void returned_state_free(struct returned_state *job)
{
    store_close(job->reader);
    digest_set_free(&job->staged);
    buffer_free(&job->position.path);
}

static int bad_state(const char *how, struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "the state %s", how);
}

/* Ensures that the store has the object, and gets the object's true size. */
static int receive_object(struct returned_state *job, const struct digest *digest, uint64_t *size,
                          struct error *err)
{
    const struct object *sent = find(job->sent, digest);
    const struct pack_member *member = sent ? NULL : pack_find_object(job->returned, digest);
    if (!sent && !member)
        return bad_state("names content that was neither lent nor sent", err);
    *size = sent ? sent->size : member->body.size;
    int fresh = sent ? 0 : digest_set_add(&job->staged, digest, err);
    if (fresh <= 0)
        return fresh;
    OWNED_WRITER writer = {.store = job->store};
    struct sink sink = object_sink(&writer);
    if (object_read(job->reader, digest, &sink, err) < 0)
        return -1;
    return object_finish(&writer, &(struct object){0}, err);
}

static int receive_leaf(void *context, const struct tree_entry *entry, struct error *err)
{
    struct returned_state *job = context;
    if (entry->type == NODE_FOLDER)
        return 0;
    uint64_t size = entry->type == NODE_LINK ? strlen(entry->target) : entry->size;
    if (size > job->bytes_left)
        return bad_state("is larger than the run could have made it", err);
    job->bytes_left -= size;
    if (entry->type == NODE_LINK)
        return (job->link_bytes += size) > DIR_MAX_LINK_BYTES
                   ? bad_state("has more links than the limit", err)
                   : 0;
    if (receive_object(job, &entry->digest, &size, err) < 0)
        return -1;
    return size == entry->size ? 0 : bad_state("gives a file another size than it has", err);
}

static int receive_node(void *context, const struct tree_entry *folder, struct tree *node,
                        struct error *err)
{
    struct returned_state *job = context;
    const struct digest *digest = &folder->digest;
    /* A new node is read from the pack, because reading it from the store would end the store's
     * batch of writes. */
    if (receive_object(job, digest, &(uint64_t){0}, err) < 0 ||
        tree_load(find(job->sent, digest) ? job->store : job->reader, digest, node, err) < 0)
        return -1;
    if ((job->entries += node->count) > DIR_MAX_ENTRIES)
        return bad_state("has more entries than the limit", err);
    if (node->count > 0 && job->position.depth >= DIR_MAX_DEPTH)
        return bad_state("is nested deeper than the limit", err);
    return 1;
}

int transfer_set_receive_state(const struct transfer_set *sent, struct store *store,
                               struct pack *returned, const struct digest *state,
                               uint64_t *bytes_left, struct error *err)
{
    OWNED(returned_state_free)
    struct returned_state job = {
        .sent = sent, .store = store, .returned = returned, .bytes_left = *bytes_left};
    if (pack_open_store(returned, &job.reader, err) < 0)
        return -1;
    struct tree_walk walk = {.store = store,
                             .enter = receive_node,
                             .visit = receive_leaf,
                             .context = &job,
                             .position = &job.position};
    int result = tree_walk(&walk, NULL, state, err);
    *bytes_left = job.bytes_left;
    return result;
}
