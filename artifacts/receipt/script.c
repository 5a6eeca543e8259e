#include "artifacts/receipt/script.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "base/text.h"

#define INBOX "/inbox/"

void script_free(struct script *script)
{
    buffer_free(&script->text);
}

/* A version may follow the name, as in python3.11. */
static bool is_interpreter(const char *path)
{
    static const char *const names[] = {"python",  "pypy", "sh",  "bash", "dash",
                                        "zsh",     "node", "bun", "ruby", "perl",
                                        "Rscript", "R",    "php", "lua",  "julia"};
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    size_t size = strcspn(name, "0123456789.");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == size && strncmp(name, names[i], size) == 0)
            return true;
    return false;
}

static const char *word_at(const json_t *argv, size_t index)
{
    return json_string_value(json_array_get(argv, index)) ?: "";
}

/* Returns the word that names the program's file, "-" for stdin, or "". An interpreter's flags that
 * give it code, such as -c, are followed by a word that names no input. */
static const char *find_program(const json_t *argv)
{
    if (!is_interpreter(word_at(argv, 0)))
        return word_at(argv, 0);
    size_t i = 1;
    while (word_at(argv, i)[0] == '-' && word_at(argv, i)[1] && strcmp(word_at(argv, i), "-s") != 0)
        i++;
    bool reads_stdin = i == json_array_size(argv) || word_at(argv, i)[0] == '-' ||
                       strcmp(word_at(argv, i), "/dev/stdin") == 0;
    return reads_stdin ? "-" : word_at(argv, i);
}

static void find_script(const struct entry *run, struct script *script)
{
    const struct entry_input *input = entry_code(run);
    const char *program = find_program(json_object_get(run->request, "argv"));
    for (size_t i = 0; !input && i < run->input_count; i++)
        if (run->inputs[i].type == NODE_FILE && strncmp(program, INBOX, strlen(INBOX)) == 0 &&
            strcmp(program + strlen(INBOX), run->inputs[i].name) == 0)
            input = &run->inputs[i];
    /* What is typed at a terminal may be a password. */
    bool is_typed =
        json_is_true(json_object_get(json_object_get(run->request, "session"), "terminal"));
    if (input)
        *script = (struct script){.name = input->name, .digest = input->digest};
    else if (run->has_stdin && !is_typed && strcmp(program, "-") == 0)
        *script = (struct script){.name = "stdin", .digest = run->stdin_digest};
}

bool script_is_in(const struct entry *entry)
{
    struct script script = {0};
    find_script(entry, &script);
    return script.name;
}

int script_load(struct store *store, const struct digest *digest, struct buffer *text,
                struct error *err)
{
    OWNED_READER *reader = NULL;
    struct sink sink = sink_to_buffer(text);
    if (object_open(store, digest, &reader, err) == 0 &&
        (object_left(reader) > SCRIPT_MAX_BYTES || object_drain(reader, &sink, err) == 0))
        return 0;
    buffer_truncate(text, 0);
    return content_was_missing(err) ? 0 : -1;
}

int script_read(struct store *store, const struct entry *entry, struct script *script,
                struct error *err)
{
    find_script(entry, script);
    return script->name ? script_load(store, &script->digest, &script->text, err) : 0;
}

void script_append_line(const struct script *script, size_t most, struct buffer *to)
{
    size_t start = to->size;
    const char *at = buffer_text(&script->text);
    for (at += strspn(at, " \t\r\n"); *at; at += strspn(at, " \t\r\n")) {
        size_t size = strcspn(at, "\r\n");
        size_t used = to->size - start;
        size_t room = used < most ? most - used : 0;
        buffer_printf(to, "%s", used > 0 ? " \u21b5 " : "");
        buffer_append(to, at, size > room ? text_complete_size(at, room) : size);
        if (size > room) {
            buffer_printf(to, "...");
            return;
        }
        at += size;
    }
}
