/* Tests that damage is reported to every caller that asks for it, whatever was marked before. */
#include "tests/unit/fixture.h"

#include "artifacts/gc/reachable.h"
#include "base/units.h"

static void a_tolerated_missing_node_still_fails_a_strict_addition(void **state)
{
    struct fixture *fixture = *state;
    struct tree_entry lost = {
        .name = "lost", .type = NODE_FOLDER, .mode = 0755, .digest = digest_of_text("no node")};
    struct tree_entry damaged = FOLDER(fixture, "damaged", lost);
    struct tree_entry sound = FOLDER(fixture, "sound", fixture_file(fixture, "file", "text"));
    struct tree_entry input = FOLDER(fixture, "input", damaged, sound);
    struct tree_entry outbox = FOLDER(fixture, "outbox", damaged);

    OWNED_REACHABLE reach = {.store = fixture->store};
    assert_ok(reachable_add_tolerant(&reach, HOLD_TREE, &input.digest, &problem));
    assert_ok(reachable_add(&reach, HOLD_TREE, &sound.digest, &problem));
    assert_fails(reachable_add(&reach, HOLD_TREE, &input.digest, &problem), ERROR_DAMAGED);
    assert_fails(reachable_add(&reach, HOLD_TREE, &outbox.digest, &problem), ERROR_DAMAGED);
}

static void a_tolerated_broken_chunk_list_still_fails_a_strict_addition(void **state)
{
    struct fixture *fixture = *state;
    OWNED_BUFFER data = {0};
    struct object file;
    fixture_noise(&data, 2 * MIB, 0);
    assert_ok(object_put(fixture->store, data.data, data.size, &file, &problem));
    fixture_sql(fixture, "DELETE FROM chunks WHERE digest IN (SELECT parts FROM objects)");

    OWNED_REACHABLE reach = {.store = fixture->store};
    assert_ok(reachable_add_tolerant(&reach, HOLD_OBJECT, &file.digest, &problem));
    assert_fails(reachable_add(&reach, HOLD_OBJECT, &file.digest, &problem), ERROR_DAMAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_tolerated_missing_node_still_fails_a_strict_addition),
        STORE_TEST(a_tolerated_broken_chunk_list_still_fails_a_strict_addition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
