#include "broker/mcp/json_rpc.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/io.h"
#include "base/mutex.h"
#include "base/units.h"
#include "broker/core/json_validate.h"

/* This state is global because a process has only one stdout. */
static pthread_mutex_t output = PTHREAD_MUTEX_INITIALIZER;
static int stop_fd = -1;
static bool abandoned;

/* The server does not wait for a client that is leaving and has stopped reading. */
static void send_line(const struct buffer *line)
{
    MUTEX_GUARD(&output);
    struct pollfd events[] = {{.fd = STDOUT_FILENO, .events = POLLOUT},
                              {.fd = STDIN_FILENO, .events = POLLRDHUP},
                              {.fd = stop_fd, .events = POLLIN}};
    for (size_t at = 0; at < line->size && !abandoned;) {
        size_t size = line->size - at < PIPE_BUF ? line->size - at : PIPE_BUF;
        if (poll(events, COUNT_OF(events), -1) < 0 && errno == EINTR)
            continue;
        abandoned = !events[0].revents || io_write(STDOUT_FILENO, line->data + at, size) < 0;
        at += size;
    }
}

/* Text is sent as UTF-8, since escapes would make it up to three times as long. Only the characters
 * that some readers take for the end of a line are escaped. jansson never splits a character. */
static int append_piece(const char *piece, size_t size, void *line)
{
    static const char *const escapes[][2] = {
        {"\xc2\x85", "\\u0085"}, {"\xe2\x80\xa8", "\\u2028"}, {"\xe2\x80\xa9", "\\u2029"}};
    size_t done = 0;
    for (size_t at = 0; at < size; at++) {
        for (size_t i = 0; i < COUNT_OF(escapes) && (uint8_t)piece[at] >= 0xc2; i++) {
            size_t width = strlen(escapes[i][0]);
            if (size - at < width || memcmp(piece + at, escapes[i][0], width) != 0)
                continue;
            buffer_append(line, piece + done, at - done);
            buffer_append(line, escapes[i][1], strlen(escapes[i][1]));
            done = at + width;
        }
    }
    buffer_append(line, piece + done, size - done);
    return 0;
}

static bool encode(const json_t *value, struct buffer *line)
{
    return json_dump_callback(value, append_piece, line, JSON_COMPACT | JSON_ENCODE_ANY) == 0 &&
           !line->failed;
}

size_t json_rpc_size(const json_t *value)
{
    OWNED_BUFFER line = {0};
    return encode(value, &line) ? line.size : SIZE_MAX;
}

/* Takes ownership of the message, which is NULL if memory ran out. */
static void send_whole(json_t *given)
{
    OWNED_BUFFER line = {0};
    json_auto_t *message = given;
    if (!encode(message, &line))
        return;
    buffer_append(&line, "\n", 1);
    send_line(&line);
}

static void send_message(const json_t *id, const char *key, json_t *body)
{
    send_whole(json_pack("{ss so* so}", "jsonrpc", "2.0", "id", json_deep_copy(id), key, body));
}

void json_rpc_send_notification(const char *method, json_t *params)
{
    send_whole(json_pack("{ss ss so}", "jsonrpc", "2.0", "method", method, "params", params));
}

void json_rpc_send_result(const json_t *id, json_t *result)
{
    send_message(id, "result", result);
}

void json_rpc_send_error(const json_t *id, enum rpc_code code, json_t *data,
                         const struct error *problem)
{
    json_t *text = value_from_lossy(problem->message, strlen(problem->message));
    send_message(id, "error",
                 json_pack("{si so so*}", "code", code, "message", text, "data", data));
}

/* Finds the id of a message that may be too large or too malformed to parse, because a client waits
 * for ever if its error has no id. Each short member of the outermost object is parsed by
 * itself. */
struct id_scanner {
    int64_t depth;
    bool quoted;
    bool escaped;
    char member[256];
    size_t size;
    json_t *id;
};

static void scan_member(struct id_scanner *scanner)
{
    if (scanner->id || scanner->size == sizeof scanner->member ||
        !memmem(scanner->member, scanner->size, "\"id\"", 4))
        return;
    scanner->member[0] = '{';
    scanner->member[scanner->size] = '}';
    json_auto_t *object = json_loadb(scanner->member, scanner->size + 1, 0, NULL);
    json_t *id = json_object_get(object, "id");
    scanner->id = json_is_string(id) || json_is_number(id) ? json_incref(id) : NULL;
}

static void scan_byte(struct id_scanner *scanner, char byte)
{
    bool bare = !scanner->quoted;
    scanner->quoted ^= byte == '"' && !scanner->escaped;
    scanner->escaped = scanner->quoted && byte == '\\' && !scanner->escaped;
    if (bare && scanner->depth == 1 && (byte == ',' || byte == '}')) {
        scan_member(scanner);
        scanner->size = 0;
    }
    scanner->depth += bare ? (byte == '{' || byte == '[') - (byte == '}' || byte == ']') : 0;
    if (scanner->depth > 0 && scanner->size < sizeof scanner->member)
        scanner->member[scanner->size++] = byte;
}

struct line_reader {
    json_rpc_listener *listener;
    void *context;
    struct buffer line; /* stops growing once it is too long */
    struct id_scanner scanner;
};

static void end_line(struct line_reader *reader)
{
    OWNED_BUFFER line = reader->line;
    json_auto_t *id = reader->scanner.id;
    *reader = (struct line_reader){.listener = reader->listener, .context = reader->context};
    struct error err;
    json_t *message;
    if (line.size > JSON_VALIDATE_MAX_BYTES) {
        error_record(&err, ERROR_INVALID, "a message is over the limit of %s; send less at once",
                     units_size(JSON_VALIDATE_MAX_BYTES).text);
        json_rpc_send_error(id, RPC_INVALID_REQUEST, NULL, &err);
    } else if (strspn(buffer_text(&line), " \t\r") == line.size) {
        return;
    } else if (buffer_check(&line, &err) < 0 ||
               json_validate_parse(line.data, line.size, &message, &err) < 0) {
        json_rpc_send_error(id, RPC_PARSE_ERROR, NULL, &err);
    } else {
        reader->listener(reader->context, message);
    }
}

static void take_bytes(struct line_reader *reader, const char *at, size_t size)
{
    for (const char *stop = at + size; at < stop; at++) {
        const char *end = memchr(at, '\n', (size_t)(stop - at)) ?: stop;
        if (reader->line.size <= JSON_VALIDATE_MAX_BYTES)
            buffer_append(&reader->line, at, (size_t)(end - at));
        while (at < end)
            scan_byte(&reader->scanner, *at++);
        if (end == stop)
            break;
        end_line(reader);
    }
}

void json_rpc_listen(int signals, json_rpc_listener *listener, void *context)
{
    char block[64 * 1024];
    struct line_reader reader = {.listener = listener, .context = context};
    /* No event is requested for stdout. It is polled only to learn when its reader has gone. */
    struct pollfd events[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                              {.fd = signals, .events = POLLIN},
                              {.fd = STDOUT_FILENO}};
    stop_fd = signals;
    while ((poll(events, COUNT_OF(events), -1) >= 0 || errno == EINTR) && !events[1].revents &&
           !events[2].revents) {
        ssize_t size = events[0].revents ? io_read(STDIN_FILENO, block, sizeof block) : 0;
        if (events[0].revents && size <= 0) {
            end_line(&reader);
            break;
        }
        take_bytes(&reader, block, (size_t)size);
    }
    buffer_free(&reader.line);
    json_decref(reader.scanner.id);
}
