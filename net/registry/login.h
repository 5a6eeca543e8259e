/* What `docker login` left for a registry: in $DOCKER_CONFIG/config.json or ~/.docker/config.json,
 * or with the credential helper that it names. No error quotes a secret. */
#pragma once

#include "base/buffer.h"

/* Any of them may be empty. */
struct login {
    struct buffer basic;          /* base64 of USER:PASSWORD */
    struct buffer identity_token; /* to be traded for a bearer token */
    struct buffer bearer;
    struct buffer trouble; /* why a helper gave none, in case one turns out to be needed */
};

void login_free(struct login *login);
/* Fills a zeroed login. `registry` is HOST[:PORT], in lower case. */
int login_find(const char *registry, struct login *login, struct error *err);
/* Whether a secret can stand in a header as it is. */
bool login_is_word(const char *text);
