/* Tests the messages and the slot between a broker and a worker, without a network. */
#include "tests/unit/fixture.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/threads.h"
#include "broker/cluster/worker_slot.h"

static void an_assignment_comes_whole_or_not_at_all(void **state)
{
    OWNED_BUFFER argv = {0};
    OWNED_BUFFER bytes = {0};
    struct entry entry = {.parent_state = digest_of_text("state"), .has_stdin = true};
    struct run_request request = {.argv = &argv};
    OWNED(run_free) struct run run = run_new(NULL, &request, &entry);
    run.admitted.limits = limits_default();
    buffer_append_item(&argv, "a\xff");
    buffer_append_item(&run.admitted.with_secrets, "A=b");
    buffer_append_item(&run.admitted.grants.egress_rules.secrets, "a secret");
    assignment_encode(&run, &bytes);

    for (size_t size = 0; size <= bytes.size; size++) {
        OWNED(run_strings_free) struct run_strings strings = {0};
        struct run_request asked = {0};
        struct entry same = {0};
        OWNED(run_free) struct run got = run_new(NULL, &asked, &same);
        int result = assignment_decode(&(struct buffer){bytes.data, .size = size}, &got, &asked,
                                       &strings, &problem);
        assert_int_equal(result, size == bytes.size ? 0 : -1);
        if (result < 0)
            continue;
        assert_string_equal(asked.argv->data, "a\xff");
        assert_string_equal(got.admitted.with_secrets.data, "A=b");
        assert_string_equal(got.admitted.grants.egress_rules.secrets.data, "a secret");
        assert_memory_equal(&got.admitted.limits, &run.admitted.limits, sizeof(struct limits));
        assert_true(same.has_stdin && digest_equal(&same.parent_state, &entry.parent_state));
    }
}

static void a_transfer_set_has_each_object_once_and_counts_each_use(void **state)
{
    struct fixture *fixture = *state;
    OWNED_TRANSFER_SET transfer_set = {0};
    struct tree_entry inner = FOLDER(fixture, "a", fixture_file(fixture, "f", "12345"));
    struct tree_entry twin = inner;
    twin.name = "b";
    struct tree_entry root = FOLDER(fixture, "", inner, twin);
    assert_ok(transfer_set_add_tree(&transfer_set, fixture->store, &root.digest, &problem));
    assert_int_equal(transfer_set.digests.count, 3);
    assert_int_equal(transfer_set.usage.entries, 4);
    assert_int_equal(transfer_set.usage.bytes, 10);
}

struct rush {
    struct worker_slots worker_slots;
    struct worker_slot *worker_slot;
    atomic_uint holders;
    atomic_uint heard;
    atomic_uint taken;
};

static void *pose_as_worker(void *context)
{
    struct rush *rush = context;
    struct error err;
    char bearer[2 * WORKER_SECRET_DIGITS + 2];
    snprintf(bearer, sizeof bearer, "%s.%064u", worker_slot_setup(rush->worker_slot)->token.text,
             rush->holders++ % 2);
    OWNED_WORKER_SLOT *worker_slot = NULL;
    OWNED_FD file = io_memory_file("", 0);
    if (worker_slot_find(&rush->worker_slots, "run", bearer, protocol_version().text, &worker_slot,
                         &err) == 0)
        rush->taken += worker_slot_deliver(worker_slot, &file, &(struct digest){0}, &err) == 0;
    else if (err.kind == ERROR_DENIED)
        return NULL;
    rush->heard++;
    return NULL;
}

static void of_two_workers_at_once_one_is_heard_and_one_result_is_taken(void **state)
{
    for (int round = 0; round < 50; round++) {
        struct rush rush = {.worker_slots.mutex = PTHREAD_MUTEX_INITIALIZER};
        struct worker_slot_setup terms = {.run.id = "run"};
        struct thread threads[8] = {0};
        assert_ok(protocol_random_secret(&terms.token, &problem));
        assert_ok(worker_slot_open(&rush.worker_slots, &terms, &rush.worker_slot, &problem));
        worker_slot_admit(rush.worker_slot);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            assert_int_equal(thread_start(&threads[i], pose_as_worker, &rush), 0);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            thread_join(&threads[i]);
        OWNED_FD result = worker_slot_close(rush.worker_slot, &(struct digest){0});
        worker_slot_release(&rush.worker_slot);
        assert_int_equal(rush.heard, COUNT_OF(threads) / 2);
        assert_int_equal(rush.taken, 1);
        assert_true(result >= 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_assignment_comes_whole_or_not_at_all),
        STORE_TEST(a_transfer_set_has_each_object_once_and_counts_each_use),
        cmocka_unit_test(of_two_workers_at_once_one_is_heard_and_one_result_is_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
