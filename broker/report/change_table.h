/* Writes the files that one step changed as a table in the HTML report, and shows the small
 * pictures among them. Only PNG, JPEG, GIF and WebP are shown, as recognised by their first bytes.
 * SVG is not, because it can hold a script. */
#pragma once

#include "broker/report/entry_section.h"

int change_table_add(const struct broker *broker, const struct entry *entry,
                     struct page_budget *budget, struct buffer *page, struct error *err);
/* Adds a table cell that shows the start of a digest, and the whole digest on hover. */
void change_table_add_digest(struct buffer *page, const struct digest *digest);
