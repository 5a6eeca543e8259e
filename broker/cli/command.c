#include "broker/cli/command.h"

/* This is the only list of the commands, in the order in which help shows them. X(name) stands for
 * the `command_name` that a file in commands/ defines. */
/* clang-format off */
#define EACH_COMMAND(X) \
    X(run) X(exec) X(session_start) X(session_ls) X(session_stop) X(session_forward) \
    X(ps) X(cancel) X(logs) X(put) X(ls) X(cat) X(get) X(tar) X(diff) X(apply) \
    X(channels) X(log) X(show) X(fork) X(reset) X(merge) X(drop) X(rename) \
    X(verify) X(why) X(replay) X(report) X(receipt) X(export) X(import) X(checkpoint) \
    X(key_show) X(key_ls) X(key_rotate) X(key_trust) X(key_distrust) X(image_pull) \
    X(image_import) X(image_commit) X(image_ls) X(image_refresh) X(image_rm) X(grants) X(drill) X(doctor) \
    X(seal) X(fsck) X(prune) X(gc) X(backup) X(serve) X(token_create) X(token_ls) \
    X(token_revoke) X(mcp) X(worker)
/* clang-format on */

#define DECLARE(name) extern const struct command command_##name;
EACH_COMMAND(DECLARE)

#define ADDRESS(name) &command_##name,
const struct command *const commands[] = {EACH_COMMAND(ADDRESS) NULL};
