#include "net/egress/tls_client_hello.h"

#include <string.h>

enum {
    RECORD_FIRST_TYPE = 20,
    RECORD_HANDSHAKE = 22,
    RECORD_LAST_TYPE = 24,
    RECORD_PREFIX_BYTES = 6,
    MAJOR_VERSION = 3,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM_BYTES = 34,
    EXTENSION_SERVER_NAME = 0,
    NAME_IS_HOST = 0,
};

/* Reads a length of `width` bytes, and then that many bytes. */
static struct cursor take_vector(struct cursor *from, size_t width)
{
    size_t size = cursor_number(from, width);
    const char *at = cursor_take(from, size);
    return (struct cursor){.at = at, .left = from->failed ? 0 : size, .failed = from->failed};
}

static bool read_name(struct cursor extension, char name[static HOST_NAME_BYTES + 2])
{
    struct cursor list = take_vector(&extension, 2);
    bool is_host = cursor_number(&list, 1) == NAME_IS_HOST;
    struct cursor text = take_vector(&list, 2);
    if (name[0] || !is_host || text.failed || list.left > 0 || extension.left > 0 ||
        text.left == 0 || text.left > HOST_NAME_BYTES + 1 || memchr(text.at, '\0', text.left))
        return false;
    memcpy(name, text.at, text.left);
    name[text.left] = '\0';
    return true;
}

static bool read_hello(struct cursor hello, char name[static HOST_NAME_BYTES + 2])
{
    cursor_take(&hello, VERSION_AND_RANDOM_BYTES);
    /* Skip the session id, the cipher suites and the compression methods. */
    take_vector(&hello, 1);
    take_vector(&hello, 2);
    take_vector(&hello, 1);
    if (hello.failed || hello.left == 0)
        return !hello.failed;
    struct cursor extensions = take_vector(&hello, 2);
    while (extensions.left > 0 && !extensions.failed) {
        uint64_t type = cursor_number(&extensions, 2);
        struct cursor extension = take_vector(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME && !read_name(extension, name))
            return false;
    }
    return !extensions.failed && hello.left == 0;
}

/* Returns whether bytes that begin with a record's type could be a TLS record. Other protocols may
 * begin with a length that looks like such a type. However, some servers accept any version, and
 * skip a warning, a change of cipher or an empty record before the hello. The content of a hello, a
 * warning and a change of cipher each begins with the byte 1. */
static bool could_be_record(const uint8_t *bytes, size_t size)
{
    if (size < 4 || bytes[1] == MAJOR_VERSION)
        return true;
    if (size < RECORD_PREFIX_BYTES)
        return bytes[0] == RECORD_HANDSHAKE || bytes[3] == 0;
    unsigned length = (unsigned)bytes[3] << 8 | bytes[4];
    return length == 0 || (bytes[5] == 1 && (bytes[0] == RECORD_HANDSHAKE || length <= 2));
}

enum tls_client_hello_verdict tls_client_hello_read(const void *data, size_t size,
                                                    char name[static HOST_NAME_BYTES + 2])
{
    const uint8_t *bytes = data;
    name[0] = '\0';
    if (size > 0 && (bytes[0] < RECORD_FIRST_TYPE || bytes[0] > RECORD_LAST_TYPE ||
                     !could_be_record(bytes, size)))
        return TLS_CLIENT_HELLO_NOT_TLS;
    if (size < RECORD_PREFIX_BYTES)
        return TLS_CLIENT_HELLO_INCOMPLETE;

    char joined[TLS_CLIENT_HELLO_MAX_BYTES];
    size_t joined_size = 0;
    struct cursor records = {.at = data, .left = size < sizeof joined ? size : sizeof joined};
    for (;;) {
        bool handshake = cursor_number(&records, 1) == RECORD_HANDSHAKE;
        cursor_take(&records, 2);
        struct cursor record = take_vector(&records, 2);
        if (record.failed)
            return size < sizeof joined ? TLS_CLIENT_HELLO_INCOMPLETE : TLS_CLIENT_HELLO_MALFORMED;
        if (!handshake || record.left == 0)
            return TLS_CLIENT_HELLO_MALFORMED;
        memcpy(joined + joined_size, record.at, record.left);
        joined_size += record.left;

        struct cursor message = {.at = joined, .left = joined_size};
        if (cursor_number(&message, 1) != CLIENT_HELLO)
            return TLS_CLIENT_HELLO_MALFORMED;
        struct cursor hello = take_vector(&message, 3);
        if (!hello.failed)
            return message.left == 0 && read_hello(hello, name) ? TLS_CLIENT_HELLO_READ
                                                                : TLS_CLIENT_HELLO_MALFORMED;
    }
}
