/* Tests the parsers of HTTP heads and TLS hellos, and the masking of secrets. */
#include "tests/unit/fixture.h"

#include <stdio.h>

#include "base/secret_mask.h"
#include "net/egress/http_request.h"
#include "net/egress/tls_client_hello.h"

static int parse(const char *text, struct http_request *request)
{
    static char head[REQUEST_HEAD_BYTES];
    size_t size = http_request_head_size(text, strlen(text));
    assert_int_not_equal(size, 0);
    snprintf(head, sizeof head, "%s", text);
    return http_request_parse(head, size, request, &problem);
}

static void a_head_is_cut_into_its_parts(void **state)
{
    static const char text[] = "PUT /a?b HTTP/1.1\r\ncontent-LENGTH: \t12 \nA:\r\n\r\nbody\n\n";
    struct http_request request;
    assert_int_equal(http_request_head_size(text, strlen(text)), strlen(text) - 6);
    assert_int_equal(http_request_head_size(text, strlen(text) - 7), 0);
    assert_ok(parse(text, &request));
    assert_string_equal(request.method, "PUT");
    assert_string_equal(request.target, "/a?b");
    assert_string_equal(http_request_header(&request, "a"), "");
    assert_true(request.has_body && request.length == 12 && !request.chunked && !request.closes);
    assert_ok(parse("GET / HTTP/1.0\n\n", &request));
    assert_true(request.is_http_1_0 && request.closes && !request.has_body);
}

static void a_head_that_could_be_read_two_ways_is_refused(void **state)
{
    static const char *const texts[] = {
        "\r\n\r\n",
        "GET /\r\n\r\n",
        "GET  / HTTP/1.1\r\n\r\n",
        "GET / / HTTP/1.1\r\n\r\n",
        "GET / HTTP/2\r\n\r\n",
        "G(T / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nA : b\r\n\r\n",
        "GET / HTTP/1.1\r\nA: b\r\n c\r\n\r\n",
        "GET / HTTP/1.1\r\nA: b\rC: d\r\n\r\n",
        "GET / HTTP/1.1\r\n: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nhost: b\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 1, 1\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 18446744073709551617\r\n\r\n",
        "PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        "PUT / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n",
        "PUT / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    struct http_request request;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_fails(parse(texts[i], &request), ERROR_INVALID);

    OWNED_BUFFER many = {0};
    buffer_printf(&many, "GET / HTTP/1.1\n");
    for (size_t i = 0; i <= REQUEST_MAX_HEADERS; i++)
        buffer_printf(&many, "A: b\n");
    buffer_printf(&many, "\n");
    assert_fails(parse(many.data, &request), ERROR_INVALID);

    uint64_t size;
    assert_true(http_request_chunk_size("fF;a=b", &size) && size == 255);
    assert_false(http_request_chunk_size("", &size) || http_request_chunk_size("0x1", &size) ||
                 http_request_chunk_size("-1", &size) ||
                 http_request_chunk_size("10000000000000000", &size));
}

static void add_name(struct buffer *extensions, const char *name, size_t size)
{
    buffer_append_number(extensions, 0, 2);
    buffer_append_number(extensions, size + 5, 2);
    buffer_append_number(extensions, size + 3, 2);
    buffer_append_number(extensions, size, 3);
    buffer_append(extensions, name, size);
}

static void make_hello(struct buffer *to, const struct buffer *extensions, size_t record_size)
{
    static const char start[41] = {3, 3, [36] = 2, 0x13, 1, 1, 0};
    OWNED_BUFFER message = {0};
    buffer_append_number(&message, 1 << 24 | (sizeof start + 2 + extensions->size), 4);
    buffer_append(&message, start, sizeof start);
    buffer_append_number(&message, extensions->size, 2);
    buffer_append(&message, extensions->data, extensions->size);
    buffer_truncate(to, 0);
    for (size_t at = 0; at < message.size; at += record_size) {
        size_t size = message.size - at < record_size ? message.size - at : record_size;
        buffer_append(to, "\x16\x03\x01", 3);
        buffer_append_number(to, size, 2);
        buffer_append(to, message.data + at, size);
    }
}

static void a_hello_is_read_only_when_whole_however_it_is_cut(void **state)
{
    char name[HOST_NAME_BYTES + 2];
    OWNED_BUFFER extensions = {0};
    OWNED_BUFFER hello = {0};
    buffer_append(&extensions, "\xff\x01\x00\x01x", 5);
    make_hello(&hello, &extensions, 999);
    assert_int_equal(tls_client_hello_read(hello.data, hello.size, name), TLS_CLIENT_HELLO_READ);
    assert_string_equal(name, "");

    add_name(&extensions, "a.test", 6);
    for (size_t record_size = 1; record_size < 80; record_size++) {
        make_hello(&hello, &extensions, record_size);
        for (size_t size = 0; size < hello.size; size++)
            assert_int_equal(tls_client_hello_read(hello.data, size, name),
                             TLS_CLIENT_HELLO_INCOMPLETE);
        assert_int_equal(tls_client_hello_read(hello.data, hello.size, name),
                         TLS_CLIENT_HELLO_READ);
        assert_string_equal(name, "a.test");
    }
    /* No changed byte makes it name a longer host, or read out of bounds. */
    for (size_t at = 0; at < hello.size; at++) {
        for (unsigned flip = 1; flip < 256; flip++) {
            hello.data[at] = (char)(hello.data[at] ^ flip);
            assert_true(tls_client_hello_read(hello.data, hello.size, name) !=
                            TLS_CLIENT_HELLO_READ ||
                        strlen(name) <= 6);
            hello.data[at] = (char)(hello.data[at] ^ flip);
        }
    }
    assert_int_equal(tls_client_hello_read("SSH-2.0", 7, name), TLS_CLIENT_HELLO_NOT_TLS);
    assert_int_equal(tls_client_hello_read("\x14"
                                           "abc",
                                           4, name),
                     TLS_CLIENT_HELLO_NOT_TLS);
    /* MongoDB's protocol begins with a little-endian length and number. */
    for (uint8_t length = 20; length <= 24; length++)
        for (uint8_t number = 1; number < 9; number++)
            assert_int_equal(
                tls_client_hello_read((uint8_t[]){length, 1, 0, 0, number, 0}, 6, name),
                TLS_CLIENT_HELLO_NOT_TLS);
    for (unsigned version = 0; version < 256; version++) {
        hello.data[1] = (char)version;
        assert_int_equal(tls_client_hello_read(hello.data, hello.size, name),
                         TLS_CLIENT_HELLO_READ);
    }
}

static void a_hello_that_could_name_another_host_is_malformed(void **state)
{
    char name[HOST_NAME_BYTES + 2];
    OWNED_BUFFER extensions = {0};
    OWNED_BUFFER hello = {0};
    add_name(&extensions, "a.test", 6);
    add_name(&extensions, "b.test", 6);
    make_hello(&hello, &extensions, 999);
    assert_int_equal(tls_client_hello_read(hello.data, hello.size, name),
                     TLS_CLIENT_HELLO_MALFORMED);
    buffer_truncate(&extensions, 0);
    add_name(&extensions, "a.test\0.b.test", 14);
    make_hello(&hello, &extensions, 999);
    assert_int_equal(tls_client_hello_read(hello.data, hello.size, name),
                     TLS_CLIENT_HELLO_MALFORMED);
    static const char *const preludes[] = {
        "\x17\x03\x03\x00\x00\x16\x03", "\x16\x03\x03\x00\x00\x16\x03",
        "\x15\x02\x00\x00\x02\x01\x5a", "\x14\x00\x00\x00\x01\x01\x16"};
    for (size_t i = 0; i < COUNT_OF(preludes); i++)
        assert_int_equal(tls_client_hello_read(preludes[i], 7, name), TLS_CLIENT_HELLO_MALFORMED);
}

static void secrets_are_masked_however_they_overlap_and_are_cut(void **state)
{
    static const char *const cases[][2] = {
        {"abcd", "***"},        {"xabcdabcdx", "x******x"},   {"abcdefgh", "***"},
        {"abcdefg", "***efg"},  {"abcdxy!", "***!"},          {"ababcd", "ab***"},
        {"abc abc", "abc abc"}, {"zzzzzzzzz.zzz", "***.zzz"}, {"cdx", "cdx"},
    };
    OWNED_BUFFER values = {0};
    assert_true(mask_add(&values, "abcd") && mask_add(&values, " abcdefgh\r\n") &&
                mask_add(&values, "cdxy") && mask_add(&values, "zzzz"));
    assert_false(mask_add(&values, " abc "));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = cases[i][0];
        size_t size = strlen(text);
        for (unsigned cuts = 0; cuts < 1U << size; cuts++) {
            OWNED_BUFFER out = {0};
            OWNED_MASKER masker = {
                .values = &values, .to = sink_to_buffer(&out), .blind = cuts & 1};
            struct sink sink = masker_sink(&masker);
            for (size_t from = 0, to = 1; to <= size; to++) {
                if (to < size && !(cuts & 1U << to))
                    continue;
                assert_ok(sink_write(&sink, text + from, to - from, &problem));
                from = to;
            }
            assert_ok(masker_finish(&masker, &problem));
            assert_string_equal(out.data, cases[i][1]);
            assert_int_equal(masker.found, mask_finds(&values, text));
        }
    }
}

