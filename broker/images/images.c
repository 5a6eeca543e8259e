#include "broker/images/images.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/image/catalog.h"
#include "artifacts/image/local_source.h"
#include "broker/cache/unpacked_image.h"
#include "broker/core/cache_folder.h"
#include "broker/core/lease.h"
#include "net/registry/registry.h"

/* An image on its way in. */
struct arrival {
    const struct broker *broker;
    struct image_name name;
    struct image *image;
    struct image before; /* what the name stood for, if it has a name */
    struct image_manifest image_manifest;
    struct lease lease;
    struct registry *registry;
    char layer[48]; /* these two are shown as progress */
    char doing[96];
};

static void arrival_free(struct arrival *arrival)
{
    broker_phase(arrival->broker, NULL);
    image_free(&arrival->before);
    image_manifest_free(&arrival->image_manifest);
    registry_close(&arrival->registry);
    lease_end(&arrival->lease);
}

static void show(struct arrival *arrival, const char *doing, uint64_t size)
{
    snprintf(arrival->doing, sizeof arrival->doing, "%s %s%s%s%s", doing, arrival->layer,
             size ? " (" : "", size ? units_size(size).text : "", size ? ")" : "");
    broker_phase(arrival->broker, arrival->doing);
}

static void on_layer(void *context, size_t index, size_t count)
{
    struct arrival *arrival = context;
    snprintf(arrival->layer, sizeof arrival->layer, "layer %zu of %zu", index + 1, count);
    if (!arrival->registry)
        show(arrival, "storing", 0);
}

/* Its tree may be used again, so it counts only if it is still listed once it is held. */
static int find_before(struct arrival *arrival, struct error *err)
{
    struct store *store = arrival->broker->store;
    struct image *before = &arrival->before;
    int found = catalog_get(store, arrival->name.text, before, err);
    if (found > 0)
        found = store_hold(store, HOLD_TREE, &before->tree, err) < 0
                    ? -1
                    : catalog_has(store, before->name, &before->tree, err);
    if (found <= 0)
        image_free(before);
    return found < 0 && err->kind != ERROR_DAMAGED ? -1 : 0; /* a damaged record is replaced */
}

static int begin(struct arrival *arrival, const struct image_request *request, struct error *err)
{
    const struct broker *broker = arrival->broker;
    arrival->image_manifest =
        (struct image_manifest){.allowance.most = request->max_size, .announce = on_layer, arrival};
    if (image_name_parse(request->name, &arrival->name, err) < 0 ||
        store_check_ours(broker->store, err) < 0 || lease_begin(broker, &arrival->lease, err) < 0)
        return -1;
    memcpy(arrival->image->name, arrival->name.text, sizeof arrival->image->name);
    return find_before(arrival, err);
}

static int check_pin(const struct arrival *arrival, struct error *err)
{
    const struct image *image = arrival->image;
    if (!arrival->name.has_digest || digest_equal(&arrival->name.digest, &image->digest))
        return 0;
    return error_set(err, ERROR_DAMAGED, "it has the digest %s, not the one in its name",
                     digest_name(&image->digest).text);
}

static bool is_unchanged(const struct arrival *arrival)
{
    return arrival->before.name[0] && digest_equal(&arrival->before.id, &arrival->image->id);
}

static int commit(struct arrival *arrival, struct error *err)
{
    const struct broker *broker = arrival->broker;
    struct image *image = arrival->image;
    bool unchanged = is_unchanged(arrival);
    /* Or one that has no date of its own would grow young at every refresh. */
    if (unchanged)
        image->built = arrival->before.built;
    image->fetched = clock_now();
    if (check_pin(arrival, err) < 0 || unpacked_check_mount_points(broker, &image->tree, err) < 0 ||
        catalog_put(broker->store, image, err) < 0)
        return -1;
    unpacked_doubt(broker, &image->tree);
    unpacked_sweep(broker);
    return !unchanged;
}

/* Gives a blob of what it fetched, which has no name and so goes when it is closed. */
static int download(struct arrival *arrival, struct registry_fetch *fetch, struct blob *blob,
                    struct error *err)
{
    fetch->file = blob->fd = cache_open_spare(arrival->broker, err);
    if (blob->fd < 0 || registry_fetch(arrival->registry, fetch, err) < 0)
        return -1;
    blob->size = fetch->size;
    return 0;
}

