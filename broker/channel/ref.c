#include "broker/channel/ref.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/log/log.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/channel/channel.h"
#include "broker/channel/missing_content.h"
#include "broker/core/caller_scope.h"

/* An id that the caller cannot see does not make a prefix ambiguous, because the error would reveal
 * that the id exists. */
static int read_only_one(const struct broker *broker, const struct buffer *digests,
                         const char *prefix, struct entry *entry, struct error *err)
{
    const struct digest *chosen = NULL;
    BUFFER_EACH (const struct digest, digest, digests) {
        if (!caller_sees_link(broker,
                              &(struct entry_link){.id = ENTRY_ID_PREFIX, .digest = *digest}))
            continue;
        if (chosen)
            return error_set(err, ERROR_INVALID, "several %s begin with %s; give more digits",
                             ref_is_digest(prefix) ? "digests" : "ids", prefix);
        chosen = digest;
    }
    return !chosen ? 0 : broker_read(broker, chosen, entry, err) < 0 ? -1 : 1;
}

static int resolve_digest(const struct broker *broker, const char *name, struct entry *entry,
                          struct error *err)
{
    OWNED_BUFFER digests = {0};
    struct digest range[2];
    const char *hex = name + strlen(REF_DIGEST_PREFIX);
    if (digest_parse_start(hex, strlen(hex), range, err) < 0 ||
        log_list_digests(broker->store, range, &digests, err) < 0)
        return -1;
    int found = read_only_one(broker, &digests, name, entry, err);
    return found
               ?: error_set(
                      err, ERROR_NOT_FOUND,
                      "no entry has the digest %s; 'outseal cat' prints content by its digest",
                      name);
}

static int find_by_prefix(const struct broker *broker, const char *prefix, struct entry *entry,
                          struct error *err)
{
    OWNED_BUFFER digests = {0};
    int found = log_list_ids(broker->store, prefix, &digests, err) < 0
                    ? -1
                    : read_only_one(broker, &digests, prefix, entry, err);
    if (found <= 0)
        return found;
    if (strncmp(entry->self.id, prefix, strlen(prefix)) != 0)
        return error_set(err, ERROR_DAMAGED, "%s is filed under another id", entry->self.id);
    return 1;
}

/* Returns 1 and fills the entry, or returns 0 if no id begins with `name`. */
static int resolve_id(const struct broker *broker, const char *name, struct entry *entry,
                      struct error *err)
{
    size_t mark = strlen(ENTRY_ID_PREFIX);
    bool marked = strncasecmp(name, ENTRY_ID_PREFIX, mark) == 0;
    const char *digits = marked ? name + mark : name;
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    if (digits[count] != '\0' || count > ENTRY_ID_DIGITS)
        return 0;
    if (count < REF_LEAST_DIGITS)
        return marked ? error_set(err, ERROR_INVALID, "'%s' is too short; give %d digits or more",
                                  name, REF_LEAST_DIGITS)
                      : 0;

    char prefix[sizeof entry->self.id] = ENTRY_ID_PREFIX;
    for (size_t i = 0; i < count; i++)
        prefix[mark + i] = (char)tolower((uint8_t)digits[i]);
    return find_by_prefix(broker, prefix, entry, err);
}

static int step_back(const struct broker *broker, const char *ref, uint64_t steps,
                     struct entry *entry, struct error *err)
{
    for (uint64_t done = 0; done < steps; done++) {
        struct entry_link previous = entry->previous;
        if (!entry_link_is_set(&previous))
            return error_set(err, ERROR_NOT_FOUND,
                             "'%s' is before the start of the channel; the first is ~%" PRIu64, ref,
                             done);
        bool imported = entry->imported;
        entry_free(entry);
        /* The entries from before a rename keep the scope of the old name. */
        if (broker_read(broker, &previous.digest, entry, err) == 0) {
            if (caller_sees(broker, entry))
                continue;
            return error_set(err, ERROR_NOT_FOUND, "'%s' leads out of this token's scope", ref);
        }
        if (!imported || err->code != ENOENT)
            return -1;
        return error_set(err, ERROR_NOT_FOUND, "'%s' leads to %s, which no bundle has brought", ref,
                         previous.id);
    }
    return 0;
}

