/* What the helper gives up before it reads a byte from the code or a server, in case one of
 * those bytes takes it over: root, its claim on the CPU and, where the kernel has Landlock, every
 * file but the system's libraries and settings. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* `id` is the user to become, or -1. `readable` is a list of further paths. */
int confine_self(uid_t id, const struct buffer *readable, struct error *err);
