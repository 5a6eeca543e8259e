/* Tests the parts of a server that need no socket. */
#include "tests/unit/fixture.h"

#include <semaphore.h>

#include "broker/core/json_validate.h"
#include "broker/http/caller_quotas.h"
#include "broker/http/range.h"
#include "broker/http/routes.h"
#include "broker/service/run_scheduler.h"

static void ranges_are_read_as_the_rfc_has_them(void **state)
{
    static const struct {
        const char *header;
        uint64_t size;
        struct range wanted;
    } cases[] = {
        {"bytes=2-4", 10, {RANGE_PART, 2, 5}},
        {"BYTES=2-", 10, {RANGE_PART, 2, 10}},
        {"bytes=-3", 10, {RANGE_PART, 7, 10}},
        {"bytes=-30", 10, {RANGE_PART, 0, 10}},
        {"bytes=0-18446744073709551616", 10, {RANGE_PART, 0, 10}},
        {"bytes=10-", 10, {.kind = RANGE_OUTSIDE}},
        {"bytes=18446744073709551616-", 10, {.kind = RANGE_OUTSIDE}},
        {"bytes=-0", 10, {.kind = RANGE_OUTSIDE}},
        {"bytes=0-", 0, {.kind = RANGE_OUTSIDE}},
        {NULL, 10, {RANGE_WHOLE, 0, 10}},
        {"bytes=4-2", 10, {RANGE_WHOLE, 0, 10}},
        {"bytes=-", 10, {RANGE_WHOLE, 0, 10}},
        {"bytes=0-1,3-4", 10, {RANGE_WHOLE, 0, 10}},
        {"lines=0-1", 10, {RANGE_WHOLE, 0, 10}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct range range = range_parse(cases[i].header, cases[i].size);
        assert_int_equal(range.kind, cases[i].wanted.kind);
        if (range.kind == RANGE_OUTSIDE)
            continue;
        assert_int_equal(range.start, cases[i].wanted.start);
        assert_int_equal(range.end, cases[i].wanted.end);
    }
}

static void a_target_is_split_before_it_is_decoded(void **state)
{
    OWNED(route_match_free) struct route_match file = {0};
    assert_int_equal(routes_match("HEAD", "/v1/runs/a%2Ftar/files/b+c/%252F", &file, &problem), 0);
    assert_string_equal(file.name.data, "a/tar");
    assert_string_equal(file.path.data, "b+c/%2F");

    OWNED(route_match_free) struct route_match list = {0};
    assert_int_equal(routes_match("GET", "/v1/runs/a/files?path=b+%26limit=0", &list, &problem), 0);
    assert_string_equal(route_match_query(&list, "path"), "b &limit=0");
    assert_null(route_match_query(&list, "limit"));
}

static void only_a_get_is_open_to_a_reader(void **state)
{
    /* A tunnel to a session's port begins with a GET, but can change the session's files. */
    for (const struct route *route = routes; route->method; route++)
        if (route->access != ACCESS_WORKER)
            assert_int_equal(route->access == ACCESS_WRITE,
                             strcmp(route->method, "GET") != 0 ||
                                 route->handle == route_session_port);
}

static int parse_nested(const char *before, unsigned depth)
{
    OWNED_BUFFER text = {0};
    json_auto_t *value = NULL;
    buffer_printf(&text, "[%s,", before);
    for (unsigned i = 1; i < 2 * depth; i++)
        buffer_printf(&text, "%c", i < depth ? '[' : ']');
    return json_validate_parse(text.data, text.size, &value, &problem);
}

static void depth_is_counted_outside_strings_alone(void **state)
{
    static const char *const texts[] = {"0", "\"[[[\"", "\"]]]\"", "\"\\\"[[\"", "\"\\\\\""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_ok(parse_nested(texts[i], JSON_VALIDATE_MAX_DEPTH));
        assert_int_equal(parse_nested(texts[i], JSON_VALIDATE_MAX_DEPTH + 1), -1);
    }
}

struct turn {
    struct task task;
    sem_t *waits_for;
    sem_t *frees;
    unsigned *clock;
    unsigned time;
};

static void take_turn(struct task *task)
{
    struct turn *turn = (struct turn *)task;
    if (turn->waits_for)
        sem_wait(turn->waits_for);
    turn->time = ++*turn->clock;
    if (turn->frees)
        sem_post(turn->frees);
}

/* The first task waits for the last, which can start only if lane "a" does not take the second
 * thread. */
static void a_lane_keeps_its_order_and_takes_one_thread(void **state)
{
    sem_t gate;
    unsigned clock = 0;
    struct run_scheduler *pool;
    struct turn turns[] = {
        {{"a", .work = take_turn}, .waits_for = &gate, .clock = &clock},
        {{"a", .work = take_turn}, .clock = &clock},
        {{"a", .work = take_turn}, .clock = &clock},
        {{"a", .work = take_turn}, .clock = &clock},
        {{"b", .work = take_turn}, .frees = &gate, .clock = &clock},
    };
    sem_init(&gate, 0, 0);
    assert_ok(run_scheduler_start(2, &pool, &problem));
    for (size_t i = 0; i < 4; i++)
        run_scheduler_add(pool, &turns[i].task);
    assert_true(run_scheduler_withdraw(pool, &turns[2].task));
    assert_false(run_scheduler_withdraw(pool, &turns[2].task));
    run_scheduler_add(pool, &turns[4].task);
    run_scheduler_stop(pool);
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        assert_int_equal(turns[i].time, ((unsigned[]){2, 3, 0, 4, 1})[i]);
}

/* The first task holds the only thread until all the others have been added. */
static void owners_take_turns_but_a_lane_keeps_its_order(void **state)
{
    sem_t gate;
    unsigned clock = 0;
    struct run_scheduler *pool;
    const char owners[3] = {0};
    struct turn turns[] = {
        {{"", .owner = &owners[0]}, .waits_for = &gate}, {{"", .owner = &owners[0]}, .time = 0},
        {{"a", .owner = &owners[0]}, .time = 0},         {{"", .owner = &owners[1]}, .time = 0},
        {{"", .owner = &owners[1]}, .time = 0},          {{"a", .owner = &owners[2]}, .time = 0},
    };
    sem_init(&gate, 0, 0);
    assert_ok(run_scheduler_start(1, &pool, &problem));
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        turns[i].task.work = take_turn;
        turns[i].clock = &clock;
        run_scheduler_add(pool, &turns[i].task);
    }
    sem_post(&gate);
    run_scheduler_stop(pool);
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        assert_int_equal(turns[i].time, ((unsigned[]){1, 3, 5, 2, 4, 6})[i]);
}

