/* Parses and formats HTTP URLs, and decides whether one URL lies beneath another, which means that
 * it has the same origin and its path is at or below the other's path.
 *
 * URLs are parsed here rather than by libcurl, because libcurl is not loaded when the policy is
 * checked. libcurl is never given the original text. It gets only a URL that url_format has rebuilt
 * from the parsed parts, so it cannot read a different host or path from the one that was
 * checked. */
#pragma once

#include "net/egress/host_match.h"

enum {
    URL_TARGET_BYTES = 8191,
    URL_LOGIN_BYTES = 2047,
};

struct url {
    bool tls;
    struct host host;
    char login[URL_LOGIN_BYTES + 1];   /* This is USER[:PASSWORD], or empty. */
    char target[URL_TARGET_BYTES + 1]; /* This is the path and the query, in printable ASCII. */
};

bool url_is_http(const char *text);
/* Parses a URL and drops its fragment. Errors do not quote the URL, which may hold a secret. */
int url_parse(const char *text, struct url *url, struct error *err);
/* Works like url_parse, but also refuses a URL that seems to have a slash in its password. */
int url_parse_typed(const char *text, struct url *url, struct error *err);
/* Works like url_parse_typed for a prefix, which must have a plain path and no login or query. */
int url_parse_prefix(const char *text, struct url *url, struct error *err);
/* Sets the path and the query. */
int url_set_target(struct url *url, const char *text, struct error *err);

/* Undoes one round of percent-encoding in place, and returns the new size. */
size_t url_decode(char *path, size_t size);
size_t url_path_size(const struct url *url);
/* Returns the size of the path without its last slash. */
size_t url_stem_size(const struct url *url);
bool url_same_origin(const struct url *a, const struct url *b);
/* Returns whether a request to the URL would cross a network without TLS. */
bool url_is_insecure(const struct url *url);
/* Returns whether the path is plain: it is UTF-8, and no server could read ".." in it. */
bool url_path_is_plain(const struct url *url);
/* Compares complete path segments. A URL whose path is not plain is never beneath a prefix. */
bool url_is_beneath(const struct url *prefix, const struct url *url);

struct url_text {
    char text[sizeof "https://" + sizeof(struct host_text) + URL_TARGET_BYTES];
};

/* Formats the URL without its login. */
struct url_text url_format(const struct url *url);
/* Formats the URL without its login and its query, so that it is safe to log. */
struct url_text url_show(const struct url *url);
/* Appends a prefix without its last slash, so that paths can be added to it. */
void url_append_base(struct buffer *to, const struct url *prefix);
