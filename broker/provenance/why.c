#include "broker/provenance/why.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/script.h"
#include "artifacts/receipt/session_entry.h"
#include "artifacts/receipt/statement.h"
#include "base/text.h"
#include "broker/channel/missing_content.h"
#include "broker/channel/ref.h"
#include "broker/verify/verify.h"
#include "broker/view/describe.h"

enum {
    MAX_OTHERS = 10,
    MAX_SCRIPT_BYTES = 16 * 1024,
    MAX_DESCRIBED = 200, /* this also bounds the recursion */
};

/* A match with a file of the outbox ranks highest, and gains a point for each trailing path
 * component that it shares with the given file. */
enum likeness {
    LIKE_NOTHING,
    LIKE_A_LOG,
    LIKE_AN_ARTIFACT,
    LIKE_A_FILE,
};

struct why_match {
    struct entry_link link;
    char session[sizeof ENTRY_ID_PREFIX + ENTRY_ID_DIGITS]; /* or empty */
    struct timestamp started;
    unsigned likeness;
    const char *role;
    struct buffer path;
};

struct why_search {
    const struct broker *broker;
    const struct why_server *server; /* or NULL */
    const char *file;
    struct digest digest;
    bool reads_cells;         /* The search is among the outputs of cells. */
    struct why_match current; /* the best match in the entry being examined */
    struct buffer matches;
    struct entry_link reader; /* a run that was given those bytes */
    struct digest_set described;
};

static void why_search_free(struct why_search *search)
{
    BUFFER_EACH (struct why_match, match, &search->matches)
        buffer_free(&match->path);
    buffer_free(&search->matches);
    buffer_free(&search->current.path);
    digest_set_free(&search->described);
}

static void offer(struct why_search *search, const struct digest *digest, unsigned likeness,
                  const char *role, const char *path)
{
    struct why_match *best = &search->current;
    if (!digest_equal(digest, &search->digest))
        return;
    likeness += verify_common_names(search->file, path);
    if (likeness <= best->likeness)
        return;
    best->likeness = likeness;
    best->role = role;
    buffer_truncate(&best->path, 0);
    buffer_printf(&best->path, "%s", path);
}

static int offer_subject(void *search, const char *name, const struct digest *digest,
                         struct error *err)
{
    if (strncmp(name, STATEMENT_FILE_PREFIX, strlen(STATEMENT_FILE_PREFIX)) == 0)
        offer(search, digest, LIKE_A_FILE, "file", name + strlen(STATEMENT_FILE_PREFIX));
    return 0;
}

static int offer_change(void *search, const struct change *change, struct error *err)
{
    if (diff_writes_file(change))
        offer(search, &change->entry->digest, LIKE_A_FILE, "file", change->path);
    return 0;
}

/* The result of a cell may have been pruned, or omitted from a bundle. */
static int offer_outputs(struct why_search *search, const struct entry *cell, struct error *err)
{
    OWNED_TREE result = {0};
    if (tree_load(search->broker->store, &cell->cell.digest, &result, err) < 0)
        return missing_content_tolerate(search->broker, cell, &cell->cell.digest, err);
    /* The last file is the result's own document. */
    for (size_t i = 0; i + 1 < result.count; i++)
        offer(search, &result.entries[i].digest, LIKE_A_LOG, "output", "");
    return 0;
}

static int examine(void *context, const struct entry *entry, struct error *err)
{
    struct why_search *search = context;
    if (search->server && !entry->files_complete &&
        search->server->prefetch_entry(search->broker, entry, err) < 0)
        return -1;
    search->current = (struct why_match){.link = entry->self, .started = entry->started};
    snprintf(search->current.session, sizeof search->current.session, "%s",
             session_entry_id(entry));
    if ((entry->files_complete ? verify_subjects(entry, offer_subject, search, err)
                               : diff_states(search->broker->store, &entry->parent_state,
                                             &entry->state, offer_change, search, err)) < 0)
        return error_wrap(err, "%s", entry->self.id);
    offer(search, &entry->artifact, LIKE_AN_ARTIFACT, "artifact", "");
    for (size_t i = 0; entry->kind == ENTRY_RUN && i < COUNT_OF(entry->streams); i++)
        if (entry->streams[i].produced > 0) {
            offer(search, &entry->streams[i].kept.digest, LIKE_A_LOG, entry_stream_name(i), "");
            offer(search, &entry->streams[i].whole, LIKE_A_LOG, entry_stream_name(i), "");
        }
    if (search->reads_cells && entry->cell.present && offer_outputs(search, entry, err) < 0)
        return error_wrap(err, "%s", entry->self.id);
    if (entry->has_stdin && digest_equal(&entry->stdin_digest, &search->digest))
        search->reader = entry->self;
    for (size_t i = 0; i < entry->input_count; i++)
        if (digest_equal(&entry->inputs[i].digest, &search->digest))
            search->reader = entry->self;

    if (search->current.likeness == LIKE_NOTHING)
        return 0;
    buffer_append(&search->matches, &search->current, sizeof search->current);
    if (buffer_check(&search->current.path, err) < 0 || buffer_check(&search->matches, err) < 0)
        return -1;
    search->current = (struct why_match){0};
    return 0;
}

