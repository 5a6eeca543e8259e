/* Drops the network proxy's privileges before it reads any byte from the sandboxed code or a
 * server, in case such a byte takes it over. The proxy gives up root and lowers its CPU priority.
 * Where the kernel has Landlock, it also loses access to every file but the system's libraries and
 * settings. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* `id` is the user to become, or -1. `readable` lists more paths that must stay readable. */
int drop_privileges(uid_t id, const struct buffer *readable, struct error *err);
