/* The tools that a model is given. All that they return is bounded, to spare its context. */
#pragma once

#include "broker/mcp/call.h"
#include "broker/policy/policy.h"

/* One use of a tool, whose arguments have the types that it declares. */
struct tool_use {
    const struct mcp_call *call;
    const struct broker *broker;
    const json_t *arguments;
    char channel[CHANNEL_MAX + 1];
    struct buffer ref; /* the step that was named, or else the channel */

    json_t *answer; /* an object, which is sent both as it is and as text */
    json_t *extras; /* an array of content: pictures and links */
    bool failed;    /* the tool worked, and what it tried did not */
};

typedef int tool_handler(struct tool_use *use, struct error *err);

tool_handler tool_run_code, tool_run_command, tool_write_file, tool_read_file, tool_list_files,
    tool_history, tool_fork, tool_rollback, tool_verify;

/* A name is taken to be beneath the caller's channel, unless it says so itself or is "main". */
int tools_name_channel(const struct caller *caller, const char *given,
                       char channel[static CHANNEL_MAX + 1], struct error *err);
/* The model's part of the policy, and the limits that a run gets and cannot pass. */
int tools_load_policy(const struct mcp_call *call, struct policy *policy, struct limits *limits,
                      struct error *err);
bool tools_is_control_byte(char byte); /* a control character that lays out no text */

/* A whole number that is at least 0, or `usual` if it was not given. */
uint64_t tool_use_number(const struct tool_use *use, const char *name, uint64_t usual);
bool tool_use_is_on_new_channel(const struct tool_use *use); /* and names no step */

void tool_use_note_new_channel(const struct tool_use *use, const struct entry *entry,
                               struct buffer *note);
void tool_use_add_note(struct tool_use *use, const struct buffer *note); /* unless it is empty */

enum {
    PICTURE_MAX_BYTES = 1024 * 1024,
};

/* `what` is "stdout", "stderr", or "files/" with a `path` after it. */
void tool_use_add_link(struct tool_use *use, const char *id, const char *what, const char *path,
                       uint64_t size);
/* Returns 1, or 0 if the file is no picture or too large a one. */
int tool_use_add_picture(struct tool_use *use, const struct tree_entry *file, struct error *err);
