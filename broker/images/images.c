#include "broker/images/images.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/image/catalog.h"
#include "artifacts/image/local_source.h"
#include "artifacts/image/user_home.h"
#include "broker/cache/standard_tree.h"
#include "broker/cache/unpacked_image.h"
#include "broker/channel/ref.h"
#include "broker/core/cache_folder.h"
#include "broker/images/commit.h"
#include "broker/retention/writer_lease.h"
#include "net/registry/registry.h"

/* An image that is being pulled, imported or committed. */
struct incoming_image {
    const struct broker *broker;
    struct image_name name;
    struct image *image;
    struct image previous; /* the image that had the name before, if any */
    struct image_manifest image_manifest;
    struct lease lease;
    struct registry *registry;
    bool listed;    /* If it never gets into the catalog, what was stored for it is removed. */
    char layer[48]; /* `layer` and `phase` are shown as progress */
    char phase[96];
};

static void incoming_image_free(struct incoming_image *incoming)
{
    if (!incoming->listed)
        lease_roll_back(&incoming->lease);
    broker_phase(incoming->broker, NULL);
    image_free(&incoming->previous);
    image_manifest_free(&incoming->image_manifest);
    registry_close(&incoming->registry);
    lease_end(&incoming->lease);
}

static void show_progress(struct incoming_image *incoming, const char *phase, uint64_t size)
{
    snprintf(incoming->phase, sizeof incoming->phase, "%s %s%s%s%s", phase, incoming->layer,
             size ? " (" : "", size ? units_size(size).text : "", size ? ")" : "");
    broker_phase(incoming->broker, incoming->phase);
}

static void on_layer(void *context, size_t index, size_t count)
{
    struct incoming_image *incoming = context;
    snprintf(incoming->layer, sizeof incoming->layer, "layer %zu of %zu", index + 1, count);
    if (!incoming->registry)
        show_progress(incoming, "storing", 0);
}

/* Finds the image that has the name now. Its tree may be reused, so the image counts only if it is
 * still listed after the tree has been held. */
static int find_previous(struct incoming_image *incoming, struct error *err)
{
    struct store *store = incoming->broker->store;
    struct image *previous = &incoming->previous;
    int found = catalog_get(store, incoming->name.text, previous, err);
    if (found > 0)
        found = store_hold(store, HOLD_TREE, &previous->tree, err) < 0
                    ? -1
                    : catalog_has(store, previous->name, &previous->tree, err);
    if (found <= 0)
        image_free(previous);
    return found < 0 && err->kind != ERROR_DAMAGED ? -1 : 0; /* a damaged record is replaced */
}

static int begin(struct incoming_image *incoming, const struct image_request *request,
                 struct error *err)
{
    const struct broker *broker = incoming->broker;
    incoming->image_manifest = (struct image_manifest){
        .unpack_limit.most = request->max_size, .announce = on_layer, .context = incoming};
    if (image_name_parse(request->name, &incoming->name, err) < 0 ||
        store_check_ours(broker->store, err) < 0 || lease_begin(broker, &incoming->lease, err) < 0)
        return -1;
    memcpy(incoming->image->name, incoming->name.text, sizeof incoming->image->name);
    return find_previous(incoming, err);
}

static int check_pin(const struct incoming_image *incoming, struct error *err)
{
    const struct image *image = incoming->image;
    if (!incoming->name.has_digest || digest_equal(&incoming->name.digest, &image->digest))
        return 0;
    return error_set(err, ERROR_DAMAGED, "it has the digest %s, not the one in its name",
                     digest_name(&image->digest).text);
}

static bool is_unchanged(const struct incoming_image *incoming)
{
    return incoming->previous.name[0] && digest_equal(&incoming->previous.id, &incoming->image->id);
}

static int add_to_catalog(struct incoming_image *incoming, struct error *err)
{
    const struct broker *broker = incoming->broker;
    struct image *image = incoming->image;
    bool unchanged = is_unchanged(incoming);
    /* Otherwise an image that has no date of its own would seem new after every refresh. */
    if (unchanged)
        image->built = incoming->previous.built;
    image->fetched = clock_now();
    if (check_pin(incoming, err) < 0 ||
        image_add_user_home(broker->store, incoming->image_manifest.user, image, err) < 0 ||
        standard_tree_check_image(broker->store, &image->tree, err) < 0 ||
        catalog_put(broker->store, image, err) < 0)
        return -1;
    incoming->listed = true;
    unpacked_force_recheck(broker, &image->tree);
    unpacked_sweep(broker);
    return !unchanged;
}

/* Downloads into an unnamed file, which disappears when the blob is closed. */
static int download(struct incoming_image *incoming, struct registry_fetch *fetch,
                    struct blob *blob, struct error *err)
{
    fetch->file = blob->fd = cache_open_temporary(incoming->broker, err);
    if (blob->fd < 0 || registry_fetch(incoming->registry, fetch, err) < 0)
        return -1;
    blob->size = fetch->size;
    return 0;
}

