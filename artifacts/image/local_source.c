#include "artifacts/image/local_source.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/tar/libarchive.h"
#include "artifacts/tar/tar_reader.h"
#include "base/os/dir.h"
#include "base/os/disk.h"

#define SAVED_LIST "manifest.json"
#define LAYOUT_MARK "oci-layout"
#define LAYOUT_LIST "index.json"
#define LAYOUT_BLOBS "blobs/sha256/"
#define COMMON_WRAPPER "rootfs"

enum {
    MAX_LINKS = 8,
    MAX_IMAGES = 1024,
    MEMBER_MAX_SLASHES = 2, /* as in LAYOUT_BLOBS */
};

void local_source_close(struct local_source *source)
{
    fd_close(&source->fd);
    json_decref(TAKE(source->members));
}

struct tar_spool {
    int file;
    uint64_t size;
    const struct unpack_limit *unpack_limit;
};

static int write_spool(void *context, const void *data, size_t size, struct error *err)
{
    struct tar_spool *spool = context;
    struct sink sink = disk_sink(&spool->file);
    spool->size += size;
    return unpack_limit_check_size(spool->unpack_limit, spool->size, err) < 0
               ? -1
               : sink_write(&sink, data, size, err);
}

/* Makes the source an uncompressed tar that can be read at any offset, by copying it to `spare` if
 * necessary. */
static int make_plain(struct local_source *source, bool seekable, int spare,
                      struct unpack_limit *unpack_limit, struct error *err)
{
    struct tar_spool spool = {.file = spare, .unpack_limit = unpack_limit};
    struct sink sink = {write_spool, &spool};
    if (!seekable && io_drain(source->fd, UINT64_MAX, &sink, err) < 0)
        return -1;
    struct blob whole = {.fd = seekable ? source->fd : spare,
                         .size = seekable ? source->size : spool.size};
    OWNED_UNPACKER unpacker = {0};
    unpack_limit->supplied = whole.size;
    struct unpack_limit outer = *unpack_limit;
    if (unpacker_open(&unpacker, &whole, &outer, err) < 0)
        return -1;
    if (unpacker.compressed) {
        source->start = spool.size;
        spool.size = 0;
        if (unpacker_drain(&unpacker, &sink, err) < 0)
            return -1;
    }
    if (seekable && !unpacker.compressed)
        return 0;
    source->size = spool.size;
    return dup3(spare, source->fd, O_CLOEXEC) < 0 ? error_errno(err, errno, "cannot read it") : 0;
}

static const char *without_dots(const char *path)
{
    while (strncmp(path, "./", 2) == 0 || strncmp(path, "../", 3) == 0)
        path = strchr(path, '/') + 1;
    return path;
}

static bool could_be_part(const char *path)
{
    size_t slashes = 0;
    for (const char *at = path; (at = strchr(at, '/')); at++)
        slashes++;
    return slashes <= MEMBER_MAX_SLASHES && strlen(path) < NAME_MAX;
}

/* `docker save` writes a layer that comes twice as a link to ../ID/layer.tar. */
static json_t *describe_member(struct archive_entry *header, uint64_t offset)
{
    const char *link = libarchive.entry_hardlink(header) ?: libarchive.entry_symlink(header);
    if (link)
        return json_string_nocheck(could_be_part(link) ? without_dots(link) : "");
    return json_pack("[II]", (json_int_t)offset, (json_int_t)libarchive.entry_size(header));
}

