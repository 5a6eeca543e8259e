/* Makes and recognises placeholders. A placeholder is the text that code in a container holds in
 * place of a secret, and that the proxy replaces in requests to the secret's hosts.
 *
 * A placeholder is random, and ends in a checksum of its random part and the secret's name. So any
 * run that has the same grant recognises it, and it reveals nothing of the value. It has only
 * letters, digits and an underscore, which no encoding of a URL or of JSON changes. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define PLACEHOLDER_PREFIX "outseal_"

enum {
    PLACEHOLDER_RANDOM_DIGITS = 24,
    PLACEHOLDER_CHECK_DIGITS = 16,
    PLACEHOLDER_BYTES =
        sizeof PLACEHOLDER_PREFIX - 1 + PLACEHOLDER_RANDOM_DIGITS + PLACEHOLDER_CHECK_DIGITS,
};

struct placeholder {
    char text[PLACEHOLDER_BYTES + 1];
};

int placeholder_make(const char *name, struct placeholder *placeholder, struct error *err);
/* Returns whether `text` begins with a placeholder of the secret `name`. */
bool placeholder_begins(const char *text, const char *name);
