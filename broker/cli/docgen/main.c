/* Implements `outseal_docgen TEMPLATE OUTPUT`, which copies the template and replaces each line
 * that has a marker with the generated part. A marker sits in a comment, so that the template can
 * be linted as it is. */
#include <stdio.h>
#include <string.h>

#include "base/auto_cleanup.h"
#include "broker/cli/command.h"
#include "broker/cli/docgen/docgen.h"

static const struct {
    const char *marker;
    void (*print)(void);
} parts[] = {
    {"@MANUAL_TITLE@", manual_print_title},       {"@MANUAL_FLAGS@", manual_print_flags},
    {"@MANUAL_COMMANDS@", manual_print_commands}, {"@BASH_TABLE@", completions_print_bash},
    {"@ZSH_TABLE@", completions_print_zsh},
};

static void print_line(const char *line)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (strstr(line, parts[i].marker)) {
            parts[i].print();
            return;
        }
    }
    fputs(line, stdout);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: outseal_docgen TEMPLATE OUTPUT\n", stderr);
        return 2;
    }
    if (freopen(argv[1], "re", stdin) && freopen(argv[2], "we", stdout)) {
        OWNED_MEMORY char *line = NULL;
        for (size_t room = 0; getline(&line, &room, stdin) >= 0;)
            print_line(line);
        if (!ferror(stdin) && !ferror(stdout) && fclose(stdout) == 0)
            return 0;
    }
    fprintf(stderr, "outseal_docgen: cannot make %s of %s: %s\n", argv[2], argv[1],
            strerror(errno));
    return 1;
}
