/* Checks that each optimisation for large outboxes gives the same result as the simple code
 * path. */
#include "tests/unit/fixture.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "artifacts/store/chunker.h"
#include "artifacts/store/compress.h"
#include "artifacts/store/content.h"
#include "artifacts/store/store_private.h"
#include "artifacts/worktree/scan.h"
#include "base/clock.h"
#include "base/threads.h"

enum {
    ITEMS = 40,
    PIECE = 100 * 1024,
    PIECES = 120,
};

struct tally {
    atomic_int done[ITEMS];
    atomic_int at_work[THREADS_MAX_WORKERS];
    atomic_int clashes;
    bool nests;
};

static bool shares_rightly(bool nests);

static void count_item(void *context, size_t item, size_t hand)
{
    struct tally *tally = context;
    tally->clashes += tally->at_work[hand]++ > 0 || (item == 0 && hand != 0);
    tally->clashes += tally->nests && !shares_rightly(false);
    tally->done[item]++;
    tally->at_work[hand]--;
}

static bool shares_rightly(bool nests)
{
    struct tally tally = {.nests = nests};
    threads_share(ITEMS, count_item, &tally);
    for (size_t i = 0; i < ITEMS; i++)
        tally.clashes += tally.done[i] != 1;
    return tally.clashes == 0;
}

static void shared_work_is_done_once_and_may_nest(void **state)
{
    for (int round = 0; round < 20; round++)
        assert_true(shares_rightly(true));
}

struct relay {
    atomic_bool begun;
    atomic_bool helped;
};

static void wait_for_help(void *context, size_t item, size_t hand)
{
    struct relay *relay = context;
    relay->begun = true;
    if (hand > 0)
        relay->helped = true;
    if (!relay->helped)
        clock_sleep_ms(10);
}

/* The second item holds a core until the first has begun its own work. */
static void run_leg(void *context, size_t item, size_t hand)
{
    struct relay *relay = context;
    if (item == 0)
        threads_share(500, wait_for_help, relay);
    while (!relay->begun)
        clock_sleep_ms(1);
}

static void a_core_that_comes_free_joins_work_under_way(void **state)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 || CPU_COUNT(&allowed) < 2)
        skip();
    struct relay relay = {0};
    threads_share(2, run_leg, &relay);
    assert_true(relay.helped);
}

static void what_follows_noise_is_still_compressed(void **state)
{
    OWNED(compressor_free) struct compressor compressor = {0};
    OWNED_BUFFER noise = {0};
    OWNED_BUFFER text = {0};
    OWNED_BUFFER echoes = {0};
    fixture_noise(&noise, CHUNK_MAX, 1);
    while (text.size < CHUNK_MIN)
        buffer_printf(&text, "line %zu\n", text.size);
    for (int i = 0; i < 5; i++) /* no sample of this shrinks */
        buffer_append(&echoes, noise.data, 10007);

    size_t size = noise.size;
    assert_ptr_equal(compress_chunk(&compressor, noise.data, &size), noise.data);
    assert_int_equal(size, noise.size);
    size = text.size;
    assert_non_null(compress_chunk(&compressor, text.data, &size));
    assert_in_range(size, 1, text.size / 2);

    size = noise.size;
    assert_ptr_equal(compress_chunk(&compressor, noise.data, &size), noise.data);
    int passed_over = 0;
    for (int i = 0; i < 100; i++) {
        size = echoes.size;
        passed_over += compress_chunk(&compressor, echoes.data, &size) == echoes.data;
    }
    assert_in_range(passed_over, 1, 15);
}

/* Stores each piece twice, with enough pieces for several batches. */
static void put_pieces(struct fixture *fixture, struct digest digests[static PIECES])
{
    for (size_t i = 0; i < (size_t)2 * PIECES; i++) {
        OWNED_BUFFER data = {0};
        fixture_noise(&data, PIECE, (uint64_t)(i % PIECES) << 32);
        assert_ok(content_put_chunk(fixture->store, data.data, data.size, &digests[i % PIECES],
                                    &problem));
    }
}

