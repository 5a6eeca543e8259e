#include "broker/grants/read_only_hint.h"

#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/output_excerpt.h"
#include "broker/core/exit_status.h"
#include "executor/engine.h"
#include "executor/setup/standard_mounts.h"

enum {
    EXCERPT_BYTES = 16 * 1024,
};

/* Lists the folders and files that are mounted over the image, which the flag does not change. */
static void list_mounts(const json_t *grants, struct buffer *mounts)
{
    for (size_t i = 0; i < STANDARD_FOLDER_COUNT; i++) {
        buffer_printf(mounts, "/");
        buffer_append_item(mounts, standard_folders[i]);
    }
    buffer_append_item(mounts, "/var/tmp");
    buffer_append_item(mounts, STANDARD_HOME);
    for (size_t i = 0; i < json_array_size(grants); i++)
        if (strcmp(value_text(json_array_get(grants, i), "kind"), "mount") == 0)
            buffer_append_item(mounts, value_text(json_array_get(grants, i), "path"));
}

/* Returns whether `text` has a path that is one of the mounts or lies beneath one. */
static bool names_a_mount(const char *text, const struct buffer *mounts)
{
    for (const char *mount = NULL; (mount = buffer_next_item(mounts, mount));)
        for (const char *at = text; (at = strstr(at, mount)); at++)
            if ((at == text || strchr(" '\"`", at[-1]) || at[-1] & 0x80) &&
                strchr("/ :'\"", at[strlen(mount)]))
                return true;
    return false;
}

static bool complains(const struct broker *broker, const struct entry_stream *stream,
                      const struct buffer *mounts)
{
    /* These are the messages of the C library and Node, dpkg, apt, dnf, and useradd. */
    static const char *const signs[] = {
        "read-only file system", "requires superuser privilege", "are you root",
        "read only lock file",   "with superuser privileges",    "cannot lock /etc/",
    };
    OWNED_BUFFER said = {0};
    output_excerpt_read(broker->store, stream, EXCERPT_BYTES, &said, &(struct error){0});
    for (char *rest = said.data, *line; (line = strsep(&rest, "\n"));)
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            if (strcasestr(line, signs[i]) && !names_a_mount(line, mounts))
                return true;
    return false;
}

bool read_only_hint_applies(const struct broker *broker, const struct entry *entry)
{
    bool could_have_flag =
        entry->kind == ENTRY_RUN && entry->image && !entry_has_writable_root(entry) &&
        strcmp(value_text(entry->execution, "engine"), bubblewrap_engine.name) == 0;
    if (!could_have_flag || status_is_success(&entry->outcome) ||
        strcmp(entry->outcome.status, "exited") != 0)
        return false;
    OWNED_BUFFER mounts = {0};
    OWNED_BUFFER cwd = {0};
    list_mounts(json_object_get(entry->request, "grants"), &mounts);
    value_to_bytes(json_object_get(entry->request, "cwd"), &cwd);
    return (buffer_text(&cwd)[0] == '/' && !names_a_mount(cwd.data, &mounts)) ||
           complains(broker, &entry->streams[1], &mounts) ||
           complains(broker, &entry->streams[0], &mounts);
}
