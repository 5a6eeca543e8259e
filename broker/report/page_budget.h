/* Holds how many bytes the HTML report may still spend, so that it opens quickly however long the
 * lineage is. The newest entries are written first, and so get the budget first. */
#pragma once

#include <stdint.h>

struct page_budget {
    uint64_t text;
    uint64_t images;
    uint64_t diffs;      /* This counts the markup of the diffs as well as their text. */
    uint64_t compared;   /* This counts the bytes of the files that are read to make diffs. */
    uint64_t cards_left; /* A part of `diffs` is kept for each card that is still to come. */
};
