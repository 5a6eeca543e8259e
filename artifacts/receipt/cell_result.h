/* Stores and reads the result of a cell, which is a run of Python in the manner of a notebook. The
 * result has the last expression's value, the pictures and tables that the cell displayed, its
 * exception, and what became of each variable. All of that is the claim of untrusted code, so it is
 * bounded (see cell_parser.h), and the receipt holds only its digest.
 *
 * A stored result is a folder with the file result.json, and with one file for each output. */
#pragma once

#include "artifacts/receipt/entry.h"

enum {
    CELL_MAX_OUTPUTS = 100,
    CELL_MAX_TEXT_BYTES = 64 * 1024,
    CELL_MAX_DOCUMENT_BYTES = 4 * 1024 * 1024,
};

/* Returns the run object's `cell` for a result that has nothing in it. */
json_t *cell_result_empty(void);
/* Returns whether the text may be an output's media type. */
bool cell_result_is_media_type(const char *text);
/* Stores `document` as result.json, in a folder with the array of struct object `outputs`. */
int cell_result_save(struct store *store, const json_t *document, const struct buffer *outputs,
                     struct digest *result, struct error *err);

/* Makes the run object's `cell` from a stored result, which may come from another store.
 * `truncated` says whether a bound left anything out. */
int cell_result_load(struct store *store, const struct digest *result, json_t **cell,
                     bool *truncated, struct error *err);
/* Finds one of the outputs, which count from 0. Fails with ERROR_NOT_FOUND past the last. */
int cell_result_find_output(struct store *store, const struct digest *result, uint64_t index,
                            struct object *output, struct error *err);
/* Returns 1 if the store has the result's folder and every file in it, and otherwise 0. */
int cell_result_is_whole(struct store *store, const struct digest *result, struct error *err);
