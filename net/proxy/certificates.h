/* The authorities that gateways, downloads and an upstream proxy are checked against: those of
 * $CURL_CA_BUNDLE or $SSL_CERT_FILE, and of $SSL_CERT_DIR, or else the system's.
 *
 * All connections share one copy, parsed when it is first needed. Left to itself, libcurl parses
 * its own for each, which costs over a MiB and tens of milliseconds. */
#pragma once

#include <curl/curl.h>

#include "base/buffer.h"

/* Once, while their file can still be read. Appends what will be read later to a list of paths. */
int certificates_read(struct buffer *paths, struct error *err);
bool certificates_attach(CURL *curl);
