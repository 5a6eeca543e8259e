/* Fuzzes two readers of streams that may be split anywhere: the MCP line reader and the secret
 * masker. The input is a byte that says how much each read returns, two secrets that each end in a
 * NUL, and the stream. If there is no secret, the stream is read as MCP lines. */
#include <poll.h>

#include "base/secret_mask.h"
#include "broker/core/json_validate.h"
#include "broker/mcp/json_rpc.h"
#include "tests/fuzz/fuzz.h"

int __wrap_poll(struct pollfd *waits, nfds_t count, int timeout_ms);
ssize_t __wrap_io_read(int fd, void *to, size_t room);
int __wrap_io_write(int fd, const void *data, size_t size);
int __real_io_write(int fd, const void *data, size_t size);

static struct cursor stream;
static size_t stride;
static struct buffer *answers;

int __wrap_poll(struct pollfd *waits, nfds_t count, int timeout_ms)
{
    waits[0].revents = waits[0].events;
    return 1;
}

ssize_t __wrap_io_read(int fd, void *to, size_t room)
{
    size_t size = stream.left < stride ? stream.left : stride;
    size = size < room ? size : room;
    cursor_copy(&stream, to, size);
    return (ssize_t)size;
}

int __wrap_io_write(int fd, const void *data, size_t size)
{
    if (fd != STDOUT_FILENO)
        return __real_io_write(fd, data, size);
    buffer_append(answers, data, size);
    return 0;
}

void fuzz_prepare(void)
{
    SEED("\2abab\0 babc\n\0xababababc\nabab");
    SEED("\5\0\0{\"id\":1,\"method\":\"ping\"}\r\n "
         "\n{\"a\":[{\"id\":2}],\"b\":\"\\\",\",\"id\":\"x\",}");
    OWNED_BUFFER bulky = {0};
    buffer_printf(&bulky, "\xff%c%c{\"a\":\"%0260d\",\"id\":3,\"a\":", 0, 0, 0);
    for (size_t i = 0; i < JSON_VALIDATE_MAX_DEPTH; i++)
        buffer_printf(&bulky, "[");
    fuzz_seed(bulky.data, bulky.size);
}

static void answer(void *context, json_t *message)
{
    json_decref(message);
    json_rpc_send_result(NULL, json_true());
}

static void converse(struct cursor input, size_t step, struct buffer *to)
{
    stream = input;
    stride = step;
    answers = to;
    json_rpc_listen(-1, answer, NULL);
}

/* Each line that is not blank must get one answer, whose id is not taken from a nested object. */
static void try_lines(struct cursor input, size_t step)
{
    OWNED_BUFFER at_once = {0};
    OWNED_BUFFER in_steps = {0};
    converse(input, SIZE_MAX, &at_once);
    converse(input, step, &in_steps);
    CHECK(fuzz_same(&at_once, &in_steps));

    OWNED_BUFFER text = fuzz_copy(input.at, input.left);
    char *rest = at_once.data;
    for (const char *line = text.data, *stop = line + text.size, *end; line < stop;
         line = end + 1) {
        end = memchr(line, '\n', (size_t)(stop - line)) ?: stop;
        if (line + strspn(line, " \t\r") == end)
            continue;
        CHECK(rest);
        json_auto_t *said = json_loads(strsep(&rest, "\n"), 0, NULL);
        json_auto_t *lax = json_loadb(line, (size_t)(end - line), 0, NULL);
        CHECK(json_is_object(said));
        CHECK(!json_object_get(said, "id") || !lax || json_object_get(lax, "id"));
    }
    CHECK(!rest || !*rest);
}

/* Masks the whole input in the simplest way, with one mark for each group of overlapping
 * secrets. */
static void mask_slowly(const struct buffer *values, struct cursor input, struct buffer *to)
{
    size_t hidden = 0;
    for (size_t at = 0; at < input.left; at++) {
        for (const char *value = NULL; (value = buffer_next_item(values, value));) {
            size_t end = at + strlen(value);
            if (end > input.left || memcmp(input.at + at, value, end - at) != 0)
                continue;
            if (at >= hidden)
                buffer_printf(to, MASK_MARK);
            hidden = end > hidden ? end : hidden;
        }
        buffer_append(to, input.at + at, at >= hidden);
    }
}

static void try_mask(const struct buffer *values, bool blind, struct cursor input, size_t step)
{
    OWNED_BUFFER wanted = {0};
    OWNED_BUFFER out = {0};
    OWNED_MASKER masker = {.values = values, .to = sink_to_buffer(&out), .blind = blind};
    struct sink sink = masker_sink(&masker);
    for (size_t at = 0; at < input.left; at += step)
        CHECK_OK(sink_write(&sink, input.at + at, input.left - at < step ? input.left - at : step,
                            &problem));
    CHECK_OK(masker_finish(&masker, &problem));
    mask_slowly(values, input, &wanted);
    CHECK(fuzz_same(&out, &wanted));
}

void fuzz_one(struct cursor input)
{
    size_t step = cursor_number(&input, 1) + 1;
    OWNED_BUFFER values = {0};
    OWNED_MEMORY char *first = fuzz_take_text(&input);
    OWNED_MEMORY char *second = fuzz_take_text(&input);
    mask_add(&values, first);
    mask_add(&values, second);
    bool may_be_blind = !memchr(buffer_text(&values), '\n', values.size);
    if (values.size > 0)
        try_mask(&values, may_be_blind && step % 2, input, step);
    else
        try_lines(input, step);
}
