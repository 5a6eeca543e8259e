/* Reads the code of `--cell` from the command line, and prints a cell's result for people. */
#pragma once

#include "broker/run/run_request.h"

/* Checks the request's cell, if it has one. If the cell is "-", its code is read from stdin into
 * `code`, from which the request then borrows. */
int cell_text_read(struct run_request *request, struct buffer *code, struct error *err);
/* Writes the value of the cell's last expression, if it had one, as a line of its own. */
int cell_text_write_value(const json_t *cell, bool mid_line, const struct sink *to,
                          struct error *err);
/* Appends one item to a list of strings for each output and for each variable that was lost. */
void cell_text_list_notes(const struct entry *entry, const json_t *cell, bool truncated,
                          struct buffer *notes);
/* Says why the result of a run object's cell is missing, or returns NULL if it is not missing. */
const char *cell_text_explain_absence(const json_t *description);
