/* Parses the WWW-Authenticate header (RFC 9110) with which a container image registry says how to
 * log in. */
#pragma once

#include "base/buffer.h"

/* Start with a zeroed challenge. */
struct challenge {
    bool basic;
    bool bearer;
    struct buffer realm; /* `realm`, `service` and `scope` come from the Bearer challenge. */
    struct buffer service;
    struct buffer scope;
};

#define OWNED_CHALLENGE OWNED(challenge_free) struct challenge

void challenge_free(struct challenge *challenge);
/* Adds the content of one header, which may hold several challenges. */
void challenge_read(struct challenge *challenge, const char *value);
