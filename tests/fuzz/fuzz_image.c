/* Fuzzes the import of an image's tar, with its lists, manifests, configuration and layers. The
 * input gives the parts, as forge.h describes. */
#include <fcntl.h>

#include "artifacts/image/local_source.h"
#include "artifacts/store/content.h"
#include "artifacts/tree/tree.h"
#include "base/os/dir.h"
#include "tests/fuzz/forge.h"
#include "tests/fuzz/fuzz.h"

/* Any other letter is a blob, as it is. */
enum letter {
    LAYER =
        'l', /* for each member its type, and then its name, link and body with a NUL after each */
    ROOT = 'r',  /* the same, but straight into the image's tar */
    NAMED = 'n', /* a name, a NUL and a body */
};

enum {
    TIDY_EVERY = 1000, /* inputs. Emptying the store costs more than many of them */
};

#define TELL(seed, letter, literal) forge_add(seed, letter, literal, sizeof(literal) - 1)

static const char *folder;
static struct store *store;
static struct image_name name;

static void write_members(const struct buffer *listed, struct buffer *tar)
{
    for (struct cursor from = {listed->data, .left = listed->size}; from.left > 0;) {
        char type = (char)cursor_number(&from, 1);
        OWNED_MEMORY char *path = fuzz_take_text(&from);
        OWNED_MEMORY char *link = fuzz_take_text(&from);
        OWNED_MEMORY char *body = fuzz_take_text(&from);
        forge_member(tar, type, path, link, &(struct buffer){body, .size = strlen(body)});
    }
}

static void add_part(struct forged *part, struct buffer *tar)
{
    OWNED_BUFFER path = {0};
    if (part->letter == ROOT) {
        write_members(&part->body, tar);
        return;
    }
    if (part->letter == NAMED) {
        struct cursor from = {part->body.data, .left = part->body.size};
        const char *named = cursor_item(&from);
        forge_member(tar, '0', named, "", &(struct buffer){(char *)from.at, .size = from.left});
        return;
    }
    if (part->letter == LAYER) {
        OWNED_BUFFER listed = part->body;
        part->body = (struct buffer){0};
        write_members(&listed, &part->body);
        forge_zeros(&part->body, 2 * FORGE_BLOCK);
        part->digest = digest_of(part->body.data, part->body.size);
    }
    buffer_printf(&path, "blobs/sha256/%s", digest_hex(&part->digest).text);
    forge_member(tar, '0', path.data, "", &part->body);
}

static void announce(void *context, size_t index, size_t count)
{
    CHECK(index < count);
}

static int check_entry(void *context, const struct tree_entry *entry, struct error *err)
{
    OWNED_READER *reader = NULL;
    CHECK(strncmp(entry->name, ".wh.", strlen(".wh.")) != 0 || entry->type == NODE_FOLDER);
    if (entry->type == NODE_FILE)
        CHECK(object_open(store, &entry->digest, &reader, err) == 0 &&
              object_left(reader) == entry->size);
    return 0;
}

static bool imports(struct cursor input)
{
    OWNED_FORGE forge = {0};
    OWNED_BUFFER tar = {0};
    for (struct forged *part; (part = forge_next(&forge, &input));)
        add_part(part, &tar);
    forge_zeros(&tar, 2 * FORGE_BLOCK);

    OWNED_LOCAL_SOURCE local_source = {.fd = io_memory_file(tar.data, tar.size)};
    OWNED_FD spare = io_memory_file("", 0);
    OWNED_IMAGE_MANIFEST image_manifest = {.unpack_limit.most = MIB, .announce = announce};
    OWNED_IMAGE image = {0};
    if (local_source_read(&local_source, spare, &name, &image_manifest, &image, &problem) < 0 ||
        image_manifest_flatten(&image_manifest, store, &image, &problem) < 0) {
        CHECK(problem.kind != ERROR_SYSTEM);
        return false;
    }
    /* The tree's own reader refuses any name that could lead out of its folder. */
    OWNED(digest_set_free) struct digest_set seen = {0};
    CHECK_OK(tree_walk(&(struct tree_walk){.store = store, .seen = &seen, .visit = check_entry}, "",
                       &image.tree, &problem));
    CHECK(image.size <= image_manifest.unpack_limit.most);
    return true;
}

