#include "broker/verify/scope_filter.h"

#include <stdio.h>
#include <string.h>

#include "broker/core/caller.h"

#define OUT_OF_SCOPE "out of this caller's scope"

/* Finds the hidden steps by their ids. */
struct veil {
    struct digest_set ids;
    struct buffer digests;
};

static void veil_free(struct veil *veil)
{
    digest_set_free(&veil->ids);
    buffer_free(&veil->digests);
}

/* The digest of the first hidden step that a text names, or NULL. */
static const struct digest *first_named(const struct veil *veil, const char *text)
{
    for (const char *at = text; (at = strstr(at, ENTRY_ID_PREFIX)); at++) {
        struct entry_link link;
        snprintf(link.id, sizeof link.id, "%s", at);
        struct digest key = digest_of_text(link.id);
        ssize_t number = digest_set_find(&veil->ids, &key);
        if (number >= 0)
            return (const struct digest *)veil->digests.data + number;
    }
    return NULL;
}

static void veil_text(const struct veil *veil, char *text, size_t room)
{
    const struct digest *named = first_named(veil, text);
    if (named)
        snprintf(text, room, "the cause is %s, which is " OUT_OF_SCOPE, digest_name(named).text);
}

/* A hidden step is taken off the list or, if `by_digest`, named by its digest. */
static void veil_list(const struct veil *veil, struct buffer *ids, bool by_digest)
{
    OWNED_BUFFER given = *ids;
    *ids = (struct buffer){.failed = given.failed};
    for (const char *id = NULL; (id = buffer_next_item(&given, id));) {
        const struct digest *hidden = first_named(veil, id);
        if (!hidden)
            buffer_append_item(ids, id);
        else if (by_digest)
            buffer_append_item(ids, digest_name(hidden).text);
    }
}

static int hide(struct veil *veil, struct step *step, struct error *err)
{
    struct digest key = digest_of_text(step->link.id);
    int fresh = digest_set_add(&veil->ids, &key, err);
    if (fresh > 0)
        buffer_append(&veil->digests, &step->link.digest, sizeof step->link.digest);
    step->hidden = true;
    step->readable = step->failed = false;
    step->kind = ENTRY_UNKNOWN;
    step->verdict = (struct verdict){"out of scope"};
    return fresh < 0 ? -1 : buffer_check(&veil->digests, err);
}

int scope_filter_ancestors(const struct broker *broker, struct verification *result,
                           struct error *failure, struct error *err)
{
    OWNED(veil_free) struct veil veil = {0};
    if (!caller_prefix(broker))
        return 0;
    BUFFER_EACH (struct step, step, &result->lineage.steps)
        if (!caller_sees_link(broker, &step->link) && hide(&veil, step, err) < 0)
            return -1;
    BUFFER_EACH (struct step, step, &result->lineage.steps) {
        if (!step->problem || !first_named(&veil, step->problem))
            continue;
        free(step->problem);
        if (!(step->problem = strdup("it is, or needs, an entry that is " OUT_OF_SCOPE)))
            return error_memory(err);
    }
    for (size_t i = 0; i < REQUIREMENT_COUNT; i++)
        veil_text(&veil, result->requirements.breach[i], sizeof result->requirements.breach[i]);
    if (failure)
        veil_text(&veil, failure->message, sizeof failure->message);
    veil_list(&veil, &result->puts, false);
    veil_list(&veil, &result->granted, false);
    veil_list(&veil, &result->unknown, false);
    veil_list(&veil, &result->exposed, false);
    veil_list(&veil, &result->failed, true);
    veil_list(&veil, &result->sampled, true);
    return 0;
}