static int download_part(void *context, const struct image_part *part, struct blob *blob,
                         struct error *err)
{
    struct incoming_image *incoming = context;
    const struct progress *progress = &incoming->broker->progress;
    struct digest_text digest = digest_name(&part->digest);
    struct registry_fetch fetch = {
        .object_kind = part->kind == IMAGE_PART_MANIFEST ? REGISTRY_MANIFESTS : REGISTRY_BLOBS,
        .reference = digest.text,
        .limit = part->size,
        .tick = progress->tick,
        .context = progress->context};
    if (part->kind == IMAGE_PART_LAYER)
        show_progress(incoming, "downloading", part->size);
    if (download(incoming, &fetch, blob, err) < 0)
        return -1;
    if (part->kind == IMAGE_PART_LAYER)
        show_progress(incoming, "storing", 0);
    return 0;
}

static int download_manifest(struct incoming_image *incoming, struct registry_fetch fetch,
                             json_t **manifest, struct error *err)
{
    const struct image_name *name = &incoming->name;
    OWNED_BLOB blob = {.fd = -1};
    if (download(incoming, &fetch, &blob, err) < 0)
        return -1;
    struct digest claimed;
    const struct digest *wanted = name->has_digest                              ? &name->digest
                                  : image_digest_parse(fetch.claimed, &claimed) ? &claimed
                                                                                : NULL;
    if (image_manifest_parse(&blob, wanted, manifest, &incoming->image->digest, err) < 0)
        return error_wrap(err, "its manifest");
    return 0;
}

/* Returns whether the registry says that the name still stands for the image that was pulled
 * before. If the registry cannot say, the pull finds out in the usual way. */
static bool is_still_current(const struct incoming_image *incoming, struct registry_fetch fetch)
{
    struct digest claimed;
    return incoming->previous.pulled &&
           registry_ask_digest(incoming->registry, &fetch, &(struct error){0}) == 0 &&
           image_digest_parse(fetch.claimed, &claimed) &&
           digest_equal(&claimed, &incoming->previous.digest);
}

static int pull(struct incoming_image *incoming, struct error *err)
{
    struct image *image = incoming->image;
    const struct image_name *name = &incoming->name;
    struct digest_text pin = digest_name(&name->digest);
    struct registry_fetch fetch = {.object_kind = REGISTRY_MANIFESTS,
                                   .reference = name->has_digest ? pin.text : name->tag,
                                   .file = -1,
                                   .limit = IMAGE_MANIFEST_MAX_DOCUMENT};
    json_auto_t *manifest = NULL;
    incoming->image_manifest.supply = (struct image_part_source){download_part, incoming};
    image->pulled = true;
    if (registry_open(name->registry, name->repository, &incoming->registry, err) < 0)
        return -1;
    if (is_still_current(incoming, fetch)) {
        *image = incoming->previous;
        incoming->previous.environment = (struct buffer){0};
        return add_to_catalog(incoming, err);
    }
    if (download_manifest(incoming, fetch, &manifest, err) < 0 ||
        image_manifest_follow(&incoming->image_manifest, manifest, image, err) < 0)
        return -1;
    if (is_unchanged(incoming)) {
        image->has_tree = true;
        image->tree = incoming->previous.tree;
        image->size = incoming->previous.size;
    } else if (image_manifest_flatten(&incoming->image_manifest, incoming->broker->store, image,
                                      err) < 0) {
        return -1;
    }
    return add_to_catalog(incoming, err);
}

int images_pull(const struct broker *broker, const struct image_request *request,
                struct image *image, struct error *err)
{
    OWNED(incoming_image_free) struct incoming_image incoming = {.broker = broker, .image = image};
    if (begin(&incoming, request, err) < 0)
        return -1;
    int changed = pull(&incoming, err);
    return changed < 0 ? error_wrap(err, "cannot pull %s", incoming.name.text) : changed;
}

static int import(struct incoming_image *incoming, const char *source, struct error *err)
{
    const struct broker *broker = incoming->broker;
    OWNED_LOCAL_SOURCE local_source = {.fd = strcmp(source, "-") == 0
                                                 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC)};
    if (local_source.fd < 0)
        return error_errno(err, errno, "cannot read it");
    OWNED_FD spare = cache_open_temporary(broker, err);
    broker_phase(broker, "reading the image");
    if (spare < 0 ||
        local_source_read(&local_source, spare, &incoming->name, &incoming->image_manifest,
                          incoming->image, err) < 0 ||
        image_manifest_flatten(&incoming->image_manifest, broker->store, incoming->image, err) < 0)
        return -1;
    return add_to_catalog(incoming, err);
}

