/* Prints the tables of commands and flags for the bash and zsh completions. Each value has a kind,
 * which tells the shell what to offer. The kind follows from the placeholder that help shows for
 * the value. */
#include <stdio.h>
#include <string.h>

#include "broker/cli/docgen/docgen.h"
#include "broker/cli/help.h"
#include "broker/verify/requirement.h"

/* The first row that matches decides. If no row matches, the kind is `text` and nothing is
 * offered. */
static const struct {
    const char *placeholder;
    const char *flag; /* The row applies only to this flag, or to every value if this is NULL. */
    const char *kind;
} kinds[] = {
    {"CHANNEL", NULL, "channel"},
    {"CHANNEL|REF", NULL, "channel"},
    {"REF", NULL, "channel"},
    {"BASE", NULL, "channel"},
    {"OLD", NULL, "channel"},
    {"REF[:PATH]", NULL, "channel"},
    {"NAME", "channel", "channel"},
    {"REF:PATH|sha256:HEX", NULL, "content"},
    {"DIR", NULL, "folder"},
    {"FILE", NULL, "file"},
    {"PATH", NULL, "file"},
    {"PEM", NULL, "file"},
    {"PEM|ID", NULL, "file"},
    {"SOURCE", NULL, "file"},
    {"NAME=PATH", NULL, "input"},
    {"IMAGE", NULL, "image"},

    {"NAME[@HOST]", "secret", "variable"},
    {"ENGINE", NULL, "engine"},
    {"LIST", "require", "requirement"},
    {"COMMAND", NULL, "command"},
};

static const char *find_kind(const char *flag, const char *placeholder)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].placeholder, placeholder) == 0 &&
            (!kinds[i].flag || strcmp(kinds[i].flag, flag) == 0))
            return kinds[i].kind;
    return "text";
}

typedef void operand_visitor(const char *placeholder, const char *kind, bool repeats);

/* Reads a usage such as "CHANNEL PATH..." or "REF > FILE". If there are several forms, the first is
 * used, and the others only add files to what is offered. */
static void each_operand(const struct command *command, operand_visitor *visit)
{
    char usage[128];
    snprintf(usage, sizeof usage, "%s", command->operands);
    char *rest = NULL;
    for (char *word = strtok_r(usage, " ", &rest); word && strcmp(word, ">") != 0;
         word = strtok_r(NULL, " ", &rest)) {
        if (strcmp(word, "|") == 0) {
            visit("FILE", "file", true);
            return;
        }
        if (word[0] == '-') {
            if (strcmp(word, "--") != 0)
                strtok_r(NULL, " ", &rest); /* Skips the flag's value. */
            continue;
        }
        if (word[0] == '[')
            *strrchr(++word, ']') = '\0';
        char *dots = strstr(word, "...");
        if (dots)
            *dots = '\0';
        visit(word, command->operand_kind ?: find_kind("", word), dots);
    }
}

/* This syntax is valid in both shells. */
static void print_choices(void)
{
    printf("_outseal_engines=(%s %s)\n", bubblewrap_engine.name, docker_engine.name);
    printf("_outseal_requirements=(");
    for (int i = 0; i < REQUIREMENT_COUNT; i++)
        printf("%s%s", i ? " " : "", requirement_name(i));
    printf(")\n");
}

static void print_bash_flag(const struct flag *flag)
{
    const char *kind = flag->value ? find_kind(flag->name, flag->value) : "";
    printf(" --%s=%s", flag->name, kind);
    if (flag->letter)
        printf(" -%c=%s", flag->letter, kind);
}

static void print_bash_operand(const char *placeholder, const char *kind, bool repeats)
{
    printf(" %s%s", kind, repeats ? "..." : "");
}

static void print_bash_case(const struct command *command)
{
    printf("    '%s')\n        flags=(", command ? command->name : "");
    help_each_flag(command, print_bash_flag);
    printf(" )\n        operands=(");
    if (command)
        each_operand(command, print_bash_operand);
    printf(" ) ;;\n");
}

void completions_print_bash(void)
{
    print_choices();
    printf("_outseal_commands=(\n");
    for (const struct command *const *command = commands; *command; command++)
        printf("    '%s'\n", (*command)->name);
    printf(")\n\n_outseal_describe() {\n    case $1 in\n");
    print_bash_case(NULL);
    for (const struct command *const *command = commands; *command; command++)
        print_bash_case(*command);
    printf("    *) return 1 ;;\n    esac\n}\n");
}

/* Prints text for use within single quotes, with a backslash before each `special` character. */
static void print_zsh_text(const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_zsh_value(const char *placeholder, const char *kind)
{
    putchar(':');
    print_zsh_text(placeholder, "\\:");
    printf(":{_outseal_value %s}", kind);
}

static void print_zsh_flag(const struct flag *flag)
{
    const char *repeats = flag->repeats ? "*" : "";
    printf("        ");
    if (flag->letter && !flag->repeats)
        printf("'(-%c --%s)'", flag->letter, flag->name);
    if (flag->letter)
        printf("{'%s-%c%s',", repeats, flag->letter, flag->value ? "+" : "");
    printf("'%s--%s%s'%s'[", repeats, flag->name, flag->value ? "=" : "", flag->letter ? "}" : "");
    print_zsh_text(flag->help, "\\[]:");
    putchar(']');
    if (flag->value)
        print_zsh_value(flag->value, find_kind(flag->name, flag->value));
    printf("'\n");
}

static void print_zsh_operand(const char *placeholder, const char *kind, bool repeats)
{
    if (strcmp(kind, "command") == 0) {
        printf("        '(-):COMMAND:_command_names -e' '*::ARGUMENT:_normal'\n");
        return;
    }
    printf("        '%s", repeats ? "*" : "");
    print_zsh_value(placeholder, kind);
    printf("'\n");
}

static void print_zsh_case(const struct command *command)
{
    printf("    '%s') specs=(\n", command ? command->name : "");
    help_each_flag(command, print_zsh_flag);
    if (command)
        each_operand(command, print_zsh_operand);
    printf("        ) ;;\n");
}

void completions_print_zsh(void)
{
    print_choices();
    printf("_outseal_commands=(\n");
    for (const struct command *const *command = commands; *command; command++) {
        printf("    '%s:", (*command)->name);
        print_zsh_text((*command)->summary, "");
        printf("'\n");
    }
    printf(")\n\n_outseal_describe() {\n    case $1 in\n");
    print_zsh_case(NULL);
    for (const struct command *const *command = commands; *command; command++)
        print_zsh_case(*command);
    printf("    *) return 1 ;;\n    esac\n}\n");
}