static int best_first(const void *left, const void *right)
{
    const struct why_match *a = left;
    const struct why_match *b = right;
    if (a->likeness != b->likeness)
        return a->likeness > b->likeness ? -1 : 1;
    return strcmp(a->started.text, b->started.text);
}

/* Sets `untrusted` if an entry that may have written the file can no longer be trusted. */
static int search_store(struct why_search *search, bool *untrusted, struct error *err)
{
    struct store *store = search->broker->store;
    OWNED_BUFFER words = {0};
    OWNED_BUFFER candidates = {0};
    if (search->reads_cells) {
        buffer_append_item(&words, STATEMENT_IS_CELL);
    } else {
        buffer_append_item(&words, digest_hex(&search->digest).text);
        buffer_append_item(&words, STATEMENT_LACKS_FILES);
    }
    if (log_search(store, LOG_IMPORTED, &words, &candidates, err) < 0 ||
        log_search(store, LOG_OWN, &words, &candidates, err) < 0)
        return -1;
    BUFFER_EACH (const struct digest, digest, &candidates) {
        OWNED_ENTRY entry = {0};
        bool failed = broker_read(search->broker, digest, &entry, err) < 0 ||
                      examine(search, &entry, err) < 0;
        if (failed && !keyring_is_revoked_error(err))
            return -1;
        *untrusted |= failed;
    }
    return 0;
}

static int find_writers(struct why_search *search, struct error *err)
{
    bool untrusted = false;
    struct digest_text hex = digest_hex(&search->digest);
    struct log_range all = {.most = UINT64_MAX, .filter = &(struct log_filter){.digest = hex.text}};
    if ((search->server ? search->server->history(search->broker, NULL, &all, examine, search, err)
                        : search_store(search, &untrusted, err)) < 0)
        return -1;
    /* No receipt names what a cell displayed, so this slower search reads every cell's result. */
    search->reads_cells = search->matches.size == 0 && !search->server;
    if (search->reads_cells && search_store(search, &untrusted, err) < 0)
        return -1;
    buffer_sort(&search->matches, sizeof(struct why_match), best_first);
    if (search->matches.size > 0)
        return 0;
    if (entry_link_is_set(&search->reader))
        return error_set(err, ERROR_DAMAGED,
                         "no entry wrote %s; it came from outside, as an input of %s", search->file,
                         search->reader.id);
    return error_set(err, ERROR_DAMAGED,
                     "no %sentry wrote %s: it was changed, or is from another store",
                     untrusted ? "trusted " : "", search->file);
}

/* With a server, this also fetches the objects that describing the entry needs. */
static int read_linked(const struct why_search *search, const struct entry_link *link,
                       struct entry *entry, struct error *err)
{
    if (!search->server)
        return broker_read(search->broker, &link->digest, entry, err);
    if (ref_resolve(search->broker, digest_name(&link->digest).text, entry, err) < 0)
        return -1;
    return search->server->prefetch_entry(search->broker, entry, err);
}

static int describe_step(struct why_search *search, const struct entry_link *link, uint64_t depth,
                         json_t **out, struct error *err);

/* Each entry is described once, where it is first met. */
static int add_earlier(struct why_search *search, const struct entry_link *link, uint64_t depth,
                       json_t *to, const char *key, struct error *err)
{
    json_auto_t *earlier = NULL;
    if (!entry_link_is_set(link) || depth == 0 || search->described.count == MAX_DESCRIBED ||
        digest_set_has(&search->described, &link->digest))
        return 0;
    if (describe_step(search, link, depth - 1, &earlier, err) < 0) {
        bool is_hidden = search->server && err->kind == ERROR_NOT_FOUND;
        if (!is_hidden && !keyring_is_revoked_error(err))
            return -1;
        json_decref(earlier);
        earlier = json_pack("{ss sb ss}", "id", link->id, "trusted", false, "verdict",
                            is_hidden ? "it is out of this token's scope"
                                      : "its signature no longer counts");
    }
    return json_object_set(to, key, earlier) < 0 ? error_memory(err) : 0;
}

