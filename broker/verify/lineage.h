/* Builds the lineage of an entry, the signed record of one step. The lineage is the graph of all
 * the entries that it came from through parents, merges, inputs and committed images, ordered so
 * that each comes after its sources. It is read from a store or from an exported file. Building a
 * lineage takes no recursion, and about 450 bytes of memory for each step. */
#pragma once

#include "artifacts/pack/bundle.h"
#include "artifacts/receipt/entry_content.h"
#include "artifacts/receipt/session_entry.h"
#include "broker/core/broker.h"
#include "broker/core/exit_status.h"

/* A source is where a lineage's entries and content are read from. It is either a store, whose
 * entries `trust` checks, or a bundle. */
struct lineage_source {
    struct store *content;
    struct trust *trust;         /* NULL for a bundle */
    struct bundle *bundle;       /* NULL for a store */
    struct log_check *log_check; /* checks each entry's place in a store's log, or is NULL */
};

struct lineage_step {
    struct entry_link link;
    size_t rank;      /* higher than the rank of every step that it came from */
    size_t needed_by; /* the number of the step that led to it */

    /* Verification fills in the next fields. */
    char *problem; /* or NULL */
    bool after_broken;
    const struct lineage_step *failure; /* the run that keeps it from being a success, or NULL */
    bool pruned;
    bool lacks; /* some of its content was pruned or omitted */
    /* The caller may not see this step, and is told only its digest and whether it verified. */
    bool hidden;

    /* The remaining fields are set only if the step's receipt could be read. */
    bool readable;
    enum entry_kind kind;
    struct key_id signer;
    struct digest state;
    struct optional_digest home;
    struct optional_digest root;
    struct optional_digest pinned_image; /* the id of the image that its state pins */
    enum session_event session_event;
    /* This is the id of the session that the step leaves running, or is empty. For a put, it is set
     * when the step is verified. */
    char open_session[sizeof ENTRY_ID_PREFIX + ENTRY_ID_DIGITS];
    struct verdict verdict;
    bool failed;
    bool
        has_parent; /* if so, the first edge leads to the parent, and a merge's last to the other */
    size_t first_edge;
    size_t edge_count;
};

/* A zeroed lineage is empty. */
struct lineage {
    size_t count;
    struct digest_set known; /* gives each step its number */
    struct buffer steps;
    struct buffer edges; /* the number of the step that each edge leads to */
    /* This array holds the number of the step that has each rank. */
    struct buffer by_rank;
};

void lineage_free(struct lineage *lineage);

/* Builds the lineage of `head`. A missing or damaged receipt ends its branch, and does not make
 * this function fail. */
int lineage_trace(const struct lineage_source *source, const struct entry_link *head,
                  struct lineage *lineage, struct error *err);
/* Reads a step into a zeroed entry. An error names the step, and the later step that needs it. */
int lineage_read(const struct lineage_source *source, const struct lineage *lineage,
                 const struct lineage_step *step, struct entry *entry, struct error *err);

/* Returns the step's id, or its digest if the step is hidden. */
struct digest_text lineage_name(const struct lineage_step *step);
/* Returns the step that has this rank. The head has the highest rank. */
struct lineage_step *lineage_at(const struct lineage *lineage, size_t rank);
const struct lineage_step *lineage_edge(const struct lineage *lineage,
                                        const struct lineage_step *step, size_t edge);
const struct lineage_step *lineage_find(const struct lineage *lineage,
                                        const struct entry_link *link);