/* Returns how many runs the account could claim. */
static uint64_t take_all_runs(struct account *account, struct claim *claim)
{
    struct claim one = {.account = account, .resource = RESOURCE_RUNS, .amount = 1};
    uint64_t count = 0;
    while (claim_try(claim, one))
        count++;
    claim->amount = count;
    return count;
}

static void each_caller_may_have_half_of_what_the_others_leave(void **state)
{
    static const uint64_t shares[] = {8, 4, 2, 1, 1, 0};
    struct accounts *all = accounts_new(shares[0]);
    struct account *accounts[COUNT_OF(shares)];
    struct claim claims[COUNT_OF(shares)] = {0};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        accounts[i] = account_open(all, &(struct caller){.token.name = {(char)('a' + i)}});
        assert_int_equal(take_all_runs(accounts[i], &claims[i]), shares[i]);
    }
    claim_release(&claims[0]);
    assert_int_equal(take_all_runs(accounts[0], &claims[0]), 4);
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        claim_release(&claims[i]);
        account_release(&accounts[i]);
    }
    accounts_free(all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_are_read_as_the_rfc_has_them),
        cmocka_unit_test(a_target_is_split_before_it_is_decoded),
        cmocka_unit_test(only_a_get_is_open_to_a_reader),
        cmocka_unit_test(depth_is_counted_outside_strings_alone),
        cmocka_unit_test(a_lane_keeps_its_order_and_takes_one_thread),
        cmocka_unit_test(owners_take_turns_but_a_lane_keeps_its_order),
        cmocka_unit_test(each_caller_may_have_half_of_what_the_others_leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
