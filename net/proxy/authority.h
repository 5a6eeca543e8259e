/* Makes the certificate authority of one run, and the certificates that the proxy shows for the
 * hosts that it decrypts. The authority's certificate is limited to those hosts' names. Its private
 * key is made in this process, and never leaves this process's memory. */
#pragma once

#include <openssl/ssl.h>

#include "net/egress/rules.h"

/* Makes the authority, and appends its certificate in PEM. Call this once, after the process's
 * memory has been shielded. */
int authority_create(const struct egress_rules *egress_rules, struct buffer *certificate,
                     struct error *err);
/* Returns the server's side of a new TLS connection, with a certificate for the host, or NULL. */
SSL *authority_new_connection(const struct host *host);
