/* Draws how the steps in the HTML report depend on each other, as a graph of vertical lanes in the
 * report's margin, with the newest step at the top. Each row has its own drawing that stretches
 * with the row, so the graph stays connected without a script when a row is opened. */
#pragma once

#include "broker/verify/lineage.h"

/* Returns the width of the graph in pixels. */
int graph_width(const struct lineage *lineage);
/* Call this for every step, from the highest rank down. `lanes` starts empty, and carries the lines
 * from one row to the next. `css_class` is the class of the step's dot. */
void graph_draw_row(const struct lineage *lineage, struct buffer *lanes,
                    const struct lineage_step *step, const char *css_class, struct buffer *page);
