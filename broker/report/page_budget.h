/* Holds how many bytes the HTML report may still spend, so that it opens quickly however long the
 * lineage is. The newest entries are written first, and so get the budget first. */
#pragma once

#include "base/buffer.h"

enum {
    PAGE_MAX_IMAGE_BYTES = 1024 * 1024, /* for one picture */
};

struct page_budget {
    uint64_t text;
    uint64_t images;
    uint64_t diffs;      /* This counts the markup of the diffs as well as their text. */
    uint64_t compared;   /* This counts the bytes of the files that are read to make diffs. */
    uint64_t cards_left; /* A part of `diffs` is kept for each card that is still to come. */
};

/* Adds a preformatted block of the entry `id`, or a note if the budget has no room for the text. */
void page_budget_add_block(struct page_budget *budget, const char *id, const char *class,
                           const struct buffer *text, struct buffer *page);
bool page_budget_fits_image(const struct page_budget *budget, uint64_t size);
/* Adds a figure. `name` is its caption, and `type` is the picture's media type. */
void page_budget_add_image(struct page_budget *budget, const char *name, const char *type,
                           const struct buffer *image, struct buffer *page);
