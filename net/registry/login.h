/* Finds the credentials that `docker login` saved for a registry. They are in
 * $DOCKER_CONFIG/config.json or ~/.docker/config.json, or with the credential helper that the file
 * names. As in Docker, a login in $DOCKER_AUTH_CONFIG is preferred to those. No error quotes a
 * secret. */
#pragma once

#include "base/buffer.h"

#define LOGIN_VARIABLE "DOCKER_AUTH_CONFIG"

/* Any of these fields may be empty. */
struct login {
    struct buffer basic;          /* This is USER:PASSWORD in base64. */
    struct buffer identity_token; /* This is exchanged for a bearer token. */
    struct buffer bearer;
    struct buffer helper_error; /* This says why the credential helper gave no login. */
    bool from_variable;
};

void login_free(struct login *login);
/* Fills a zeroed login. `registry` is HOST[:PORT], in lower case. */
int login_find(const char *registry, struct login *login, struct error *err);
bool login_is_set(const struct login *login);
/* Returns whether a secret can be put in a header unchanged. */
bool login_is_word(const char *text);
