/* What `--require` can ask of a lineage. All are judged every time, and each keeps the first reason
 * why it does not hold. Whatever this version does not understand breaks them all. */
#pragma once

#include "artifacts/receipt/entry.h"

enum requirement {
    REQUIRE_SUCCESS,
    REQUIRE_ALL_SUCCESS,
    REQUIRE_NO_NETWORK,
    REQUIRE_PINNED_IMAGE,
    REQUIRE_HERMETIC,
    REQUIRE_COMPLETE,
    REQUIREMENT_COUNT,
};

/* Sets of requirements are masks. */
#define REQUIREMENT(name) (1U << (name))
#define EVERY_REQUIREMENT (REQUIREMENT(REQUIREMENT_COUNT) - 1)

/* Zeroed, they all hold. */
struct requirements {
    char breach[REQUIREMENT_COUNT][160];
};

const char *requirement_name(enum requirement which);
/* `lists` is a list of strings, each of names with commas between. */
int requirements_parse(const struct buffer *lists, unsigned *wanted, struct error *err);

void requirements_break(struct requirements *all, unsigned which, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Judges what one entry of the lineage can break: all but `success` and `complete`. */
void requirements_judge(struct requirements *all, const struct entry *entry);
/* `inputs` is the array that a run asked for. */
void requirements_judge_inputs(struct requirements *all, const struct entry *entry,
                               const json_t *inputs);
int requirements_check(const struct requirements *all, unsigned wanted, struct error *err);
