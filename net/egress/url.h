/* HTTP URLs, and what it means to lie beneath one. Pure functions.
 *
 * Policy is checked where libcurl is not loaded, so URLs are taken apart here. libcurl is given
 * only what url_format puts together again, and cannot see another host or path in it. */
#pragma once

#include "net/egress/host.h"

enum {
    URL_TARGET_BYTES = 8191,
    URL_LOGIN_BYTES = 2047,
};

struct url {
    bool tls;
    struct host host;
    char login[URL_LOGIN_BYTES + 1];   /* USER[:PASSWORD], or empty */
    char target[URL_TARGET_BYTES + 1]; /* the path and the query, in printable ASCII */
};

bool url_is_http(const char *text);
/* Drops a fragment. Errors do not quote the URL, which may hold a password or a token. */
int url_parse(const char *text, struct url *url, struct error *err);
/* The same for one that a person typed, and that may not be what it seems. */
int url_parse_typed(const char *text, struct url *url, struct error *err);
/* The same again for a URL that others lie beneath: it has no login, no query and a plain path. */
int url_parse_prefix(const char *text, struct url *url, struct error *err);
/* Sets the path and the query. */
int url_set_target(struct url *url, const char *text, struct error *err);

size_t url_path_size(const struct url *url);
size_t url_stem_size(const struct url *url); /* of the path without its last slash */
bool url_same_origin(const struct url *a, const struct url *b);
/* Whether a request to it would cross a network without TLS. */
bool url_is_insecure(const struct url *url);
/* Whether it is UTF-8, and no server could read ".." in it. */
bool url_path_is_plain(const struct url *url);
/* By whole names, and only if its path is plain. */
bool url_is_beneath(const struct url *prefix, const struct url *url);

struct url_text {
    char text[sizeof "https://" + sizeof(struct host_text) + URL_TARGET_BYTES];
};

struct url_text url_format(const struct url *url); /* without the login */
struct url_text url_show(const struct url *url);   /* and without the query: fit to be kept */
/* As url_format, for a prefix that paths will be added to: without its last slash. */
void url_append_base(struct buffer *to, const struct url *prefix);
