/* Logs that the code in a container asked DNS for a name that the run is not allowed to reach. The
 * container's first process answers DNS itself, and reports such a name to the network proxy in a
 * LOOKUP request. The proxy only logs the denial, and never looks the name up. */
#pragma once

#include "net/proxy/connector.h"

/* Always fails, with the reason for the denial. */
int lookup_serve(const struct connector *connector, struct error *err);
