/* Turns a request for a cell into a request for an ordinary command. That command starts Python on
 * the cell runner (executor/cell), which restores the variables, runs the cell's code and saves the
 * variables again. The runner and the code are both inputs of the run, so the receipt signs them,
 * and no engine has to know what a cell is. */
#pragma once

#include "broker/run/run_request.h"

/* Zeroed, this is empty. `request` borrows from the other members, and from the original request.
 */
struct cell_request {
    struct run_request request;
    struct buffer argv;
    struct buffer runner_name;
    struct buffer code_name;
    struct uploaded inputs;
};

#define OWNED_CELL_REQUEST OWNED(cell_request_free) struct cell_request

void cell_request_free(struct cell_request *expanded);
/* A request that has no cell is only copied. */
int cell_request_expand(const struct run_request *request, struct cell_request *expanded,
                        struct error *err);
