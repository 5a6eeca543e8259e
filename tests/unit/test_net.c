/* Tests the parsing and matching of addresses, hosts, URLs and no_proxy lists. */
#include "tests/unit/fixture.h"

#include <stdio.h>

#include "net/egress/rules.h"
#include "net/egress/upstream_proxy.h"

static struct host grant(const char *text)
{
    struct host host;
    assert_ok(host_parse_grant(text, &host, &problem));
    return host;
}

static struct address address_of(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return address;
}

static void check_scopes(const char *texts, enum address_scope scope)
{
    char copy[1024];
    snprintf(copy, sizeof copy, "%s", texts);
    for (char *rest = copy, *text; (text = strsep(&rest, " "));) {
        struct address address = address_of(text);
        if (address_scope(&address) != scope)
            fail_msg("%s is taken for %s", text, address_scope_name(address_scope(&address)));
    }
}

static void every_range_is_known_to_its_edges(void **state)
{
    check_scopes("127.0.0.0 127.0.0.1 127.255.255.255 0.0.0.0 0.255.255.255 ::1 :: 0:0:0:0:0:0:0:1",
                 ADDRESS_LOOPBACK);
    check_scopes("10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 "
                 "100.64.0.0 100.100.100.200 100.127.255.255 198.18.0.0 198.19.255.255 fc00:: "
                 "FDFF:ffff::1 fd00:ec2::254 fec0::1 64:ff9b:1::808:808",
                 ADDRESS_PRIVATE);
    check_scopes("169.254.0.0 169.254.169.254 169.254.255.255 168.63.129.16 fe80:: febf:ffff::1",
                 ADDRESS_LINK_LOCAL);
    check_scopes("224.0.0.0 239.255.255.255 240.0.0.1 255.255.255.255 192.0.0.192 ff02::1 2001::1 "
                 "100::1 ::2 1fff::1 4000::1",
                 ADDRESS_RESERVED);
    check_scopes("1.0.0.0 9.255.255.255 11.0.0.0 126.255.255.255 128.0.0.0 172.15.255.255 "
                 "172.32.0.0 192.167.255.255 192.169.0.0 100.63.255.255 100.128.0.0 "
                 "169.253.255.255 169.255.0.0 223.255.255.255 2000:: 2001:200:: 3ffe::1",
                 ADDRESS_PUBLIC);
}

static void an_ipv4_address_within_ipv6_is_judged_as_itself(void **state)
{
    check_scopes("::ffff:127.0.0.1 ::FFFF:7f00:1 0:0:0:0:0:ffff:7f00:0001 ::ffff:0:0 "
                 "64:ff9b::127.0.0.1 2002:7f00:1::",
                 ADDRESS_LOOPBACK);
    check_scopes("::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:101::1", ADDRESS_PRIVATE);
    check_scopes("::ffff:a9fe:a9fe 64:ff9b::169.254.169.254 2002:a9fe:a9fe::", ADDRESS_LINK_LOCAL);
    check_scopes("::127.0.0.1 ::1.0.0.1 ::ffff:0:127.0.0.1", ADDRESS_RESERVED);
    check_scopes("::ffff:1.0.0.1 64:ff9b::1.0.0.1 2002:100:1::", ADDRESS_PUBLIC);
}

static void a_host_has_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        {"Example.ORG", "example.org:443"},
        {"example.org.:080", "example.org:80"},
        {"*.Example.org:1", "*.example.org:1"},
        {"a_b-1.xn--bcher-kva.test", "a_b-1.xn--bcher-kva.test:443"},
        {"127.0.0.1:65535", "127.0.0.1:65535"},
        {"[::FFFF:7f00:1]:8", "127.0.0.1:8"},
        {"[2001:DB8:0:0::1]", "[2001:db8::1]:443"},
        {"::1", "[::1]:443"},
        {"1.2.3.4.test", "1.2.3.4.test:443"},
        {"0xg", "0xg:443"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host host = grant(cases[i][0]);
        assert_string_equal(host_format(&host).text, cases[i][1]);
    }
}

