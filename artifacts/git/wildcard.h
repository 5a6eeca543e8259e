/* Matches a path against a pattern with git's wildcards, as an ignore file has them.
 *
 * Hostile code writes such patterns, and libgit2's matcher takes exponential time on one with many
 * stars. This matcher only ever returns to the last star, so its time is polynomial. */
#pragma once

#include <stdbool.h>

/* "*", "?" and a class in brackets match within one name. A name that consists of "**" matches any
 * number of folders, or everything if it is the last. A backslash makes the next byte literal. A
 * malformed pattern matches nothing. */
bool wildcard_matches(const char *pattern, const char *path);
/* Matches as a rule of an ignore file does. A pattern that has no slash is compared with the path's
 * last name, and any other pattern with the whole path. */
bool wildcard_selects(const char *pattern, const char *path);
