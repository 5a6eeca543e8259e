/* The flags that say how to run something, which `run` and `drill` share, and `replay`, `serve` and
 * `mcp` in part. */
#pragma once

#include "broker/cli/arguments.h"
#include "broker/run/run.h"

/* clang-format off */
#define GRANT_FLAGS \
    {"allow-host", "HOST[:PORT]", "Reach this host, or *.domain, on port 443 or PORT", .repeats = true}, \
    {"gateway", "NAME=URL", "Read beneath URL through $OUTSEAL_GATEWAY_NAME", .repeats = true}, \
    {"mount", "PATH", "Show the host's PATH, read-only and unhashed", .repeats = true}, \
    {"secret", "NAME", "Pass on this variable, masked and unrecorded", .repeats = true}
#define CONTAINER_FLAGS \
    {"timeout", "TIME", .help = "Wall clock (60s)"}, \
    {"memory", "SIZE", .help = "Memory (2G)"}, \
    {"cpus", "N", .help = "CPUs, such as 0.5 (2)"}, \
    {"pids", "N", .help = "Processes and threads (512)"}, \
    {"outbox-size", "SIZE", .help = "Outbox and scratch together (4G)"}, \
    {"log-size", "SIZE", .help = "What is kept of stdout, and of stderr (16M)"}, \
    {"no-scratch", .help = "Make /tmp and /dev/shm read-only too"}, \
    {"image", "IMAGE", .help = "One from 'outseal image ls', or host: this system's /usr (host)"}, \
    {"engine", "ENGINE", .help = "bubblewrap, or docker with one of the daemon's images (bubblewrap)"}, \
    {"runtime", "NAME", .help = "Docker's runtime, such as runsc for gVisor"}
#define ENV_FLAG {"env", "NAME=VALUE", "Set a variable; the receipt omits its value", 'e', .repeats = true}
/* clang-format on */

extern const struct flag run_flags[];

struct grant_request run_flags_grants(const struct arguments *arguments);
int run_flags_read(const struct arguments *arguments, struct run_request *request,
                   struct error *err);