static int describe_with_sources(struct why_search *search, const struct entry_link *link,
                                 struct entry *entry, uint64_t depth, json_t **out,
                                 struct error *err)
{
    const struct broker *broker = search->broker;
    if (read_linked(search, link, entry, err) < 0 ||
        describe_summary(broker, entry, out, err) < 0 ||
        describe_inputs(broker, entry, out, err) < 0 ||
        digest_set_add(&search->described, &link->digest, err) < 0)
        return error_wrap(err, "%s", link->id);
    OWNED_SCRIPT script = {0};
    if (script_read(broker->store, entry, &script, err) < 0)
        return error_wrap(err, "%s", link->id);
    size_t size = script.text.size < MAX_SCRIPT_BYTES
                      ? script.text.size
                      : text_complete_size(script.text.data, MAX_SCRIPT_BYTES);
    value_set(out, "script",
              size == 0 ? json_null()
                        : json_pack("{ss so sb}", "name", script.name, "text",
                                    value_from_lossy(script.text.data, size), "truncated",
                                    size < script.text.size));
    value_set(out, "trusted", json_true());
    value_set(out, "verdict", json_string(status_verdict(entry).text));
    if (!*out)
        return error_memory(err);
    for (size_t i = 0; i < entry->input_count; i++)
        if (add_earlier(search, &entry->inputs[i].from, depth,
                        json_array_get(json_object_get(*out, "inputs"), i), "from_entry", err) < 0)
            return -1;
    struct entry_link image_source = entry_image_source(entry);
    if (entry_link_is_set(&image_source) &&
        json_object_set_new(*out, "image_from", json_string(image_source.id)) < 0)
        return error_memory(err);
    if (add_earlier(search, &image_source, depth, *out, "image_from_entry", err) < 0 ||
        add_earlier(search, &entry->merged, depth, *out, "merged_entry", err) < 0)
        return -1;
    return add_earlier(search, &entry->parent, depth, *out, "parent_entry", err);
}

/* The entry is kept off the stack, because it is large and this function recurses. */
static int describe_step(struct why_search *search, const struct entry_link *link, uint64_t depth,
                         json_t **out, struct error *err)
{
    OWNED_MEMORY struct entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return error_memory(err);
    int result = describe_with_sources(search, link, entry, depth, out, err);
    entry_free(entry);
    return result;
}

static void describe_match(const struct why_match *match, json_t **out)
{
    value_set(out, "id", json_string(match->link.id));
    value_set(out, "session", value_or_null(match->session));
    value_set(out, "role", json_string(match->role));
    if (match->path.size > 0)
        describe_bytes(out, "path", match->path.data);
    else
        value_set(out, "path", json_null());
}

/* The file may have the name of one file that its writer wrote, and the content of another. */
static int describe_name_conflict(const struct why_search *search, const struct entry_link *writer,
                                  json_t **out, struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER subject = {0};
    if (read_linked(search, writer, &entry, err) < 0 ||
        verify_name_conflict(&entry, search->file, &search->digest, &subject, err) < 0)
        return -1;
    value_set(out, "name_conflict", value_or_null(buffer_text(&subject)));
    return 0;
}

int why_file(const struct broker *broker, const struct why_server *server, const char *path,
             uint64_t depth, json_t **out, struct error *err)
{
    OWNED(why_search_free)
    struct why_search search = {.broker = broker, .server = server, .file = path};
    broker_phase(broker, "searching");
    if (digest_of_path(path, &search.digest, err) < 0)
        return err->code == ENOENT && strchr(path, ':')
                   ? error_advise(err, "give a file on disk, as 'outseal get REF:PATH DIR' makes")
                   : -1;
    if (find_writers(&search, err) < 0)
        return -1;
    const struct why_match *matches = (const struct why_match *)search.matches.data;
    size_t count = search.matches.size / sizeof *matches;
    if (describe_step(&search, &matches[0].link, depth, out, err) < 0 ||
        describe_name_conflict(&search, &matches[0].link, out, err) < 0)
        return -1;

    json_t *others = json_array();
    for (size_t i = 1; i < count && i <= MAX_OTHERS; i++) {
        json_t *other = json_object();
        describe_match(&matches[i], &other);
        value_push(&others, other);
    }
    describe_match(&matches[0], out);
    value_set(out, "digest", json_string(digest_name(&search.digest).text));
    value_set(out, "others", others);
    value_set(out, "others_count", json_integer((json_int_t)count - 1));
    return *out ? 0 : error_memory(err);
}
