/* Provides a growable byte buffer, and a cursor for parsing bytes. A zeroed buffer is empty. Once
 * an allocation fails, the buffer stays marked as failed, so a series of appends needs only one
 * check at its end.
 *
 * A buffer can also hold a list of strings. Each string is then called an item, and is stored with
 * its NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/auto_cleanup.h"
#include "base/error.h"

struct buffer {
    char *data; /* The data is followed by a NUL that `size` does not count. */
    size_t size;
    size_t capacity;
    bool failed;
};

#define OWNED_BUFFER OWNED(buffer_free) struct buffer

void buffer_free(struct buffer *buffer);
/* Adds `size` bytes for the caller to fill, or returns NULL. */
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Appends `text` as one item of a list of strings. */
void buffer_append_item(struct buffer *buffer, const char *text);
/* Appends a big-endian number of `width` bytes. */
void buffer_append_number(struct buffer *buffer, uint64_t value, size_t width);
/* Appends the size of `part` in four bytes, and then its content. */
void buffer_append_sized(struct buffer *buffer, const struct buffer *part);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(struct buffer *buffer, size_t size);
/* Extends a relative path by one name, and returns the size to truncate back to. */
size_t buffer_push_name(struct buffer *path, const char *name);
/* Returns the item that follows `item`, or NULL at the end. Pass NULL to get the first item. */
const char *buffer_next_item(const struct buffer *buffer, const char *item);
bool buffer_has_item(const struct buffer *buffer, const char *text);
size_t buffer_count_items(const struct buffer *buffer);
const char *buffer_text(const struct buffer *buffer); /* This never returns NULL. */
int buffer_check(const struct buffer *buffer, struct error *err);
/* Sorts a buffer that holds an array of elements of `size` bytes. The buffer may be empty. */
void buffer_sort(struct buffer *buffer, size_t size, int (*compare)(const void *, const void *));

/* Loops over a buffer that holds an array of `type`. The buffer must not grow during the loop. */
#define BUFFER_EACH(type, item, buffer) \
    for (type *item = (type *)(buffer)->data; \
         item && (const char *)item < (buffer)->data + (buffer)->size; item++)

/* Reading past the end sets `failed` and yields zeros, so a parser needs only one check. */
struct cursor {
    const char *at;
    size_t left;
    bool failed;
};

/* Moves past `size` bytes and returns their address, or returns NULL if there are too few. */
const char *cursor_take(struct cursor *cursor, size_t size);
void cursor_copy(struct cursor *cursor, void *to, size_t size);
uint64_t cursor_number(struct cursor *cursor, size_t width);
const char *cursor_item(struct cursor *cursor);
/* Reads what buffer_append_sized wrote, and appends the content to `to`. */
void cursor_sized(struct cursor *cursor, struct buffer *to);
