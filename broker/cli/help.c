#include "broker/cli/help.h"

#include <stdio.h>

static const struct flag common_flags[] = {
    {"store", "DIR", .help = "The store (else $OUTSEAL_STORE, or $XDG_DATA_HOME/outseal)"},
    {"help", NULL, "Show this help", .letter = 'h'},
    {0},
};

static void print_flags(const struct flag *flags)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        char form[64];
        snprintf(form, sizeof form, "--%s %s", flag->name, flag->value ? flag->value : "");
        if (flag->letter)
            printf("  -%c, ", flag->letter);
        else
            printf("      ");
        printf("%-24s %s%s\n", form, flag->help, flag->repeats ? "; may repeat" : "");
    }
}

void help_general(void)
{
    printf("Outseal runs untrusted code in a fresh container, and signs what it leaves.\n\n"
           "Usage: outseal COMMAND [FLAGS] ...\n\n"
           "Commands:\n");
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-13s %s\n", (*command)->name, (*command)->summary);
    printf("\nFlags:\n");
    print_flags(common_flags);
    print_flags((const struct flag[]){{"version", .help = "Show the version"}, {0}});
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
    print_flags(command->flags);
    print_flags(common_flags);
    if (command->details)
        printf("\n%s", command->details);
}
