#include "broker/channel/log_filter.h"

#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/labels.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/statement.h"
#include "base/text.h"

enum {
    /* Reading a shorter script again costs little more than remembering that it was searched. */
    LONG_SCRIPT_BYTES = 4096,
};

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
    summary_search_free(&matcher->search);
    for (size_t i = 0; i < COUNT_OF(matcher->searched); i++)
        digest_set_free(&matcher->searched[i]);
}

static bool has_label(const struct summary *summary, const char *label)
{
    for (struct cursor rest = summary->labels; rest.left > 0 && !rest.failed;)
        if (strcmp(cursor_item(&rest), label) == 0)
            return true;
    return false;
}

static bool has_status(const struct summary *summary, const char *status)
{
    bool is_success = summary->has_exit_code_0 && strcmp(summary->status, "exited") == 0;
    return strcmp(status, summary->status) == 0 ||
           strcmp(status, is_success ? "success" : "unsuccessful") == 0;
}

/* Tests the conditions that need nothing but the summary. */
static bool has_fields(const struct log_filter *filter, const struct summary *summary)
{
    for (const char *label = NULL;
         filter->labels && (label = buffer_next_item(filter->labels, label));)
        if (!has_label(summary, label))
            return false;
    return (!filter->kind || strcmp(filter->kind, summary->kind) == 0) &&
           (!filter->status || has_status(summary, filter->status)) &&
           strcmp(summary->finished, filter->since.text) >= 0;
}

static bool contains(const char *text, size_t size, const char *part)
{
    return size > 0 && memmem(text, size, part, strlen(part));
}

static struct digest script_key(const struct summary *summary)
{
    if (!summary->script_within[0])
        return summary->script;
    struct digest path = digest_of_text(summary->script_within);
    return digest_pair(&summary->script, &path);
}

/* Returns 1 if the candidate's command or its script contains the filter's text. */
static int has_text(struct log_matcher *matcher, const struct summary_candidate *candidate,
                    struct error *err)
{
    const struct summary *summary = &candidate->summary;
    const char *text = matcher->filter->text;
    if (contains(summary->command.at, summary->command.left, text))
        return 1;
    if (!summary->has_script)
        return 0;
    OWNED_SCRIPT script = {.digest = summary->script};
    struct digest_set *searched = &matcher->searched[candidate->worker];
    struct digest key = script_key(summary);
    if (digest_set_has(searched, &key))
        return 0;
    if (script_fetch(candidate->store, summary->script_within, &script, err) < 0)
        return -1;
    if (contains(script.text.data, script.text.size, text))
        return 1;
    return script.text.size >= LONG_SCRIPT_BYTES && digest_set_add(searched, &key, err) < 0 ? -1
                                                                                            : 0;
}

/* A statement can name a thousand digests, so a summary has none of them. */
static int has_digest(const char *hex, const struct summary_candidate *candidate, struct error *err)
{
    OWNED_BUFFER statement = {0};
    if (log_read_statement(candidate->store, &candidate->entry, &statement, err) < 0)
        return -1;
    return contains(statement.data, statement.size, hex) ||
           contains(statement.data, statement.size, STATEMENT_LACKS_FILES);
}

static bool changes_name(const struct summary *summary)
{
    return strcmp(summary->kind, entry_kind_name(ENTRY_DROP)) == 0 ||
           strcmp(summary->kind, entry_kind_name(ENTRY_RENAME)) == 0;
}

/* A summary that lacks its command passes the test of the text. */
static int test(struct log_matcher *matcher, const struct summary_candidate *candidate,
                struct error *err)
{
    const struct log_filter *filter = matcher->filter;
    const struct summary *summary = &candidate->summary;
    int result = has_fields(filter, summary);
    if (result > 0 && filter->digest)
        result = changes_name(summary) ? 0 : has_digest(filter->digest, candidate, err);
    if (result > 0 && filter->text && !summary->lacks_command)
        result = has_text(matcher, candidate, err);
    return result;
}

static int may_match(void *context, const struct summary_candidate *candidate, struct error *err)
{
    struct log_matcher *matcher = context;
    if (matcher->search.channel && changes_name(&candidate->summary))
        return 1;
    return test(matcher, candidate, err);
}

int log_matcher_prepare(struct log_matcher *matcher, struct store *store,
                        const struct log_filter *filter, struct error *err)
{
    *matcher = (struct log_matcher){.filter = filter,
                                    .search = {.store = store,
                                               .test = may_match,
                                               .context = matcher,
                                               .reads_content = filter->text || filter->digest}};
    return log_filter_check(filter, err);
}

int log_matcher_search_back(struct log_matcher *matcher, const char *channel, int64_t *place,
                            struct digest *digest, struct error *err)
{
    matcher->search.channel = channel;
    return summary_search_back(&matcher->search, place, digest, err);
}

int log_matcher_matches(struct log_matcher *matcher, const struct entry *entry, struct error *err)
{
    OWNED_BUFFER stored = {0};
    OWNED_BUFFER command = {0};
    json_auto_t *argv = NULL;
    struct summary_candidate candidate = {.entry = entry->self.digest,
                                          .store = matcher->search.store};
    struct summary *summary = &candidate.summary;
    if (summary_make(entry, &stored, summary, err) < 0)
        return -1;
    if (summary->lacks_command && matcher->filter->text) {
        if (entry_list(matcher->search.store, entry, "argv", &argv, err) < 0)
            return -1;
        summary_join_words(argv, &command);
        summary->command = (struct cursor){.at = command.data, .left = command.size};
        summary->lacks_command = false;
    }
    return buffer_check(&command, err) < 0 ? -1 : test(matcher, &candidate, err);
}
