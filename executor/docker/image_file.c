#include "executor/docker/image_file.h"

#include <stdio.h>
#include <string.h>

#include "executor/docker/create_request.h"

enum {
    TAR_BLOCK_BYTES = 512,
    TAR_SIZE_OFFSET = 124,
    TAR_TYPE_OFFSET = 156,
    TAR_LINK_OFFSET = 157,
    TAR_LINK_BYTES = 100,
    TAR_TYPE_FILE = '0',
    TAR_TYPE_LINK = '2',
    TAR_TYPE_ATTRIBUTES = 'x', /* describes the next member */
    MAX_TAR_OVERHEAD = 32 * 1024,
    MAX_LINKS = 8,
};

struct download {
    struct buffer *tar;
    size_t most;
};

static int keep(void *context, const void *data, size_t size, struct error *err)
{
    const struct download *download = context;
    if (download->tar->size + size > download->most)
        return error_set(err, ERROR_REFUSED, "the file is too large");
    buffer_append(download->tar, data, size);
    return buffer_check(download->tar, err);
}

/* Returns the header of the first member, whose `size` bytes of content follow it, or NULL. */
static const char *find_member(const struct buffer *tar, size_t *size)
{
    for (size_t at = 0; at + TAR_BLOCK_BYTES <= tar->size; at += TAR_BLOCK_BYTES) {
        const char *header = buffer_text(tar) + at;
        *size = strtoul(header + TAR_SIZE_OFFSET, NULL, 8);
        if (*size > tar->size - at - TAR_BLOCK_BYTES)
            return NULL;
        if (header[TAR_TYPE_OFFSET] != TAR_TYPE_ATTRIBUTES)
            return header;
        at += (*size + TAR_BLOCK_BYTES - 1) / TAR_BLOCK_BYTES * TAR_BLOCK_BYTES;
    }
    return NULL;
}

/* The daemon follows the links on the way to a file, but Docker does not follow the last one. */
bool docker_read_image_file(struct container_plan *plan, const char *path, size_t most,
                            struct buffer *content)
{
    char place[PATH_MAX];
    if (path[0] != '/' || snprintf(place, sizeof place, "%s", path) >= PATH_MAX)
        return false;
    for (int links = 0; links <= MAX_LINKS; links++) {
        OWNED_BUFFER target = {0};
        OWNED_BUFFER tar = {0};
        struct download download = {&tar, most + MAX_TAR_OVERHEAD};
        buffer_printf(&target, "/containers/%s/archive?path=", plan->docker->name);
        http_append_escaped(&target, place);
        if (target.failed || api_download(&plan->docker->api, target.data,
                                          (struct sink){keep, &download}, &(struct error){0}) < 0)
            return false;
        size_t size = 0;
        const char *header = find_member(&tar, &size);
        if (header && header[TAR_TYPE_OFFSET] == TAR_TYPE_FILE) {
            buffer_append(content, header + TAR_BLOCK_BYTES, size);
            return !content->failed;
        }
        if (!header || header[TAR_TYPE_OFFSET] != TAR_TYPE_LINK)
            return false;
        const char *link = header + TAR_LINK_OFFSET;
        char *name = link[0] == '/' ? place : strrchr(place, '/') + 1;
        int room = (int)(place + sizeof place - name);
        if (snprintf(name, (size_t)room, "%.*s", TAR_LINK_BYTES, link) >= room)
            return false;
    }
    return false;
}
