#include "artifacts/image/manifest.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/image/layer.h"
#include "artifacts/receipt/json_values.h"
#include "base/text.h"

/* Images name architectures as Go does. */
#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#elif defined(__riscv)
#define ARCHITECTURE "riscv64"
#else
#error "Add this machine's name in OCI images"
#endif

enum {
    MAX_LAYERS = 256, /* twice what Docker can run */
    MAX_NESTED_LISTS = 4,
};

void image_manifest_free(struct image_manifest *reader)
{
    buffer_free(&reader->layers);
    buffer_free(&reader->contents);
}

static int check_digest(const struct digest *actual, const struct digest *wanted, const char *what,
                        struct error *err)
{
    if (digest_equal(actual, wanted))
        return 0;
    return error_set(err, ERROR_DAMAGED,
                     "%s the digest %s, not %s; get the image again from a sound source", what,
                     digest_name(actual).text, digest_name(wanted).text);
}

static int open_part(const struct image_manifest *reader, const struct image_part *part,
                     struct blob *blob, struct error *err)
{
    if (reader->supply.open(reader->supply.context, part, blob, err) < 0)
        return -1;
    if (part->has_digest && !part->path[0] && blob->size != part->size)
        return error_set(err, ERROR_DAMAGED,
                         "it is %s than its manifest says; get the image again from a sound source",
                         blob->size < part->size ? "cut short, or smaller" : "larger");
    return 0;
}

static int check_document_size(uint64_t size, struct error *err)
{
    if (size <= IMAGE_MANIFEST_MAX_DOCUMENT)
        return 0;
    return error_set(err, ERROR_INVALID, "it is larger than the limit of %s",
                     units_size(IMAGE_MANIFEST_MAX_DOCUMENT).text);
}

int image_manifest_parse(const struct blob *blob, const struct digest *wanted, json_t **document,
                         struct digest *digest, struct error *err)
{
    OWNED_BUFFER text = {0};
    struct sink sink = sink_to_buffer(&text);
    if (check_document_size(blob->size, err) < 0 || blob_drain(blob, &sink, err) < 0)
        return -1;
    *digest = digest_of(text.data, text.size);
    if ((wanted && check_digest(digest, wanted, "it has", err) < 0) ||
        text_require_utf8(&text, err) < 0)
        return -1;
    json_error_t problem;
    if (value_parse(buffer_text(&text), text.size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
                    document, &problem, err) < 0)
        return -1;
    return *document ? 0 : error_set(err, ERROR_INVALID, "it is not JSON (%s)", problem.text);
}

int image_manifest_load(struct image_manifest *reader, const struct image_part *part,
                        json_t **document, struct digest *digest, struct error *err)
{
    OWNED_BLOB blob = {.fd = -1};
    if (check_document_size(part->size, err) < 0 || open_part(reader, part, &blob, err) < 0)
        return -1;
    return image_manifest_parse(&blob, part->has_digest ? &part->digest : NULL, document, digest,
                                err);
}

int image_manifest_read_descriptor(const json_t *descriptor, enum image_part_kind kind,
                                   struct image_part *part, struct error *err)
{
    const json_t *size = json_object_get(descriptor, "size");
    *part = (struct image_part){
        .kind = kind, .has_digest = true, .size = (uint64_t)json_integer_value(size)};
    if (!image_digest_parse(value_text(descriptor, "digest"), &part->digest) ||
        !json_is_integer(size) || json_integer_value(size) < 0)
        return error_set(err, ERROR_INVALID,
                         "its manifest names a part without a size and a SHA-256 digest");
    return 0;
}

bool image_manifest_fits_machine(const json_t *platform)
{
    const char *system = value_text(platform, "os");
    const char *architecture = value_text(platform, "architecture");
    return (!system[0] || strcmp(system, "linux") == 0) &&
           (!architecture[0] || strcmp(architecture, ARCHITECTURE) == 0);
}

int image_manifest_configure(struct image_manifest *reader, const struct image_part *configuration,
                             struct image *image, struct error *err)
{
    json_auto_t *document = NULL;
    size_t count = reader->layers.size / sizeof(struct image_part);
    if (count == 0 || count > MAX_LAYERS)
        return error_set(err, ERROR_INVALID, "it has %zu layers, and may have 1 to %d", count,
                         MAX_LAYERS);
    if (image_manifest_load(reader, configuration, &document, &image->id, err) < 0)
        return error_wrap(err, "its configuration");
    if (!image_manifest_fits_machine(document))
        return error_set(err, ERROR_REFUSED, "it is for %s/%s; get one for linux/" ARCHITECTURE,
                         value_text(document, "os"), value_text(document, "architecture"));

    const json_t *contents = json_object_get(json_object_get(document, "rootfs"), "diff_ids");
    for (size_t i = 0; i < count; i++) {
        struct digest content;
        if (json_array_size(contents) != count ||
            !image_digest_parse(json_string_value(json_array_get(contents, i)), &content))
            return error_set(err, ERROR_INVALID,
                             "its configuration does not give a digest for each layer, so it is "
                             "not the image of a container");
        buffer_append(&reader->contents, &content, sizeof content);
    }
    if (reader->layers.failed || reader->contents.failed)
        return error_memory(err);
    const json_t *settings = json_object_get(document, "config");
    snprintf(reader->user, sizeof reader->user, "%s", value_text(settings, "User"));
    return image_configure(image, json_object_get(settings, "Env"), value_text(document, "created"),
                           err);
}

