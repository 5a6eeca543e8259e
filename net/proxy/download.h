/* A URL input. Redirects are followed here and not by libcurl, so that each is judged and logged.
 */
#pragma once

#include "base/io.h"
#include "net/egress/rules.h"

int download_perform(const struct egress_rules *egress_rules, const struct url *granted,
                     uint64_t timeout_ms, const struct sink *to, struct error *err);
