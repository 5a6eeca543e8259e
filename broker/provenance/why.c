#include "broker/provenance/why.h"

#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/signed_json.h"
#include "artifacts/receipt/statement.h"
#include "broker/verify/verify.h"
#include "broker/view/describe.h"

enum {
    MAX_OTHERS = 10,
    MAX_DESCRIBED = 200, /* which bounds the recursion too */
};

/* A file of the outbox beats the others, and more so for each name that its path has in common. */
enum likeness {
    LIKE_NOTHING,
    LIKE_A_LOG,
    LIKE_AN_ARTIFACT,
    LIKE_A_FILE,
};

struct match {
    struct entry_link link;
    struct timestamp started;
    unsigned likeness;
    const char *role;
    struct buffer path;
};

struct inquiry {
    const struct broker *broker;
    const char *file;
    struct digest digest;
    struct match current; /* in the entry at hand */
    struct buffer matches;
    struct entry_link reader; /* a run that was given those bytes */
    struct digest_set described;
};

static void inquiry_free(struct inquiry *inquiry)
{
    BUFFER_EACH (struct match, match, &inquiry->matches)
        buffer_free(&match->path);
    buffer_free(&inquiry->matches);
    buffer_free(&inquiry->current.path);
    digest_set_free(&inquiry->described);
}

static void offer(struct inquiry *inquiry, const struct digest *digest, unsigned likeness,
                  const char *role, const char *path)
{
    struct match *best = &inquiry->current;
    if (!digest_equal(digest, &inquiry->digest))
        return;
    likeness += verify_common_names(inquiry->file, path);
    if (likeness <= best->likeness)
        return;
    best->likeness = likeness;
    best->role = role;
    buffer_truncate(&best->path, 0);
    buffer_printf(&best->path, "%s", path);
}

static int offer_subject(void *inquiry, const char *name, const struct digest *digest,
                         struct error *err)
{
    if (strncmp(name, STATEMENT_FILE_PREFIX, strlen(STATEMENT_FILE_PREFIX)) == 0)
        offer(inquiry, digest, LIKE_A_FILE, "file", name + strlen(STATEMENT_FILE_PREFIX));
    return 0;
}

static int offer_change(void *inquiry, const struct change *change, struct error *err)
{
    if (diff_writes_file(change))
        offer(inquiry, &change->entry->digest, LIKE_A_FILE, "file", change->path);
    return 0;
}

static int examine(struct inquiry *inquiry, const struct digest *digest, struct error *err)
{
    OWNED_ENTRY entry = {0};
    if (broker_read(inquiry->broker, digest, &entry, err) < 0)
        return -1;
    inquiry->current = (struct match){entry.self, .started = entry.started};
    if ((entry.files_complete ? verify_subjects(&entry, offer_subject, inquiry, err)
                              : diff_states(inquiry->broker->store, &entry.parent_state,
                                            &entry.state, offer_change, inquiry, err)) < 0)
        return error_wrap(err, "%s", entry.self.id);
    offer(inquiry, &entry.artifact, LIKE_AN_ARTIFACT, "artifact", "");
    for (size_t i = 0; entry.kind == ENTRY_RUN && i < COUNT_OF(entry.streams); i++)
        if (entry.streams[i].produced > 0) {
            offer(inquiry, &entry.streams[i].kept.digest, LIKE_A_LOG, entry_stream_name(i), "");
            offer(inquiry, &entry.streams[i].whole, LIKE_A_LOG, entry_stream_name(i), "");
        }
    if (entry.has_stdin && digest_equal(&entry.stdin_digest, &inquiry->digest))
        inquiry->reader = entry.self;
    for (size_t i = 0; i < entry.input_count; i++)
        if (digest_equal(&entry.inputs[i].digest, &inquiry->digest))
            inquiry->reader = entry.self;

    if (inquiry->current.likeness == LIKE_NOTHING)
        return 0;
    buffer_append(&inquiry->matches, &inquiry->current, sizeof inquiry->current);
    if (buffer_check(&inquiry->current.path, err) < 0 || buffer_check(&inquiry->matches, err) < 0)
        return -1;
    inquiry->current = (struct match){0};
    return 0;
}

static int best_first(const void *left, const void *right)
{
    const struct match *a = left;
    const struct match *b = right;
    if (a->likeness != b->likeness)
        return a->likeness > b->likeness ? -1 : 1;
    return strcmp(a->started.text, b->started.text);
}

