/* Writes the part of the HTML report that shows a cell's result: what it displayed, its value, its
 * exception and its variables. Whatever the code wrote is shown as text, or as a picture inside an
 * <img>, where a browser runs no script. It is never markup of the page. */
#pragma once

#include "artifacts/receipt/entry.h"
#include "broker/report/page_budget.h"

/* The entry must be a cell. Fails if any of its result is missing or damaged. */
int cell_section_add(struct store *store, const struct entry *entry, struct page_budget *budget,
                     struct buffer *page, struct error *err);
