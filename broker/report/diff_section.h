/* Writes the lines that one step changed as a diff in the HTML report. The diff has the same files
 * as `outseal diff --patch`. A file is only named if that patch leaves it out, or if it is binary,
 * too large or no longer stored. */
#pragma once

#include "broker/core/broker.h"
#include "broker/report/page_budget.h"

/* Adds nothing if the step changed no file, or if the caller may not see the step's parent. */
int diff_section_add(const struct broker *broker, const struct entry *entry,
                     struct page_budget *budget, struct buffer *page, struct error *err);
