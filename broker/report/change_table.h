/* An entry's changes as a table, and those that are small pictures as pictures. Only PNG, JPEG, GIF
 * and WebP count, told by their first bytes. SVG is a document that can hold a script. */
#pragma once

#include "broker/report/card.h"

int files_add(const struct broker *broker, const struct entry *entry, struct allowance *allowance,
              struct buffer *page, struct error *err);
/* A table's cell, with the start of a digest and all of it on hover. */
void files_add_digest(struct buffer *page, const struct digest *digest);