static void odd_spellings_are_neither_addresses_nor_names(void **state)
{
    static const char *const texts[] = {
        "127.1",
        "2130706433",
        "0x7f000001",
        "0X7F.1",
        "0177.0.0.1",
        "127.0.0.01",
        "127.0.0.0x1",
        "0",
        "0x",
        "127.0.0.1.",
        "1.2.3.4.5",
        "256.0.0.1",
        "a.1",
        "127.0.0.1 ",
        " 127.0.0.1",
        "127%2e0.0.1",
        "127\u30020\u30020\u30021",
        "\uff11\uff12\uff17.0.0.1",
        "[127.0.0.1]",
        "[::1",
        "[::1]x",
        "[fe80::1%eth0]",
        "fe80::1%1",
        "[a.test]",
        "[]",
        "",
        ".",
        "a..test",
        ".a.test",
        "a.test..",
        "a.test:",
        "a.test:0",
        "a.test:65536",
        "a.test:+1",
        "a.test:1:2",
        "a.test:1x",
        "a.test:18446744073709551617",
        "a.test\n",
        "a.test/",
        "me@a.test",
        "a.test#b.test",
        "a.test\\b.test",
        "*",
        "*.",
        "*a.test",
        "a.*.test",
        "*.*.test",
        "*.127.0.0.1",
        "10.0.0.0/8",
    };
    struct host host;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (host_parse_grant(texts[i], &host, &problem) == 0)
            fail_msg("'%s' is taken for %s", texts[i], host_format(&host).text);
    char long_name[300] = "";
    memset(long_name, 'a', 64);
    assert_fails(host_parse(long_name, 1, &host, &problem), ERROR_INVALID);
    for (size_t i = 0; i < HOST_NAME_BYTES + 2; i++)
        long_name[i] = i % 2 ? '.' : 'a';
    assert_fails(host_parse(long_name, 1, &host, &problem), ERROR_INVALID);
    assert_fails(host_parse("*.a.test", 1, &host, &problem), ERROR_INVALID);
    assert_fails(host_parse("a.test", 0, &host, &problem), ERROR_INVALID);
}

static void a_grant_covers_whole_names_on_one_port(void **state)
{
    static const struct {
        const char *granted;
        const char *asked;
        bool covers;
    } cases[] = {
        {"a.test", "A.test.:443", true},   {"a.test", "a.test:80", false},
        {"a.test", "b.a.test", false},     {"a.test", "*.a.test", false},
        {"*.a.test", "b.a.test", true},    {"*.a.test", "c.b.a.test", true},
        {"*.a.test", "*.b.a.test", true},  {"*.a.test", "*.a.test", true},
        {"*.a.test", "a.test", false},     {"*.a.test", "ba.test", false},
        {"*.a.test", "b.a.test:1", false}, {"*.a.test", "b.a.test.c", false},
        {"*.a.test", "*.test", false},     {"127.0.0.1", "[::ffff:127.0.0.1]", true},
        {"127.0.0.1", "localhost", false}, {"127.0.0.1", "[::1]", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host granted = grant(cases[i].granted);
        struct host asked = grant(cases[i].asked);
        if (host_covers(&granted, &asked) != cases[i].covers)
            fail_msg("%s and %s", cases[i].granted, cases[i].asked);
    }
}

static void a_private_address_is_admitted_only_as_itself(void **state)
{
    static const struct {
        const char *host;
        const char *address;
        bool explicit_grant;
        bool admitted;
    } cases[] = {
        {"a.test", "1.0.0.1", true, true},
        {"a.test", "10.0.0.1", true, false},
        {"a.test", "::ffff:169.254.169.254", true, false},
        {"a.test", "fe80::1", true, false},
        {"a.test:8443", "10.0.0.5", true, true},
        {"a.test:8443", "::ffff:10.0.0.5", false, true},
        {"a.test:8443", "64:ff9b::10.0.0.5", true, false},
        {"a.test", "10.0.0.5", true, false},
        {"192.168.0.1", "192.168.0.1", true, true},
        {"192.168.0.1", "192.168.0.1", false, false},
        {"192.168.0.1", "192.168.0.2", true, false},
        {"fixed.test", "10.0.0.9", true, true},
        {"fixed.test", "10.0.0.9", false, false},
        {"fixed.test", "10.0.0.8", true, false},
        {"a.test", "10.0.0.9", true, false},
    };
    OWNED(egress_rules_free) struct egress_rules egress_rules = {0};
    struct host literal = grant("10.0.0.5:8443");
    struct fixed_address fixed = {.name = "fixed.test", .address = address_of("10.0.0.9")};
    buffer_append(&egress_rules.hosts, &literal, sizeof literal);
    buffer_append(&egress_rules.fixed_addresses, &fixed, sizeof fixed);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host host = grant(cases[i].host);
        struct address address = address_of(cases[i].address);
        if (egress_rules_admits(&egress_rules, &host, cases[i].explicit_grant, &address) !=
            cases[i].admitted)
            fail_msg("%s at %s", cases[i].host, cases[i].address);
    }
}

static void a_url_is_shown_without_its_login_and_query(void **state)
{
    static const char *const cases[][3] = {
        {"HTTPS://A.test", "https://a.test/", "https://a.test/"},
        {"http://me:a@b@a.test:80?q#f", "http://a.test/?q", "http://a.test/"},
        {"https://[::1]:80/a b/\u00e9?x=/#@b.test", "https://[::1]:80/a%20b/%C3%A9?x=/",
         "https://[::1]:80/a%20b/%C3%A9"},
        {"http://a.test:1/@b/c@1", "http://a.test:1/@b/c@1", "http://a.test:1/@b/c@1"},
        {"https://a.test#@b.test/", "https://a.test/", "https://a.test/"},
    };
    struct url url;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(url_parse(cases[i][0], &url, &problem));
        assert_string_equal(url_format(&url).text, cases[i][1]);
        assert_string_equal(url_show(&url).text, cases[i][2]);
    }
    static const char *const bad[] = {
        "ftp://a.test",
        "http:/a.test",
        "http://",
        "http:///a.test",
        "http://::1/",
        "http://a.test\\@b.test",
        "http://me:hush/hush@a.test",

        "http://a.test/\r\nX: y",
        "http://0x7f.1/",
        "http://*.a.test/",
        "http://a%2etest/",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_fails(url_parse(bad[i], &url, &problem), ERROR_INVALID);
        assert_null(strstr(problem.message, "hush"));
    }
    assert_fails(url_parse_typed("http://me:123/hush@a.test/", &url, &problem), ERROR_INVALID);
    assert_ok(url_parse("http://a.test:1/icon@2x.png", &url, &problem));
    assert_ok(url_parse_typed("http://a.test:1/react@18.2.0/a", &url, &problem));
}

