/* Reads a command line against the table of commands. Unlike getopt_long it takes no abbreviations:
 * a script that relied on one would break when a later flag began the same way. */
#pragma once

#include "broker/cli/command.h"

void arguments_free(struct arguments *arguments);
/* `command` is set as soon as it is known, even on failure, and stays NULL for the general help. */
int arguments_parse(char **words, struct arguments *arguments, struct error *err);

const struct buffer *arguments_list(const struct arguments *arguments, const char *flag);
/* These two give NULL for what is absent. */
const char *arguments_value(const struct arguments *arguments, const char *flag);
const char *arguments_operand(const struct arguments *arguments, size_t index);
bool arguments_has(const struct arguments *arguments, const char *flag);
/* Appends a `struct public_key` for each that --key gives. */
int arguments_keys(const struct arguments *arguments, struct buffer *keys, struct error *err);
/* If `err` is of a key that is not trusted, adds the cure that fits how the keys were chosen. */
void arguments_advise_keys(const struct arguments *arguments, struct error *err);
