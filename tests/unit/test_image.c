/* Tests the handling of images and their names. */
#include "tests/unit/fixture.h"

#include "artifacts/image/name.h"
#include "artifacts/image/rootfs.h"
#include "net/registry/challenge.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void a_name_has_one_spelling(void **state)
{
    static const char *const cases[][4] = {
        {"python", "python:latest", "docker.io", "library/python"},
        {"Python:3.12-Slim", "python:3.12-Slim", "docker.io", "library/python"},
        {"index.docker.io/library/python:3", "python:3", "docker.io", "library/python"},
        {"docker://team/my__tool", "team/my__tool:latest", "docker.io", "team/my__tool"},
        {"library/a/b", "library/a/b:latest", "docker.io", "library/a/b"},
        {"docker.io/a.b/c", "docker.io/a.b/c:latest", "docker.io", "a.b/c"},
        {"a.b", "a.b:latest", "docker.io", "library/a.b"},
        {"localhost:5000", "localhost:5000", "docker.io", "library/localhost"},
        {"localhost/a", "localhost/a:latest", "localhost", "a"},
        {"GHCR.io:443/a/b/c:1", "ghcr.io:443/a/b/c:1", "ghcr.io:443", "a/b/c"},
        {"[::1]:5000/a", "[::1]:5000/a:latest", "[::1]:5000", "a"},
        {"a@sha256:" HEX, "a@sha256:" HEX, "docker.io", "library/a"},
        {"a:1@SHA256:" HEX, "a:1@sha256:" HEX, "docker.io", "library/a"},
        {"library/sha256:" HEX, "docker.io/sha256:" HEX, "docker.io", "library/sha256"},
        {"host:1", "host:1", "docker.io", "library/host"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t form = 0; form < 2; form++) {
            struct image_name name;
            assert_ok(image_name_parse(cases[i][form], &name, &problem));
            assert_string_equal(name.text, cases[i][1]);
            assert_string_equal(name.registry, cases[i][2]);
            assert_string_equal(name.repository, cases[i][3]);
        }
    }
}

static void what_could_change_a_url_is_no_name(void **state)
{
    static const char *const texts[] = {
        "",        "host",      "HOST",   "a/../b",      "a/./b", "/a",        "a/",
        "a//b",    "a?b",       "a#b",    "a%2fb",       "a b",   "a:",        "a:-1",
        "a:1:2",   "a:1/../b",  "a:1\n",  "u@h.test/a",  "a@",    "a@md5:00",  "-a",
        "h.test/", "h.test:/a", "[::1/a", "https://h/a", "h:x/a", "caf\u00e9", "./a",
    };
    struct image_name name;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (image_name_parse(texts[i], &name, &problem) == 0)
            fail_msg("'%s' passed as %s", texts[i], name.text);
    assert_fails(image_name_parse("a@sha256:" HEX "0", &name, &problem), ERROR_INVALID);
    assert_fails(image_name_parse(HEX HEX HEX, &name, &problem), ERROR_INVALID);
    assert_fails(image_name_parse("a:" HEX HEX "0", &name, &problem), ERROR_INVALID);
}

static void a_challenge_is_read_as_registries_write_it(void **state)
{
    static const char *const cases[][3] = {
        {"Bearer realm=\"https://a/t\",service=\"s\",scope=\"x:y:pull,push\"", "https://a/t", "s"},
        {"bearer  Realm = https://a/t , SERVICE=s", "https://a/t", "s"},
        {"Basic realm=\"no\", Bearer error=\"a, realm=no\", realm=\"r\\\"\"", "r\"", ""},
        {"Bearer realm=\"r\", Basic realm=\"no\"", "r", ""},
        {"Bearer realm=\"cut\\", "cut\\", ""},
        {"Bearer a==,=", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_CHALLENGE challenge = {0};
        challenge_read(&challenge, cases[i][0]);
        assert_true(challenge.bearer);
        assert_int_equal(challenge.basic, strstr(cases[i][0], "Basic") != NULL);
        assert_string_equal(buffer_text(&challenge.realm), cases[i][1]);
        assert_string_equal(buffer_text(&challenge.service), cases[i][2]);
    }
}

static void a_hard_link_may_replace_the_folder_of_its_target(void **state)
{
    struct fixture *fixture = *state;
    OWNED_ROOTFS *rootfs = rootfs_new(false);
    struct tree_entry link = {"d", NODE_LINK, .target = "somewhere"};
    rootfs_begin_layer(rootfs);
    assert_ok(rootfs_add(rootfs, "d/l", &link, &problem));
    assert_ok(rootfs_add_hard_link(rootfs, "d", "d/l", &(uint64_t){0}, &problem));

    struct digest tree;
    uint64_t size;
    assert_ok(rootfs_save(rootfs, fixture->store, &tree, &size, &problem));
    struct tree_entry expected = FOLDER(fixture, "", link);
    assert_memory_equal(&tree, &expected.digest, sizeof tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_has_one_spelling),
        cmocka_unit_test(what_could_change_a_url_is_no_name),
        cmocka_unit_test(a_challenge_is_read_as_registries_write_it),
        STORE_TEST(a_hard_link_may_replace_the_folder_of_its_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
