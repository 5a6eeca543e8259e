/* Tests the helpers in base/ for units, dates, text, errors and folders. */
#include "tests/unit/fixture.h"

#include <fcntl.h>

#include "artifacts/receipt/json_values.h"
#include "base/clock.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "base/units.h"

typedef int parser(const char *text, uint64_t *value, struct error *err);

static void amounts_are_read_as_people_type_them(void **state)
{
    static const struct {
        parser *parse;
        const char *text;
        uint64_t value;
    } cases[] = {
        {units_parse_size, "512m", 512 * MIB},
        {units_parse_size, "512MiB", 512 * MIB},
        {units_parse_size, " 512 MB\r\n", 512 * MIB},
        {units_parse_size, "1.5G", 1536 * MIB},
        {units_parse_size, ".5k", 512},
        {units_parse_size, "4096", 4096},
        {units_parse_time, "90", 90000},
        {units_parse_time, "90s", 90000},
        {units_parse_time, "2m", 120000},
        {units_parse_time, "2 Min", 120000},
        {units_parse_time, "1H", 3600000},
        {units_parse_size, "4096.0", 4096},
        {units_parse_time, "0.25", 250},
        {units_parse_time, "250ms", 250},
        {units_parse_time, "1h30m", 5400000},
        {units_parse_thousandths, "0.5", 500},
        {units_parse_count, "64", 64},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t value;
        assert_ok(cases[i].parse(cases[i].text, &value, &problem));
        assert_int_equal(value, cases[i].value);
    }
}

static void doubtful_amounts_are_refused(void **state)
{
    static const char *const cases[] = {
        "",
        ".",
        "-1",
        "1e3",
        "0x10",
        "1,5",
        "1.2.3",
        "nan",
        "1 2",
        "12q",
        "1h30",
        "9007199254740993",
        "99999999999999999999999999999999999999999",
    };
    parser *const parsers[] = {units_parse_size, units_parse_time, units_parse_thousandths,
                               units_parse_count};
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t j = 0; j < COUNT_OF(parsers); j++)
            assert_fails(parsers[j](cases[i], &value, &problem), ERROR_INVALID);
    assert_fails(units_parse_size("16777216T", &value, &problem), ERROR_INVALID);
    assert_fails(units_parse_count("1.5", &value, &problem), ERROR_INVALID);
}

static void ambiguous_amounts_are_refused(void **state)
{
    static const char *const calendar[] = {"1M", "1 M", "1.5M", "1h30M", "1mo", "2 months", "1Y"};
    static const char *const bare[] = {"30", "30 ", "30\r", "1.5", "2026.01"};
    uint64_t value;
    struct timestamp moment;
    for (size_t i = 0; i < COUNT_OF(calendar); i++) {
        assert_fails(units_parse_time(calendar[i], &value, &problem), ERROR_INVALID);
        assert_fails(clock_parse(calendar[i], &moment, &problem), ERROR_INVALID);
        assert_int_equal(problem.code, UNITS_AMBIGUOUS);
    }
    for (size_t i = 0; i < COUNT_OF(bare); i++)
        assert_fails(clock_parse(bare[i], &moment, &problem), ERROR_INVALID);
    assert_fails(units_parse_size("1.5", &value, &problem), ERROR_INVALID);
    assert_fails(units_parse_size("1.000", &value, &problem), ERROR_INVALID);
}

static void a_zone_moves_no_date_out_of_range(void **state)
{
    struct timestamp moment;
    assert_true(clock_parse_date("9999-12-31T23:59-01:00", &moment));
    assert_string_equal(moment.text, "9999-12-31T23:59:59.999Z");
    assert_int_equal(clock_ms_since(&moment), 0);
    assert_true(clock_parse_date("1970-01-01T00:00:00.5+01:00", &moment));
    assert_string_equal(moment.text, "1970-01-01T00:00:00.000Z");
}