/* Whether `rest`, the end of a member's path, is something that only the top of an image has. */
static bool marks_top(const char *rest)
{
    static const char *const marks[] = {LAYOUT_MARK, "usr", "bin/sh", "bin/busybox", "etc/passwd"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (dir_contains(marks[i], rest))
            return true;
    /* `docker save` keeps each layer in a folder that is named by a digest. */
    size_t digits = strspn(rest, "0123456789abcdef");
    return digits == 2 * sizeof(struct digest) && strcmp(rest + digits, "/layer.tar") == 0;
}

static void note_top(struct local_source *source, const char *path)
{
    path += strspn(path, "/");
    size_t shortest = source->has_top ? strlen(source->top) : sizeof source->top;
    for (size_t size = 0; size < shortest; size += 1 + strcspn(path + size + 1, "/")) {
        const char *rest = path + size + (path[size] == '/');
        bool is_named_so = size == strlen(COMMON_WRAPPER) && dir_contains(COMMON_WRAPPER, path);
        if (marks_top(rest) || is_named_so || (size == 0 && dir_contains("bin", rest))) {
            source->has_top = true;
            snprintf(source->top, sizeof source->top, "%.*s", (int)size, path);
            return;
        }
        if (!path[size])
            return;
    }
}

struct tar_input {
    struct blob left;
    char block[4096];
};

static int next_block(void *context, struct piece *piece, struct error *err)
{
    struct tar_input *input = context;
    ssize_t got = blob_take(&input->left, input->block, sizeof input->block);
    *piece = (struct piece){.data = input->block, .size = got > 0 ? (size_t)got : 0};
    return got < 0 ? error_errno(err, errno, "cannot read it") : got > 0;
}

static uint64_t skip_body(void *context, uint64_t size)
{
    struct blob *left = &((struct tar_input *)context)->left;
    size = size < left->size ? size : left->size;
    left->offset += size;
    left->size -= size;
    return size;
}

static int list_members(struct local_source *source, struct error *err)
{
    struct tar_input input = {
        .left = {.fd = source->fd, .offset = source->start, .size = source->size}};
    OWNED_TAR_READER tar = {.next = next_block, .skip = skip_body, .context = &input};
    if (!(source->members = json_object()))
        return error_memory(err);
    if (tar_reader_open(&tar, err) < 0)
        return -1;
    struct archive_entry *header;
    int more;
    while ((more = tar_reader_next(&tar, &header, err)) > 0) {
        const char *path = without_dots(libarchive.entry_pathname(header));
        uint64_t offset = source->start + tar_reader_offset(&tar);
        if (json_object_size(source->members) > DIR_MAX_ENTRIES)
            return dir_too_large(err);
        note_top(source, path);
        if (could_be_part(path) &&
            json_object_set_new_nocheck(source->members, path, describe_member(header, offset)) < 0)
            return error_memory(err);
    }
    /* A root folder's tar has no digest, so only its last block shows that it is whole. */
    if (more == 0 && !tar_reader_ended_well(&tar))
        return error_set(err, ERROR_DAMAGED, "it is cut short; copy it again");
    return more;
}

static int absent(const char *path, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "it lacks the file %s; save the image again", path);
}

static int open_in_folder(const struct local_source *source, const char *path, struct blob *blob,
                          struct error *err)
{
    struct stat status;
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH};
    blob->fd = (int)syscall(SYS_openat2, source->fd, path, &how, sizeof how);
    if (blob->fd < 0 && errno == EXDEV)
        return error_set(err, ERROR_INVALID, "%s climbs out of the folder; copy the file in", path);
    if (blob->fd < 0 || fstat(blob->fd, &status) < 0)
        return errno == ENOENT ? absent(path, err)
                               : error_errno(err, errno, "cannot read %s", path);
    blob->size = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode) ? 0 : absent(path, err);
}

static int open_in_tar(const struct local_source *source, const char *path, struct blob *blob,
                       struct error *err)
{
    const json_t *member = json_object_get(source->members, path);
    for (unsigned links = 0; json_is_string(member) && links < MAX_LINKS; links++)
        member = json_object_get(source->members, json_string_value(member));
    if (path[0] && !json_is_array(member))
        return absent(path, err);
    blob->fd = fcntl(source->fd, F_DUPFD_CLOEXEC, 0);
    blob->offset =
        path[0] ? (uint64_t)json_integer_value(json_array_get(member, 0)) : source->start;
    blob->size = path[0] ? (uint64_t)json_integer_value(json_array_get(member, 1)) : source->size;
    return blob->fd < 0 ? error_errno(err, errno, "cannot read it") : 0;
}

/* A part with neither a path nor a digest is the whole tar. */
static int open_part(void *context, const struct image_part *part, struct blob *blob,
                     struct error *err)
{
    const struct local_source *source = context;
    char path[NAME_MAX];
    if (part->path[0] || !part->has_digest)
        snprintf(path, sizeof path, "%s", part->path);
    else
        snprintf(path, sizeof path, LAYOUT_BLOBS "%s", digest_hex(&part->digest).text);
    return (source->is_folder ? open_in_folder : open_in_tar)(source, path, blob, err);
}

/* Files are named for their digests, except for layers in the oldest format. */
static struct image_part part_at(enum image_part_kind kind, const char *path)
{
    struct image_part part = {.kind = kind};
    struct digest_text hex;
    snprintf(part.path, sizeof part.path, "%s", path && path[0] ? path : "(unnamed)");
    const char *name = strrchr(part.path, '/') ? strrchr(part.path, '/') + 1 : part.path;
    snprintf(hex.text, sizeof hex.text, "%.*s", (int)strcspn(name, "."), name);
    part.has_digest = (kind == IMAGE_PART_CONFIGURATION || !strchr(name, '.')) &&
                      digest_parse(hex.text, &part.digest);
    return part;
}

