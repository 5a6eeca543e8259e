/* Tests entries, their statements and receipts, and how the log stores and finds them. */
#include "tests/unit/fixture.h"

#include <stdio.h>

#include "artifacts/log/imports.h"
#include "artifacts/log/log.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/receipt/statement.h"
#include "broker/channel/channel.h"
#include "broker/channel/ref.h"
#include "broker/core/caller_scope.h"
#include "broker/run/output_capture.h"

static void start_run(struct fixture *fixture, struct entry *entry)
{
    entry_start(entry, ENTRY_RUN, store_origin(fixture->store));
    snprintf(entry->channel, sizeof entry->channel, "c");
    entry->advanced = true;
    entry->request = json_pack("{s[s]}", "argv", "true");
    entry->outcome = (struct entry_outcome){.status = "signaled",
                                            .exit_code = 137,
                                            .signal = 9,
                                            .error = "why",
                                            .wall_ms = 1,
                                            .cpu_ms = 2,
                                            .peak_memory = 3};
}

static struct keyring own_keys(struct fixture *fixture)
{
    const struct signing_key *key;
    assert_ok(store_key(fixture->store, &key, &problem));
    return (struct keyring){.keys = key_public(key), .count = 1};
}

static void a_statement_reads_back_as_it_was_written(void **state)
{
    OWNED_ENTRY entry = {0};
    start_run(*state, &entry);
    entry.parent =
        (struct entry_link){.id = "run_0123456789abcdef01234567", .digest = digest_of("p", 1)};
    entry.inputs = calloc(1, sizeof *entry.inputs);
    entry.inputs[entry.input_count++] = (struct entry_input){
        .name = "data", .type = NODE_FOLDER, .digest = digest_of("i", 1), .from = entry.parent};
    entry.has_stdin = true;
    entry.values[SETTER_OPERATOR] =
        (struct optional_digest){.present = true, .digest = digest_of("v", 1)};
    entry.streams[1] = (struct entry_stream){.kept = {.digest = digest_of("e", 1), .size = 70000},
                                             .produced = 90000,
                                             .whole = digest_of("w", 1),
                                             .cut = true,
                                             .has_excerpt = true,
                                             .excerpt = digest_of("x", 1)};
    entry.files = json_pack("[o]", statement_file("caf\xe9", &entry.parent.digest));

    OWNED_BUFFER first = {0};
    OWNED_BUFFER second = {0};
    OWNED_BUFFER name = {0};
    OWNED_ENTRY back = {0};
    struct digest digest;
    assert_ok(statement_encode(&entry, &first, &problem));
    assert_ok(statement_decode(&first, &back, &problem));
    assert_ok(statement_encode(&back, &second, &problem));
    assert_string_equal(first.data, second.data);
    assert_true(statement_read_file(json_array_get(back.files, 0), &name, &digest));
    assert_string_equal(name.data, "outbox/caf\xe9");

    OWNED_ENTRY newer = {0};
    strstr(first.data, "\"version\":2")[10] = '3';
    assert_fails(statement_decode(&first, &newer, &problem), ERROR_REFUSED);
}

static int open_text(const struct buffer *text, const struct keyring *keys)
{
    OWNED_RECEIPT receipt = {0};
    OWNED_ENTRY entry = {0};
    if (receipt_parse(text, &receipt, &problem) < 0)
        return -1;
    return receipt_open(&receipt, keys, &entry, &problem);
}

static void no_byte_of_a_receipt_can_change(void **state)
{
    struct fixture *fixture = *state;
    struct keyring keys = own_keys(fixture);
    OWNED_ENTRY entry = {0};
    OWNED_ENTRY read = {0};
    OWNED_RECEIPT receipt = {0};
    OWNED_BUFFER text = {0};
    start_run(fixture, &entry);
    assert_ok(log_append(fixture->store, &entry, &problem));
    assert_ok(log_fetch(fixture->store, &entry.self.digest, &read, &receipt, &problem));
    assert_ok(receipt_format(&receipt, &text, &problem));

    assert_ok(open_text(&text, &keys));
    for (size_t i = 0; i < text.size; i++) {
        text.data[i] ^= 1;
        assert_fails(open_text(&text, &keys), ERROR_DAMAGED);
        text.data[i] ^= 1;
    }
}

