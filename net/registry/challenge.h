/* What a registry asks for in WWW-Authenticate, as RFC 9110 spells it. Pure functions. */
#pragma once

#include "base/buffer.h"

/* Zero it to begin with. */
struct challenge {
    bool basic;
    bool bearer;
    struct buffer realm; /* these two are the bearer challenge's */
    struct buffer service;
};

#define OWNED_CHALLENGE OWNED(challenge_free) struct challenge

void challenge_free(struct challenge *challenge);
/* Adds what one header's value says, which may be several challenges. */
void challenge_read(struct challenge *challenge, const char *value);
