/* Loads the certificate authorities that the proxy trusts for gateways, downloads and an upstream
 * proxy. They come from $CURL_CA_BUNDLE or $SSL_CERT_FILE, and $SSL_CERT_DIR, or else the system.
 *
 * All connections share one copy, which is parsed when it is first needed. Otherwise libcurl would
 * parse a copy for each connection, which costs over a MiB and tens of milliseconds. */
#pragma once

#include "base/buffer.h"
#include "base/libcurl.h"

/* Reads a bundle that a variable names. Call this once, before privileges are dropped. The folders
 * that must stay readable are appended to the list `paths`. */
int certificates_read(struct buffer *paths, struct error *err);
/* Fails unless the libcurl that is loaded can be given those authorities. */
int certificates_check_libcurl(struct error *err);
bool certificates_attach(CURL *curl);
