/* The names and statuses beneath a folder that nothing is writing to, gathered on all cores.
 *
 * A survey is only a short cut for a walk. Whatever is too large, too deep or unreadable is left
 * out, and the walk then asks the file system, and meets any error itself. So everywhere here, NULL
 * is a survey that has nothing. No link is followed. */
#pragma once

#include "base/os/dir.h"

struct survey;

#define OWNED_SURVEY OWNED(survey_free) struct survey

/* `expected` is about how many entries there are. For a few, a survey is not worth taking. */
struct survey *survey_take(int dir, uint64_t expected);
void survey_free(struct survey **survey);

bool survey_is_whole(const struct survey *survey); /* so that a walk needs no `dir` */
const struct dir_names *survey_names(const struct survey *survey); /* or NULL */
/* As fstatat, for the name at `place` in that list. It has no atime. */
int survey_stat(const struct survey *survey, size_t place, int dir, const char *name,
                struct stat *status);
const struct survey *survey_below(const struct survey *survey, const char *name);
