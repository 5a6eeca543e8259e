#include "broker/channel/log_filter.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/labels.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/statement.h"
#include "base/text.h"
#include "broker/core/exit_status.h"

bool log_filter_is_set(const struct log_filter *filter)
{
    return filter && ((filter->labels && filter->labels->size > 0) || filter->status ||
                      filter->kind || filter->since.text[0] || filter->text || filter->digest);
}

static int check_choice(const char *what, const char *given, const char *const *choices,
                        size_t count, struct error *err)
{
    OWNED_BUFFER all = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(given, choices[i]) == 0)
            return 0;
        buffer_printf(&all, "%s%s", i > 0 ? ", " : "", choices[i]);
    }
    return error_set(err, ERROR_INVALID, "there is no %s '%s'; choose from %s", what, given,
                     buffer_text(&all));
}

int log_filter_check_status(const char *status, struct error *err)
{
    static const char *const choices[] = {
        "success",      "unsuccessful", "exited",          "signaled", "timeout",    "memory_limit",
        "outbox_limit", "cancelled",    "secret_withheld", "failed",   "interrupted"};
    return check_choice("status", status, choices, COUNT_OF(choices), err);
}

int log_filter_check_kind(const char *kind, struct error *err)
{
    const char *choices[ENTRY_UNKNOWN];
    for (enum entry_kind each = 0; each < ENTRY_UNKNOWN; each++)
        choices[each] = entry_kind_name(each);
    return check_choice("kind", kind, choices, COUNT_OF(choices), err);
}

int log_filter_check_digest(const char *hex, struct error *err)
{
    size_t size = 2 * sizeof(struct digest);
    return strspn(hex, "0123456789abcdef") == size && !hex[size]
               ? 0
               : error_set(err, ERROR_INVALID,
                           "give a SHA-256 digest as 64 hex digits in lower case");
}

int log_filter_check(const struct log_filter *filter, struct error *err)
{
    if (filter->text && (!filter->text[0] || !text_is_utf8(filter->text, strlen(filter->text))))
        return error_set(err, ERROR_INVALID, "the text to search for must be UTF-8, and not empty");
    if ((filter->status && log_filter_check_status(filter->status, err) < 0) ||
        (filter->kind && log_filter_check_kind(filter->kind, err) < 0))
        return -1;
    return labels_check(filter->labels, err);
}

void log_matcher_free(struct log_matcher *matcher)
{
    buffer_free(&matcher->required);
    buffer_free(&matcher->phrase);
}

static bool is_status(const struct log_filter *filter, const char *status)
{
    return filter->status && strcmp(filter->status, status) == 0;
}

/* Appends the text as it would be inside a JSON string. */
static void append_escaped(struct buffer *to, const char *text, size_t size)
{
    json_auto_t *string = json_stringn(text, size);
    OWNED_MEMORY char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    if (quoted)
        buffer_append(to, quoted + 1, strlen(quoted) - 2);
    to->failed |= !quoted;
}

static void require_member(struct log_matcher *matcher, const char *key, size_t size,
                           const char *value)
{
    buffer_printf(&matcher->required, "\"%.*s\":\"", (int)size, key);
    append_escaped(&matcher->required, value, strlen(value));
    buffer_append_item(&matcher->required, "\"");
}

int log_matcher_prepare(struct log_matcher *matcher, struct store *store,
                        const struct log_filter *filter, struct error *err)
{
    *matcher = (struct log_matcher){.store = store, .filter = filter};
    if (log_filter_check(filter, err) < 0)
        return -1;
    for (const char *label = NULL;
         filter->labels && (label = buffer_next_item(filter->labels, label));)
        require_member(matcher, label, strcspn(label, "="), strchr(label, '=') + 1);
    if (filter->kind)
        require_member(matcher, "kind", strlen("kind"), filter->kind);
    /* An entry that ran nothing counts as exited, and its statement has no status. */
    if (filter->status && !is_status(filter, "success") && !is_status(filter, "unsuccessful") &&
        !is_status(filter, "exited"))
        require_member(matcher, "status", strlen("status"), filter->status);
    if (filter->text)
        append_escaped(&matcher->phrase, filter->text, strlen(filter->text));
    return buffer_check(&matcher->required, err) < 0 ? -1 : buffer_check(&matcher->phrase, err);
}

static bool contains(const struct buffer *text, const char *part)
{
    return memmem(buffer_text(text), text->size, part, strlen(part));
}

/* The text may span several words of a command, which are separate strings in a statement. So each
 * of its spaces also matches the punctuation between two strings. */
