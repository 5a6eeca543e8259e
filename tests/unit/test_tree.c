#include "tests/unit/fixture.h"

#include <fcntl.h>

#include "artifacts/tar/artifact.h"
#include "artifacts/tree/diff.h"
#include "artifacts/worktree/checkout.h"
#include "base/clock.h"

static struct tree_entry sample(struct fixture *fixture)
{
    struct tree_entry link = {"link", NODE_LINK, .target = "a.txt"};
    return FOLDER(fixture, "", FOLDER(fixture, "a", fixture_file(fixture, "\xff", "")),
                  fixture_file(fixture, "a.txt", "hi\n"), link);
}

/* Signed digests must never change. If one of these digests changes, a format has changed. */
static void golden_digests_hold(void **state)
{
    struct fixture *fixture = *state;
    struct digest empty = tree_empty();
    struct tree_entry root = sample(fixture);
    struct object tar;
    assert_ok(artifact_store(fixture->store, NULL, &root.digest, &tar, &problem));
    assert_string_equal(digest_hex(&empty).text,
                        "e6ef3652f9480540e82f6b1e66f4119be33dcc0e4ddbfec32879bdc9cec87b0f");
    assert_string_equal(digest_hex(&root.digest).text,
                        "431344cbdd462e0bdb275cc41dd47000c0fc9a7bdb4c8aed7e1cdde826ce7c3e");
    assert_string_equal(digest_hex(&tar.digest).text,
                        "5cfef68412a099a403e8c6a6d48b79807382a1baa4dd0f3d77a97225e4d59a34");
}

static void a_stored_tar_is_the_streamed_one(void **state)
{
    struct fixture *fixture = *state;
    struct tree_entry root = sample(fixture);
    struct object tar;
    OWNED_BUFFER streamed = {0};
    OWNED_BUFFER stored = {0};
    struct sink sinks[] = {sink_to_buffer(&streamed), sink_to_buffer(&stored)};
    assert_ok(artifact_stream(fixture->store, NULL, &root.digest, &sinks[0], &problem));
    assert_ok(artifact_store(fixture->store, NULL, &root.digest, &tar, &problem));
    assert_ok(artifact_read(fixture->store, &tar.digest, &sinks[1], &problem));
    assert_int_equal(stored.size, streamed.size);
    assert_memory_equal(stored.data, streamed.data, stored.size);
}

static int parse(const struct tree_entry *entries, size_t count, size_t cut)
{
    OWNED_TREE tree = {0};
    tree_start(&tree.bytes);
    for (size_t i = 0; i < count; i++)
        tree_add(&tree.bytes, &entries[i]);
    buffer_truncate(&tree.bytes, tree.bytes.size - cut);
    return tree_parse(&tree, &problem);
}

static void malformed_nodes_do_not_parse(void **state)
{
    const struct tree_entry a = {"a", NODE_FILE, .mode = 0644};
    const struct tree_entry b = {"b", NODE_FILE, .mode = 0644};
    const struct tree_entry bad[] = {
        {"..", NODE_FOLDER, .mode = 0755},
        {".", NODE_FOLDER, .mode = 0755},
        {"", NODE_FILE, .mode = 0644},
        {"a/b", NODE_FILE, .mode = 0644},
        {"a", NODE_FILE, .mode = 04755},
        {"a", NODE_FILE, .mode = 0},
        {"a", NODE_FOLDER, .mode = 0600},
        {"a", NODE_FILE, 0644, .mtime = {0, 1000000000}},
        {"a", NODE_FILE, 0644, .size = UINT64_MAX},
        {"a", NODE_LINK, .target = ""},
        {"a", 'p', .mode = 0755},
    };
    assert_ok(parse((struct tree_entry[]){a, b}, 2, 0));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(parse(&bad[i], 1, 0), ERROR_DAMAGED);
    assert_fails(parse((struct tree_entry[]){b, a}, 2, 0), ERROR_DAMAGED);
    assert_fails(parse((struct tree_entry[]){a, a}, 2, 0), ERROR_DAMAGED);
    for (size_t cut = 1; cut < 57; cut++)
        assert_fails(parse(&a, 1, cut), ERROR_DAMAGED);
}

static int list_change(void *list, const struct change *change, struct error *err)
{
    buffer_printf(list, "%c %s;", diff_kind_name(change->kind)[0], change->path);
    return 0;
}

static void changes_come_in_the_order_of_a_tar(void **state)
{
    struct fixture *f = *state;
    struct tree_entry touched = fixture_file(f, "touched", "t");
    struct tree_entry locked = FOLDER(f, "z", fixture_file(f, "same", "s"));
    struct tree_entry before =
        FOLDER(f, "", fixture_file(f, "a", "1"), fixture_file(f, "a.txt", "1"),
               FOLDER(f, "gone", fixture_file(f, "x", "")), touched, locked);
    touched.mtime.tv_sec++;
    locked.mode = 0500;
    struct tree_entry after =
        FOLDER(f, "", FOLDER(f, "a", fixture_file(f, "b", "2")), fixture_file(f, "a.txt", "2"),
               fixture_folder(f, "empty", &(struct tree_entry){0}), touched, locked);

    OWNED_BUFFER list = {0};
    assert_ok(diff_states(f->store, &before.digest, &after.digest, list_change, &list, &problem));
    assert_string_equal(list.data, "d a;m a.txt;a a/b;a empty;d gone/x;m z;");
}

static void links_that_may_climb_out_are_unsafe(void **state)
{
    assert_true(checkout_link_is_safe("a/b", 0));
    assert_true(checkout_link_is_safe("./..a", 0));
    assert_true(checkout_link_is_safe(".././/../a", 2));
    assert_false(checkout_link_is_safe("/etc", 5));
    assert_false(checkout_link_is_safe("..", 0));
    assert_false(checkout_link_is_safe("../../a", 1));
    assert_false(checkout_link_is_safe("here/../a", 5));
}

static void the_index_drops_what_a_later_write_could_match(void **state)
{
    struct fixture *fixture = *state;
    if (!stat_cache_trusts(fixture->dir))
        skip();
    struct stat old = {.st_ino = 1, .st_size = 5, .st_ctim = {1000, 0}};
    struct stat recent = {.st_ino = 2, .st_ctim = {time(NULL) + 60, 0}};
    struct digest digest = tree_empty();
    OWNED_STAT_CACHE index = {0};
    stat_cache_add(&index, &recent, &digest);
    stat_cache_add(&index, &old, &digest);
    stat_cache_finish(&index, fixture->dir);
    stat_cache_save(&index, fixture->dir, "index");

    OWNED_STAT_CACHE loaded = {0};
    stat_cache_load(&loaded, fixture->dir, "index");
    assert_true(stat_cache_find(&loaded, &old, &digest));
    assert_false(stat_cache_find(&loaded, &recent, &digest));
    old.st_ctim.tv_nsec++;
    assert_false(stat_cache_find(&loaded, &old, &digest));
    old.st_ctim.tv_nsec--;

    OWNED_STAT_CACHE edited = {0};
    OWNED_FD file = openat(fixture->dir, "index", O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(file, "?", 1, 40), 1);
    stat_cache_load(&edited, fixture->dir, "index");
    assert_false(stat_cache_find(&edited, &old, &digest));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(golden_digests_hold),
        STORE_TEST(a_stored_tar_is_the_streamed_one),
        cmocka_unit_test(malformed_nodes_do_not_parse),
        STORE_TEST(changes_come_in_the_order_of_a_tar),
        cmocka_unit_test(links_that_may_climb_out_are_unsafe),
        STORE_TEST(the_index_drops_what_a_later_write_could_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
