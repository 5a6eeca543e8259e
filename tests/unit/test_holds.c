/* Steps a writer and a collector through each interleaving that matters for holds. */
#include "tests/unit/fixture.h"

#include <sys/file.h>

#include "base/units.h"
#include "broker/retention/mark_sweep.h"
#include "broker/retention/writer_lease.h"

struct scene {
    struct broker writer;
    struct broker collector;
    struct buffer data; /* This is stored, and no entry refers to it. */
    struct object object;
    struct mark_sweep mark_sweep;
    struct lease lease;
};

static void scene_free(struct scene *scene)
{
    lease_end(&scene->lease);
    mark_sweep_free(&scene->mark_sweep);
    buffer_free(&scene->data);
    broker_close(&scene->writer);
    broker_close(&scene->collector);
}

#define OWNED_SCENE OWNED(scene_free) struct scene

static void write_data(struct scene *scene)
{
    struct store *store = scene->writer.store;
    assert_ok(object_put(store, scene->data.data, scene->data.size, &scene->object, &problem));
    assert_ok(content_flush(store, &problem));
}

static void set_up(struct scene *scene, struct fixture *fixture)
{
    const char *path = store_path(fixture->store);
    assert_ok(broker_open(&scene->writer, path, &(struct keyring){0}, &problem));
    assert_ok(broker_open(&scene->collector, path, &(struct keyring){0}, &problem));
    fixture_noise(&scene->data, 9 * MIB, 0);
    write_data(scene);
}

static void mark(struct scene *scene)
{
    assert_ok(mark_sweep_begin(&scene->collector, &scene->mark_sweep, &problem));
    assert_ok(mark_sweep_mark(&scene->mark_sweep, NULL, NULL, &problem));
}

/* Returns whether the data is still stored. It must be either whole or absent. */
static bool outlives_sweep(struct scene *scene)
{
    assert_ok(mark_sweep_sweep(&scene->mark_sweep, false, &(uint64_t){0}, &problem));
    bool there = object_read(scene->writer.store, &scene->object.digest, NULL, &problem) == 0;
    assert_true(there || content_was_missing(&problem));
    return there;
}

static void what_a_writer_left_before_the_marking_goes(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
    write_data(&scene);
    lease_end(&scene.lease);
    mark(&scene);
    assert_false(outlives_sweep(&scene));
    assert_int_equal(fixture_sql(*state, "SELECT count(*) FROM chunks"), 0);
}

static void what_a_live_writer_found_stored_stays(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
    write_data(&scene);
    mark(&scene);
    assert_true(outlives_sweep(&scene));
}

static void a_writer_that_comes_and_goes_after_the_marking_is_noticed(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    mark(&scene);
    assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
    write_data(&scene);
    lease_end(&scene.lease);
    holds_remove_ended(&scene.writer);
    assert_true(outlives_sweep(&scene));
}

static void a_held_tree_keeps_its_files(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    struct tree_entry file = {.name = "a",
                              .type = NODE_FILE,
                              .mode = 0644,
                              .digest = scene.object.digest,
                              .size = scene.object.size};
    struct tree_entry root = FOLDER(*state, "", FOLDER(*state, "sub", file));
    assert_ok(content_flush(((struct fixture *)*state)->store, &problem));
    mark(&scene);
    assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
    assert_ok(store_hold(scene.writer.store, HOLD_TREE, &root.digest, &problem));
    assert_true(outlives_sweep(&scene));
}

static void a_writer_may_come_between_any_two_batches(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    mark(&scene);
    unsigned batches = 0;
    for (int more = 1; more; batches++) {
        OWNED_REACHABLE nothing = {.store = scene.collector.store};
        OWNED_SWEEP sweep = {.reach = &nothing};
        for (unsigned i = 0; i < batches && (more = sweep_next(&sweep, &problem)); i++)
            assert_ok(sweep_delete(&sweep, &(uint64_t){0}, &problem));
        if (batches > 0) {
            assert_fails(object_read(nothing.store, &scene.object.digest, NULL, &problem),
                         ERROR_DAMAGED);
            assert_true(content_was_missing(&problem));
        }
        assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
        write_data(&scene);
        lease_end(&scene.lease);
        assert_true(outlives_sweep(&scene));
    }
    assert_true(batches > 4);
}

static void a_reader_takes_a_sweep_for_absence_and_not_for_damage(void **state)
{
    OWNED_SCENE scene = {0};
    OWNED_READER *reader = NULL;
    set_up(&scene, *state);
    assert_ok(object_open(scene.writer.store, &scene.object.digest, &reader, &problem));
    assert_int_equal(object_next(reader, &(struct piece){0}, &problem), 1);
    mark(&scene);
    assert_false(outlives_sweep(&scene));
    assert_fails(object_drain(reader, NULL, &problem), ERROR_DAMAGED);
    assert_true(content_was_missing(&problem));
}

