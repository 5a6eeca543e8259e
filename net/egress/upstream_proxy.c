#include "net/egress/upstream_proxy.h"

#include <stdio.h>
#include <string.h>

#include "base/env_var.h"

static const char *setting(const char *lower, const char *upper)
{
    return env_var_get(lower) ?: env_var_get(upper);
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

void upstream_choose(const struct host *host, bool secure, struct buffer *url)
{
    const char *bypassed = setting("no_proxy", "NO_PROXY");
    const char *own =
        secure ? setting("https_proxy", "HTTPS_PROXY") : setting("http_proxy", "HTTP_PROXY");
    const char *proxy = own ?: setting("all_proxy", "ALL_PROXY");
    if (!proxy || (bypassed && upstream_is_bypassed(bypassed, host)))
        return;
    /* With these schemes libcurl would resolve the name itself, and nothing would check the
     * address. */
    static const char *const schemes[][2] = {
        {"socks5:", "socks5h:"}, {"socks4:", "socks4a:"}, {"socks:", "socks4a:"}};
    for (size_t i = 0; i < COUNT_OF(schemes) && url->size == 0; i++)
        if (strncasecmp(proxy, schemes[i][0], strlen(schemes[i][0])) == 0)
            buffer_printf(url, "%s%s", schemes[i][1], proxy + strlen(schemes[i][0]));
    if (url->size == 0)
        buffer_printf(url, "%s", proxy);
}
