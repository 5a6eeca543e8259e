#include "broker/cli/help.h"

#include <stdio.h>
#include <string.h>

static void print_flag(const struct flag *flag)
{
    char form[64];
    snprintf(form, sizeof form, "--%s %s", flag->name, flag->value ?: "");
    if (flag->letter)
        printf("  -%c, ", flag->letter);
    else
        printf("      ");
    printf("%-24s %s%s\n", form, flag->help, flag->repeats ? "; may repeat" : "");
}

/* Of the common flags, a command that cannot use a server shows only --store. */
void help_each_flag(const struct command *command, void (*visit)(const struct flag *flag))
{
    bool remote = !command || command->remote == REMOTE_WORKS;
    bool has_key = false;
    for (const struct flag *flag = command ? command->flags : NULL; flag && flag->name; flag++) {
        visit(flag);
        has_key |= strcmp(flag->name, "key") == 0;
    }
    for (const struct flag *flag = common_flags; flag->name; flag++)
        if (flag == common_flags || (remote && !(has_key && strcmp(flag->name, "key") == 0)))
            visit(flag);
    visit(&(struct flag){.name = "help", .help = "Show this help", .letter = 'h'});
    if (!command)
        visit(&(struct flag){.name = "version", .help = "Show the version"});
}

void help_general(void)
{
    printf("Outseal runs untrusted code in a fresh container, and signs what it leaves.\n\n"
           "Usage: outseal COMMAND [FLAGS] ...\n\n"
           "Commands:\n");
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-15s %s\n", (*command)->name, (*command)->summary);
    printf("\nFlags:\n");
    help_each_flag(NULL, print_flag);
    printf("\nA REF is CHANNEL, CHANNEL~N for N steps back, or six or more digits of an id.\n"
           "'outseal COMMAND --help' tells more. To begin:\n\n"
           "  outseal run -c hello -- sh -c 'echo hi > a.txt'\n"
           "  outseal cat hello:a.txt\n"
           "  outseal verify hello\n");
}

void help_command(const struct command *command)
{
    printf("%s.\n\nUsage: outseal %s [FLAGS]%s%s\n\nFlags:\n", command->summary, command->name,
           command->operands[0] ? " " : "", command->operands);
    help_each_flag(command, print_flag);
    if (command->details)
        printf("\n%s", command->details);
}
