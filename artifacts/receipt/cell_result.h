/* Stores and reads the result of a cell, which is a run of Python in the manner of a notebook. The
 * result has the last expression's value, the pictures and tables that the cell displayed, its
 * exception, and what became of each variable. All of that is the claim of untrusted code, so it is
 * bounded here, and the receipt holds only its digest.
 *
 * A stored result is a folder with the file result.json, and with one file for each output. */
#pragma once

#include "artifacts/receipt/entry.h"

enum {
    CELL_MAX_OUTPUTS = 100,
    CELL_MAX_TEXT_BYTES = 64 * 1024,
};

/* Parses the stream that the cell runner writes in the container, which docs/formats.md describes.
 * Any bytes are accepted, and a part that is malformed is left out. Set `store`, and zero the rest.
 */
struct cell_parser {
    struct store *store;
    json_t *document;
    struct buffer outputs; /* of struct object */
    struct buffer part;    /* the header line and the payload of the part that is being read */
    size_t list_bytes;     /* what the lists of variables have taken so far */
    bool in_part;
    bool after_nul;
    bool after_gap;
    bool part_is_cut;
    bool truncated;
};

#define OWNED_CELL_PARSER OWNED(cell_parser_free) struct cell_parser

void cell_parser_free(struct cell_parser *parser);
struct sink cell_parser_sink(struct cell_parser *parser);
/* Says that bytes are missing here. The part that they interrupt is left out. */
void cell_parser_skip_gap(struct cell_parser *parser);
/* Stores the result, which is an empty one if the parser was given nothing. */
int cell_parser_finish(struct cell_parser *parser, struct digest *result, struct error *err);

/* Returns the run object's `cell` for a result that has nothing in it. */
json_t *cell_result_empty(void);
/* Makes the run object's `cell` from a stored result, which may come from another store.
 * `truncated` says whether a bound left anything out. */
int cell_result_load(struct store *store, const struct digest *result, json_t **cell,
                     bool *truncated, struct error *err);
/* Finds one of the outputs, which count from 0. Fails with ERROR_NOT_FOUND past the last. */
int cell_result_find_output(struct store *store, const struct digest *result, uint64_t index,
                            struct object *output, struct error *err);
