#include "broker/verify/hide_ancestors.h"

#include <stdio.h>
#include <string.h>

#include "broker/core/caller_scope.h"

#define OUT_OF_SCOPE "out of this caller's scope"

/* Maps the id of each hidden step to its digest. */
struct hidden_steps {
    struct digest_set ids;
    struct buffer digests;
};

static void hidden_steps_free(struct hidden_steps *steps)
{
    digest_set_free(&steps->ids);
    buffer_free(&steps->digests);
}

/* Returns the digest of the first hidden step that a text names, or NULL. */
static const struct digest *first_named(const struct hidden_steps *steps, const char *text)
{
    for (const char *at = text; (at = strstr(at, ENTRY_ID_PREFIX)); at++) {
        struct entry_link link;
        snprintf(link.id, sizeof link.id, "%s", at);
        struct digest key = digest_of_text(link.id);
        ssize_t number = digest_set_find(&steps->ids, &key);
        if (number >= 0)
            return (const struct digest *)steps->digests.data + number;
    }
    return NULL;
}

static void filter_text(const struct hidden_steps *steps, char *text, size_t room)
{
    const struct digest *named = first_named(steps, text);
    if (named)
        snprintf(text, room, "the cause is %s, which is " OUT_OF_SCOPE, digest_name(named).text);
}

/* Removes the hidden steps from a list of ids, or replaces them with their digests if `by_digest`
 * is set. */
static void filter_list(const struct hidden_steps *steps, struct buffer *ids, bool by_digest)
{
    OWNED_BUFFER given = *ids;
    *ids = (struct buffer){.failed = given.failed};
    for (const char *id = NULL; (id = buffer_next_item(&given, id));) {
        const struct digest *hidden = first_named(steps, id);
        if (!hidden)
            buffer_append_item(ids, id);
        else if (by_digest)
            buffer_append_item(ids, digest_name(hidden).text);
    }
}

static int hide(struct hidden_steps *steps, struct lineage_step *step, struct error *err)
{
    struct digest key = digest_of_text(step->link.id);
    int fresh = digest_set_add(&steps->ids, &key, err);
    if (fresh > 0)
        buffer_append(&steps->digests, &step->link.digest, sizeof step->link.digest);
    step->hidden = true;
    step->readable = step->failed = false;
    step->kind = ENTRY_UNKNOWN;
    step->session_event = SESSION_EVENT_NONE;
    step->verdict = (struct verdict){.text = "out of scope"};
    return fresh < 0 ? -1 : buffer_check(&steps->digests, err);
}

int hide_ancestors(const struct broker *broker, struct verification *result, struct error *failure,
                   struct error *err)
{
    OWNED(hidden_steps_free) struct hidden_steps steps = {0};
    if (!caller_prefix(broker))
        return 0;
    BUFFER_EACH (struct lineage_step, step, &result->lineage.steps)
        if (!caller_sees_link(broker, &step->link) && hide(&steps, step, err) < 0)
            return -1;
    BUFFER_EACH (struct lineage_step, step, &result->lineage.steps) {
        if (!step->problem || !first_named(&steps, step->problem))
            continue;
        free(step->problem);
        if (!(step->problem = strdup("it is, or needs, an entry that is " OUT_OF_SCOPE)))
            return error_memory(err);
    }
    for (size_t i = 0; i < REQUIREMENT_COUNT; i++)
        filter_text(&steps, result->requirements.breach[i], sizeof result->requirements.breach[i]);
    if (failure)
        filter_text(&steps, failure->message, sizeof failure->message);
    filter_list(&steps, &result->puts, false);
    filter_list(&steps, &result->granted, false);
    filter_list(&steps, &result->unknown, false);
    filter_list(&steps, &result->exposed, false);
    filter_list(&steps, &result->failed, true);
    filter_list(&steps, &result->sampled, true);
    return 0;
}
