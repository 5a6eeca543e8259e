#include "broker/mcp/tool_paths.h"

#include <stdio.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/dir.h"
#include "broker/view/retrieve.h"
#include "executor/setup/standard_mounts.h"

enum {
    MAX_FEW_PATHS = 6,
    FEW_PATH_BYTES = 200,
};

enum state_tree tool_paths_find_tree(const struct tool_use *use, const char **path)
{
    static const char *const homes[] = {"~", STANDARD_HOME};
    *path = value_text(use->arguments, "path");
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        if (dir_contains(homes[i], *path)) {
            *path += strlen(homes[i]);
            *path += strspn(*path, "/");
            return STATE_HOME;
        }
    }
    return STATE_OUTBOX;
}

int tool_paths_locate(const struct tool_use *use, struct location *found, struct error *err)
{
    const char *path;
    enum state_tree tree = tool_paths_find_tree(use, &path);
    OWNED_BUFFER where = {0};
    buffer_printf(&where, "%s:%s", use->ref.data, path);
    if (buffer_check(&where, err) == 0 &&
        ref_locate(use->broker, where.data, tree, found, err) == 0)
        return 0;
    if (err->kind == ERROR_NOT_FOUND && path[0] == '/' && !dir_contains("/outbox", path))
        return error_set(err, ERROR_NOT_FOUND,
                         "this tool sees only the working directory and home; for %s, use "
                         "run_command",
                         path);
    if (tool_use_is_on_new_channel(use))
        return error_set(err, ERROR_NOT_FOUND, "there are no files in '%s' yet", use->channel);
    /* The model did not write the REF, and could take it for a part of the path. */
    size_t ref = use->ref.size + 1;
    if (strncmp(err->message, buffer_text(&where), ref) == 0 && strlen(err->message) > ref)
        memmove(err->message, err->message + ref, strlen(err->message + ref) + 1);
    return -1;
}

int tool_paths_locate_file(const struct tool_use *use, struct location *found, struct error *err)
{
    const char *path = value_text(use->arguments, "path");
    if (tool_paths_locate(use, found, err) < 0)
        return -1;
    if (found->item.entry.type == NODE_FOLDER)
        return error_set(err, ERROR_INVALID, "'%s' is a folder; list_files shows its files", path);
    if (found->item.entry.type == NODE_LINK)
        return error_set(err, ERROR_INVALID, "%s is a link to '%s', and links are not followed",
                         path, found->item.target);
    return retrieve_check_kept(use->broker, found, err);
}

size_t tool_paths_find_clutter(const char *path, bool is_folder)
{
    static const char *const names[] = {
        ".git",        ".hg",         "__pycache__", "node_modules", ".venv",
        ".tox",        ".nox",        ".cache",      ".npm",         ".pytest_cache",
        ".mypy_cache", ".ruff_cache", ".hypothesis", ".gradle",      "site-packages"};
    for (const char *name = path; *name; name += strspn(name, "/")) {
        size_t size = strcspn(name, "/");
        for (size_t i = 0; i < COUNT_OF(names) && (name[size] || is_folder); i++)
            if (strlen(names[i]) == size && strncmp(name, names[i], size) == 0)
                return (size_t)(name - path) + size;
        name += size;
    }
    return 0;
}

void few_paths_free(struct few_paths *few)
{
    buffer_free(&few->items);
}

void few_paths_add(struct few_paths *few, const char *path, size_t size)
{
    char item[FEW_PATH_BYTES + sizeof "..."];
    snprintf(item, sizeof item, "%.*s%s", size < FEW_PATH_BYTES ? (int)size : FEW_PATH_BYTES, path,
             size > FEW_PATH_BYTES ? "..." : "");
    if (buffer_has_item(&few->items, item))
        return;
    if (few->count == MAX_FEW_PATHS) {
        few->has_more = true;
        return;
    }
    buffer_append_item(&few->items, item);
    few->count++;
}

void few_paths_tell(const struct few_paths *few, const char *what, struct tool_use *use)
{
    if (few->count == 0)
        return;
    buffer_printf(&use->note, "%s:", what);
    for (const char *item = NULL; (item = buffer_next_item(&few->items, item));)
        buffer_printf(&use->note, "%s %s", item == few->items.data ? "" : ",", item);
    buffer_printf(&use->note, "%s. ", few->has_more ? ", and more" : "");
}
