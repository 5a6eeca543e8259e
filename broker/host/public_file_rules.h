/* Holds the rules that decide which files of the host's /etc and /var are public, which means that
 * the code in a container may read them. Most files are public only if an installed package has the
 * same content. The rules here are the exceptions. Those for /etc hold in /usr/local/etc too. */
#pragma once

#include "broker/host/file_forms.h"

enum host_rule_kind {
    /* The file is public if a package has the same content. */
    HOST_PACKAGED,
    /* The file is never public, because it describes this machine, and even a package of it would
     * be the administrator's own. */
    HOST_PRIVATE,
    /* An install script makes the file from public files alone. It is shown in the rule's form. */
    HOST_GENERATED,
    /* The file is public if it holds certificates. */
    HOST_CERTIFICATES,
    /* Programs cannot start without the file. If a package installed it, and an edit has lost the
     * packaged content, it is shown in the rule's form. */
    HOST_ESSENTIAL,
};

struct host_rule {
    enum host_rule_kind kind;
    const char *pattern;
    const struct file_form *form; /* This may be NULL. */
};

/* Returns the rule for a path. `inherited` is the rule of the path's folder, or NULL. */
const struct host_rule *host_rules_find(const char *path, const struct host_rule *inherited);
/* Appends the paths in /var that have a rule to a list. */
void host_rules_list_var(struct buffer *paths);
/* Appends a text that differs whenever the rules do. */
void host_rules_describe(struct buffer *to);