static void a_head_moves_only_from_where_it_is(void **state)
{
    struct fixture *fixture = *state;
    OWNED_ENTRY first = {0};
    OWNED_ENTRY second = {0};
    start_run(fixture, &first);
    start_run(fixture, &second);
    assert_ok(log_append(fixture->store, &first, &problem));
    assert_fails(log_append(fixture->store, &second, &problem), ERROR_CONFLICT);
    assert_int_equal(fixture_sql(fixture, "SELECT count(*) FROM log"), 1);
    second.previous = first.self;
    assert_ok(log_append(fixture->store, &second, &problem));
    assert_int_equal(second.log_index, 1);
}

static void an_id_prefix_must_be_unique(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 2; i++) {
        OWNED_ENTRY entry = {0};
        start_run(fixture, &entry);
        entry.advanced = false;
        memcpy(entry.channel, i ? "mine2c" : "mine/c", sizeof "mine/c");
        memcpy(entry.self.id, i ? "run_ffffff0" : "run_fffffff", 11);
        assert_ok(log_append(fixture->store, &entry, &problem));
    }
    OWNED_BROKER broker = {0};
    OWNED_ENTRY found = {0};
    assert_ok(broker_open(&broker, store_path(fixture->store), &(struct keyring){0}, &problem));
    assert_fails(ref_resolve(&broker, "run_ffffff", &found, &problem), ERROR_INVALID);
    assert_fails(ref_resolve(&broker, "run_fffffe", &found, &problem), ERROR_NOT_FOUND);
    assert_ok(ref_resolve(&broker, "run_fffffff", &found, &problem));
    assert_string_equal(found.channel, "mine/c");

    /* For a caller who may see only one of the two entries, the other does not exist. */
    entry_free(&found);
    broker.caller = &(struct caller){.token.prefix = "mine"};
    assert_fails(ref_resolve(&broker, "run_ffffff0", &found, &problem), ERROR_NOT_FOUND);
    assert_ok(ref_resolve(&broker, "run_ffffff", &found, &problem));
    assert_string_equal(found.channel, "mine/c");
}

static void an_edited_intent_is_never_signed(void **state)
{
    struct fixture *fixture = *state;
    OWNED_ENTRY entry = {0};
    OWNED_ENTRY read = {0};
    OWNED_BUFFER residue = {0};
    start_run(fixture, &entry);
    assert_ok(intent_record(fixture->store, &entry, &residue, false, &problem));
    assert_int_equal(intent_read(fixture->store, entry.self.id, &read, &residue, &problem), 1);
    fixture_sql(fixture, "UPDATE intents SET statement = CAST(statement || 'x' AS BLOB)");
    assert_fails(intent_read(fixture->store, entry.self.id, &read, &residue, &problem),
                 ERROR_DAMAGED);
}

static void a_sweep_touches_nothing_but_cgroups(void **state)
{
    static const char id[] = "run_0123456789abcdef01234567";
    struct fixture *fixture = *state;
    OWNED_BUFFER residue = {0};
    buffer_printf(&residue, "%s/outseal-%s", fixture->path, id);
    assert_int_equal(mkdir(residue.data, 0700), 0);
    assert_fails(bubblewrap_engine.sweep(id, &residue, false, &problem), ERROR_REFUSED);
    assert_int_equal(access(residue.data, F_OK), 0);
}

