#include "broker/report/graph.h"

#include "broker/report/html.h"

enum {
    MARGIN = 18,
    LANE_WIDTH = 16,
    MAX_LANES = 12, /* any more are drawn on top of the last */
    DOT_Y = 20,     /* half the height of a closed row */
};

/* A lane holds a line that is on its way down to a step. */
struct lane {
    const struct lineage_step *to; /* or NULL, if the lane is free */
    bool input;
};

void graph_free(struct graph *graph)
{
    buffer_free(&graph->lanes);
}

static size_t lane_count(const struct graph *graph)
{
    return graph->lanes.size / sizeof(struct lane);
}

static struct lane *lane_at(const struct graph *graph, size_t lane)
{
    return (struct lane *)graph->lanes.data + lane;
}

/* Returns the first lane that leads to `to`, or the number of lanes if none does. */
static size_t find_lane(const struct graph *graph, const struct lineage_step *to)
{
    size_t lane = 0;
    while (lane < lane_count(graph) && lane_at(graph, lane)->to != to)
        lane++;
    return lane;
}

static int x_of(size_t lane)
{
    return MARGIN + LANE_WIDTH * (lane < MAX_LANES ? (int)lane : MAX_LANES - 1);
}

static const char *style_of(bool input)
{
    return input ? "input" : "parent";
}

static void draw_down(struct buffer *page, size_t lane, int from_y, bool input)
{
    html_add(page, "<line class=\"%s\" x1=\"%d\" x2=\"%d\" y1=\"%d\" y2=\"100%%\"/>",
             style_of(input), x_of(lane), x_of(lane), from_y);
}

static void draw_bend(struct buffer *page, size_t from, size_t to, int from_y, bool input)
{
    html_add(page, "<path class=\"%s\" d=\"M%d %dc0 %d %d %d %d %d\"/>", style_of(input),
             x_of(from), from_y, DOT_Y * 3 / 4, x_of(to) - x_of(from), DOT_Y / 4,
             x_of(to) - x_of(from), DOT_Y);
}

/* Bends the lanes that lead to this step into the step's own lane, and continues the other lanes
 * past it. */
static void draw_incoming(struct graph *graph, const struct lineage_step *step, size_t own,
                          struct buffer *page)
{
    bool overflow_drawn = false;
    for (size_t i = 0; i < lane_count(graph); i++) {
        struct lane *lane = lane_at(graph, i);
        if (lane->to == step) {
            draw_bend(page, i, own, 0, lane->input);
            lane->to = NULL;
        } else if (lane->to && !overflow_drawn) {
            draw_down(page, i, 0, lane->input);
            overflow_drawn = i >= MAX_LANES;
        }
    }
}

/* The line to a parent goes straight down. The line to an input joins a lane that already leads
 * there, or takes a free lane. */
static void draw_outgoing(struct graph *graph, const struct lineage_step *to, bool input,
                          size_t own, struct buffer *page)
{
    size_t lane = input ? find_lane(graph, to) : own;
    bool joins = input && lane < lane_count(graph);
    if (input && !joins)
        lane = own < lane_count(graph) && lane_at(graph, own)->to ? find_lane(graph, NULL) : own;
    if (lane != own)
        draw_bend(page, own, lane, DOT_Y, input);
    if (joins || (lane == lane_count(graph) && !buffer_extend(&graph->lanes, sizeof(struct lane))))
        return;
    *lane_at(graph, lane) = (struct lane){.to = to, .input = input};
    draw_down(page, lane, lane == own ? DOT_Y : 2 * DOT_Y, input);
}

void graph_draw_row(struct graph *graph, const struct lineage_step *step, const char *css_class,
                    struct buffer *page)
{
    size_t own = find_lane(graph, step);
    html_add(page, "<svg aria-hidden=\"true\">");
    draw_incoming(graph, step, own, page);
    for (size_t edge = 0; edge < step->edge_count; edge++)
        draw_outgoing(graph, lineage_edge(graph->lineage, step, edge),
                      edge > 0 || !step->has_parent, own, page);
    html_add(page, "<circle class=\"%s\" cx=\"%d\" cy=\"%d\" r=\"5\"/></svg>", css_class, x_of(own),
             DOT_Y);
    page->failed |= graph->lanes.failed;
}

int graph_width(const struct lineage *lineage)
{
    OWNED_GRAPH trial = {.lineage = lineage};
    OWNED_BUFFER discarded = {0};
    for (size_t rank = lineage->count; rank-- > 0; buffer_truncate(&discarded, 0))
        graph_draw_row(&trial, lineage_at(lineage, rank), "", &discarded);
    return x_of(lane_count(&trial) > 0 ? lane_count(&trial) - 1 : 0) + MARGIN;
}
