/* Tests what a token may ask for under a policy. No connection is opened. */
#include "tests/unit/fixture.h"

#include <stdio.h>

#include "broker/run/inputs.h"

/* The document is written with single quotes, which `load` turns into double quotes. */
static const char document[] =
    "{'limits': {'default': {'timeout': '5m'}, 'maximum': {'timeout': '1h', 'pids': 100}},"
    " 'grants': {'hosts': ['*.a.test', 'b.test'], 'gateways': ['*'], 'mounts': ['/usr/share'],"
    "            'secrets': ['*'], 'urls': ['https://a.test/x/', 'https://b.test/y/z']},"
    " 'tokens': {'ci': {'limits': {'maximum': {'timeout': '2m', 'pids': 200}}, 'images': ['other'],"
    "                   'grants': {'hosts': ['x.a.test', 'c.test'], 'secrets': ['PATH'],"
    "                              'mounts': ['/usr/share', '/usr/bin'],"
    "                              'urls': ['https://a.test/x/w', 'https://b.test/']}},"
    "            'wide': {'grants': {'hosts': ['*'], 'gateways': ['*']}}}}";

static void load(struct policy *policy, const char *text)
{
    OWNED_BUFFER json = {0};
    for (const char *at = text; *at; at++)
        buffer_printf(&json, "%c", *at == '\'' ? '"' : *at);
    assert_ok(policy_file_parse(&json, &policy->root, &problem));
}

/* `kind` is the first letter of a host, gateway, mount or secret. */
static bool allows(struct fixture *fixture, const struct policy *policy, char kind,
                   const char *text)
{
    OWNED_BUFFER list = {0};
    OWNED(grants_free) struct grants grants = {0};
    struct grant_request request = {0};
    buffer_append_item(&list, text);
    *(kind == 'h'   ? &request.hosts
      : kind == 'g' ? &request.gateways
      : kind == 'm' ? &request.mounts
                    : &request.secrets) = list;
    if (grants_add(&grants, &(struct broker){.store = fixture->store}, policy, &request,
                   &problem) == 0)
        return true;
    assert_non_null(strstr(problem.message, "policy.json does not allow"));
    return false;
}

static void a_token_has_only_what_both_lists_have(void **state)
{
    static const char *const callers[] = {NULL, "ci", "wide", "unlisted"};
    static const struct {
        char kind;
        const char *text;
        const char *allowed; /* whether each of the callers is allowed the grant */
    } cases[] = {
        {'h', "x.a.test", "yyy-"},
        {'h', "b.test", "y-y-"},
        {'h', "c.test", "----"},
        {'g', "g=https://d.test", "y-y-"},
        {'g', "g=http://127.0.0.1", "----"},
        {'s', "PATH", "yy--"},
        {'m', "/usr/share", "yy--"},
        {'m', "/usr/share/doc", "y---"},
        {'m', "/usr/bin", "----"},
    };
    for (size_t who = 0; who < COUNT_OF(callers); who++) {
        OWNED_POLICY policy = {.token = callers[who]};
        struct policy absent = policy;
        load(&policy, document);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            if (allows(*state, &policy, cases[i].kind, cases[i].text) !=
                (cases[i].allowed[who] == 'y'))
                fail_msg("%s, for caller %zu", cases[i].text, who);
            assert_int_equal(allows(*state, &absent, cases[i].kind, cases[i].text), who == 0);
        }
    }
}

static void a_token_learns_nothing_of_the_host(void **state)
{
    OWNED_POLICY policy = {.token = "ci"};
    load(&policy, document);
    assert_false(allows(*state, &policy, 'm', "/usr/share/absent"));
    assert_false(allows(*state, &policy, 's', "ABSENT"));

    OWNED_BUFFER given = {0};
    OWNED(inputs_free) struct inputs inputs = {0};
    buffer_append_item(&given, "a=/usr/share");
    assert_fails(inputs_parse(&given, NULL, &(struct grants){0}, &policy, &inputs, &problem),
                 ERROR_DENIED);
}

static void a_star_stands_for_tokens_that_are_not_named(void **state)
{
    OWNED_POLICY policy = {.token = "other"};
    load(&policy, "{'grants': {'hosts': ['*']}, 'tokens': {'*': {'grants': {'hosts': ['a.test']}}, "
                  "'ci': {}}}");
    assert_true(allows(*state, &policy, 'h', "a.test"));
    policy.token = "ci";
    assert_false(allows(*state, &policy, 'h', "a.test"));
}

static void a_token_gets_no_credential_by_a_star(void **state)
{
    OWNED_POLICY policy = {0};
    load(&policy, "{'grants': {'gateways': [{'url': 'https://a.test'}]}, 'tokens': {"
                  "'wide': {'grants': {'gateways': ['*']}}, 'ci': {'grants': {'gateways': "
                  "['https://a.test']}}}}");
    struct url url;
    assert_ok(url_parse("https://a.test/v1", &url, &problem));
    policy.token = "ci";
    assert_non_null(policy_find_gateway(&policy, &url));
    policy.token = "wide";
    assert_null(policy_find_gateway(&policy, &url));
}

static void a_token_only_narrows_limits_images_and_redirects(void **state)
{
    OWNED_POLICY policy = {.token = "ci"};
    load(&policy, document);
    struct limits limits = {0};
    assert_ok(policy_resolve_limits(&policy, &(struct limits){0}, &limits, &problem));
    assert_int_equal(limits.of[LIMIT_TIMEOUT], 120000);
    assert_int_equal(limits.of[LIMIT_PIDS], 100);
    limits.of[LIMIT_PIDS] = 101;
    assert_fails(policy_resolve_limits(&policy, &(struct limits){0}, &limits, &problem),
                 ERROR_DENIED);
    assert_fails(policy_check_image(&policy, NULL, &problem), ERROR_DENIED);

    OWNED(egress_rules_free) struct egress_rules egress_rules = {0};
    OWNED_BUFFER redirect_prefixes = {0};
    assert_ok(policy_fill_egress_rules(&policy, &egress_rules, &problem));
    BUFFER_EACH (const struct url, url, &egress_rules.redirect_prefixes)
        buffer_printf(&redirect_prefixes, "%s ", url_show(url).text);
    assert_string_equal(redirect_prefixes.data, "https://b.test/y/z https://a.test/x/w ");
    assert_false(egress_rules.redirects_anywhere);
}

static void a_cluster_has_maximums_that_do_not_depend_on_the_brokers_host(void **state)
{
    struct policy policy = {.token = "ci", .in_cluster = true};
    struct limits most = policy_maximum_limits(&policy, &(struct limits){0});
    assert_int_equal(most.of[LIMIT_MEMORY], 8 * GIB);
    assert_int_equal(most.of[LIMIT_CPUS], 4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_token_has_only_what_both_lists_have),
        STORE_TEST(a_token_learns_nothing_of_the_host),
        STORE_TEST(a_star_stands_for_tokens_that_are_not_named),
        cmocka_unit_test(a_token_gets_no_credential_by_a_star),
        cmocka_unit_test(a_token_only_narrows_limits_images_and_redirects),
        cmocka_unit_test(a_cluster_has_maximums_that_do_not_depend_on_the_brokers_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
