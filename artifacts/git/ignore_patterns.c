#include "artifacts/git/ignore_patterns.h"

#include <ctype.h>
#include <string.h>

#include "artifacts/git/file.h"
#include "artifacts/git/libgit2.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void gitignore_free(struct gitignore *file)
{
    buffer_free(&file->rules);
    for (size_t i = 0; i < COUNT_OF(file->matchers); i++)
        if (file->matchers[i])
            libgit2.repository_free(file->matchers[i]);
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

/* Appends one line of the file in a form that libgit2 reads as git does. */
static void append_rule(struct buffer *rules, const char *line)
{
    size_t size = strcspn(line, "\n");
    if (size > 0 && line[size - 1] == '\r')
        size--;
    while (size > 0 && line[size - 1] == ' ' && !is_escaped(line, size - 1))
        size--;
    /* A pattern with no name, or one that ends in a lone backslash, matches nothing. libgit2
     * crashes on some of those, such as "!//". */
    size_t start = line[0] == '!';
    size_t end = size > start && line[size - 1] == '/' ? size - 1 : size;
    if (start + strspn(line + start, "/") >= size || is_escaped(line, end))
        return;
    /* libgit2 would trim a last tab or carriage return, unless it is in brackets. */
    if (line[size - 1] == '\t' || line[size - 1] == '\r')
        buffer_printf(rules, "%.*s[%c]\n", (int)(size - 1 - is_escaped(line, size - 1)), line,
                      line[size - 1]);
    else
        buffer_printf(rules, "%.*s\n", (int)size, line);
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
    /* For git a NUL ends its line, and for libgit2 it would end the file. */
    while (line < end) {
        append_rule(&file->rules, line);
        line = (const char *)(memchr(line, '\n', (size_t)(end - line)) ?: end - 1) + 1;
    }
    if (file->ignores_case)
        fold_case(&file->rules);
    return buffer_check(&file->rules, err);
}

/* A matcher is a repository that exists only in memory. Its first rules match every path and give
 * the answer of the earlier files, which the file's own rules then override. That also corrects two
 * ways in which libgit2 differs from git: it drops a "!" rule that negates nothing in the same
 * file, and it applies the rules to a path's folders if none matches the path. */
static int make_matcher(const struct gitignore *file, bool ignored, git_repository **matcher,
                        struct error *err)
{
    if (libgit2_load(err) < 0)
        return -1;
    git_config *empty = NULL;
    git_repository *made = NULL;
    bool failed = libgit2.config_new(&empty) < 0 || libgit2.repository_new(&made) < 0 ||
                  libgit2.repository_set_config(made, empty) < 0 ||
                  libgit2.ignore_add_rule(made, ignored ? "*\n" : "*\n!*\n") < 0 ||
                  libgit2.ignore_add_rule(made, file->rules.data) < 0;
    int result = failed ? libgit2_failed(err) : 0;
    libgit2.config_free(empty);
    if (failed)
        libgit2.repository_free(made);
    else
        *matcher = made;
    return result;
}

int gitignore_apply(struct gitignore *file, const char *path, bool *ignored, struct error *err)
{
    if (file->rules.size == 0)
        return 0;
    git_repository **matcher = &file->matchers[*ignored];
    OWNED_BUFFER folded = {0};
    buffer_printf(&folded, "%s", path);
    if (file->ignores_case)
        fold_case(&folded);
    if (buffer_check(&folded, err) < 0 ||
        (!*matcher && make_matcher(file, *ignored, matcher, err) < 0))
        return -1;
    int answer;
    if (libgit2.ignore_path_is_ignored(&answer, *matcher, folded.data) < 0)
        return libgit2_failed(err);
    *ignored = answer;
    return 0;
}