static void only_well_formed_utf8_passes(void **state)
{
    static const char *const bad[] = {"\x80",         "\xc0\xaf",         "\xe0\x80\xaf",
                                      "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_is_utf8(bad[i], strlen(bad[i])));
    assert_true(text_is_utf8("a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80", 10));
}

static void base64_has_one_spelling(void **state)
{
    static const char *const others[] = {"AAé", "AA/\xff", "AA// ", "AA__", "AB=="};
    uint8_t bytes[3];
    assert_true(base64_decode_exactly("AA//", bytes, sizeof bytes));
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        OWNED_BUFFER decoded = {0};
        assert_false(base64_decode_exactly(others[i], bytes, sizeof bytes));
        assert_false(base64_decode(others[i], &decoded));
    }
}

static void a_name_cannot_drive_a_terminal(void **state)
{
    static const char name[] = "\x1b[2J\n\xc2\x9b\xff\xc3\xa9\xe2\x80\xae\xe2\x80\xac";
    OWNED_BUFFER shown = {0};
    text_append_escaped(&shown, name, sizeof name - 1);
    assert_string_equal(shown.data,
                        "\\x1b[2J\\x0a\\xc2\\x9b\\xff\xc3\xa9\\xe2\\x80\\xae\\xe2\\x80\\xac");
}

static void the_filter_joins_split_characters(void **state)
{
    static const char output[] = "\xe2\x82\xac\t\xc2\x9b\n\xe2\x82";
    OWNED_BUFFER shown = {0};
    struct text_filter filter = {0};
    for (size_t i = 0; i < sizeof output - 1; i++)
        text_filter_append(&filter, &shown, &output[i], 1);
    text_filter_append(&filter, &shown, "", 0);
    assert_string_equal(shown.data, "\xe2\x82\xac\t\\xc2\\x9b\n\\xe2\\x82");
}

static void a_long_message_keeps_its_advice(void **state)
{
    char name[5000] = "";
    memset(name, 'n', sizeof name - 1);
    error_record_errno(&problem, ENOSPC, "cannot write %s", name);
    error_record_context(&problem, "sealing %s", name);
    assert_memory_equal(problem.message, "sealing nnn", 11);
    assert_non_null(strstr(problem.message, "free some disk space and retry"));
}

static void removal_copes_with_any_depth_and_mode(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(mkdirat(fixture->dir, "kept", 0700), 0);
    OWNED_FD at = dup(fixture->dir);
    for (int depth = 0; depth < 5000; depth++) {
        int next = dir_ensure(at, "lifted-0", 0700);
        assert_true(next >= 0);
        assert_int_equal(symlinkat(fixture->path, next, "up"), 0);
        assert_int_equal(depth > 0 ? fchmod(at, 0) : 0, 0);
        close(at);
        at = next;
    }
    assert_int_equal(dir_remove(fixture->dir, "lifted-0"), 0);
    assert_int_equal(faccessat(fixture->dir, "lifted-0", F_OK, 0), -1);
    assert_int_equal(faccessat(fixture->dir, "kept", F_OK, 0), 0);
}

static void a_program_in_memory_cannot_be_changed(void **state)
{
    OWNED_FD program = io_memory_program("test", "1234", 4);
    if (program < 0 && errno == EACCES)
        skip();
    struct stat status;
    assert_int_equal(pwrite(program, "x", 1, 0), -1);
    assert_int_equal(ftruncate(program, 0), -1);
    assert_int_equal(fstat(program, &status), 0);
    assert_int_equal(status.st_size, 4);
    assert_int_equal(status.st_mode & 0777, 0555);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(amounts_are_read_as_people_type_them),
        cmocka_unit_test(doubtful_amounts_are_refused),
        cmocka_unit_test(ambiguous_amounts_are_refused),
        cmocka_unit_test(a_zone_moves_no_date_out_of_range),
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(base64_has_one_spelling),
        cmocka_unit_test(a_name_cannot_drive_a_terminal),
        cmocka_unit_test(the_filter_joins_split_characters),
        cmocka_unit_test(a_long_message_keeps_its_advice),
        cmocka_unit_test(a_program_in_memory_cannot_be_changed),
        STORE_TEST(removal_copes_with_any_depth_and_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
