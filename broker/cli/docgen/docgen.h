/* A program of the build, which writes the table of commands into the manual page and the shells'
 * completions. Each of these prints its part on stdout. */
#pragma once

void manual_print_title(void);
void manual_print_flags(void);
void manual_print_commands(void);

void completions_print_bash(void);
void completions_print_zsh(void);