static void bulk_can_be_read_at_once_and_heals(void **state)
{
    struct fixture *fixture = *state;
    struct digest digests[PIECES];
    for (int round = 0; round < 2; round++) {
        put_pieces(fixture, digests);
        for (size_t i = PIECES; i-- > 0;)
            assert_ok(object_read(fixture->store, &digests[i], NULL, &problem));
        assert_int_equal(fixture_sql(fixture, "SELECT count(*) FROM chunks"), PIECES);
        fixture_sql(fixture, "UPDATE chunks SET data = zeroblob(size)");
        assert_fails(object_read(fixture->store, &digests[PIECES - 1], NULL, &problem),
                     ERROR_DAMAGED);
    }
}

static void a_failure_of_bulk_lasts_until_it_is_discarded(void **state)
{
    struct fixture *fixture = *state;
    OWNED_BUFFER data = {0};
    struct object object;
    fixture_sql(fixture, "CREATE UNIQUE INDEX refuses ON chunks (size > 0)");
    fixture_noise(&data, (size_t)20 * 1024 * 1024, 0);
    assert_int_equal(object_put(fixture->store, data.data, data.size, &object, &problem), -1);
    struct error ignored;
    assert_int_equal(content_flush(fixture->store, &ignored), -1);
    content_discard(fixture->store);
    fixture_sql(fixture, "DROP INDEX refuses");
    assert_ok(object_put(fixture->store, data.data, data.size, &object, &problem));
    assert_ok(object_read(fixture->store, &object.digest, NULL, &problem));
}

static void a_twin_is_of_the_same_store_or_is_refused(void **state)
{
    struct fixture *fixture = *state;
    struct store *twins[2];
    struct object object;
    assert_ok(object_put(fixture->store, "x", 1, &object, &problem));
    assert_ok(content_flush(fixture->store, &problem));
    assert_ok(store_open_sibling(fixture->store, &twins[0], &problem));
    assert_ok(store_open_sibling(twins[0], &twins[1], &problem));
    assert_ok(object_read(twins[1], &object.digest, NULL, &problem));
    store_close(twins[0]);
    store_close(twins[1]);

    struct store *other;
    assert_int_equal(renameat(AT_FDCWD, store_path(fixture->store), fixture->dir, "moved"), 0);
    assert_ok(store_open(store_path(fixture->store), &other, &problem));
    store_close(other);
    assert_fails(store_open_sibling(fixture->store, &twins[0], &problem), ERROR_CONFLICT);
}

static void write_noise(int dir, const char *name, size_t size)
{
    OWNED_BUFFER data = {0};
    fixture_noise(&data, size, size << 32);
    assert_ok(io_save_file(dir, name, &data, &problem));
}

