#include "broker/http/tls_relay.h"

#include <errno.h>

#include "base/os/socket_relay.h"
#include "base/shared_library.h"

/* These are GNUTLS_E_AGAIN and GNUTLS_E_INTERRUPTED. The build does not need GnuTLS's headers. */
enum {
    TLS_AGAIN = -28,
    TLS_INTERRUPTED = -52,
};

static struct {
    ssize_t (*record_send)(void *session, const void *data, size_t size);
    ssize_t (*record_recv)(void *session, void *data, size_t size);
} gnutls;

int tls_relay_load(struct error *err)
{
    /* A search of a library also covers the libraries that it needs. */
    static struct shared_library library = {.files = "libmicrohttpd.so.12\0",
                                            .functions = "gnutls_record_send\0gnutls_record_recv\0",
                                            .table = &gnutls};
    if (shared_library_load(&library, err) < 0)
        return error_set(err, ERROR_REFUSED,
                         "this libmicrohttpd has no TLS; install one that is built with GnuTLS");
    return 0;
}

static ssize_t transfer(void *session, bool sends, void *data, size_t size)
{
    ssize_t done =
        sends ? gnutls.record_send(session, data, size) : gnutls.record_recv(session, data, size);
    errno = done == TLS_AGAIN || done == TLS_INTERRUPTED ? EAGAIN : ECONNRESET;
    return done < 0 ? -1 : done;
}

void tls_relay_run(void *session, int socket, int plain, int stop_fd)
{
    struct relay_end encrypted = {
        .fd = socket, .is_framed = true, .transfer = transfer, .context = session};
    socket_relay_run(&encrypted, &(struct relay_end){.fd = plain, .is_framed = true},
                     (int[]){stop_fd, -1});
}
