/* Evaluates the requirements, such as `no-network`, that `outseal verify --require` can ask of a
 * step and of all the steps that it came from.
 *
 * Every requirement is evaluated every time, and each keeps the first reason why it does not hold.
 * Anything that this version of Outseal does not understand breaks all of them. */
#pragma once

#include "artifacts/receipt/entry.h"

enum requirement {
    REQUIRE_SUCCESS,
    REQUIRE_ALL_SUCCESS,
    REQUIRE_NO_NETWORK,
    REQUIRE_PINNED_IMAGE,
    REQUIRE_FRESH,
    REQUIRE_HERMETIC,
    REQUIRE_COMPLETE,
    REQUIREMENT_COUNT,
};

/* A set of requirements is a bit mask. */
#define REQUIREMENT(name) (1U << (name))
#define EVERY_REQUIREMENT (REQUIREMENT(REQUIREMENT_COUNT) - 1)

/* Holds the reason why each requirement is broken. An empty reason means that the requirement
 * holds. */
struct requirements {
    char breach[REQUIREMENT_COUNT][160];
};

const char *requirement_name(enum requirement which);
/* Adds requirements to the mask `wanted`. `lists` is a list of strings, each of which holds names
 * separated by commas. */
int requirements_parse(const struct buffer *lists, unsigned *wanted, struct error *err);

void requirements_break(struct requirements *all, unsigned which, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Evaluates one entry of a lineage. `success` and `complete` depend on the whole lineage, and are
 * left to the caller. */
void requirements_evaluate(struct requirements *all, const struct entry *entry);
/* Evaluates the sources of a run's inputs. `inputs` is the list in the run's request. */
void requirements_evaluate_inputs(struct requirements *all, const struct entry *entry,
                                  const json_t *inputs);
/* Fails with ERROR_DAMAGED if any of the `wanted` requirements is broken. */
int requirements_check(const struct requirements *all, unsigned wanted, struct error *err);
