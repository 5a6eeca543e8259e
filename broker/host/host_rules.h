/* Holds the rules that decide which files of the host's /etc and /var are public, which means that
 * the code in a container may read them. Most files are public only if an installed package has the
 * same content. The rules here are the exceptions. */
#pragma once

#include "base/buffer.h"

enum host_rule {
    /* The file is public if a package has the same content. */
    HOST_PACKAGED,
    /* The file is never public, because it describes this machine, and even a package of it would
     * be the administrator's own. */
    HOST_PRIVATE,
    /* An install script makes the file from public files alone. */
    HOST_GENERATED,
    /* The file is public if it holds certificates. */
    HOST_CERTIFICATES,
    /* Programs cannot start without the file, and it is not a place for credentials. If it was
     * edited and its packaged content is lost, it is shown without its suspect lines. */
    HOST_ESSENTIAL,
};

/* Returns the rule for a path. `inherited` is the rule of the path's folder. */
enum host_rule host_rules_find(const char *path, enum host_rule inherited);
/* Appends the paths in /var that have a rule to a list. */
void host_rules_list_var(struct buffer *paths);
/* Appends a text that differs whenever the rules do. */
void host_rules_describe(struct buffer *to);

/* No rule makes a private key public. */
bool host_rules_has_private_key(const struct buffer *content);
bool host_rules_has_certificate(const struct buffer *content);
/* Appends each line of `content` that is not suspect. A suspect line mentions a password or the
 * like, or has a URL with a user in it. */
void host_rules_drop_suspect_lines(const struct buffer *content, struct buffer *to);
