/* Prints the commands and flags in roff, for the manual page. */
#include <stdio.h>
#include <string.h>

#include "broker/cli/docgen/docgen.h"
#include "broker/cli/help.h"

/* Roff would set these as typographic dashes, quotes and accents, which a shell does not take. */
static const char *const escapes[128] = {
    ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq", ['`'] = "\\(ga",
    ['~'] = "\\(ti", ['^'] = "\\(ha",  ['\\'] = "\\e",
};

static void print_part(const char *text, size_t size)
{
    if (text[0] == '.')
        fputs("\\&", stdout);
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = text[i];
        if (byte < COUNT_OF(escapes) && escapes[byte])
            fputs(escapes[byte], stdout);
        else
            putchar(byte);
    }
}

static void print_text(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_part(text, strlen(text));
    fputs(after, stdout);
}

static void print_flag(const struct flag *flag)
{
    puts(".TP");
    if (flag->letter)
        printf("\\fB\\-%c\\fR, ", flag->letter);
    print_text("\\fB\\-\\-", flag->name, "\\fR");
    if (flag->value)
        print_text(" \\fI", flag->value, "\\fR");
    print_text("\n", flag->help, flag->repeats ? "; may repeat.\n" : ".\n");
}

/* Lines that help indents are examples or tables, and keep their layout. */
static void print_details(const char *details)
{
    bool example = false;
    bool begun = false;
    for (const char *line = details; *line;) {
        size_t size = strcspn(line, "\n");
        bool indented = strncmp(line, "  ", 2) == 0;
        if (size == 0 || indented != example) {
            fputs(example ? ".EE\n.RE\n" : "", stdout);
            example = begun = false;
        }
        if (size > 0) {
            if (!begun)
                fputs(indented ? ".PP\n.RS 2\n.EX\n" : ".PP\n", stdout);
            example = indented;
            begun = true;
            size_t margin = indented ? 2 : 0;
            print_part(line + margin, size - margin);
            putchar('\n');
        }
        line += size + (line[size] == '\n');
    }
    fputs(example ? ".EE\n.RE\n" : "", stdout);
}

void manual_print_title(void)
{
    puts(".TH OUTSEAL 1 \"\" \"Outseal " OUTSEAL_VERSION "\" \"User Commands\"");
}

void manual_print_flags(void)
{
    help_each_flag(NULL, print_flag);
}

void manual_print_commands(void)
{
    for (const struct command *const *each = commands; *each; each++) {
        const struct command *command = *each;
        print_text(".SS \"outseal ", command->name, command->operands[0] ? " " : "");
        print_text("", command->operands, "\"\n");
        print_text("", command->summary,
                   command->remote == REMOTE_WORKS ? ".\nWorks through a server too.\n" : ".\n");
        print_details(command->details ?: "");
        for (const struct flag *flag = command->flags; flag && flag->name; flag++)
            print_flag(flag);
    }
}
