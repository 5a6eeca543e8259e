/* Declares the parts of outseal_docgen, a program that runs during the build. It writes the table
 * of commands into the manual page and the shell completions. Each function prints its part on
 * stdout. */
#pragma once

void manual_print_title(void);
void manual_print_flags(void);
void manual_print_commands(void);

void completions_print_bash(void);
void completions_print_zsh(void);
