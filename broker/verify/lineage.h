/* Everything that an entry came from, through parents and inputs. A lineage of any length costs no
 * recursion, and about 300 bytes an entry. */
#pragma once

#include "artifacts/receipt/entry_content.h"
#include "broker/core/broker.h"
#include "broker/core/exit_status.h"

/* Where entries are read from: a store, or a bundle. */
struct source {
    struct store *content;
    /* Fills a zeroed entry, if a trusted key signed it. */
    int (*read)(void *context, const struct entry_link *link, struct entry *entry,
                struct error *err);
    /* Whether the content, which belongs to that part of the entry, was left out of a bundle. */
    bool (*omits)(void *context, const struct entry *entry, const struct digest *content,
                  enum entry_part part);
    /* Returns 1 if the entry was pruned, or 0. */
    int (*is_pruned)(void *context, const struct entry *entry, struct error *err);
    /* Optional: whatever `read` leaves unchecked of the entry's place in its log. */
    int (*check_place)(void *context, const struct entry *entry, struct error *err);
    void *context;
};

struct step {
    struct entry_link link;
    size_t rank;      /* every step that it came from has a lower one */
    size_t needed_by; /* the number of the step that led to it */

    /* What an audit found. */
    char *problem; /* or NULL */
    bool after_broken;
    bool pruned;
    bool lacks;  /* some of its content, by agreement */
    bool hidden; /* from the caller, who is told only its digest and whether it holds */

    /* The rest is set only if its receipt could be read. */
    bool readable;
    enum entry_kind kind;
    struct key_id signer;
    struct digest state;
    struct verdict verdict;
    bool failed;
    bool has_parent; /* its first edge is then to that */
    size_t first_edge;
    size_t edge_count;
};

/* Zeroed is empty. */
struct lineage {
    size_t count;
    struct digest_set known; /* gives each step its number */
    struct buffer steps;
    struct buffer edges; /* these two hold numbers of steps */
    struct buffer by_rank;
};

void lineage_free(struct lineage *lineage);

/* A receipt that is missing or damaged ends its branch, and is no failure here. */
int lineage_trace(const struct source *source, const struct entry_link *head,
                  struct lineage *lineage, struct error *err);
/* Fills a zeroed entry. An error names the step, and the one that needs it. */
int lineage_read(const struct source *source, const struct lineage *lineage,
                 const struct step *step, struct entry *entry, struct error *err);

struct digest_text lineage_name(const struct step *step); /* its id, or if hidden its digest */
struct step *lineage_at(const struct lineage *lineage, size_t rank); /* the head is the last */
const struct step *lineage_edge(const struct lineage *lineage, const struct step *step,
                                size_t edge);
const struct step *lineage_find(const struct lineage *lineage, const struct entry_link *link);

/* Reads the broker's store, and leaves the log unchecked. */
struct source lineage_store_source(const struct broker *broker);
