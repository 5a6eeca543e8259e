/* Parses the stream that the cell runner writes in the container, and stores it as a cell's result
 * (see cell_result.h). docs/formats.md describes the stream. The cell's own code can write to that
 * stream too, so any bytes are accepted, everything is bounded, and a malformed part is left out.
 */
#pragma once

#include "artifacts/receipt/cell_result.h"

enum cell_list {
    CELL_RESTORED,
    CELL_KEPT,
    CELL_LOST,
    CELL_LISTS,
};

/* Set `store`, and zero the rest. */
struct cell_parser {
    struct store *store;
    json_t *document;
    struct buffer outputs; /* of struct object */
    struct buffer part;    /* the header line and the payload of the part that is being read */
    size_t list_bytes[CELL_LISTS]; /* what each list of variables has taken so far */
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
