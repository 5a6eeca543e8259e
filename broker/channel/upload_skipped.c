#include "broker/channel/upload_skipped.h"

#include <string.h>

#include "base/units.h"

#define SIGNATURE "outseal-skipped"

enum {
    LENGTH_BYTES = 4,
    FOOTER_SIZE = LENGTH_BYTES + sizeof SIGNATURE - 1,
    MAX_LIST = 2 * 1024 * 1024, /* This is more than a `struct skipped` holds. */
};

int upload_skipped_write(const struct skipped *skipped, int tar, struct error *err)
{
    if (skipped->count == 0)
        return 0;
    OWNED_BUFFER list = {0};
    buffer_append_item(&list, units_count(skipped->count).text);
    buffer_append(&list, skipped->items.data, skipped->items.size);
    buffer_append_number(&list, list.size, LENGTH_BYTES);
    buffer_printf(&list, SIGNATURE);
    if (buffer_check(&skipped->items, err) < 0 || buffer_check(&list, err) < 0)
        return -1;
    if (io_write(tar, list.data, list.size) < 0)
        return error_errno(err, errno, "cannot pack the upload");
    return 0;
}

/* The caller's reasons are signed and shown, so only the reasons that a scan can give are
 * accepted. */
static bool is_known_reason(const char *reason)
{
    static const char *const known[] = {
        SKIPPED_IGNORED, SKIPPED_EXCLUDED, SKIPPED_CREDENTIALS, SKIPPED_STORE,        "fifo",
        "socket",        "device",         "special_mode_bits", "extended_attributes"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcmp(reason, known[i]) == 0)
            return true;
    return false;
}

static int malformed(struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "the list of skipped files after the tar is malformed; send the tar alone");
}

static int decode(struct cursor at, struct skipped *skipped, struct error *err)
{
    uint64_t count = 0;
    bool valid = units_parse_count(cursor_item(&at), &count, err) == 0 && count <= UINT32_MAX;
    while (valid && at.left > 0 && !at.failed) {
        const char *path = cursor_item(&at);
        const char *reason = cursor_item(&at);
        valid = is_known_reason(reason);
        skipped_add(skipped, path, reason);
    }
    if (!valid || at.failed || skipped->count > count)
        return malformed(err);
    skipped->count = count;
    return 0;
}

static int read_tail(const struct blob *upload, uint64_t size, struct buffer *to, struct error *err)
{
    struct blob tail = {
        .fd = upload->fd, .offset = upload->offset + upload->size - size, .size = size};
    struct sink sink = sink_to_buffer(to);
    return blob_drain(&tail, &sink, err);
}

int upload_skipped_read(const struct blob *upload, struct skipped *skipped, struct error *err)
{
    OWNED_BUFFER footer = {0};
    OWNED_BUFFER list = {0};
    if (upload->size >= FOOTER_SIZE && read_tail(upload, FOOTER_SIZE, &footer, err) < 0)
        return -1;
    if (footer.size != FOOTER_SIZE || strcmp(footer.data + LENGTH_BYTES, SIGNATURE) != 0)
        return 0;
    uint64_t size =
        cursor_number(&(struct cursor){.at = footer.data, .left = LENGTH_BYTES}, LENGTH_BYTES);
    if (size > MAX_LIST || size + FOOTER_SIZE > upload->size)
        return malformed(err);
    if (read_tail(upload, size + FOOTER_SIZE, &list, err) < 0)
        return -1;
    return decode((struct cursor){.at = list.data, .left = size}, skipped, err);
}
