#include "net/proxy/lookup.h"

int lookup_serve(const struct connector *connector, struct error *err)
{
    struct host host;
    OWNED_CONNECTION_LOG log = {0};
    connection_log_begin(&log, "host", "LOOKUP", NULL, NULL);
    if (host_parse(connector->client->request.target, PORT_HTTPS, &host, err) < 0)
        return connection_log_deny(&log, err, NULL, "the name is not a host's");
    connection_log_hide_secret(&log, &host);
    connection_log_note(&log, "host", host.name);
    return connection_log_deny(&log, err, missing_grant_for_host(&host).text, "%s is not granted",
                               host.name);
}
