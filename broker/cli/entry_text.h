/* Prints entries, which are the signed records of runs and other steps, for the command line: as a
 * one-line summary, as a row of a listing, in full, or as JSON. */
#pragma once

#include <stdio.h>

#include "broker/core/broker.h"

/* Returns text such as "1 entry" or "2 entries". */
struct units_text entry_text_count(uint64_t count);

/* Prints what a new entry did, in one line that begins with `prefix`. */
int entry_text_print_summary(const struct broker *broker, const struct entry *entry, FILE *to,
                             const char *prefix, struct error *err);
int entry_text_print_row(const struct broker *broker, const struct entry *entry, struct error *err);
/* Prints the results of the entry's probes, if the entry is a drill. */
void entry_text_print_drill(const struct entry *entry, const char *margin);
int entry_text_print_details(const struct broker *broker, const struct entry *entry,
                             struct error *err);
/* These two print the description of a run that has not ended, as a row and in full. */
void entry_text_print_live_row(const json_t *run);
void entry_text_print_live(const json_t *run);
int entry_text_print_json(const struct broker *broker, const struct entry *entry,
                          struct error *err);
/* Prints a line for each item of an array that describe_paths made. */
void entry_text_print_conflicts(const json_t *paths);
/* Returns a note to print after a file's name, which says what the name means if it is a whiteout.
 */
const char *entry_text_whiteout_note(enum state_tree tree, const char *name);
