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
