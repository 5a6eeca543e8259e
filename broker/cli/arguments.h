/* Parses a command line against the table of commands, and lets a command read its flags and
 * operands. Unlike getopt_long, the parser accepts no abbreviations, because a script that relied
 * on an abbreviation would break when a later flag began the same way. */
#pragma once

#include "broker/cli/command.h"

void arguments_free(struct arguments *arguments);
/* Fills zeroed `arguments`. Their `command` is set as soon as it is known, even if parsing then
 * fails. It stays NULL if no command is named. */
int arguments_parse(char **words, struct arguments *arguments, struct error *err);

const struct buffer *arguments_list(const struct arguments *arguments, const char *flag);
/* These functions return NULL if the flag or operand is absent. */
const char *arguments_value(const struct arguments *arguments, const char *flag);
const char *arguments_operand(const struct arguments *arguments, size_t index);
bool arguments_has(const struct arguments *arguments, const char *flag);
/* Reads a flag with one of the parsers in units.h. An absent flag leaves `value` as it is. */
int arguments_number(const struct arguments *arguments, const char *flag,
                     int (*parse)(const char *, uint64_t *, struct error *), uint64_t *value,
                     struct error *err);
/* Appends a `struct public_key` for each key in the files that --key names. */
int arguments_keys(const struct arguments *arguments, struct buffer *keys, struct error *err);
/* If the error is about a key that is not trusted, adds advice that fits how the keys were
 * chosen. */
void arguments_advise_keys(const struct arguments *arguments, struct error *err);
