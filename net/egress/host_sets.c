#include "net/egress/host_sets.h"

#include <strings.h>

#include "base/auto_cleanup.h"

/* docs/reference/decrypted-hosts.md lists these sets too. */
static const struct host_set sets[] = {
    {"pypi", {"pypi.org", "files.pythonhosted.org"}},
    {"npm", {"registry.npmjs.org", "registry.yarnpkg.com"}},
    {"crates", {"index.crates.io", "static.crates.io", "crates.io"}},
    /* Go's proxy redirects to storage.googleapis.com for a large module. That host is left out,
     * because anyone can own a bucket there, and read the requests for it. */
    {"go", {"proxy.golang.org", "sum.golang.org"}},
    {"maven", {"repo.maven.apache.org", "repo1.maven.org"}},
    {"debian",
     {"deb.debian.org", "deb.debian.org:80", "security.debian.org", "security.debian.org:80"}},
    {"ubuntu", {"archive.ubuntu.com:80", "security.ubuntu.com:80", "ports.ubuntu.com:80"}},
    {"alpine", {"dl-cdn.alpinelinux.org"}},
    {"conda", {"conda.anaconda.org", "repo.anaconda.com"}},
    {"rubygems", {"rubygems.org", "index.rubygems.org"}},
};

const struct host_set *host_sets_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        if (strcasecmp(name, sets[i].name) == 0)
            return &sets[i];
    return NULL;
}
