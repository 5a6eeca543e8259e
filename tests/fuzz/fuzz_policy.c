/* Fuzzes the readers of text and JSON that an operator or a caller wrote: policy.json, a run
 * request, and the functions that escape text for display. Each input is tried with every
 * reader. */
#include "base/text.h"
#include "broker/core/json_validate.h"
#include "broker/policy/policy.h"
#include "broker/service/run_request_json.h"
#include "tests/fuzz/fuzz.h"

void fuzz_prepare(void)
{
    SEED("{\"limits\":{\"default\":{\"timeout\":\"2m\",\"pids\":9},\"maximum\":{\"memory\":\"8G\","
         "\"cpus\":0.5}},\"images\":[\"host\",\"a:1\"],\"max_image_age\":\"9d\",\"no_scratch\":"
         "true}");
    SEED(
        "{\"grants\":{\"hosts\":[\"*.example.org\"],\"gateways\":[\"*\",{\"url\":"
        "\"https://example.org/v1/\",\"methods\":[\"put\"],\"headers\":[\"X\"],\"credential\":"
        "{\"header\":\"A\",\"prefix\":\"B \",\"env\":\"C\"}}],\"urls\":[\"http://example.org\"]}}");
    SEED("\xef\xbb\xbf{\"tokens\":{\"t\":{\"grants\":{\"mounts\":[\"/a\"],\"secrets\":[\"S\"]}}},"
         "\"addresses\":{\"a.example\":\"192.0.2.1\"},\"$schema\":\"\"}");
    SEED("{\"argv\":[\"a\"],\"channel\":\"c\",\"from\":\"c~1\",\"env\":{\"A\":\"b\"},\"stdin\":"
         "\"\\u0000\",\"limits\":{\"log_size\":\"1M\"},\"image\":\"i\",\"wait\":false}");
    SEED("{\"argv\":[\"\"],\"inputs\":{\"a\":\"@c:d\",\"b\":{\"base64\":\"AA==\"}},\"files\":{\"d/"
         "e\":"
         "{\"text\":\"f\",\"executable\":true}},\"grants\":{\"hosts\":[\"h\"],\"gateways\":{\"g\":"
         "\"u\"}}}");
    SEED(
        "{\"grants\":{\"read_hosts\":[\"pypi\",\"*.a.example\"],\"secrets\":[\"S@a.example:1\"]}}");
    SEED("\xff\xfe{\0}\0");
    SEED(" <a href='\x1b[2J'>\r\n\t\xe2\x80\xa8\xf0\x9f\x98\x80\xed\xa0\x80\xc2");
}

/* policy_file.h promises that no part of a checked policy fails to be read. */
static void use_policy(const struct policy *policy)
{
    static struct url url;
    static struct gateway gateway;
    OWNED(egress_rules_free) struct egress_rules egress_rules = {0};
    struct limits limits = {0};
    CHECK_OK(url_parse("https://example.org/v1/a", &url, &problem));
    CHECK_OK(policy_fill_egress_rules(policy, &egress_rules, &problem));
    CHECK_OK(policy_resolve_limits(policy, &(struct limits){0}, &limits, &problem));
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        CHECK(limits.of[i] >= limit_rules[i].least && limits.of[i] <= limit_rules[i].most);
    CHECK(policy_check_host(policy, &url.host, &problem) == 0 || problem.kind == ERROR_DENIED);
    CHECK(policy_check_url(policy, &url, &problem) == 0 || problem.kind == ERROR_DENIED);
    CHECK(policy_check_mount_name(policy, "/a", &problem) == 0 || problem.kind == ERROR_DENIED);
    CHECK(policy_check_image(policy, NULL, &problem) == 0 || problem.kind == ERROR_DENIED);
    CHECK_OK(policy_file_read_gateway(policy_find_gateway(policy, &url), &gateway, &problem));
    CHECK(!strstr(gateway.methods, " CONNECT ") && !strpbrk(gateway.headers, "\r\n:"));
}

static void try_policy(const struct buffer *input)
{
    OWNED_BUFFER text = fuzz_copy(input->data, input->size);
    json_auto_t *root = NULL;
    if (policy_file_parse(&text, &root, &problem) < 0) {
        CHECK(problem.kind == ERROR_INVALID);
        return;
    }
    use_policy(&(struct policy){.root = root});
    use_policy(&(struct policy){.root = root, .token = "t"});
}

static void try_run_request(const struct buffer *text)
{
    json_auto_t *document = NULL;
    OWNED_PARSED_REQUEST parsed = {0};
    if (json_validate_parse(text->data, text->size, &document, &problem) < 0 ||
        parsed_request_check_shape(document, &problem) < 0 ||
        parsed_request_read(&parsed, document,
                            &(struct run_request){.variables = &(struct buffer){0}},
                            &problem) < 0) {
        CHECK(problem.kind == ERROR_INVALID);
        return;
    }
    /* No argument may be cut at a NUL, or split in two. */
    const json_t *argv = json_object_get(document, "argv");
    const char *word = NULL;
    for (size_t i = 0; i < json_array_size(argv); i++) {
        CHECK(word = buffer_next_item(parsed.request.argv, word));
        CHECK(strlen(word) == json_string_length(json_array_get(argv, i)));
    }
    CHECK(word && !buffer_next_item(parsed.request.argv, word));
}

/* jansson has its own reader of UTF-8. */
static bool is_utf8(const struct buffer *text)
{
    json_auto_t *string = json_stringn(buffer_text(text), text->size);
    return string;
}

static void try_text(const struct buffer *text)
{
    OWNED_BUFFER lossy = {0};
    OWNED_BUFFER line = {0};
    OWNED_BUFFER html = {0};
    CHECK(text_is_utf8(text->data, text->size) == is_utf8(text));
    text_append_lossy(&lossy, text->data, text->size);
    CHECK(is_utf8(&lossy) && is_utf8(text) == fuzz_same(&lossy, text));
    text_append_escaped(&line, text->data, text->size);
    CHECK(is_utf8(&line) && !strstr(buffer_text(&line), "\xe2\x80\xa8"));
    for (size_t i = 0; i < line.size; i++)
        CHECK((uint8_t)line.data[i] >= ' ' && line.data[i] != 0x7f);
    text_append_html(&html, text->data, text->size, true);
    CHECK(!strpbrk(buffer_text(&html), "<>\"'"));

    OWNED_BUFFER at_once = {0};
    OWNED_BUFFER by_bytes = {0};
    struct text_filter filter = {0};
    text_filter_append(&filter, &at_once, text->data, text->size);
    text_filter_append(&filter, &at_once, NULL, 0);
    for (size_t i = 0; i <= text->size; i++)
        text_filter_append(&filter, &by_bytes, text->data + i, i < text->size);
    CHECK(fuzz_same(&at_once, &by_bytes));

    OWNED_BUFFER tidy = fuzz_copy(text->data, text->size);
    CHECK_OK(text_trim_lines(&tidy, &problem));
    CHECK(!memchr(tidy.data, '\r', tidy.size) && !memmem(tidy.data, tidy.size, " \n", 2));
}

void fuzz_one(struct cursor input)
{
    OWNED_BUFFER text = fuzz_copy(input.at, input.left);
    try_policy(&text);
    try_run_request(&text);
    /* A character has at most four bytes, so more text would only be slower. */
    if (text.size <= 64)
        try_text(&text);
}
