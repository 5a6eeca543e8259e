/* Writes the section of the HTML report that describes one step, such as a run with its command,
 * code, inputs, output and changed files. The section, which is called a card, has a summary line
 * that is always shown, and a body that opens beneath it. */
#pragma once

#include "broker/core/broker.h"
#include "broker/report/page_budget.h"

/* Neither function fails because of damaged content. The body shows a message in place of such
 * content. */
int card_add_line(const struct broker *broker, const struct entry *entry, struct buffer *page,
                  struct error *err);
int card_add_body(const struct broker *broker, const struct entry *entry,
                  struct page_budget *budget, struct buffer *page, struct error *err);
