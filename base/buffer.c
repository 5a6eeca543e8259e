#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

static bool grow(struct buffer *buffer, size_t extra)
{
    if (extra > SIZE_MAX / 4 - buffer->size)
        return false;
    size_t needed = buffer->size + extra + 1;
    if (buffer->data && needed <= buffer->capacity)
        return true;
    size_t capacity = needed + buffer->capacity / 2 + 64;
    char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->failed || !grow(buffer, size)) {
        buffer->failed = true;
        error_note_out_of_memory();
        return NULL;
    }
    char *room = buffer->data + buffer->size;
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return room;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    void *room = buffer_extend(buffer, size);
    if (room && size > 0)
        memcpy(room, data, size);
}

void buffer_append_item(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text) + 1);
}

void buffer_append_number(struct buffer *buffer, uint64_t value, size_t width)
{
    uint8_t *room = buffer_extend(buffer, width);
    for (size_t i = width; room && i > 0; i--, value >>= 8)
        room[i - 1] = (uint8_t)value;
}

void buffer_append_sized(struct buffer *buffer, const struct buffer *part)
{
    buffer->failed |= part->failed;
    buffer_append_number(buffer, part->size, 4);
    buffer_append(buffer, part->data, part->size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *room = buffer_extend(buffer, size < 0 ? SIZE_MAX : (size_t)size);
    if (!room)
        return;
    va_start(args, format);
    vsnprintf(room, (size_t)size + 1, format, args);
    va_end(args);
}

void buffer_truncate(struct buffer *buffer, size_t size)
{
    if (size >= buffer->size)
        return;
    buffer->size = size;
    buffer->data[size] = '\0';
}

size_t buffer_push_name(struct buffer *path, const char *name)
{
    size_t before = path->size;
    if (before > 0)
        buffer_append(path, "/", 1);
    buffer_append(path, name, strlen(name));
    return before;
}

const char *buffer_next_item(const struct buffer *buffer, const char *item)
{
    size_t next = item ? (size_t)(item - buffer->data) + strlen(item) + 1 : 0;
    return next < buffer->size ? buffer->data + next : NULL;
}

bool buffer_has_item(const struct buffer *buffer, const char *text)
{
    for (const char *item = NULL; (item = buffer_next_item(buffer, item));)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

size_t buffer_count_items(const struct buffer *buffer)
{
    size_t count = 0;
    for (const char *item = NULL; (item = buffer_next_item(buffer, item));)
        count++;
    return count;
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

int buffer_check(const struct buffer *buffer, struct error *err)
{
    return buffer->failed ? error_memory(err) : 0;
}

void buffer_sort(struct buffer *buffer, size_t size, int (*compare)(const void *, const void *))
{
    if (buffer->size > 0)
        qsort(buffer->data, buffer->size / size, size, compare);
}

const char *cursor_take(struct cursor *cursor, size_t size)
{
    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        return NULL;
    }
    cursor->at += size;
    cursor->left -= size;
    return cursor->at - size;
}

void cursor_copy(struct cursor *cursor, void *to, size_t size)
{
    const char *from = cursor_take(cursor, size);
    if (from)
        memcpy(to, from, size);
    else
        memset(to, 0, size);
}

uint64_t cursor_number(struct cursor *cursor, size_t width)
{
    const char *from = cursor_take(cursor, width);
    uint64_t value = 0;
    for (size_t i = 0; from && i < width; i++)
        value = value << 8 | (uint8_t)from[i];
    return value;
}

const char *cursor_item(struct cursor *cursor)
{
    const char *item = cursor_take(cursor, strnlen(cursor->at, cursor->left) + 1);
    return item ? item : "";
}

void cursor_sized(struct cursor *cursor, struct buffer *to)
{
    size_t size = cursor_number(cursor, 4);
    const char *from = cursor_take(cursor, size);
    if (from)
        buffer_append(to, from, size);
    cursor->failed |= to->failed;
}
