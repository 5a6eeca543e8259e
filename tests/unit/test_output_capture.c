/* Tests the record of a run's output when the disk refuses a write. */
#include "tests/unit/fixture.h"

#include "broker/run/output_capture.h"

/* Otherwise the signed log would join two parts of the output, with no sign of the gap. */
static void nothing_is_recorded_after_a_failed_write(void **state)
{
    struct fixture *fixture = *state;
    OWNED(capture_close) struct capture capture;
    assert_ok(capture_open(&capture, fixture->dir, "stdout", 100, NULL, &problem));
    struct sink sink = capture_sink(&capture);
    assert_ok(sink_write(&sink, "first", 5, &problem));

    int file = fd_take(&capture.file);
    assert_int_equal(sink_write(&sink, "lost", 4, &problem), -1);
    capture.file = file;
    assert_int_equal(sink_write(&sink, "last", 4, &problem), -1);

    struct entry_stream stream;
    struct digest first = digest_of_text("first");
    assert_ok(capture_store(&capture, fixture->store, &stream, &problem));
    assert_true(digest_equal(&stream.kept.digest, &first));
}

int main(void)
{
    const struct CMUnitTest tests[] = {STORE_TEST(nothing_is_recorded_after_a_failed_write)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
