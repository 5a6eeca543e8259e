/* Tests the chunking, storing and reading of objects. */
#include "tests/unit/fixture.h"

#include "artifacts/gc/sweep.h"
#include "artifacts/store/chunker.h"
#include "base/units.h"

static struct object put(struct fixture *fixture, const struct buffer *data)
{
    struct object object;
    assert_ok(object_put(fixture->store, data->data, data->size, &object, &problem));
    return object;
}

static void assert_reads_back(struct fixture *fixture, const struct buffer *data)
{
    OWNED_BUFFER back = {0};
    struct digest plain = digest_of(buffer_text(data), data->size);
    assert_ok(object_load(fixture->store, &plain, SIZE_MAX, &back, &problem));
    assert_int_equal(back.size, data->size);
    assert_memory_equal(buffer_text(&back), buffer_text(data), data->size);
}

static void an_address_is_the_plain_sha256(void **state)
{
    struct object object;
    assert_ok(object_put(((struct fixture *)*state)->store, "abc", 3, &object, &problem));
    assert_string_equal(digest_hex(&object.digest).text,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void every_size_comes_back(void **state)
{
    static const size_t sizes[] = {0,   1,       CHUNK_MIN, CHUNK_MAX, CHUNK_MAX + 1,
                                   MIB, MIB + 1, 9 * MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        OWNED_BUFFER data = {0};
        fixture_noise(&data, sizes[i], i << 32);
        assert_int_equal(put(*state, &data).size, sizes[i]);
        assert_reads_back(*state, &data);
    }
}

static void a_list_that_needs_its_own_list_comes_back(void **state)
{
    struct fixture *fixture = *state;
    static const char zeros[CHUNK_MAX];
    OWNED_WRITER writer = {.store = fixture->store};
    struct object object;
#ifdef __SANITIZE_ADDRESS__
    skip(); /* 2 GiB take a minute there */
#endif
    for (size_t i = 0; i <= CHUNK_MAX / sizeof(struct digest); i++)
        assert_ok(object_write(&writer, zeros, sizeof zeros, &problem));
    assert_ok(object_finish(&writer, &object, &problem));
    assert_int_equal(fixture_sql(fixture, "SELECT count(*) FROM objects"), 2);
    assert_true(fixture_sql(fixture, "SELECT sum(length(data)) FROM chunks") < 1024);

    OWNED_REACHABLE reach = {.store = fixture->store};
    OWNED_SWEEP sweep = {.reach = &reach};
    assert_ok(reachable_add(&reach, HOLD_OBJECT, &object.digest, &problem));
    assert_int_equal(sweep_next(&sweep, &problem), 0);
    assert_ok(object_read(fixture->store, &object.digest, NULL, &problem));
}

static void an_insertion_costs_only_the_chunks_around_it(void **state)
{
    static const char stored[] = "SELECT sum(length(data)) FROM chunks";
    OWNED_BUFFER first = {0};
    OWNED_BUFFER second = {0};
    fixture_noise(&first, 8 * MIB, 0);
    buffer_append(&second, first.data, MIB);
    buffer_printf(&second, "inserted");
    buffer_append(&second, first.data + MIB, first.size - MIB);

    put(*state, &first);
    int64_t before = fixture_sql(*state, stored);
    put(*state, &second);
    assert_in_range(fixture_sql(*state, stored) - before, 1, 2 * CHUNK_MAX);
    assert_reads_back(*state, &second);
}

static void damage_is_caught_before_it_is_passed_on_and_heals(void **state)
{
#define SOME_CHUNK " WHERE rowid = (SELECT min(rowid) FROM chunks WHERE size > 30000)"
    static const char *const edits[] = {
        "UPDATE chunks SET data = zeroblob(size)" SOME_CHUNK,
        "UPDATE chunks SET data = x'28b52ffd00'" SOME_CHUNK,
        "UPDATE chunks SET size = -1" SOME_CHUNK,
        "DELETE FROM chunks" SOME_CHUNK,
        "UPDATE objects SET size = size + 1",
        "UPDATE objects SET size = size - 1",
        "UPDATE objects SET parts = digest",
        "UPDATE objects SET parts = x'00'",
        "DELETE FROM objects",
    };
    struct fixture *fixture = *state;
    OWNED_BUFFER data = {0};
    fixture_noise(&data, MIB, 0);
    struct object object = put(fixture, &data);
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        OWNED_BUFFER back = {0};
        fixture_sql(fixture, edits[i]);
        assert_fails(object_load(fixture->store, &object.digest, SIZE_MAX, &back, &problem),
                     ERROR_DAMAGED);
        assert_memory_equal(buffer_text(&back), data.data, back.size);
        put(fixture, &data);
        assert_reads_back(fixture, &data);
    }
}

static void good_chunks_of_another_object_do_not_pass(void **state)
{
    struct fixture *fixture = *state;
    OWNED_BUFFER data = {0};
    fixture_noise(&data, MIB, 0);
    struct object first = put(fixture, &data);
    data.data[MIB - 1] ^= 1;
    struct object second = put(fixture, &data);
    fixture_sql(fixture, "UPDATE objects SET parts = (SELECT max(parts) FROM objects)");
    assert_int_equal(object_read(fixture->store, &first.digest, NULL, &problem) +
                         object_read(fixture->store, &second.digest, NULL, &problem),
                     -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(an_address_is_the_plain_sha256),
        STORE_TEST(every_size_comes_back),
        STORE_TEST(a_list_that_needs_its_own_list_comes_back),
        STORE_TEST(an_insertion_costs_only_the_chunks_around_it),
        STORE_TEST(damage_is_caught_before_it_is_passed_on_and_heals),
        STORE_TEST(good_chunks_of_another_object_do_not_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