static bool is_stored(struct store *store, const struct object *object)
{
    return object_read(store, &object->digest, NULL, &problem) == 0;
}

static struct object write_noise(struct store *store, uint64_t seed)
{
    OWNED_BUFFER data = {0};
    struct object object;
    fixture_noise(&data, 2 * MIB, seed << 32);
    assert_ok(object_put(store, data.data, data.size, &object, &problem));
    assert_ok(content_flush(store, &problem));
    return object;
}

static void a_rollback_spares_what_was_kept_and_what_another_writer_shares(void **state)
{
    OWNED_SCENE scene = {0};
    OWNED_LEASE other = {0};
    set_up(&scene, *state);
    struct store *store = scene.writer.store;
    assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
    struct object kept = write_noise(store, 1);
    assert_ok(lease_savepoint(&scene.lease, &problem));
    struct object own = write_noise(store, 2);
    struct object shared = write_noise(store, 3);
    assert_ok(lease_begin(&scene.collector, &other, &problem));
    write_noise(scene.collector.store, 3);
    struct object theirs = write_noise(scene.collector.store, 4);

    lease_roll_back(&scene.lease);
    assert_false(is_stored(store, &own));
    assert_true(is_stored(store, &kept) && is_stored(store, &shared) && is_stored(store, &theirs));
    /* This object is unused, but is older than the lease. */
    assert_true(is_stored(store, &scene.object));

    lease_roll_back(&other);
    assert_false(is_stored(store, &shared) || is_stored(store, &theirs));
    assert_true(is_stored(store, &kept));
}

static void a_rollback_finds_rows_whose_rowids_were_reused(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    assert_ok(lease_begin(&scene.writer, &scene.lease, &problem));
    mark(&scene);
    assert_false(outlives_sweep(&scene));
    mark_sweep_free(&scene.mark_sweep);
    scene.mark_sweep = (struct mark_sweep){0};
    write_noise(scene.writer.store, 1);
    lease_roll_back(&scene.lease);
    assert_int_equal(fixture_sql(*state, "SELECT count(*) FROM chunks"), 0);
}

static void a_collector_stops_once_its_lock_or_the_holds_are_deleted(void **state)
{
    static const char *const names[] = {"locks", "holds"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED_SCENE scene = {0};
        set_up(&scene, *state);
        mark(&scene);
        assert_int_equal(dir_remove(store_dir(scene.writer.store), names[i]), 0);
        assert_fails(mark_sweep_sweep(&scene.mark_sweep, false, &(uint64_t){0}, &problem),
                     ERROR_CONFLICT);
        assert_true(is_stored(scene.writer.store, &scene.object));
    }
}

static int cancel(void *context, struct error *err)
{
    return io_cancelled(err);
}

static void an_interrupt_ends_the_wait_for_the_write_lock(void **state)
{
    OWNED_SCENE scene = {0};
    set_up(&scene, *state);
    struct store *store = scene.writer.store;
    assert_ok(object_put(store, "new", 3, &scene.object, &problem));
    assert_int_equal(flock(store_dir(scene.collector.store), LOCK_EX), 0);
    store_set_interrupt(store, (struct store_interrupt){.check = cancel});
    assert_int_equal(content_flush(store, &problem), -1);
    assert_int_equal(problem.code, ECANCELED);

    /* The cleanup that follows has no interrupt, and still does not wait for the whole timeout. */
    uint64_t start = clock_ms();
    store_set_interrupt(store, (struct store_interrupt){0});
    assert_int_equal(content_flush(store, &problem), -1);
    assert_int_equal(problem.code, EBUSY);
    assert_true(clock_ms() - start < 30000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(what_a_writer_left_before_the_marking_goes),
        STORE_TEST(what_a_live_writer_found_stored_stays),
        STORE_TEST(a_writer_that_comes_and_goes_after_the_marking_is_noticed),
        STORE_TEST(a_held_tree_keeps_its_files),
        STORE_TEST(a_writer_may_come_between_any_two_batches),
        STORE_TEST(a_reader_takes_a_sweep_for_absence_and_not_for_damage),
        STORE_TEST(a_rollback_spares_what_was_kept_and_what_another_writer_shares),
        STORE_TEST(a_rollback_finds_rows_whose_rowids_were_reused),
        STORE_TEST(a_collector_stops_once_its_lock_or_the_holds_are_deleted),
        STORE_TEST(an_interrupt_ends_the_wait_for_the_write_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
