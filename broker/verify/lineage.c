#include "broker/verify/lineage.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/image/image.h"

void lineage_free(struct lineage *lineage)
{
    BUFFER_EACH (struct lineage_step, step, &lineage->steps)
        free(step->problem);
    digest_set_free(&lineage->known);
    buffer_free(&lineage->steps);
    buffer_free(&lineage->edges);
    buffer_free(&lineage->by_rank);
}

static struct lineage_step *numbered(const struct lineage *lineage, size_t number)
{
    return (struct lineage_step *)lineage->steps.data + number;
}

static size_t number_in(const struct buffer *numbers, size_t index)
{
    return ((const size_t *)numbers->data)[index];
}

struct digest_text lineage_name(const struct lineage_step *step)
{
    struct digest_text name = digest_name(&step->link.digest);
    if (!step->hidden)
        memcpy(name.text, step->link.id, sizeof step->link.id);
    return name;
}

struct lineage_step *lineage_at(const struct lineage *lineage, size_t rank)
{
    return numbered(lineage, number_in(&lineage->by_rank, rank));
}

const struct lineage_step *lineage_edge(const struct lineage *lineage,
                                        const struct lineage_step *step, size_t edge)
{
    return numbered(lineage, number_in(&lineage->edges, step->first_edge + edge));
}

/* The key includes the id, so a link with the wrong id becomes a separate step, which then fails to
 * be read. */
const struct lineage_step *lineage_find(const struct lineage *lineage,
                                        const struct entry_link *link)
{
    struct digest key = entry_link_key(link);
    ssize_t number = digest_set_find(&lineage->known, &key);
    return number < 0 ? NULL : numbered(lineage, (size_t)number);
}

static int read_linked(const struct lineage_source *source, const struct entry_link *link,
                       struct entry *entry, struct error *err)
{
    if ((source->bundle ? bundle_read(source->bundle, link, entry, err)
                        : trust_read(source->trust, &link->digest, entry, NULL, err)) < 0)
        return -1;
    if (strcmp(entry->self.id, link->id) != 0)
        return error_set(err, ERROR_DAMAGED, "its digest is that of %s", entry->self.id);
    return 0;
}

int lineage_read(const struct lineage_source *source, const struct lineage *lineage,
                 const struct lineage_step *step, struct entry *entry, struct error *err)
{
    if (read_linked(source, &step->link, entry, err) == 0)
        return 0;
    const struct lineage_step *later = numbered(lineage, step->needed_by);
    if (later == step)
        return error_wrap(err, "%s", step->link.id);
    bool parent = later->has_parent && lineage_edge(lineage, later, 0) == step;
    return error_wrap(err, "%s, %s of %s", step->link.id,
                      parent                       ? "the parent"
                      : later->kind == ENTRY_MERGE ? "the second parent"
                                                   : "an input",
                      later->link.id);
}

/* Adds a step unless the lineage already has it, and returns the step's number. */
static ssize_t add_step(struct lineage *lineage, const struct entry_link *link, size_t needed_by,
                        struct error *err)
{
    struct digest key = entry_link_key(link);
    ssize_t next = (ssize_t)lineage->known.count;
    ssize_t number = digest_set_find_or_add(&lineage->known, &key, &lineage->steps,
                                            sizeof(struct lineage_step), err);
    if (number == next)
        *numbered(lineage, (size_t)number) =
            (struct lineage_step){.link = *link, .rank = SIZE_MAX, .needed_by = needed_by};
    return number;
}

static int add_edge(struct lineage *lineage, size_t from, const struct entry_link *link,
                    struct error *err)
{
    if (!entry_link_is_set(link))
        return 0;
    ssize_t to = add_step(lineage, link, from, err);
    if (to < 0)
        return -1;
    buffer_append(&lineage->edges, &(size_t){(size_t)to}, sizeof(size_t));
    numbered(lineage, from)->edge_count++;
    return buffer_check(&lineage->edges, err);
}

static int read_step(const struct lineage_source *source, struct lineage *lineage, size_t number,
                     struct error *err)
{
    OWNED_ENTRY entry = {0};
    struct lineage_step *step = numbered(lineage, number);
    if (read_linked(source, &step->link, &entry, err) < 0)
        return err->kind == ERROR_DAMAGED ? 0 : -1;
    step->readable = true;
    step->kind = entry.kind;
    step->signer = entry.signer;
    step->state = entry.state;
    step->home = entry.home;
    step->root = entry.root;
    struct image image = {0};
    step->pinned_image.present = entry.root.present && image_from_resource(entry.image, &image);
    step->pinned_image.digest = image.id;
    step->session_event = session_entry_event(&entry);
    if (step->session_event != SESSION_EVENT_END)
        snprintf(step->open_session, sizeof step->open_session, "%s", session_entry_id(&entry));
    step->verdict = status_verdict(&entry);
    step->failed = entry.kind == ENTRY_RUN && !status_is_success(&entry.outcome);
    step->has_parent = entry_link_is_set(&entry.parent);
    step->first_edge = lineage->edges.size / sizeof number;
    if (add_edge(lineage, number, &entry.parent, err) < 0 ||
        add_edge(lineage, number, &entry.merged, err) < 0)
        return -1;
    for (size_t i = 0; i < entry.input_count; i++)
        if (add_edge(lineage, number, &entry.inputs[i].from, err) < 0)
            return -1;
    struct entry_link image_source = entry_image_source(&entry);
    return add_edge(lineage, number, &image_source, err);
}

struct lineage_frame {
    size_t number;
    size_t edges_taken;
};

/* The search is depth first, and ranks a step once everything that it came from is ranked. There
 * can be no cycle, because a link holds the digest of its target. */
int lineage_trace(const struct lineage_source *source, const struct entry_link *head,
                  struct lineage *lineage, struct error *err)
{
    OWNED_BUFFER stack = {0};
    if (add_step(lineage, head, 0, err) < 0 || read_step(source, lineage, 0, err) < 0)
        return -1;
    buffer_append(&stack, &(struct lineage_frame){0}, sizeof(struct lineage_frame));
    while (stack.size > 0 && !stack.failed) {
        struct lineage_frame *visit = (struct lineage_frame *)(stack.data + stack.size) - 1;
        struct lineage_step *step = numbered(lineage, visit->number);
        if (visit->edges_taken == step->edge_count) {
            step->rank = lineage->count++;
            buffer_append(&lineage->by_rank, &visit->number, sizeof visit->number);
            buffer_truncate(&stack, stack.size - sizeof *visit);
            continue;
        }
        size_t next = number_in(&lineage->edges, step->first_edge + visit->edges_taken++);
        if (numbered(lineage, next)->rank != SIZE_MAX)
            continue;
        if (read_step(source, lineage, next, err) < 0)
            return -1;
        buffer_append(&stack, &(struct lineage_frame){.number = next},
                      sizeof(struct lineage_frame));
    }
    return buffer_check(&stack, err) < 0 ? -1 : buffer_check(&lineage->by_rank, err);
}
