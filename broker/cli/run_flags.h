/* The flags that say how to run something, which `run` and `drill` share, and `replay` in part. */
#pragma once

#include "broker/cli/arguments.h"
#include "broker/run.h"

/* clang-format off */
#define GRANT_FLAGS \
    {"allow-host", "HOST[:PORT]", "Reach this host, or *.domain, on port 443 or PORT", .repeats = true}, \
    {"gateway", "NAME=URL", "Read beneath URL through $OUTSEAL_GATEWAY_NAME", .repeats = true}, \
    {"mount", "PATH", "Show the host's PATH, read-only and unhashed", .repeats = true}, \
    {"secret", "NAME", "Pass on this variable, masked and unrecorded", .repeats = true}
/* clang-format on */

extern const struct flag run_flags[];

struct grant_request run_flags_grants(const struct arguments *arguments);
int run_flags_read(const struct arguments *arguments, struct run_request *request,
                   struct error *err);
