#include "broker/http/listener.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define UNIX_MARK "unix:"

/* Returns whether the path is a socket that nothing listens on, as a killed server leaves. */
static bool is_stale(const struct sockaddr_un *address)
{
    struct stat status;
    OWNED_FD probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
           errno == ECONNREFUSED;
}

static int bind_unix(struct listener *listener, const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    path += strncmp(path, "///", 3) == 0 ? 2 : 0;
    if (!path[0] || strlen(path) >= sizeof address.sun_path)
        return error_set(err, ERROR_INVALID, "a socket's path has 1 to %zu bytes; choose another",
                         sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    if (is_stale(&address))
        unlink(path);
    /* On Linux, the file takes the mode of the socket. */
    listener->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0 || fchmod(listener->socket, 0600) < 0 ||
        bind(listener->socket, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(err, errno, "cannot bind it");
    listener->path = path;
    buffer_printf(&listener->address, UNIX_MARK "%s", path);
    return 0;
}

/* `host` is an address as getnameinfo writes it. */
static bool is_loopback(const char *host)
{
    return strncmp(host, "127.", strlen("127.")) == 0 ||
           strncmp(host, "::ffff:127.", strlen("::ffff:127.")) == 0 || strcmp(host, "::1") == 0;
}

static int describe_tcp(struct listener *listener, bool tls, struct error *err)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockname(listener->socket, (struct sockaddr *)&bound, &size) < 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(err, errno, "cannot name it");
    buffer_printf(&listener->address, strchr(host, ':') ? "%s://[%s]:%s" : "%s://%s:%s",
                  tls ? "https" : "http", host, port);
    listener->port = (uint16_t)strtoul(port, NULL, 10);
    listener->exposed = !tls && !is_loopback(host);
    return 0;
}

static void addresses_free(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(*list);
}

static int bind_tcp(struct listener *listener, const char *text, bool tls, struct error *err)
{
    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : "";
    int bracket = text[0] == '[' && colon && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - text) - 2 * bracket : 0,
             text + bracket);
    if (!host[0] || strchr(host, '/') || !port[0] || port[strspn(port, "0123456789")] ||
        strtoul(port, NULL, 10) > UINT16_MAX)
        return error_set(err, ERROR_INVALID,
                         "write HOST:PORT, like 127.0.0.1:8080 or 0.0.0.0:8080, or unix:PATH");
    OWNED(addresses_free) struct addrinfo *found = NULL;
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure || !found)
        return error_set(err, ERROR_INVALID, "%s; give an address of this host",
                         gai_strerror(failure));
    /* If a name has several addresses, IPv4 is preferred, because every client tries it in the
     * end. */
    const struct addrinfo *chosen = found;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    chosen = chosen ?: found;
    listener->socket = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->socket < 0 ||
        setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener->socket, chosen->ai_addr, chosen->ai_addrlen) < 0)
        return error_errno(err, errno, "cannot bind it");
    return describe_tcp(listener, tls, err);
}

int listener_open(struct listener *listener, const struct server_settings *settings,
                  struct error *err)
{
    const char *text = settings->listen;
    bool local = strncasecmp(text, UNIX_MARK, strlen(UNIX_MARK)) == 0;
    if (local && settings->certificate)
        return error_set(err, ERROR_INVALID,
                         "TLS is for HOST:PORT; leave it out for a unix socket");
    if (local && settings->terms->cluster)
        return error_set(err, ERROR_INVALID,
                         "pods cannot reach a unix socket; use --listen HOST:PORT");
    if (!local && settings->parent >= 0)
        return error_set(err, ERROR_INVALID,
                         "--owner is for a unix socket; use --listen unix:PATH");
    int result = local ? bind_unix(listener, text + strlen(UNIX_MARK), err)
                       : bind_tcp(listener, text, settings->certificate, err);
    if (result == 0 && listener->exposed && !settings->insecure_http)
        result = error_set(err, ERROR_INVALID,
                           "tokens would cross the network in the clear; give --tls-cert and "
                           "--tls-key, listen on 127.0.0.1, or allow it with --insecure-http");
    if (result == 0 && listen(listener->socket, SOMAXCONN) < 0)
        result = error_errno(err, errno, "cannot listen");
    if (result < 0 && err->code == EADDRINUSE)
        error_record_advice(err, "end what has it, or choose another");
    return result < 0 ? error_wrap(err, "--listen %s", text)
                      : buffer_check(&listener->address, err);
}

void listener_close(struct listener *listener)
{
    fd_close(&listener->socket);
    if (listener->path)
        unlink(listener->path);
    buffer_free(&listener->address);
}
