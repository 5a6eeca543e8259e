/* Fuzzes the parser of a cell's result, and the reader of a stored result. The input is a byte that
 * says how much each write holds, a byte that says where bytes are missing, and the stream. The
 * same bytes are also read as a result.json that came from another store. */
#include <fcntl.h>

#include "artifacts/receipt/cell_parser.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "base/os/dir.h"
#include "tests/fuzz/fuzz.h"

enum {
    TIDY_EVERY = 1000, /* inputs. Emptying the store costs more than many of them. */
};

static const char *folder;
static struct store *store;

static void renew_store(void)
{
    store_close(TAKE(store));
    OWNED_FD dir = dir_open(AT_FDCWD, folder);
    CHECK_OK(dir_clear(dir));
    CHECK_OK(store_open(folder, &store, &problem));
}

void fuzz_prepare(void)
{
    folder = fuzz_folder();
    renew_store();
    SEED("\2\0\0\1restored a\n\0\1output image/png\n\x89\0\0\1\0\1text\n4\xff\0\1kept a\n");
    SEED("\0\x14\0\1exception E\nwhy\0\0\0\0\0\0\0\0\1traceback\nat\0\1lost f\na file\0\2rest");
    SEED("\0\0{\"text\":\"\\u0000\",\"outputs\":[{\"mime\":\"a/b\"}],\"exception\":{\"name\":\"E\","
         "\"message\":\"\",\"traceback\":\"\"},\"restored\":[\"a\"],\"kept\":[],"
         "\"lost\":[{\"name\":\"f\",\"reason\":\"\"}],\"truncated\":false}");
    OWNED_BUFFER long_reason = {0};
    buffer_printf(&long_reason, "\xff%c%c\1lost f\n", 0, 0);
    for (size_t i = 0; i < 200; i++)
        buffer_printf(&long_reason, "\u20ac");
    fuzz_seed(long_reason.data, long_reason.size);
}

static void write_in_steps(struct cell_parser *parser, const char *data, size_t size, size_t step)
{
    struct sink sink = cell_parser_sink(parser);
    for (size_t at = 0; at < size; at += step) {
        OWNED_BUFFER piece = fuzz_copy(data + at, size - at < step ? size - at : step);
        CHECK_OK(sink_write(&sink, piece.data, piece.size, &problem));
    }
}

/* A `gap` of 0 means that no bytes are missing. */
static struct digest parse(struct cursor stream, size_t gap, size_t step)
{
    OWNED_CELL_PARSER parser = {.store = store};
    struct digest result;
    write_in_steps(&parser, stream.at, gap, step);
    if (gap > 0)
        cell_parser_skip_gap(&parser);
    write_in_steps(&parser, stream.at + gap, stream.left - gap, step);
    CHECK_OK(cell_parser_finish(&parser, &result, &problem));
    return result;
}

/* Checks what the command line, the report and the clients assume about a result. */
static void check_loaded(const struct digest *result, const json_t *cell)
{
    const json_t *outputs = json_object_get(cell, "outputs");
    const json_t *kept = json_object_get(cell, "kept");
    struct object output;
    size_t count = json_array_size(outputs);
    CHECK(json_object_size(cell) == 6 && count <= CELL_MAX_OUTPUTS);
    for (size_t i = 0; i < count; i++) {
        const json_t *listed = json_array_get(outputs, i);
        CHECK(fuzz_is_made_of(value_text(listed, "mime"), LOWER DIGITS "/.+-_"));
        CHECK_OK(cell_result_find_output(store, result, i, &output, &problem));
        CHECK_TEXT(value_text(listed, "digest"), digest_name(&output.digest).text);
    }
    CHECK(cell_result_find_output(store, result, count, &output, &problem) < 0);
    for (size_t i = 0; i < json_array_size(kept); i++)
        CHECK(json_is_string(json_array_get(kept, i)));
}

static void try_stream(struct cursor stream, size_t gap, size_t step)
{
    json_auto_t *cell = NULL;
    bool truncated;
    struct digest at_once = parse(stream, gap, stream.left + 1);
    struct digest in_steps = parse(stream, gap, step);
    CHECK(digest_equal(&at_once, &in_steps));
    CHECK_OK(cell_result_load(store, &at_once, &cell, &truncated, &problem));
    CHECK(truncated || gap == 0);
    CHECK(cell_result_is_whole(store, &at_once, &problem) == 1);
    check_loaded(&at_once, cell);
}

static void try_document(struct cursor text)
{
    OWNED_BUFFER node = {0};
    json_auto_t *cell = NULL;
    struct object file;
    struct digest result;
    CHECK_OK(object_put(store, text.at, text.left, &file, &problem));
    tree_start(&node);
    tree_add(&node, &(struct tree_entry){"output-000", NODE_FILE, 0644, .digest = file.digest});
    tree_add(&node, &(struct tree_entry){"result.json", NODE_FILE, 0644, .digest = file.digest});
    CHECK_OK(tree_save(store, &node, &result, &problem));
    if (cell_result_load(store, &result, &cell, &(bool){0}, &problem) == 0)
        check_loaded(&result, cell);
    else
        CHECK(problem.kind == ERROR_DAMAGED);
}

void fuzz_one(struct cursor input)
{
    static unsigned count;
    size_t step = cursor_number(&input, 1) + 1;
    size_t gap = cursor_number(&input, 1);
    if (input.failed)
        return;
    try_stream(input, gap < input.left ? gap : 0, step);
    try_document(input);
    content_discard(store);
    if (++count % TIDY_EVERY == 0)
        renew_store();
}