static bool has_phrase(const char *statement, const char *phrase)
{
    static const char between[] = "\",\"";
    phrase += strspn(phrase, " ");
    size_t first = strcspn(phrase, " ");
    const char *end = statement + strlen(statement);
    for (const char *start = statement;
         (start = memmem(start, (size_t)(end - start), phrase, first)); start++) {
        const char *at = start;
        const char *wanted = phrase;
        for (; *wanted &&
               (*at == *wanted || (*wanted == ' ' && strncmp(at, between, strlen(between)) == 0));
             wanted++)
            at += *at == *wanted ? 1 : strlen(between);
        if (!*wanted)
            return true;
    }
    return false;
}

/* Returns 1 if any input, or stdin, is an object that contains the text. */
static int has_text_in_input(const struct log_matcher *matcher, const char *statement,
                             struct error *err)
{
    static const char *const starts[] = {"{\"name\":\"inbox/", "{\"name\":\"stdin\""};
    static const char before_digest[] = "\"sha256\":\"";
    /* Labels come earlier in the statement, and may look like a dependency. */
    const char *dependencies = strstr(statement, "\"resolvedDependencies\":[") ?: "";
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        for (const char *at = dependencies;
             (at = strstr(at, starts[i])) && (at = strstr(at, before_digest));) {
            OWNED_BUFFER text = {0};
            struct digest range[2];
            at += strlen(before_digest);
            if (digest_parse_start(at, strcspn(at, "\""), range, err) < 0 ||
                script_load(matcher->store, &range[0], &text, err) < 0)
                return -1;
            if (contains(&text, matcher->filter->text))
                return 1;
        }
    }
    return 0;
}

int log_matcher_may_match(const void *context, const struct buffer *statement, struct error *err)
{
    static const char before_time[] = "\"finishedOn\":\"";
    const struct log_matcher *matcher = context;
    const struct log_filter *filter = matcher->filter;
    const char *text = buffer_text(statement);
    if (strstr(text, "\"kind\":\"drop\"") || strstr(text, "\"kind\":\"rename\""))
        return 1;
    if (filter->digest && !strstr(text, filter->digest) && !strstr(text, STATEMENT_LACKS_FILES))
        return 0;
    for (const char *part = NULL; (part = buffer_next_item(&matcher->required, part));)
        if (!strstr(text, part))
            return 0;
    /* A label may have the same key, and comes earlier in the statement. */
    const char *time = filter->since.text[0]
                           ? strstr(strstr(text, "\"runDetails\":{") ?: text, before_time)
                           : NULL;
    if (time &&
        strncmp(time + strlen(before_time), filter->since.text, strlen(filter->since.text)) < 0)
        return 0;
    bool is_success =
        filter->status &&
        (!strstr(text, "{\"name\":\"outcome\",\"uri\":\"urn:outseal:outcome\",\"annotations\":{") ||
         strstr(text, "\"status\":\"exited\",\"exitCode\":0,"));
    if (is_status(filter, is_success ? "unsuccessful" : "success"))
        return 0;
    /* A long command is stored apart from the statement, and a word that is not UTF-8 is encoded.
     */
    if (!filter->text || has_phrase(text, buffer_text(&matcher->phrase)) ||
        strstr(text, "\"argv\":{") || strstr(text, "{\"base64\":"))
        return 1;
    /* A script may be anywhere in a folder input. */
    if (strstr(text, "\"type\":\"folder\"") && strstr(text, "\"/inbox/"))
        return 1;
    return has_text_in_input(matcher, text, err);
}

static int has_text(const struct log_matcher *matcher, const struct entry *entry, struct error *err)
{
    json_auto_t *argv = NULL;
    OWNED_BUFFER command = {0};
    OWNED_SCRIPT script = {0};
    if (entry_list(matcher->store, entry, "argv", &argv, err) < 0 ||
        script_read(matcher->store, entry, &script, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(argv); i++) {
        buffer_printf(&command, "%s", i > 0 ? " " : "");
        value_to_bytes(json_array_get(argv, i), &command);
    }
    return buffer_check(&command, err)
               ?: contains(&command, matcher->filter->text) ||
                      contains(&script.text, matcher->filter->text);
}

int log_matcher_matches(const struct log_matcher *matcher, const struct entry *entry,
                        struct error *err)
{
    const struct log_filter *filter = matcher->filter;
    bool is_run = entry->kind == ENTRY_RUN;
    bool is_success = !is_run || status_is_success(&entry->outcome);
    /* Only these two kinds have come past the test of the digest without meeting it. */
    if ((filter->digest && (entry->kind == ENTRY_DROP || entry->kind == ENTRY_RENAME)) ||
        !labels_are_in(filter->labels, entry->request) ||
        (filter->kind && strcmp(filter->kind, entry_kind_name(entry->kind)) != 0) ||
        strcmp(entry->finished.text, filter->since.text) < 0 ||
        (filter->status && !is_status(filter, is_success ? "success" : "unsuccessful") &&
         !is_status(filter, is_run ? entry->outcome.status : "exited")))
        return 0;
    return filter->text ? has_text(matcher, entry, err) : 1;
}
