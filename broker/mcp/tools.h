/* Declares the tools that the Model Context Protocol server gives to a model, and the helpers that
 * they share. The tools run code, read, search and edit files, and list, compare, branch, undo and
 * verify steps. Every answer is limited in size, to spare the model's context. */
#pragma once

#include "broker/cache/stage_limits.h"
#include "broker/mcp/call.h"
#include "broker/policy/policy.h"

/* One call of a tool. Its arguments have been checked against the types that the tool declares. */
struct tool_use {
    const struct mcp_call *call;
    const struct broker *broker;
    const json_t *arguments;
    char channel[CHANNEL_MAX + 1];
    struct buffer ref;               /* the step that was named, or else the channel */
    struct channel_session *session; /* the channel's, or NULL without --session */

    bool runs_code;

    /* tool_result.h makes the result from these. */
    json_t *answer;     /* an object, which is sent both as it is and as text */
    struct buffer note; /* sentences for the answer's `note`, each followed by a space */
    json_t *pictures;
    json_t *links;
    bool failed; /* the tool worked, but the run or check that it made failed */
};

typedef int tool_handler(struct tool_use *use, struct error *err);

tool_handler tool_run_code, tool_run_cell, tool_run_command, tool_write_file, tool_edit_file,
    tool_read_file, tool_list_files, tool_search, tool_diff, tool_history, tool_fork, tool_rollback,
    tool_verify, tool_start_command, tool_read_output, tool_stop_command;

/* Turns a channel name that the model gave into a full name. "main" is the caller's own channel.
 * Any other name is placed beneath that channel, unless it is there already. */
int tools_name_channel(const struct caller *caller, const char *given,
                       char channel[static CHANNEL_MAX + 1], struct error *err);
/* Loads the model's part of the policy. `limits` gets the limits of a run, which the model can only
 * lower. */
int tools_load_policy(const struct mcp_call *call, struct policy *policy, struct limits *limits,
                      struct error *err);
/* Returns whether the byte is a control character other than a tab or a line ending. */
bool tools_is_control_byte(char byte);

/* Returns an integer argument, or 0 if the argument was not given. */
uint64_t tool_use_number(const struct tool_use *use, const char *name);
/* Returns whether the channel has no entry yet, and the call names no step. */
bool tool_use_is_on_new_channel(const struct tool_use *use);

void tool_use_note_new_channel(struct tool_use *use, const struct entry *entry);
/* Adds a file's text to the answer, with a note if it is not UTF-8. */
void tool_use_add_text(struct tool_use *use, const char *key, const char *text, size_t size);

/* Returns the limits for a tool that reads through many files. */
struct stage_limits tool_use_reading_limits(const struct tool_use *use);
bool tool_use_ran_out_of_time(const struct stage *stage);

enum {
    TOOL_TEXT_BYTES = 16 * 1024,     /* One answer has at most this much of a file or a diff. */
    MAX_ARGUMENT_BYTES = 100 * 1024, /* Linux takes no argument of over 128 KiB. */
};

/* Returns the JSON of a request to run a shell command. */
json_t *tool_run_shell_request(const char *command);
/* Fills a zeroed request from the tool's arguments and `document`, which is the JSON of a run
 * request that has its command. Takes ownership of `document`. With --session, the request is for
 * the channel's session, which is started if need be. */
int tool_run_prepare(struct tool_use *use, json_t *document, struct parsed_request *parsed,
                     struct error *err);
/* Carries out such a request, and makes the answer. */
int tool_run_execute(struct tool_use *use, json_t *document, struct error *err);
/* Returns the code's output as a string, after replacing its control characters in place. */
json_t *tool_run_show_output(struct buffer *text);
/* Adds such a string as the answer's stdout or stderr. */
void tool_run_add_stream(struct tool_use *use, size_t stream, struct buffer *text);
/* Adds a cell's value, outputs and lost variables to an answer that has its streams. */
int tool_cell_add_result(struct tool_use *use, const struct entry *entry, struct error *err);
/* Adds what a run that has ended left: its changed files, links to long logs, and a note. */
int tool_run_add_results(struct tool_use *use, const struct entry *entry,
                         const struct limits *limits, struct error *err);

/* Adds a link to a resource. `what` is "stdout", "stderr", or "files/" followed by `path`. */
void tool_use_add_link(struct tool_use *use, const char *id, const char *what, const char *path,
                       uint64_t size);
/* Adds a link to an output of a cell. `name` is "outputs/" followed by its index. */
void tool_use_add_output_link(struct tool_use *use, const char *id, const char *name,
                              const char *type, uint64_t size);
