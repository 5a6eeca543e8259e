#include "base/os/mount_table.h"

#include <fcntl.h>
#include <string.h>

#include "base/io.h"

void mount_table_free(struct mount_table *table)
{
    buffer_free(&table->lines);
    buffer_free(&table->text);
}

/* The kernel writes a space, a line feed and the like as a backslash and three octal digits. */
static const char *take_field(char **rest)
{
    char *field = strsep(rest, " ");
    if (!field)
        return "";
    char *to = field;
    for (const char *at = field; *at; at++) {
        bool escape = at[0] == '\\' && strspn(at + 1, "01234567") >= 3;
        *to++ = (char)(escape ? (at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0') : *at);
        at += escape ? 3 : 0;
    }
    *to = '\0';
    return field;
}

int mount_table_read(struct mount_table *table, struct error *err)
{
    if (io_read_file(AT_FDCWD, "/proc/self/mountinfo", SIZE_MAX, &table->text, err) < 0)
        return -1;
    for (char *all = table->text.data, *rest; (rest = strsep(&all, "\n")) && *rest;) {
        struct mount_line line = {.id = strtoull(take_field(&rest), NULL, 10)};
        take_field(&rest); /* Skip the parent's id. */
        line.device = take_field(&rest);
        line.root = take_field(&rest);
        line.point = take_field(&rest);
        /* The mount's options and tags end at a dash. */
        while (rest && strcmp(take_field(&rest), "-") != 0)
            ;
        line.type = take_field(&rest);
        take_field(&rest); /* Skip the source. */
        line.settings = take_field(&rest);
        buffer_append(&table->lines, &line, sizeof line);
    }
    return buffer_check(&table->lines, err);
}
