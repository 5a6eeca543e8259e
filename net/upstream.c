#include "net/upstream.h"

#include <stdio.h>
#include <string.h>

static const char *setting(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    value = value && *value ? value : getenv(upper);
    return value && *value ? value : NULL;
}

static bool item_has(const char *item, const struct host *host)
{
    struct host named;
    if (strcmp(item, "*") == 0 || (host->literal && address_is_within(&host->address, item)))
        return true;
    if (host_parse(item + strspn(item, "*."), host->port, &named, &(struct error){0}) < 0)
        return false;
    bool same = host_equal(&named, host);
    named.wildcard = !named.literal;
    return same || host_covers(&named, host);
}

bool upstream_is_bypassed(const char *list, const struct host *host)
{
    static const char between[] = ", \t\r\n";
    for (const char *at = list; *(at += strspn(at, between)); at += strcspn(at, between)) {
        struct host_text item;
        snprintf(item.text, sizeof item.text, "%.*s", (int)strcspn(at, between), at);
        if (item_has(item.text, host))
            return true;
    }
    return false;
}

const char *upstream_choose(const struct host *host, bool secure)
{
    const char *bypassed = setting("no_proxy", "NO_PROXY");
    if (bypassed && upstream_is_bypassed(bypassed, host))
        return NULL;
    return (secure ? setting("https_proxy", "HTTPS_PROXY") : setting("http_proxy", "HTTP_PROXY"))
               ?: setting("all_proxy", "ALL_PROXY");
}
