/* Draws a lineage as lanes down the margin, newest at the top. Each row has a drawing of its own
 * that stretches with it, so the graph stays whole as rows are opened, and needs no script. */
#pragma once

#include "broker/verify/lineage.h"

/* Set `lineage`, and zero the rest. */
struct graph {
    const struct lineage *lineage;
    struct buffer lanes;
};

#define OWNED_GRAPH OWNED(graph_free) struct graph

void graph_free(struct graph *graph);
int graph_width(const struct lineage *lineage); /* in pixels */
/* Takes every step in turn, from the highest rank down. `look` is the class of its dot. */
void graph_draw_row(struct graph *graph, const struct step *step, const char *look,
                    struct buffer *page);