/* Returns 1, or 0 if there is no such file. */
static int load_list(struct image_manifest *reader, const char *path, json_t **list,
                     struct error *err)
{
    struct image_part part = part_at(IMAGE_PART_MANIFEST, path);
    if (image_manifest_load(reader, &part, list, &(struct digest){0}, err) == 0)
        return 1;
    return err->kind == ERROR_NOT_FOUND ? 0 : error_wrap(err, "%s", path);
}

enum name_match {
    NO_MATCH,
    SAME_TAG, /* a layout may name an image only by its tag */
    SAME_NAME,
};

/* Says how well an image's labels match the name, and appends the labels to `labels`. */
static enum name_match compare_labels(const json_t *image, const struct image_name *name,
                                      struct buffer *labels)
{
    static const char *const keys[] = {"org.opencontainers.image.ref.name",
                                       "io.containerd.image.name"};
    const json_t *tags = json_object_get(image, "RepoTags");
    enum name_match best = NO_MATCH;
    for (size_t i = 0; i < COUNT_OF(keys) + json_array_size(tags); i++) {
        const char *label = i < COUNT_OF(keys)
                                ? value_text(json_object_get(image, "annotations"), keys[i])
                                : json_string_value(json_array_get(tags, i - COUNT_OF(keys)));
        struct image_name parsed;
        if (!label || !label[0])
            continue;
        buffer_printf(labels, " %s", label);
        bool valid = image_name_parse(label, &parsed, &(struct error){0}) == 0;
        if (valid && strcmp(parsed.text, name->text) == 0)
            best = SAME_NAME;
        else if (best == NO_MATCH && strcmp(label, name->tag) == 0)
            best = SAME_TAG;
    }
    return best;
}

/* Returns whether an item names no platform, while another item of the same image names this
 * machine's. An item with no labels may belong to any image. */
static bool has_better_twin(const json_t *images, const json_t *item, const struct image_name *name)
{
    OWNED_BUFFER own = {0};
    if (image_manifest_names_platform(item))
        return false;
    compare_labels(item, name, &own);
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *other = json_array_get(images, i);
        OWNED_BUFFER labels = {0};
        if (!image_manifest_names_platform(other) ||
            !image_manifest_fits_machine(json_object_get(other, "platform")))
            continue;
        compare_labels(other, name, &labels);
        if (own.size == 0 || strcmp(buffer_text(&own), buffer_text(&labels)) == 0)
            return true;
    }
    return false;
}

/* Chooses the image for this machine that best matches the name, and fails if several match equally
 * well. */
static const json_t *choose(const json_t *images, const struct image_name *name, struct error *err)
{
    OWNED_BUFFER labels = {0};
    const json_t *last[SAME_NAME + 1] = {0};
    size_t count[SAME_NAME + 1] = {0};
    if (json_array_size(images) > MAX_IMAGES)
        return error_record(err, ERROR_INVALID, "it lists over %d images; save just one",
                            MAX_IMAGES),
               NULL;
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        if (!image_manifest_fits_machine(json_object_get(image, "platform")) ||
            has_better_twin(images, image, name))
            continue;
        enum name_match name_match = compare_labels(image, name, &labels);
        last[name_match] = image;
        count[name_match]++;
    }
    enum name_match best = count[SAME_NAME] ? SAME_NAME : count[SAME_TAG] ? SAME_TAG : NO_MATCH;
    if (count[best] == 1)
        return last[best];
    if (count[best] == 0)
        return image_manifest_choose_platform(images, err);
    error_record(err, ERROR_INVALID,
                 "it holds several images, and the name picks none; save just one%s%s",
                 labels.size > 0 ? ", or use a name or tag of these:" : "", buffer_text(&labels));
    return NULL;
}

static int read_saved(const json_t *images, const struct image_name *name,
                      struct image_manifest *reader, struct image *image, struct error *err)
{
    const json_t *chosen = choose(images, name, err);
    if (!chosen)
        return -1;
    const json_t *layers = json_object_get(chosen, "Layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        struct image_part layer =
            part_at(IMAGE_PART_LAYER, json_string_value(json_array_get(layers, i)));
        buffer_append(&reader->layers, &layer, sizeof layer);
    }
    struct image_part configuration =
        part_at(IMAGE_PART_CONFIGURATION, value_text(chosen, "Config"));
    int result = image_manifest_configure(reader, &configuration, image, err);
    image->digest = image->id;
    return result;
}

