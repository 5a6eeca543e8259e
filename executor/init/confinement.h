/* Provides the calls with which the init (the container's PID 1) restricts itself and the commands
 * that it starts. A restriction that cannot be applied ends the calling process, so that no code
 * ever runs without it.
 *
 * The seccomp filters are the `_filter` arrays of generated/filters.inc, which seccomp_allowlist.c
 * writes at build time. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>

/* Unless `holds` is true, prints "cannot WHAT" with the text of errno, and exits with 125. */
void require(bool holds, const char *what);
/* Lowers both the soft and the hard limit of a resource to `most`. */
void cap_resource(int resource, rlim_t most);
/* Returns what the seccomp call returns. */
int try_filter(const struct sock_filter *code, size_t size, unsigned long flags);
void load_filter(const struct sock_filter *code, size_t size);
