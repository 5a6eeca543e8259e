/* Checks and signs labels, which are KEY=VALUE pairs that a caller attaches to a run or a put so
 * that the step can be found again. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

enum {
    LABELS_MAX = 32,
    LABEL_KEY_MAX = 64,
    LABEL_VALUE_MAX = 256,
};

/* Each of these functions takes a list of KEY=VALUE strings, which may be NULL. */
int labels_check(const struct buffer *labels, struct error *err);
/* Adds checked labels to an entry's request, unless there are none. */
void labels_sign(const struct buffer *labels, json_t **request);

int labels_check_one(const char *label, struct error *err);
/* Appends a request's labels as KEY=VALUE words. */
void labels_append_text(const json_t *request, struct buffer *to);
