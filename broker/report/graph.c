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

static size_t lane_count(const struct buffer *lanes)
{
    return lanes->size / sizeof(struct lane);
}

static struct lane *lane_at(const struct buffer *lanes, size_t lane)
{
    return (struct lane *)lanes->data + lane;
}

/* Returns the first lane that leads to `to`, or the number of lanes if none does. */
static size_t find_lane(const struct buffer *lanes, const struct lineage_step *to)
{
    size_t lane = 0;
    while (lane < lane_count(lanes) && lane_at(lanes, lane)->to != to)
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
static void draw_incoming(struct buffer *lanes, const struct lineage_step *step, size_t own,
                          struct buffer *page)
{
    bool overflow_drawn = false;
    for (size_t i = 0; i < lane_count(lanes); i++) {
        struct lane *lane = lane_at(lanes, i);
        if (lane->to == step) {
            draw_bend(page, i, own, 0, lane->input);
            lane->to = NULL;
        } else if (lane->to && !overflow_drawn) {
            draw_down(page, i, 0, lane->input);
            overflow_drawn = i >= MAX_LANES;
        }
    }
}

/* The line to the first parent goes straight down, unless a solid lane on its left already leads
 * there. Any other line joins a lane that already leads there, or takes a free lane. */
static void draw_outgoing(struct buffer *lanes, const struct lineage_step *to, bool first_parent,
                          bool input, size_t own, struct buffer *page)
{
    size_t lane = find_lane(lanes, to);
    bool joins =
        lane < lane_count(lanes) && (!first_parent || (lane < own && !lane_at(lanes, lane)->input));
    if (!joins)
        lane = own < lane_count(lanes) && lane_at(lanes, own)->to ? find_lane(lanes, NULL) : own;
    if (lane != own)
        draw_bend(page, own, lane, DOT_Y, input);
    /* A dashed lane turns solid where the line to a merge's second parent joins it. */
    if (joins && (input || !lane_at(lanes, lane)->input))
        return;
    if (lane == lane_count(lanes) && !buffer_extend(lanes, sizeof(struct lane)))
        return;
    *lane_at(lanes, lane) = (struct lane){.to = to, .input = input};
    draw_down(page, lane, lane == own ? DOT_Y : 2 * DOT_Y, input);
}

void graph_draw_row(const struct lineage *lineage, struct buffer *lanes,
                    const struct lineage_step *step, const char *css_class, struct buffer *page)
{
    size_t own = find_lane(lanes, step);
    html_add(page, "<svg aria-hidden=\"true\">");
    draw_incoming(lanes, step, own, page);
    for (size_t edge = 0; edge < step->edge_count; edge++) {
        bool first_parent = edge == 0 && step->has_parent;
        draw_outgoing(lanes, lineage_edge(lineage, step, edge), first_parent,
                      !first_parent && step->kind != ENTRY_MERGE, own, page);
    }
    html_add(page, "<circle class=\"%s\" cx=\"%d\" cy=\"%d\" r=\"5\"/></svg>", css_class, x_of(own),
             DOT_Y);
    page->failed |= lanes->failed;
}

int graph_width(const struct lineage *lineage)
{
    OWNED_BUFFER lanes = {0};
    OWNED_BUFFER discarded = {0};
    for (size_t rank = lineage->count; rank-- > 0; buffer_truncate(&discarded, 0))
        graph_draw_row(lineage, &lanes, lineage_at(lineage, rank), "", &discarded);
    return x_of(lane_count(&lanes) > 0 ? lane_count(&lanes) - 1 : 0) + MARGIN;
}