static int download_part(void *context, const struct part *part, struct blob *blob,
                         struct error *err)
{
    struct arrival *arrival = context;
    const struct progress *progress = &arrival->broker->progress;
    struct digest_text digest = digest_name(&part->digest);
    struct registry_fetch fetch = {
        part->kind == PART_MANIFEST ? REGISTRY_MANIFESTS : REGISTRY_BLOBS, digest.text,
        .limit = part->size, progress->tick, progress->context};
    if (part->kind == PART_LAYER)
        show(arrival, "downloading", part->size);
    if (download(arrival, &fetch, blob, err) < 0)
        return -1;
    if (part->kind == PART_LAYER)
        show(arrival, "storing", 0);
    return 0;
}

static int download_manifest(struct arrival *arrival, json_t **manifest, struct error *err)
{
    const struct image_name *name = &arrival->name;
    struct digest_text pin = digest_name(&name->digest);
    struct registry_fetch fetch = {REGISTRY_MANIFESTS, name->has_digest ? pin.text : name->tag,
                                   .limit = IMAGE_MANIFEST_MAX_DOCUMENT};
    OWNED_BLOB blob = {.fd = -1};
    if (download(arrival, &fetch, &blob, err) < 0)
        return -1;
    struct digest claimed;
    const struct digest *wanted = name->has_digest                              ? &name->digest
                                  : image_digest_parse(fetch.claimed, &claimed) ? &claimed
                                                                                : NULL;
    if (image_manifest_parse(&blob, wanted, manifest, &arrival->image->digest, err) < 0)
        return error_wrap(err, "its manifest");
    return 0;
}

static int pull(struct arrival *arrival, struct error *err)
{
    struct image *image = arrival->image;
    json_auto_t *manifest = NULL;
    arrival->image_manifest.supply = (struct supply){download_part, arrival};
    image->pulled = true;
    if (registry_open(arrival->name.registry, arrival->name.repository, &arrival->registry, err) <
            0 ||
        download_manifest(arrival, &manifest, err) < 0 ||
        image_manifest_follow(&arrival->image_manifest, manifest, image, err) < 0)
        return -1;
    if (is_unchanged(arrival)) {
        image->has_tree = true;
        image->tree = arrival->before.tree;
        image->size = arrival->before.size;
    } else if (image_manifest_flatten(&arrival->image_manifest, arrival->broker->store, image,
                                      err) < 0) {
        return -1;
    }
    return commit(arrival, err);
}

int images_pull(const struct broker *broker, const struct image_request *request,
                struct image *image, struct error *err)
{
    OWNED(arrival_free) struct arrival arrival = {broker, .image = image};
    if (begin(&arrival, request, err) < 0)
        return -1;
    int changed = pull(&arrival, err);
    if (changed >= 0)
        return changed;
    lease_give_back(&arrival.lease);
    return error_wrap(err, "cannot pull %s", arrival.name.text);
}

static int import(struct arrival *arrival, const char *source, struct error *err)
{
    const struct broker *broker = arrival->broker;
    OWNED_LOCAL_SOURCE local_source = {.fd = strcmp(source, "-") == 0
                                                 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC)};
    if (local_source.fd < 0)
        return error_errno(err, errno, "cannot read it");
    OWNED_FD spare = cache_open_spare(broker, err);
    broker_phase(broker, "reading the image");
    if (spare < 0 ||
        local_source_read(&local_source, spare, &arrival->name, &arrival->image_manifest,
                          arrival->image, err) < 0 ||
        image_manifest_flatten(&arrival->image_manifest, broker->store, arrival->image, err) < 0)
        return -1;
    return commit(arrival, err);
}

int images_import(const struct broker *broker, const struct image_request *request,
                  const char *source, struct image *image, struct error *err)
{
    OWNED(arrival_free) struct arrival arrival = {broker, .image = image};
    if (begin(&arrival, request, err) < 0)
        return -1;
    int changed = import(&arrival, source, err);
    if (changed >= 0)
        return changed;
    lease_give_back(&arrival.lease);
    return error_wrap(err, "cannot import %s", strcmp(source, "-") == 0 ? "stdin" : source);
}

