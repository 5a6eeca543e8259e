/* Makes command-line flags from the table in run_request.h, and reads them into a run request.
 * `outseal run` takes all of these flags, and other subcommands, such as `serve`, take some. */
#pragma once

#include "broker/cli/arguments.h"
#include "broker/run/run.h"

/* clang-format off */
#define RUN_ROW_AS_FLAG(flag, short_flag, takes, summary, type, ...) \
    {.name = flag, .letter = short_flag, .value = takes, .help = summary, \
     .repeats = RUN_FIELD_IS_LIST(type)}
/* clang-format on */

#define ENV_FLAG RUN_ENV_FIELD(RUN_ROW_AS_FLAG)
#define GRANT_FLAGS RUN_GRANT_FIELDS(RUN_ROW_AS_FLAG)
#define CONTAINER_FLAGS RUN_CONTAINER_FIELDS(RUN_ROW_AS_FLAG)

extern const struct flag run_flags[];

/* Both borrow from `arguments`. A flag that the command does not have counts as not given. */
int run_flags_read(const struct arguments *arguments, struct run_request *request,
                   struct error *err);
struct grant_request run_flags_grants(const struct arguments *arguments);
