#include "artifacts/receipt/script.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/store/content.h"
#include "artifacts/tree/tree.h"
#include "base/text.h"

#define INBOX "/inbox/"

void script_free(struct script *script)
{
    buffer_free(&script->text);
}

/* Describes how an interpreter's one-letter flags change where its program comes from. The Python
 * client repeats this file's rule in _script.py. */
struct interpreter {
    const char *name;
    const char *gives_code;  /* These flags give the program itself, or name a module. */
    const char *takes_value; /* These flags take a value that is not the program. */
    bool is_shell;           /* Its flag -s reads stdin, and no value is joined to a flag. */
};

static const char *word_at(const json_t *argv, size_t index)
{
    return json_string_value(json_array_get(argv, index)) ?: "";
}

static const char *last_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* A version may follow the name, as in python3.11. */
static const struct interpreter *find_interpreter(const char *path)
{
    static const struct interpreter all[] = {
        {"python", "cm", "WX", false}, {"pypy", "cm", "WX", false}, {"sh", "", "o", true},
        {"bash", "", "oO", true},      {"dash", "", "o", true},     {"zsh", "", "o", true},
        {"node", "ep", "r", false},    {"bun", "ep", "r", false},   {"ruby", "e", "Ir", false},
        {"perl", "eE", "IMm", false},  {"Rscript", "e", "", false}, {"R", "e", "", false},
        {"php", "r", "d", false},      {"lua", "e", "l", false},    {"julia", "eE", "t", false}};
    const char *name = last_name(path);
    size_t size = strcspn(name, "0123456789.");
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (strlen(all[i].name) == size && strncmp(name, all[i].name, size) == 0)
            return &all[i];
    return NULL;
}

/* Returns the word that names the program's file, "-" for stdin, or "". The word after a shell's -c
 * counts as the program, since it may be just the path of an input. */
static const char *find_program(const json_t *argv)
{
    size_t i = 0;
    if (strcmp(last_name(word_at(argv, 0)), "env") == 0)
        for (i = 1; strchr(word_at(argv, i), '=');)
            i++;
    const struct interpreter *interpreter = find_interpreter(word_at(argv, i));
    if (!interpreter)
        return word_at(argv, i);
    const char *flag;
    for (i++; (flag = json_string_value(json_array_get(argv, i))) && flag[0] == '-' && flag[1];
         i++) {
        const char *letters = flag + 1;
        if (letters[0] == '-')
            continue;
        size_t with_value = strcspn(letters, interpreter->takes_value);
        if (strcspn(letters, interpreter->gives_code) < with_value)
            return "";
        if (interpreter->is_shell && strchr(letters, 's'))
            return "-";
        i += letters[with_value] && (interpreter->is_shell || !letters[with_value + 1]);
    }
    bool reads_stdin = i >= json_array_size(argv) || strcmp(word_at(argv, i), "/dev/stdin") == 0;
    return reads_stdin ? "-" : word_at(argv, i);
}

/* If the script is in a folder input, `script` gets the folder's digest, and this returns the
 * script's path within that folder. Otherwise it returns "". */
static const char *find_script(const struct entry *run, struct script *script)
{
    const struct entry_input *code = entry_code(run);
    if (code) {
        *script = (struct script){.name = code->name, .digest = code->digest};
        return "";
    }
    const char *program = find_program(json_object_get(run->request, "argv"));
    const char *path = strncmp(program, INBOX, strlen(INBOX)) == 0 ? program + strlen(INBOX) : "";
    size_t size = strcspn(path, "/");
    const char *within = path + size + strspn(path + size, "/");
    for (size_t i = 0; i < run->input_count; i++) {
        const struct entry_input *input = &run->inputs[i];
        if (input->type == (within[0] ? NODE_FOLDER : NODE_FILE) && strlen(input->name) == size &&
            strncmp(path, input->name, size) == 0) {
            *script = (struct script){.name = path, .digest = input->digest};
            return within;
        }
    }
    /* What is typed at a terminal may be a password. */
    bool is_typed =
        json_is_true(json_object_get(json_object_get(run->request, "session"), "terminal"));
    if (run->has_stdin && !is_typed && strcmp(program, "-") == 0)
        *script = (struct script){.name = "stdin", .digest = run->stdin_digest};
    return "";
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
    const char *within = find_script(entry, script);
    if (within[0]) {
        struct tree_item item;
        int result = tree_lookup(store, &script->digest, within, &item, err);
        if (result < 0 && err->kind != ERROR_NOT_FOUND && !content_was_missing(err))
            return -1;
        if (result == 0 && item.entry.type == NODE_FILE)
            script->digest = item.entry.digest;
        else
            script->name = NULL;
    }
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