static void channel_names_follow_the_rule(void **state)
{
    static const char *const good[] = {"a", "0", "team/job-1.x_y", "run", "sha256/x", "a..b"};
    static const char *const bad[] = {"",   "sha256", "run_x", "a/",  "/a",  "a//b",
                                      "-a", "a/../b", "a b",   "a:b", "a~1", "\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_ok(channel_check_name(good[i], &problem));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(channel_check_name(bad[i], &problem), ERROR_INVALID);
    char longest[CHANNEL_MAX + 2] = "";
    memset(longest, 'a', CHANNEL_MAX);
    assert_ok(channel_check_name(longest, &problem));
    longest[CHANNEL_MAX] = 'a';
    assert_fails(channel_check_name(longest, &problem), ERROR_INVALID);
}

static void assert_captures(struct fixture *fixture, size_t limit, size_t step, const char *wanted)
{
    static const char output[] = "abcdefghijklmnopqrstuvwxyz";
    OWNED(capture_close) struct capture capture;
    unlinkat(fixture->dir, "log", 0);
    assert_ok(capture_open(&capture, fixture->dir, "log", limit, NULL, &problem));
    struct sink sink = capture_sink(&capture);
    for (size_t at = 0; at < 26; at += step)
        assert_ok(sink_write(&sink, output + at, step < 26 - at ? step : 26 - at, &problem));

    struct entry_stream stream;
    OWNED_BUFFER kept = {0};
    assert_ok(capture_store(&capture, fixture->store, &stream, &problem));
    assert_ok(object_load(fixture->store, &stream.kept.digest, 100, &kept, &problem));
    assert_string_equal(kept.data, wanted);
    assert_int_equal(stream.cut, limit < 26);
    struct digest whole = digest_of(output, 26);
    assert_true(digest_equal(&stream.whole, &whole));
}

static void a_log_keeps_its_head_and_tail_however_it_is_written(void **state)
{
    for (size_t step = 1; step <= 26; step++) {
        assert_captures(*state, 2, step, "a\n[outseal: 24 bytes cut]\nz");
        assert_captures(*state, 7, step, "abc\n[outseal: 19 bytes cut]\nwxyz");
        assert_captures(*state, 26, step, "abcdefghijklmnopqrstuvwxyz");
    }
}

static void count_bytes(void *total, size_t bytes)
{
    *(size_t *)total += bytes;
}

static void lists_that_many_imports_name_are_read_once(void **state)
{
    struct store *store = ((struct fixture *)*state)->store;
    OWNED_BUFFER links = {0};
    OWNED_BUFFER omitted = {0};
    for (int i = 0; i < 1000; i++) {
        struct entry_link link = {.id = "run_0123456789abcdef01234567",
                                  .digest = digest_of(&i, sizeof i)};
        buffer_append(&links, &link, sizeof link);
        buffer_append(&omitted, &link.digest, sizeof link.digest);
    }
    OWNED_ENTRY import = {.kind = ENTRY_IMPORT, .request = json_object()};
    assert_ok(imports_describe(store, &import, &links, &omitted, &problem));

    OWNED(digest_set_free) struct digest_set lists = {0};
    OWNED(digest_set_free) struct digest_set brought = {0};
    size_t total = 0;
    store_set_progress(store, count_bytes, &total);
    assert_ok(imports_collect(store, &import, &lists, &brought, &problem));
    assert_true(total > omitted.size);
    total = 0;
    import.self.digest = digest_of_text("another");
    assert_ok(imports_collect(store, &import, &lists, &brought, &problem));
    store_set_progress(store, NULL, NULL);
    assert_int_equal(total, 0);
    assert_int_equal(brought.count, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_statement_reads_back_as_it_was_written),
        STORE_TEST(no_byte_of_a_receipt_can_change),
        STORE_TEST(a_head_moves_only_from_where_it_is),
        STORE_TEST(an_id_prefix_must_be_unique),
        STORE_TEST(an_edited_intent_is_never_signed),
        STORE_TEST(a_sweep_touches_nothing_but_cgroups),
        cmocka_unit_test(channel_names_follow_the_rule),
        STORE_TEST(a_log_keeps_its_head_and_tail_however_it_is_written),
        STORE_TEST(lists_that_many_imports_name_are_read_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