/* The names in this folder sort differently from their paths. */
static int make_top(const struct fixture *fixture)
{
    int top = dir_ensure(fixture->dir, "top", 0755);
    static const char *const folders[] = {"a", "a.b", "a.b.c", "a/empty", "a0", "\xff"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        assert_int_equal(mkdirat(top, folders[i], 0750), 0);
    static const char *const files[] = {"a-", "a.b-", "a.b/f", "a.b.c/f", "a.c", "a/f", "\xff/f"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        write_noise(top, files[i], i * 511);
    write_noise(top, "large", (size_t)9 * 1024 * 1024 + 1);
    assert_int_equal(symlinkat("a.c", top, "a/link"), 0);
    return top;
}

/* Returns whether the artifact came without reading the file "large" back. */
static bool is_foreseen(struct fixture *fixture, struct speculative_tar *speculative_tar,
                        const struct digest *before, const struct digest *after)
{
    struct object foreseen;
    struct object packed;
    struct tree_item large;
    OWNED_BUFFER opened = {0};
    store_record_opens(fixture->store, &opened);
    assert_ok(speculative_tar_store(speculative_tar, before, after, &foreseen, &problem));
    store_record_opens(fixture->store, NULL);
    assert_ok(artifact_read(fixture->store, &foreseen.digest, NULL, &problem));
    assert_ok(artifact_store(fixture->store, before, after, &packed, &problem));
    assert_memory_equal(&foreseen, &packed, sizeof packed);
    assert_ok(tree_lookup(fixture->store, after, "large", &large, &problem));
    return !memmem(opened.data, opened.size, &large.entry.digest, sizeof large.entry.digest);
}

static bool seal_is_foreseen(struct fixture *fixture, int top, struct digest *state)
{
    OWNED_SPECULATIVE_TAR speculative_tar;
    OWNED_SKIPPED skipped = {0};
    OWNED_STAT_CACHE seen = {0};
    struct digest before = *state;
    speculative_tar_start(&speculative_tar, fixture->store);
    struct secret_filter secret_filter = {&(struct buffer){0}, &before, fixture->store};
    struct scan scan = {fixture->store, &skipped, &speculative_tar, .seen = &seen,
                        .secret_filter = &secret_filter};
    assert_ok(scan_outbox(&scan, top, state, &problem));
    return is_foreseen(fixture, &speculative_tar, &before, state);
}

static void a_speculative_tar_is_used_only_if_it_was_right(void **state)
{
    struct fixture *fixture = *state;
    OWNED_FD top = make_top(fixture);
    struct digest sealed;
    assert_ok(tree_save_empty(fixture->store, &sealed, &problem));
    assert_true(seal_is_foreseen(fixture, top, &sealed));

    write_noise(top, "large", 1000);
    assert_int_equal(fchmodat(top, "a.b", 0700, 0), 0);
    assert_int_equal(unlinkat(top, "a/link", 0) | mkdirat(top, "a/link", 0700), 0);
    assert_true(seal_is_foreseen(fixture, top, &sealed));

    write_noise(top, "large", 1001);
    assert_int_equal(utimensat(top, "a.c", (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}}, 0),
                     0);
    assert_false(seal_is_foreseen(fixture, top, &sealed));
}

static void a_file_of_another_size_than_was_said_spoils_a_speculative_tar(void **state)
{
    struct fixture *fixture = *state;
    write_noise(fixture->dir, "large", 1000);
    static const uint64_t claims[] = {0, 999, 1000, 1001};
    for (size_t i = 0; i < COUNT_OF(claims); i++) {
        OWNED_SPECULATIVE_TAR speculative_tar;
        OWNED_FD file = openat(fixture->dir, "large", O_RDONLY | O_CLOEXEC);
        struct tree_entry entry = {"large", NODE_FILE, 0600, .size = claims[i]};
        struct object body;
        speculative_tar_start(&speculative_tar, fixture->store);
        assert_ok(speculative_tar_add_file(&speculative_tar, fixture->store,
                                           &(struct change){.path = "large", .entry = &entry}, file,
                                           &body, &problem));
        entry.digest = body.digest;
        entry.size = body.size;
        struct tree_entry root = FOLDER(fixture, "", entry);
        assert_int_equal(is_foreseen(fixture, &speculative_tar, NULL, &root.digest),
                         claims[i] == 1000);
    }
}

static void a_stat_tree_says_what_the_file_system_does(void **state)
{
    OWNED_FD top = make_top(*state);
    assert_int_equal(symlinkat("a", top, "to-a"), 0);
    assert_null(stat_tree_gather(top, 10));
    OWNED_STAT_TREE *stat_tree = stat_tree_gather(top, 10000);
    assert_null(stat_tree_child(stat_tree, "to-a"));
    assert_null(stat_tree_child(stat_tree, "absent"));

    const struct stat_tree *below = stat_tree_child(stat_tree, "a");
    const struct dir_names *list = stat_tree_names(below);
    OWNED_FD dir = dir_open(top, "a");
    assert_int_equal(list->count, 3);
    for (size_t i = 0; i < list->count; i++) {
        struct stat real;
        struct stat said;
        assert_int_equal(fstatat(dir, list->names[i], &real, AT_SYMLINK_NOFOLLOW), 0);
        assert_int_equal(stat_tree_stat(below, i, -1, "", &said), 0);
        assert_int_equal(said.st_ino, real.st_ino);
        assert_int_equal(said.st_mode, real.st_mode);
        assert_int_equal(said.st_size, real.st_size);
        assert_memory_equal(&said.st_ctim, &real.st_ctim, sizeof real.st_ctim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_work_is_done_once_and_may_nest),
        cmocka_unit_test(a_core_that_comes_free_joins_work_under_way),
        cmocka_unit_test(what_follows_noise_is_still_compressed),
        STORE_TEST(bulk_can_be_read_at_once_and_heals),
        STORE_TEST(a_failure_of_bulk_lasts_until_it_is_discarded),
        STORE_TEST(a_twin_is_of_the_same_store_or_is_refused),
        STORE_TEST(a_speculative_tar_is_used_only_if_it_was_right),
        STORE_TEST(a_file_of_another_size_than_was_said_spoils_a_speculative_tar),
        STORE_TEST(a_stat_tree_says_what_the_file_system_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