/* Returns 1, or 0. With a `name` only its repository counts, and with a `policy` what that allows.
 */
static int find_by_digest(struct store *store, const struct digest *digest,
                          const struct image_name *name, const struct policy *policy,
                          struct image *image, struct error *err)
{
    OWNED_BUFFER names = {0};
    if (catalog_list(store, &names, err) < 0)
        return -1;
    for (const char *text = NULL; (text = buffer_next_item(&names, text)); image_free(image)) {
        struct image_name other;
        if (name &&
            (image_name_parse(text, &other, err) < 0 || !image_name_same_repository(name, &other)))
            continue;
        int found = catalog_get(store, text, image, err);
        bool same = image_answers_to(image, digest);
        if (found < 0 ||
            (found > 0 && same && (!policy || policy_check_image(policy, image, err) == 0)))
            return found;
    }
    return 0;
}

static int not_listed(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no image %s; see 'outseal image ls'", name);
}

int images_find(const struct broker *broker, const struct policy *policy, const char *text,
                struct image *image, struct error *err)
{
    struct image_name name;
    bool bare = image_digest_parse(text, &name.digest);
    if (!bare && image_name_parse(text, &name, err) < 0)
        return -1;
    int found = bare ? 0 : catalog_get(broker->store, name.text, image, err);
    const struct image_name *within = bare ? NULL : &name;
    if (found == 0 && (bare || name.has_digest))
        found = find_by_digest(broker->store, &name.digest, within, policy, image, err)
                    ?: find_by_digest(broker->store, &name.digest, within, NULL, image, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    if (bare)
        return not_listed(text, err);
    return error_set(err, ERROR_NOT_FOUND,
                     "there is no image %s; get it with 'outseal image pull %s', or use 'host'",
                     name.text, name.text);
}

static int check_there(void *store, const struct tree_entry *file, struct error *err)
{
    OWNED_READER *reader = NULL;
    return file->type == NODE_FILE ? object_open(store, &file->digest, &reader, err) : 0;
}

int images_hold(const struct broker *broker, const struct image *image, struct error *err)
{
    struct store *store = broker->store;
    if (!image->has_tree)
        return 0;
    int listed = store_hold(store, HOLD_TREE, &image->tree, err) < 0
                     ? -1
                     : catalog_has(store, image->name, &image->tree, err);
    if (listed != 0)
        return listed < 0 ? -1 : 0;
    OWNED(digest_set_free) struct digest_set seen = {0};
    if (tree_walk(&(struct tree_walk){store, &seen, check_there, store}, "", &image->tree, err) ==
        0)
        return 0;
    return content_was_missing(err) ? error_set(err, ERROR_NOT_FOUND,
                                                "its image %s was removed or replaced, and its "
                                                "files pruned; get it again by its digest, %s",
                                                image->name, digest_name(&image->digest).text)
                                    : -1;
}

bool images_can_refresh(const struct image *image)
{
    return image->pulled && !strchr(image->name, '@');
}

/* Both return 1, or 0 if there is no such image. By its name, even a damaged record can go. */
static int remove_by_name(struct store *store, const char *name, struct buffer *names,
                          struct error *err)
{
    int found = catalog_remove(store, name, err);
    if (found > 0)
        buffer_append_item(names, name);
    return found;
}

static int remove_by_digest(struct store *store, const struct digest *digest, struct buffer *names,
                            struct error *err)
{
    for (int any = 0;; any = 1) {
        OWNED_IMAGE image = {0};
        int found = find_by_digest(store, digest, NULL, NULL, &image, err);
        if (found <= 0 || remove_by_name(store, image.name, names, err) < 0)
            return found == 0 ? any : -1;
    }
}

int images_remove(const struct broker *broker, const char *text, struct buffer *names,
                  struct error *err)
{
    struct image_name name;
    bool bare = image_digest_parse(text, &name.digest);
    if (store_check_ours(broker->store, err) < 0 ||
        (!bare && image_name_parse(text, &name, err) < 0))
        return -1;
    int found = bare ? remove_by_digest(broker->store, &name.digest, names, err)
                     : remove_by_name(broker->store, name.text, names, err);
    if (found == 0)
        return not_listed(bare ? text : name.text, err);
    unpacked_sweep(broker);
    return found < 0 ? -1 : buffer_check(names, err);
}