bool ref_begins_id(const char *name, const char *id)
{
    size_t mark = strlen(ENTRY_ID_PREFIX);
    const char *digits = strncasecmp(name, ENTRY_ID_PREFIX, mark) == 0 ? name + mark : name;
    return entry_id_is_valid(id) && strlen(digits) >= REF_LEAST_DIGITS &&
           strncasecmp(id + mark, digits, strlen(digits)) == 0;
}

bool ref_is_digest(const char *ref)
{
    return strncmp(ref, REF_DIGEST_PREFIX, strlen(REF_DIGEST_PREFIX)) == 0;
}

size_t ref_size(const char *text)
{
    size_t start = ref_is_digest(text) ? strlen(REF_DIGEST_PREFIX) : 0;
    return start + strcspn(text + start, ":");
}

int ref_check(const char *ref, struct error *err)
{
    size_t size = strcspn(ref, "~");
    const char *count = ref[size] ? ref + size + 1 : "";
    if (size == 0 || size > CHANNEL_MAX || ref[ref_size(ref)] || count[strspn(count, "0123456789")])
        return error_set(err, ERROR_INVALID, "'%s' is not a REF; write CHANNEL, CHANNEL~N or an id",
                         ref);
    return 0;
}

int ref_resolve(const struct broker *broker, const char *ref, struct entry *entry,
                struct error *err)
{
    if (ref_check(ref, err) < 0)
        return -1;
    size_t size = strcspn(ref, "~");
    const char *count = ref[size] ? ref + size + 1 : "0";
    char name[CHANNEL_MAX + 1];
    snprintf(name, sizeof name, "%.*s", (int)size, ref);
    uint64_t steps = *count ? strtoull(count, NULL, 10) : 1;
    if (broker->partial)
        return broker->partial->resolve(broker->partial->context, name, steps, entry, err);

    int found = (ref_is_digest(name) ? resolve_digest : channel_head)(broker, name, entry, err);
    if (found == 0)
        found = resolve_id(broker, name, entry, err);
    if (found == 0)
        return error_set(
            err, ERROR_NOT_FOUND,
            "there is no channel or id '%s'; 'outseal channels' and 'outseal log' list "
            "them",
            name);
    if (found < 0)
        return -1;
    return step_back(broker, ref, steps, entry, err);
}

void location_free(struct location *location)
{
    entry_free(&location->entry);
    buffer_free(&location->path);
}

static int normalize_path(const char *given, enum state_tree tree, struct buffer *to,
                          struct error *err)
{
    OWNED_MEMORY char *copy = strdup(given);
    char *path = copy;
    if (!path)
        return error_memory(err);
    if (tree != STATE_ROOT && dir_contains(state_tree_label(tree), path))
        path += strlen(state_tree_label(tree));
    char *rest = NULL;
    for (char *name = strtok_r(path, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        if (strcmp(name, "..") == 0)
            return error_set(err, ERROR_INVALID, "write the path from the top, without '..'");
        if (strcmp(name, ".") != 0)
            buffer_push_name(to, name);
    }
    return buffer_check(to, err);
}

int ref_normalize_path(const char *given, struct buffer *to, struct error *err)
{
    return normalize_path(given, STATE_OUTBOX, to, err);
}

int ref_locate(const struct broker *broker, const char *text, enum state_tree tree,
               struct location *location, struct error *err)
{
    OWNED_MEMORY char *copy = strdup(text);
    if (!copy)
        return error_memory(err);
    size_t size = ref_size(text);
    const char *path = text[size] ? text + size + 1 : NULL;
    copy[size] = '\0';
    if (ref_resolve(broker, copy, &location->entry, err) < 0)
        return -1;
    location->tree = tree;
    struct digest top = state_tree_files(&location->entry, tree);
    if (path && normalize_path(path, tree, &location->path, err) < 0)
        return error_wrap(err, "%s", text);
    if (tree_lookup(broker->store, &top, buffer_text(&location->path), &location->item, err) == 0)
        return 0;
    missing_content_explain_node(broker, &location->entry, tree, err);
    return error_wrap(err, "%s", text);
}