static int read_layout(const struct image_name *name, struct image_manifest *reader,
                       struct image *image, struct error *err)
{
    json_auto_t *list = NULL;
    json_auto_t *manifest = NULL;
    struct image_part part = part_at(IMAGE_PART_MANIFEST, LAYOUT_LIST);
    if (image_manifest_load(reader, &part, &list, &image->digest, err) < 0)
        return error_wrap(err, LAYOUT_LIST);
    const json_t *chosen = choose(json_object_get(list, "manifests"), name, err);
    if (!chosen || image_manifest_read_descriptor(chosen, IMAGE_PART_MANIFEST, &part, err) < 0)
        return -1;
    if (image_manifest_load(reader, &part, &manifest, &image->digest, err) < 0)
        return error_wrap(err, "its manifest");
    return image_manifest_follow(reader, manifest, image, err);
}

/* With containerd's image store, `docker save` lists one platform in manifest.json, and all that it
 * has in the layout beside it. The layout is read if manifest.json gives no image for this machine.
 * If neither does, the error is that of manifest.json. */
static int read_saved_or_layout(const json_t *images, bool is_layout, const struct image_name *name,
                                struct image_manifest *reader, struct image *image,
                                struct error *err)
{
    struct error second;
    if (read_saved(images, name, reader, image, err) == 0)
        return 0;
    if (!is_layout || (err->kind != ERROR_REFUSED && err->kind != ERROR_INVALID))
        return -1;
    image_manifest_free(reader);
    buffer_free(&image->environment);
    if (read_layout(name, reader, image, &second) < 0) {
        *err = second.kind == ERROR_DAMAGED ? second : *err;
        return -1;
    }
    image->digest = image->id;
    return 0;
}

static bool has_programs(const struct local_source *source)
{
    const char *path;
    const json_t *member;
    json_object_foreach (source->members, path, member)
        if (dir_contains("bin", path) || dir_contains("usr", path))
            return true;
    return false;
}

/* Refuses a tar whose image is inside a folder or another archive. Such a tar would otherwise pass
 * for a root folder with nothing in it to run. */
static int check_not_wrapped(const struct local_source *source, struct error *err)
{
    if (source->top[0])
        return error_set(err, ERROR_INVALID,
                         "its image is inside the folder %s; make the tar from within that "
                         "folder, as 'tar -C FOLDER -c .' does",
                         source->top);
    const char *only = json_object_iter_key(json_object_iter(source->members));
    if (!source->has_top && json_object_size(source->members) == 1 && !strchr(only, '/') &&
        (strstr(only, ".tar") || strstr(only, ".tgz")))
        return error_set(err, ERROR_INVALID,
                         "it holds only another archive, %s; extract that, and import it", only);
    return 0;
}

int local_source_read(struct local_source *source, int spare, const struct image_name *name,
                      struct image_manifest *reader, struct image *image, struct error *err)
{
    struct stat status;
    reader->supply = (struct image_part_source){open_part, source};
    if (fstat(source->fd, &status) < 0)
        return error_errno(err, errno, "cannot read it");
    source->is_folder = S_ISDIR(status.st_mode);
    source->size = (uint64_t)status.st_size;
    if (isatty(source->fd))
        return error_set(err, ERROR_INVALID, "it is a terminal; pipe a tar in");
    if (!source->is_folder &&
        (make_plain(source, S_ISREG(status.st_mode), spare, &reader->unpack_limit, err) < 0 ||
         list_members(source, err) < 0))
        return -1;

    /* A root folder may have a manifest.json of its own, with anything in it. */
    json_auto_t *saved = NULL;
    json_auto_t *mark = NULL;
    int is_layout = load_list(reader, LAYOUT_MARK, &mark, err);
    if (is_layout < 0 || (load_list(reader, SAVED_LIST, &saved, err) < 0 && !has_programs(source)))
        return -1;
    if (json_object_get(json_array_get(saved, 0), "Layers"))
        return read_saved_or_layout(saved, is_layout, name, reader, image, err);
    if (is_layout)
        return read_layout(name, reader, image, err);
    if (source->is_folder)
        return error_set(err, ERROR_INVALID,
                         "it is a folder but no OCI layout; for a root folder, pipe "
                         "'tar -C FOLDER -c .' in, and give - as the source");
    if (check_not_wrapped(source, err) < 0)
        return -1;
    buffer_append(&reader->layers, &(struct image_part){.kind = IMAGE_PART_LAYER},
                  sizeof(struct image_part));
    return buffer_check(&reader->layers, err) < 0 ? -1 : image_configure(image, NULL, "", err);
}
