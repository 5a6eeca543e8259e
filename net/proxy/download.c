#include "net/proxy/download.h"

#include <string.h>

#include "base/clock.h"
#include "net/proxy/transfer.h"

static int require_success(void *context, const struct transfer *transfer, struct error *err)
{
    if (transfer->status == 200)
        return 0;
    return error_set(err, ERROR_SYSTEM, "the server answered %ld", transfer->status);
}

static bool is_beneath_redirect_prefix(const struct egress_rules *egress_rules,
                                       const struct url *url)
{
    BUFFER_EACH (const struct url, prefix, &egress_rules->redirect_prefixes)
        if (url_is_beneath(prefix, url))
            return true;
    return false;
}

static int check_redirect(const struct egress_rules *egress_rules, bool was_tls,
                          const struct url *url, struct connection_log *log, struct error *err)
{
    if (was_tls && !url->tls)
        return connection_log_deny(log, err, NULL, "it is redirected from https to http");
    if (egress_rules->redirects_anywhere || is_beneath_redirect_prefix(egress_rules, url))
        return 0;
    OWNED_BUFFER missing = {0};
    buffer_printf(&missing, "%s among the urls of policy.json", url_show(url).text);
    return connection_log_deny(log, err, missing.data, "it is redirected");
}

int download_perform(const struct egress_rules *egress_rules, const struct url *granted,
                     uint64_t timeout_ms, const struct sink *to, struct error *err)
{
    OWNED_CONNECTOR connector = {.egress_rules = egress_rules};
    OWNED_BUFFER headers = {0};
    buffer_append_item(&headers, "Accept: */*");
    buffer_append_item(&headers, TRANSFER_UNCOMPRESSED);
    buffer_append_item(&headers, "User-Agent: outseal/" OUTSEAL_VERSION);
    uint64_t deadline = clock_ms() + timeout_ms;
    struct url url = *granted;
    bool was_tls = false;

    for (unsigned hops = 0;; hops++) {
        OWNED_CONNECTION_LOG log = {0};
        connection_log_begin(&log, "url", "GET", &url.host, &url);
        uint64_t now = clock_ms();
        OWNED_TRANSFER transfer = {.url = &url,
                                   .method = "GET",
                                   .headers = &headers,
                                   .explicit_grant = host_equal(&url.host, &granted->host) ||
                                                     is_beneath_redirect_prefix(egress_rules, &url),
                                   .intercepts_redirects = true,
                                   .timeout_ms = now < deadline ? deadline - now : 1,
                                   .on_head = require_success,
                                   .body = *to};
        if (hops > 0 && check_redirect(egress_rules, was_tls, &url, &log, err) < 0)
            return -1;
        if (transfer_perform(&transfer, &connector, &log, err) < 0)
            return clock_ms() + 1 < deadline ? -1 : error_advise(err, "raise --timeout");
        if (!transfer.redirected)
            return 0;
        if (hops == TRANSFER_MAX_REDIRECTS)
            return connection_log_fail(&log, err, "there are too many redirects");
        was_tls = url.tls;
        url = transfer.next;
        memset(url.login, 0, sizeof url.login);
        if (url_same_origin(&url, granted))
            memcpy(url.login, granted->login, sizeof url.login);
    }
}