static void a_blind_mask_holds_back_a_good_guess_like_a_bad_one(void **state)
{
    /* Each row has a secret, what is written, and what is passed on at once. */
    static const char *const cases[][3] = {
        {"sk-9f3a7", "guess=sk-9f3", "guess"},          {"sk-9f3a7", "guess=sk-9f4", "guess"},
        {"sk-9f3a7", "guess=......", "guess"},          {"sk-9f3a7", "event\n\nsk", "event\n\n"},
        {"sk-9f3a7", "{\"token\":1}", "{\"token\":1}"}, {"sk 9f3a7", "guess=sk 9f3", "guess"},
        {"sk 9f3a7", "guess=sk!9f3", "guess"},          {"sk 9f3a7", "event\n\nsk ", "event\n\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_BUFFER values = {0};
        OWNED_BUFFER out = {0};
        mask_add(&values, cases[i][0]);
        OWNED_MASKER masker = {.values = &values, .to = sink_to_buffer(&out), .blind = true};
        struct sink sink = masker_sink(&masker);
        assert_ok(sink_write(&sink, cases[i][1], strlen(cases[i][1]), &problem));
        assert_string_equal(out.data, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_head_is_cut_into_its_parts),
        cmocka_unit_test(a_head_that_could_be_read_two_ways_is_refused),
        cmocka_unit_test(a_hello_is_read_only_when_whole_however_it_is_cut),
        cmocka_unit_test(a_hello_that_could_name_another_host_is_malformed),
        cmocka_unit_test(secrets_are_masked_however_they_overlap_and_are_cut),
        cmocka_unit_test(a_blind_mask_holds_back_a_good_guess_like_a_bad_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