bool image_manifest_names_platform(const json_t *item)
{
    return value_text(json_object_get(item, "platform"), "architecture")[0];
}

/* An item that names no platform may be for any machine, or may not be an image at all. Of the
 * others, the lowest variant is best, because a higher one needs more features of the processor. */
static bool is_better(const json_t *item, const json_t *best)
{
    if (image_manifest_names_platform(item) != image_manifest_names_platform(best))
        return image_manifest_names_platform(item);
    return strcmp(value_text(json_object_get(item, "platform"), "variant"),
                  value_text(json_object_get(best, "platform"), "variant")) < 0;
}

const json_t *image_manifest_choose_platform(const json_t *manifests, struct error *err)
{
    OWNED_BUFFER others = {0};
    const json_t *best = NULL;
    for (size_t i = 0; i < json_array_size(manifests); i++) {
        const json_t *item = json_array_get(manifests, i);
        const json_t *platform = json_object_get(item, "platform");
        buffer_printf(&others, " %s/%s", value_text(platform, "os"),
                      value_text(platform, "architecture"));
        if (image_manifest_fits_machine(platform) && (!best || is_better(item, best)))
            best = item;
    }
    if (!best)
        error_record(err, ERROR_REFUSED, "it has no image for linux/" ARCHITECTURE ", only for:%s",
                     buffer_text(&others));
    return best;
}

static int read_manifest(struct image_manifest *reader, const json_t *manifest, struct image *image,
                         struct error *err)
{
    if (value_number(manifest, "schemaVersion") != 2)
        return error_set(err, ERROR_INVALID,
                         "its manifest is not of OCI or of Docker's schema 2; build it again");
    const json_t *layers = json_object_get(manifest, "layers");
    struct image_part part;
    uint64_t packed = 0;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        if (image_manifest_read_descriptor(json_array_get(layers, i), IMAGE_PART_LAYER, &part,
                                           err) < 0)
            return -1;
        packed += part.size; /* stops at the first excess, so it cannot wrap */
        if (unpack_limit_check_size(&reader->unpack_limit, packed, err) < 0)
            return -1;
        buffer_append(&reader->layers, &part, sizeof part);
    }
    if (image_manifest_read_descriptor(json_object_get(manifest, "config"),
                                       IMAGE_PART_CONFIGURATION, &part, err) < 0)
        return -1;
    return image_manifest_configure(reader, &part, image, err);
}

int image_manifest_follow(struct image_manifest *reader, const json_t *manifest,
                          struct image *image, struct error *err)
{
    json_auto_t *document = json_incref((json_t *)manifest);
    for (unsigned depth = 0; json_object_get(document, "manifests"); depth++) {
        struct image_part part;
        struct digest digest;
        if (depth == MAX_NESTED_LISTS)
            return error_set(err, ERROR_INVALID, "its lists of manifests are nested too deep");
        const json_t *chosen =
            image_manifest_choose_platform(json_object_get(document, "manifests"), err);
        if (!chosen || image_manifest_read_descriptor(chosen, IMAGE_PART_MANIFEST, &part, err) < 0)
            return -1;
        json_decref(TAKE(document));
        if (image_manifest_load(reader, &part, &document, &digest, err) < 0)
            return error_wrap(err, "its manifest");
    }
    return read_manifest(reader, document, image, err);
}

static int add_layer(struct image_manifest *reader, size_t index, struct store *store,
                     struct rootfs *rootfs, struct digest *content, struct error *err)
{
    const struct image_part *part = (const struct image_part *)reader->layers.data + index;
    OWNED_BLOB blob = {.fd = -1};
    struct digest packed;
    if (open_part(reader, part, &blob, err) < 0 ||
        (part->has_digest && (blob_digest(&blob, &packed, err) < 0 ||
                              check_digest(&packed, &part->digest, "it has", err) < 0)) ||
        layer_apply(store, rootfs, &blob, &reader->unpack_limit, content, err) < 0)
        return -1;
    const struct digest *contents = (const struct digest *)reader->contents.data;
    return contents ? check_digest(content, contents + index, "its content has", err) : 0;
}

int image_manifest_flatten(struct image_manifest *reader, struct store *store, struct image *image,
                           struct error *err)
{
    OWNED_ROOTFS *rootfs = rootfs_new(false);
    if (!rootfs)
        return error_memory(err);
    bool configured = reader->contents.size > 0;
    size_t count = reader->layers.size / sizeof(struct image_part);
    for (size_t i = 0; i < count; i++) {
        struct digest content;
        reader->announce(reader->context, i, count);
        if (add_layer(reader, i, store, rootfs, &content, err) < 0)
            return configured ? error_wrap(err, "layer %zu", i + 1) : -1;
        if (!configured)
            image->digest = image->id = content;
    }
    if (rootfs_save(rootfs, store, &image->tree, &image->size, err) < 0)
        return -1;
    image->has_tree = true;
    return tree_is_empty(&image->tree) ? error_set(err, ERROR_INVALID, "it has no files") : 0;
}