static void renew_store(void)
{
    store_close(TAKE(store));
    OWNED_FD dir = dir_open(AT_FDCWD, folder);
    CHECK_OK(dir_clear(dir));
    CHECK_OK(store_open(folder, &store, &problem));
}

void fuzz_one(struct cursor input)
{
    static unsigned count;
    imports(input);
    content_discard(store);
    if (++count % TIDY_EVERY == 0)
        renew_store();
}

static void save_sound(struct forge_seed *seed)
{
    CHECK(imports((struct cursor){seed->bytes.data, .left = seed->bytes.size}));
    forge_save(seed);
}

static struct digest_text hex_of(size_t part)
{
    struct digest digest = forge_stand_in(part);
    return digest_hex(&digest);
}

static void tell_text(struct forge_seed *seed, char letter, struct buffer *text)
{
    forge_add(seed, letter, text->data, text->size);
    buffer_truncate(text, 0);
}

static void describe(struct buffer *to, const char *before, size_t part, const char *after)
{
    buffer_printf(to, "%s{\"digest\":\"sha256:%s\",\"size\":$%c}%s", before, hex_of(part).text,
                  forge_stand_in(part).bytes[0], after);
}

/* Parts 0 and 1 are layers, and 2 is the configuration. */
static void tell_content(struct forge_seed *seed, struct buffer *text)
{
    TELL(seed, LAYER,
         "5usr/\0\0\0000usr/a\0\0text\0002bin\0usr\0\0001usr/b\0usr/a\0\0006fifo\0\0\0");
    TELL(seed, LAYER,
         "0bin/.wh.a\0\0\0002up\0/usr/../bin\0\0000up/c\0\0c\0000usr/.wh..wh..opq\0\0\0");
    buffer_printf(
        text,
        "{\"os\":\"linux\",\"created\":\"2026-01-31T08:00:00Z\",\"config\":{\"Env\":[\"A=b\"]},"
        "\"rootfs\":{\"diff_ids\":[\"sha256:%s\",\"sha256:%s\"]}}",
        hex_of(0).text, hex_of(1).text);
    tell_text(seed, 'b', text);
}

void fuzz_prepare(void)
{
    struct forge_seed seed = {0};
    OWNED_BUFFER text = {0};
    folder = fuzz_folder();
    renew_store();
    CHECK_OK(image_name_parse("a:1", &name, &problem));

    TELL(&seed, ROOT, "xpax\0\00015 path=bin/ab\n\0000x\0\0text\0002l\0bin\0\0001l/h\0bin/ab\0\0");
    save_sound(&seed);

    tell_content(&seed, &text);
    buffer_append_item(&text, "manifest.json");
    buffer_printf(&text,
                  "[{\"RepoTags\":[\"a:1\"],\"Config\":\"blobs/sha256/%s\",\"Layers\":"
                  "[\"blobs/sha256/%s\",\"blobs/sha256/%s\"]}]",
                  hex_of(2).text, hex_of(0).text, hex_of(1).text);
    tell_text(&seed, NAMED, &text);
    save_sound(&seed);

    tell_content(&seed, &text);
    describe(&text, "{\"schemaVersion\":2,\"layers\":[", 0, ",");
    describe(&text, "", 1, "],");
    describe(&text, "\"config\":", 2, "}");
    tell_text(&seed, 'b', &text);
    describe(&text, "{\"manifests\":[{\"platform\":{\"os\":\"other\"}},", 3, "]}");
    tell_text(&seed, 'b', &text);
    buffer_append_item(&text, "index.json");
    describe(&text, "{\"manifests\":[", 4, "]}");
    tell_text(&seed, NAMED, &text);
    TELL(&seed, NAMED, "oci-layout\0{}");
    save_sound(&seed);
}
