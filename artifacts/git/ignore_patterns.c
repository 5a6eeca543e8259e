#include "artifacts/git/ignore_patterns.h"

#include <ctype.h>
#include <string.h>

#include "artifacts/git/file.h"
#include "artifacts/git/wildcard.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A rule's first byte is a lower-case letter, which the folding of case leaves alone. */
enum {
    RULE_LETTER = 'p',
    RULE_KEEPS = 1,
    RULE_IS_FOR_FOLDERS = 2,
};

void gitignore_free(struct gitignore *file)
{
    buffer_free(&file->rules);
}

static void fold_case(struct buffer *text)
{
    for (size_t i = 0; i < text->size; i++)
        text->data[i] = (char)tolower((uint8_t)text->data[i]);
}

static bool is_escaped(const char *line, size_t place)
{
    size_t backslashes = 0;
    while (backslashes < place && line[place - backslashes - 1] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

static void append_rule(struct buffer *rules, const char *line)
{
    size_t size = strcspn(line, "\n");
    if (size > 0 && line[size - 1] == '\r')
        size--;
    while (size > 0 && line[size - 1] == ' ' && !is_escaped(line, size - 1))
        size--;
    size_t start = line[0] == '!';
    size_t end = size > start && line[size - 1] == '/' ? size - 1 : size;
    if (line[0] == '#' || start >= end)
        return;
    int flags = (start > 0 ? RULE_KEEPS : 0) | (end < size ? RULE_IS_FOR_FOLDERS : 0);
    buffer_printf(rules, "%c%.*s", RULE_LETTER | flags, (int)(end - start), line + start);
    buffer_append_item(rules, "");
}

int gitignore_read(struct gitignore *file, int dir, const char *path, struct error *err)
{
    OWNED_BUFFER text = {0};
    return gitfile_read(dir, path, &text, err) < 0 ? -1 : gitignore_parse(file, &text, err);
}

int gitignore_parse(struct gitignore *file, const struct buffer *text, struct error *err)
{
    const char *line = buffer_text(text);
    const char *end = line + text->size;
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        line += strlen(BYTE_ORDER_MARK);
    /* For git a NUL ends its line, and not the file. */
    while (line < end) {
        append_rule(&file->rules, line);
        line = (const char *)(memchr(line, '\n', (size_t)(end - line)) ?: end - 1) + 1;
    }
    if (file->ignores_case)
        fold_case(&file->rules);
    return buffer_check(&file->rules, err);
}

int gitignore_apply(struct gitignore *file, const char *path, bool *ignored, struct error *err)
{
    size_t size = strlen(path);
    if (file->rules.size == 0 || size == 0)
        return 0;
    bool is_folder = path[size - 1] == '/';
    OWNED_BUFFER plain = {0};
    buffer_append(&plain, path, size - is_folder);
    if (file->ignores_case)
        fold_case(&plain);
    for (const char *rule = NULL; (rule = buffer_next_item(&file->rules, rule));)
        if ((is_folder || !(rule[0] & RULE_IS_FOR_FOLDERS)) &&
            wildcard_selects(rule + 1, buffer_text(&plain)))
            *ignored = !(rule[0] & RULE_KEEPS);
    return buffer_check(&plain, err);
}
