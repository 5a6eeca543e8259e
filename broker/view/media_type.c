#include "broker/view/media_type.h"

#include <string.h>

#include "base/text.h"

bool media_is_named_as_image(const char *name)
{
    static const char *const endings[] = {".png", ".jpg", ".jpeg", ".gif", ".webp"};
    return text_has_extension(name, endings, COUNT_OF(endings));
}

const char *media_image_type(const struct buffer *image)
{
    static const struct {
        size_t offset;
        const char *mark;
        const char *type;
    } types[] = {{0, "\x89PNG\r\n\x1a\n", "image/png"},
                 {0, "\xff\xd8\xff", "image/jpeg"},
                 {0, "GIF8", "image/gif"},
                 {8, "WEBP", "image/webp"}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (image->size > types[i].offset &&
            strncmp(image->data + types[i].offset, types[i].mark, strlen(types[i].mark)) == 0)
            return types[i].type;
    return NULL;
}

static uint64_t little_endian(struct cursor *at, size_t width)
{
    return __builtin_bswap64(cursor_number(at, width)) >> (64 - 8 * width);
}

/* The size is in the first "start of frame" segment, whose markers are C0 to CF but for three. */
static void read_jpeg_size(struct cursor *at, uint64_t sides[static 2])
{
    cursor_take(at, 2);
    while (cursor_number(at, 1) == 0xff) {
        uint64_t marker = 0xff;
        while (marker == 0xff)
            marker = cursor_number(at, 1);
        uint64_t size = cursor_number(at, 2);
        if (marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc) {
            cursor_take(at, 1);
            sides[0] = cursor_number(at, 2);
            sides[1] = cursor_number(at, 2);
            return;
        }
        cursor_take(at, size > 2 ? size - 2 : 0);
    }
}

/* The first chunk is "VP8 " for a lossy picture, "VP8L" for a lossless one, or else "VP8X". */
static void read_webp_size(struct cursor *at, uint64_t sides[static 2])
{
    cursor_take(at, 15);
    uint64_t kind = cursor_number(at, 1);
    cursor_take(at, kind == ' ' ? 10 : kind == 'L' ? 5 : 8);
    uint64_t bits = kind == 'L' ? little_endian(at, 4) : 0;
    for (size_t i = 0; i < 2; i++, bits >>= 14)
        sides[i] = kind == ' '   ? little_endian(at, 2) & 0x3fff
                   : kind == 'L' ? (bits & 0x3fff) + 1
                                 : little_endian(at, 3) + 1;
}

uint64_t media_image_longest_side(const struct buffer *image)
{
    const char *type = media_image_type(image) ?: "";
    struct cursor at = {.at = image->data, .left = image->size};
    uint64_t sides[2] = {0};
    bool is_png = strcmp(type, "image/png") == 0;
    if (is_png || strcmp(type, "image/gif") == 0) {
        cursor_take(&at, is_png ? 16 : 6);
        for (size_t i = 0; i < COUNT_OF(sides); i++)
            sides[i] = is_png ? cursor_number(&at, 4) : little_endian(&at, 2);
    } else if (strcmp(type, "image/jpeg") == 0) {
        read_jpeg_size(&at, sides);
    } else if (strcmp(type, "image/webp") == 0) {
        read_webp_size(&at, sides);
    }
    return at.failed || !sides[0] || !sides[1] ? 0 : sides[sides[1] > sides[0]];
}

const char *media_guess_type(const char *name)
{
    static const char *const types[][2] = {
        {".png", "image/png"},    {".jpg", "image/jpeg"},        {".jpeg", "image/jpeg"},
        {".gif", "image/gif"},    {".webp", "image/webp"},       {".svg", "image/svg+xml"},
        {".csv", "text/csv"},     {".json", "application/json"}, {".pdf", "application/pdf"},
        {".html", "text/html"},   {".md", "text/markdown"},      {".txt", "text/plain"},
        {".py", "text/x-python"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_has_extension(name, &types[i][0], 1))
            return types[i][1];
    return NULL;
}
