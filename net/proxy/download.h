/* Downloads, in the network proxy's process, an input file that a run names by URL. Redirects are
 * followed here instead of by libcurl, so that each one is checked against the run's network rules
 * and logged. */
#pragma once

#include "base/io.h"
#include "net/egress/rules.h"

int download_perform(const struct egress_rules *egress_rules, const struct url *granted,
                     uint64_t timeout_ms, const struct sink *to, struct error *err);
