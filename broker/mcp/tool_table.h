/* Declares the table of MCP tools, which has each tool's name, description and parameters. */
#pragma once

#include "broker/mcp/tools.h"

enum {
    MAX_OWN_PARAMETERS = 6,
};

struct parameter {
    const char *name;
    const char *type;
    const char *description;
    bool required;
    bool takes_nul;
};

struct tool {
    const char *name;
    tool_handler *handle;
    /* A tool that RUNS describes the operator's terms, and one that RUNS_ALIKE refers to them. */
    enum {
        READS,
        WRITES,
        RUNS,
        RUNS_ALIKE,
        STARTS
    } effect;
    const char *description; /* or NULL if the tool exists only with --session */
    struct parameter own_parameters[MAX_OWN_PARAMETERS];
    const char *in_session; /* the description with --session, or NULL if it is the same */
};

/* The table ends with a zeroed tool. */
extern const struct tool tool_table[];
