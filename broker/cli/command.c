#include "broker/cli/command.h"

const struct command *const commands[] = {
    &command_run,          &command_put,           &command_ls,
    &command_cat,          &command_get,           &command_tar,
    &command_diff,         &command_channels,      &command_log,
    &command_show,         &command_fork,          &command_reset,
    &command_verify,       &command_why,           &command_replay,
    &command_report,       &command_receipt,       &command_export,
    &command_import,       &command_checkpoint,    &command_key_show,
    &command_key_ls,       &command_key_rotate,    &command_key_trust,
    &command_key_distrust, &command_image_pull,    &command_image_import,
    &command_image_ls,     &command_image_refresh, &command_image_rm,
    &command_grants,       &command_drill,         &command_doctor,
    &command_seal,         &command_fsck,          &command_prune,
    &command_gc,           &command_backup,        &command_serve,
    &command_token_create, &command_token_ls,      &command_token_revoke,
    &command_mcp,          &command_worker,        NULL,
};
