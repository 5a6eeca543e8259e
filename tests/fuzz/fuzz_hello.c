/* Fuzzes the parser that finds the server name in a TLS hello. The input is tried as TLS records,
 * and then as one message that is split into records of two sizes. */
#include "net/egress/tls_client_hello.h"
#include "tests/fuzz/fuzz.h"

#define START "\x03\x03random..random..random..random..\x01s\0\x02\x13\x01\x01\0"

struct parsed_hello {
    enum tls_client_hello_verdict verdict;
    char name[HOST_NAME_BYTES + 2];
};

static struct parsed_hello read_records(const char *data, size_t size)
{
    struct parsed_hello parsed;
    OWNED_MEMORY char *exact = malloc(size + !size);
    CHECK(exact && data);
    memcpy(exact, data, size);
    parsed.verdict = tls_client_hello_read(exact, size, parsed.name);
    CHECK(strlen(parsed.name) <= HOST_NAME_BYTES + 1);
    CHECK(parsed.verdict != TLS_CLIENT_HELLO_INCOMPLETE || size < TLS_CLIENT_HELLO_MAX_BYTES);
    return parsed;
}

static bool agree(const struct parsed_hello *a, const struct parsed_hello *b)
{
    return a->verdict == b->verdict &&
           (a->verdict != TLS_CLIENT_HELLO_READ || strcmp(a->name, b->name) == 0);
}

static void write_records(const char *hello, size_t size, size_t most, struct buffer *to)
{
    OWNED_BUFFER message = {0};
    buffer_append_number(&message, 1, 1);
    buffer_append_number(&message, size, 3);
    buffer_append(&message, hello, size);
    for (size_t at = 0; at < message.size; at += most) {
        size_t part = message.size - at < most ? message.size - at : most;
        buffer_append(to, "\x16\x03\x01", 3);
        buffer_append_number(to, part, 2);
        buffer_append(to, message.data + at, part);
    }
}

void fuzz_prepare(void)
{
    static const char named[] = START "\0\x1b\0\x2b\0\x03\x02\x03\x04\0\0\0\x10\0\x0e\0\0\x0b"
                                      "example.org";
    OWNED_BUFFER records = {0};
    write_records(named, sizeof named - 1, 40, &records);
    CHECK_TEXT(read_records(records.data, records.size).name, "example.org");
    fuzz_seed(records.data, records.size);
    SEED(named);
    buffer_truncate(&records, 0);
    buffer_append(&records, START "\x01\x07\0\0\x01\x03\x01\x01\0\0\xfe", sizeof START + 10);
    buffer_printf(&records, "%0*d", HOST_NAME_BYTES + 1, 0);
    fuzz_seed(records.data, records.size);
    SEED(START);
    fuzz_seed_long("\x16\x03\x01\x7f\xfb\x01\x01", 'x', TLS_CLIENT_HELLO_MAX_BYTES, "");
    SEED("GET / HTTP/1.1\r\n");
}

/* A tunnel acts on the first verdict, so later bytes must not be able to change it. */
static void check_as_records(struct cursor input, size_t cut)
{
    struct parsed_hello whole = read_records(input.at, input.left);
    struct parsed_hello early = read_records(input.at, cut % (input.left + 1));
    CHECK(early.verdict == TLS_CLIENT_HELLO_INCOMPLETE || agree(&early, &whole));
}

static void check_as_message(struct cursor input, size_t cut)
{
    OWNED_BUFFER one = {0};
    OWNED_BUFFER many = {0};
    write_records(input.at, input.left, UINT16_MAX, &one);
    write_records(input.at, input.left, cut + 1, &many);
    struct parsed_hello whole = read_records(one.data, one.size);
    struct parsed_hello pieces = read_records(many.data, many.size);
    CHECK(whole.verdict == TLS_CLIENT_HELLO_READ || whole.verdict == TLS_CLIENT_HELLO_MALFORMED);
    CHECK(many.size > TLS_CLIENT_HELLO_MAX_BYTES ? pieces.verdict == TLS_CLIENT_HELLO_MALFORMED
                                                 : agree(&whole, &pieces));
    if (whole.verdict != TLS_CLIENT_HELLO_READ || !whole.name[0])
        return;

    OWNED_BUFFER extension = {0};
    size_t size = strlen(whole.name);
    buffer_append_number(&extension, size + 5, 4);
    buffer_append_number(&extension, size + 3, 2);
    buffer_append_number(&extension, size, 3);
    buffer_append(&extension, whole.name, size);
    CHECK(memmem(input.at, input.left, extension.data, extension.size));
}

void fuzz_one(struct cursor input)
{
    size_t cut = input.left > 0 ? (uint8_t)input.at[input.left - 1] : 0;
    check_as_records(input, cut);
    check_as_message(input, cut);
}