int images_import(const struct broker *broker, const struct image_request *request,
                  const char *source, struct image *image, struct error *err)
{
    OWNED(incoming_image_free) struct incoming_image incoming = {.broker = broker, .image = image};
    if (begin(&incoming, request, err) < 0)
        return -1;
    int changed = import(&incoming, source, err);
    return changed < 0
               ? error_wrap(err, "cannot import %s", strcmp(source, "-") == 0 ? "stdin" : source)
               : changed;
}

int images_commit(const struct broker *broker, const char *ref, const char *name,
                  struct image *image, struct error *err)
{
    OWNED(incoming_image_free) struct incoming_image incoming = {.broker = broker, .image = image};
    if (begin(&incoming, &(struct image_request){.name = name}, err) < 0)
        return -1;
    if (incoming.name.has_digest)
        return error_set(err, ERROR_INVALID, "a new image's name takes no digest; write NAME:TAG");
    broker_phase(broker, "storing the image");
    int changed =
        image_commit_build(broker, ref, image, err) < 0 ? -1 : add_to_catalog(&incoming, err);
    return changed < 0 ? error_wrap(err, "cannot commit %s", ref) : changed;
}

/* Returns 1 if an image has the digest, or 0. If `name` is given, only images of its repository
 * count. If `policy` is given, only images that it allows count. */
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
        bool same = image_has_digest(image, digest);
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

/* Returns 1 if the text is a digest with no name, or 0. The start of a digest, as `image ls` prints
 * it, stands for the one listed digest that begins that way. */
static int parse_bare_digest(struct store *store, const char *text, struct digest *digest,
                             struct error *err)
{
    struct digest range[2];
    if (image_digest_parse(text, digest))
        return 1;
    if (!ref_is_digest(text) ||
        digest_parse_start(text + strlen(REF_DIGEST_PREFIX),
                           strlen(text + strlen(REF_DIGEST_PREFIX)), range, err) < 0)
        return 0;
    OWNED_BUFFER names = {0};
    bool is_found = false;
    if (catalog_list(store, &names, err) < 0)
        return -1;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));) {
        OWNED_IMAGE image = {0};
        if (catalog_get(store, name, &image, err) < 0)
            return -1;
        if (strncasecmp(digest_name(&image.digest).text, text, strlen(text)) != 0)
            continue;
        if (is_found && !digest_equal(digest, &image.digest))
            return error_set(err, ERROR_INVALID, "several digests begin with %s; give more digits",
                             text);
        *digest = image.digest;
        is_found = true;
    }
    return is_found ? 1 : not_listed(text, err);
}

int images_find(const struct broker *broker, const struct policy *policy, const char *text,
                struct image *image, struct error *err)
{
    struct image_name name;
    int bare = parse_bare_digest(broker->store, text, &name.digest, err);
    if (bare < 0 || (!bare && image_name_parse(text, &name, err) < 0))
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

int images_explain_absence(const struct image *claimed, struct error *err)
{
    error_record(err, ERROR_NOT_FOUND, "its image %s, with the id %s, is not here", claimed->name,
                 digest_name(&claimed->id).text);
    if (entry_link_is_set(&claimed->source))
        return error_advise(err, "make it with 'outseal image commit %s %s'", claimed->source.id,
                            claimed->name);
    if (digest_equal(&claimed->digest, &claimed->id))
        return error_advise(err, "get it from whoever made the run");
    return error_advise(err, "pull %.*s@%s", (int)strcspn(claimed->name, "@"), claimed->name,
                        digest_name(&claimed->digest).text);
}

int images_find_pinned(const struct broker *broker, const struct policy *policy, const json_t *pin,
                       struct image *image, struct error *err)
{
    struct image claimed = {0};
    if (!image_from_resource(pin, &claimed))
        return error_set(err, ERROR_DAMAGED, "its receipt names no image");
    int complete = image_from_pin(broker->store, pin, image, err);
    if (complete != 0)
        return complete < 0 ? -1 : 0;
    if (images_find(broker, policy, digest_name(&claimed.id).text, image, err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND ? images_explain_absence(&claimed, err) : -1;
}

static int check_file_exists(void *store, const struct tree_entry *file, struct error *err)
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
    if (tree_walk(
            &(struct tree_walk){
                .store = store, .seen = &seen, .visit = check_file_exists, .context = store},
            "", &image->tree, err) == 0)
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

/* The next two functions return 1, or 0 if there is no such image. Removal by name works even if
 * the image's record is damaged. */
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
    int bare = store_check_ours(broker->store, err) < 0
                   ? -1
                   : parse_bare_digest(broker->store, text, &name.digest, err);
    if (bare < 0 || (!bare && image_name_parse(text, &name, err) < 0))
        return -1;
    int found = bare ? remove_by_digest(broker->store, &name.digest, names, err)
                     : remove_by_name(broker->store, name.text, names, err);
    if (found == 0)
        return not_listed(bare ? text : name.text, err);
    unpacked_sweep(broker);
    return found < 0 ? -1 : buffer_check(names, err);
}