static int find_writers(struct inquiry *inquiry, struct error *err)
{
    struct store *store = inquiry->broker->store;
    OWNED_BUFFER words = {0};
    OWNED_BUFFER candidates = {0};
    buffer_append_item(&words, digest_hex(&inquiry->digest).text);
    buffer_append_item(&words, STATEMENT_LACKS_FILES);
    if (log_search(store, LOG_IMPORTED, &words, &candidates, err) < 0 ||
        log_search(store, LOG_OWN, &words, &candidates, err) < 0)
        return -1;
    bool untrusted = false;
    BUFFER_EACH (const struct digest, digest, &candidates) {
        bool failed = examine(inquiry, digest, err) < 0;
        if (failed && !keyring_disowned(err))
            return -1;
        untrusted |= failed;
    }
    if (inquiry->matches.size > 0) {
        qsort(inquiry->matches.data, inquiry->matches.size / sizeof(struct match),
              sizeof(struct match), best_first);
        return 0;
    }
    if (entry_link_is_set(&inquiry->reader))
        return error_set(err, ERROR_DAMAGED,
                         "no entry wrote %s; it came from outside, as an input of %s",
                         inquiry->file, inquiry->reader.id);
    return error_set(err, ERROR_DAMAGED,
                     "no %sentry wrote %s: it was changed, or is from another store",
                     untrusted ? "trusted " : "", inquiry->file);
}

static int describe_step(struct inquiry *inquiry, const struct entry_link *link, uint64_t depth,
                         json_t **out, struct error *err);

/* Each entry is described once, where it is first met. */
static int add_earlier(struct inquiry *inquiry, const struct entry_link *link, uint64_t depth,
                       json_t *to, const char *key, struct error *err)
{
    json_auto_t *earlier = NULL;
    if (!entry_link_is_set(link) || depth == 0 || inquiry->described.count == MAX_DESCRIBED ||
        digest_set_has(&inquiry->described, &link->digest))
        return 0;
    if (describe_step(inquiry, link, depth - 1, &earlier, err) < 0) {
        if (!keyring_disowned(err))
            return -1;
        json_decref(earlier);
        earlier = json_pack("{ss sb ss}", "id", link->id, "trusted", false, "verdict",
                            "its signature no longer counts");
    }
    return json_object_set(to, key, earlier) < 0 ? error_memory(err) : 0;
}

static int describe_step(struct inquiry *inquiry, const struct entry_link *link, uint64_t depth,
                         json_t **out, struct error *err)
{
    const struct broker *broker = inquiry->broker;
    OWNED_ENTRY entry = {0};
    if (broker_read(broker, &link->digest, &entry, err) < 0 ||
        describe_summary(broker, &entry, out, err) < 0 ||
        describe_inputs(broker, &entry, out, err) < 0 ||
        digest_set_add(&inquiry->described, &link->digest, err) < 0)
        return error_wrap(err, "%s", link->id);
    value_set(out, "trusted", json_true());
    value_set(out, "verdict", json_string(status_verdict(&entry).text));
    if (!*out)
        return error_memory(err);
    for (size_t i = 0; i < entry.input_count; i++)
        if (add_earlier(inquiry, &entry.inputs[i].from, depth,
                        json_array_get(json_object_get(*out, "inputs"), i), "from_entry", err) < 0)
            return -1;
    return add_earlier(inquiry, &entry.parent, depth, *out, "parent_entry", err);
}

static void describe_match(const struct match *match, json_t **out)
{
    value_set(out, "id", json_string(match->link.id));
    value_set(out, "role", json_string(match->role));
    if (match->path.size > 0)
        describe_bytes(out, "path", match->path.data);
    else
        value_set(out, "path", json_null());
}

/* The file may have the name of one file that its writer wrote, and the content of another. */
static int describe_name_conflict(const struct inquiry *inquiry, const struct entry_link *writer,
                                  json_t **out, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER subject = {0};
    if (broker_read(inquiry->broker, &writer->digest, &entry, err) < 0 ||
        verify_name_conflict(&entry, inquiry->file, &inquiry->digest, &subject, err) < 0)
        return -1;
    value_set(out, "name_conflict", value_or_null(buffer_text(&subject)));
    return 0;
}

int why_file(const struct broker *broker, const char *path, uint64_t depth, json_t **out,
             struct error *err)
{
    OWNED(inquiry_free) struct inquiry inquiry = {broker, .file = path};
    broker_phase(broker, "searching");
    if (digest_of_path(path, &inquiry.digest, err) < 0)
        return err->code == ENOENT && strchr(path, ':')
                   ? error_advise(err, "give a file on disk, as 'outseal get REF:PATH DIR' makes")
                   : -1;
    if (find_writers(&inquiry, err) < 0)
        return -1;
    const struct match *matches = (const struct match *)inquiry.matches.data;
    size_t count = inquiry.matches.size / sizeof *matches;
    if (describe_step(&inquiry, &matches[0].link, depth, out, err) < 0 ||
        describe_name_conflict(&inquiry, &matches[0].link, out, err) < 0)
        return -1;

    json_t *others = json_array();
    for (size_t i = 1; i < count && i <= MAX_OTHERS; i++) {
        json_t *other = json_object();
        describe_match(&matches[i], &other);
        value_push(&others, other);
    }
    describe_match(&matches[0], out);
    value_set(out, "digest", json_string(digest_name(&inquiry.digest).text));
    value_set(out, "others", others);
    value_set(out, "others_count", json_integer((json_int_t)count - 1));
    return *out ? 0 : error_memory(err);
}
