/* Serves a LOOKUP request, by which the container's init says that the code asked DNS for a name
 * that is not granted. The proxy only logs the denial, and never looks the name up. */
#pragma once

#include "net/proxy/connector.h"

/* Always fails, with the reason for the denial. */
int lookup_serve(const struct connector *connector, struct error *err);