static void beneath_means_by_whole_names_with_no_way_up(void **state)
{
    static const char *const within[] = {
        "/pub",     "/pub/",    "/pub?x",          "/pub/a/b",  "/pub/@a%2fb", "/pub/a..b",
        "/pub/..a", "/pub/./a", "/pub/a?b=/../..", "/pub/100%", "/pub/%C3%A9",
    };
    static const char *const outside[] = {
        "/",
        "/pu",
        "/public",
        "/PUB/a",
        "//pub/a",
        "/pub%2fa",
        "/pub/..",
        "/pub/../a",
        "/pub/..?a",
        "/pub/a/../../b",
        "/pub/%2e%2E/a",
        "/pub/.%2e",
        "/pub/..%2fa",
        "/pub/a%2f..%2f..",
        "/pub/..\\a",
        "/pub/a%5c..",
        "/pub/%252e%252e/",
        "/pub/%25252525252e",
        "/pub/..;/a",
        "/pub/..%20/a",
        "/pub/.../a",
        "/pub/..%00",
        "/pub/.%09./",
        "/pub/%c0%ae%c0%ae/",
        "/pub/%u002e%u002e/",
        "/pub/%ef%bc%8e%ef%bc%8e/",
        "/pub/..%3f",
        "/pub/%%32e%%32e/",
        "/pub/..%u002fa",
        "/pub/..%ef%bc%8fa",
        "/pub/%e2%80%a5/a",
    };
    struct url prefix;
    assert_ok(url_parse_prefix("https://a.test/pub/", &prefix, &problem));
    struct url url = prefix;
    for (size_t i = 0; i < COUNT_OF(within) + COUNT_OF(outside); i++) {
        const char *target = i < COUNT_OF(within) ? within[i] : outside[i - COUNT_OF(within)];
        assert_ok(url_set_target(&url, target, &problem));
        if (url_is_beneath(&prefix, &url) != (i < COUNT_OF(within)))
            fail_msg("%s", target);
    }
    static const char *const elsewhere[] = {"http://a.test:443/pub/", "https://a.test:1/pub/",
                                            "https://b.a.test/pub/", "https://a.test@b.test/pub/"};
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++) {
        assert_ok(url_parse(elsewhere[i], &url, &problem));
        assert_false(url_is_beneath(&prefix, &url));
    }
}

static void no_proxy_is_read_as_people_write_it(void **state)
{
    static const char list[] =
        "A.test, .b.test *.c.test,d.test:8443,,10.0.0.0/8,::1,fd00::/8,1.0.0.0/264";
    static const char *const direct[] = {"a.test",      "x.a.test", "b.test", "x.c.test",
                                         "d.test:8443", "10.9.9.9", "[::1]",  "[fd12::1]"};
    static const char *const proxied[] = {"xa.test", "d.test", "11.0.0.0", "[::2]", "1.0.0.0"};
    for (size_t i = 0; i < COUNT_OF(direct); i++) {
        struct host host = grant(direct[i]);
        assert_true(upstream_is_bypassed(list, &host));
    }
    for (size_t i = 0; i < COUNT_OF(proxied); i++) {
        struct host host = grant(proxied[i]);
        assert_false(upstream_is_bypassed(list, &host));
        assert_true(upstream_is_bypassed("*", &host));
    }
}

static void a_socks_proxy_is_given_the_name(void **state)
{
    struct host host = grant("a.test");
    OWNED_BUFFER url = {0};
    setenv("no_proxy", "b.test", true);
    setenv("https_proxy", "SOCKS5://proxy.test:1", true);
    upstream_choose(&host, true, &url);
    assert_string_equal(url.data, "socks5h://proxy.test:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_is_known_to_its_edges),
        cmocka_unit_test(an_ipv4_address_within_ipv6_is_judged_as_itself),
        cmocka_unit_test(a_host_has_one_spelling),
        cmocka_unit_test(odd_spellings_are_neither_addresses_nor_names),
        cmocka_unit_test(a_grant_covers_whole_names_on_one_port),
        cmocka_unit_test(a_private_address_is_admitted_only_as_itself),
        cmocka_unit_test(a_url_is_shown_without_its_login_and_query),
        cmocka_unit_test(beneath_means_by_whole_names_with_no_way_up),
        cmocka_unit_test(no_proxy_is_read_as_people_write_it),
        cmocka_unit_test(a_socks_proxy_is_given_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
