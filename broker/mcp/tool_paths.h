/* Finds the files that a model names in a call of a tool, and recognises the folders that would
 * only waste the model's context. */
#pragma once

#include "broker/channel/ref.h"
#include "broker/mcp/tools.h"

/* Returns the tree that the tool's `path` lies in, and the path within that tree. A model writes a
 * path as the code would, so it may begin with ~ or with the home folder. */
enum state_tree tool_paths_find_tree(const struct tool_use *use, const char **path);
/* Finds the tool's `path` in the step that the call is about. */
int tool_paths_locate(const struct tool_use *use, struct location *found, struct error *err);
/* Does the same, but fails unless the path is a plain file whose content is kept. */
int tool_paths_locate_file(const struct tool_use *use, struct location *found, struct error *err);

/* Returns the length of the path up to the end of its first folder that is .git or a well-known
 * cache, or 0 if it has none. `is_folder` says whether the path's last name is a folder too. */
size_t tool_paths_find_clutter(const char *path, bool is_folder);

/* The first few of the paths that an answer leaves out. Zeroed, the list is empty. */
struct few_paths {
    struct buffer items;
    size_t count;
    bool has_more;
};

#define OWNED_FEW_PATHS OWNED(few_paths_free) struct few_paths

void few_paths_free(struct few_paths *few);
/* Adds the first `size` bytes of the path, unless the list has them already. */
void few_paths_add(struct few_paths *few, const char *path, size_t size);
/* Appends the sentence "WHAT: a, b, c. " to the answer's note, unless the list is empty. */
void few_paths_tell(const struct few_paths *few, const char *what, struct tool_use *use);
