/* The tools that a model is given. All that they return is bounded, to spare its context. */
#pragma once

#include "broker/mcp/call.h"
#include "broker/policy/policy.h"

/* One use of a tool, whose arguments have the types that it declares. */
struct use {
    const struct call *call;
    const struct broker *broker;
    const json_t *arguments;
    char channel[CHANNEL_MAX + 1];
    struct buffer ref; /* the step that was named, or else the channel */

    json_t *answer; /* an object, which is sent both as it is and as text */
    json_t *extras; /* an array of content: pictures and links */
    bool failed;    /* the tool worked, and what it tried did not */
};

typedef int tool_handler(struct use *use, struct error *err);

tool_handler tool_run_code, tool_run_command, tool_write_file, tool_read_file, tool_list_files,
    tool_history, tool_fork, tool_rollback, tool_verify;

/* A name is taken to be beneath the caller's channel, unless it says so itself or is "main". */
int tools_name_channel(const struct caller *caller, const char *given,
                       char channel[static CHANNEL_MAX + 1], struct error *err);
/* The model's part of the policy, and the limits that a run gets and cannot pass. */
int tools_find_terms(const struct call *call, struct policy *policy, struct limits *limits,
                     struct error *err);
bool tools_is_noise(char byte); /* a control character that lays out no text */

/* A whole number that is at least 0, or `usual` if it was not given. */
uint64_t use_number(const struct use *use, const char *name, uint64_t usual);
bool use_is_on_new_channel(const struct use *use); /* and names no step */

void use_note_new_channel(const struct use *use, const struct entry *entry, struct buffer *note);
void use_add_note(struct use *use, const struct buffer *note); /* unless it is empty */

enum {
    PICTURE_MAX_BYTES = 1024 * 1024,
};

/* `what` is "stdout", "stderr", or "files/" with a `path` after it. */
void use_add_link(struct use *use, const char *id, const char *what, const char *path,
                  uint64_t size);
/* Returns 1, or 0 if the file is no picture or too large a one. */
int use_add_picture(struct use *use, const struct tree_entry *file, struct error *err);
