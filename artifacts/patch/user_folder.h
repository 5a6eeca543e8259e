/* Looks at paths in one of the user's own folders, so that a change can be applied there. No link
 * is ever followed, and no path may lead into an Outseal store or a git directory. Each path is
 * opened anew from the top, so a folder that has been moved away meanwhile is not used. */
#pragma once

#include <sys/stat.h>

#include "artifacts/tree/tree.h"

/* Set `own` and `top`, and zero the rest. */
struct user_folder {
    const struct store *own; /* the store that this process has open, or NULL */
    int top;
    struct digest_set names; /* has the hashed path of each entry that a listing has shown */
};

#define OWNED_USER_FOLDER OWNED(user_folder_free) struct user_folder

void user_folder_free(struct user_folder *folder);

enum found_kind {
    FOUND_NOTHING,
    FOUND_ENTRY,       /* a file, a link or a folder, which `item` describes */
    FOUND_SPECIAL,     /* a FIFO, a socket or a device */
    FOUND_NO_FOLDER,   /* One of the path's folders is a file or a link. */
    FOUND_OTHER_CASE,  /* The file system takes one of the names for another that it has. */
    FOUND_STORE,       /* The path is a part of an Outseal store. */
    FOUND_GIT_DIR,     /* The path is in a git directory. */
    FOUND_OTHER_MOUNT, /* The path is on another file system than the top. */
};

struct found_path {
    enum found_kind kind;
    size_t size; /* This much of the path was looked at. */
    int parent;  /* the folder that holds the last name, or -1 if it was not reached */
    struct tree_item item;
    struct stat status;
};

#define OWNED_FOUND_PATH OWNED(found_path_free) struct found_path

void found_path_free(struct found_path *found);

/* Describes what is at `path`, and hashes it if it is a file. With `makes_folders`, the folders
 * above the path are made if they are missing. If `content` is not NULL, it gets the content of a
 * file that is small enough to be merged as text. */
int user_folder_find(struct user_folder *folder, const char *path, bool makes_folders,
                     struct found_path *found, struct buffer *content, struct error *err);
/* Returns whether the folder is on a kind of file system that may show every file as executable, or
 * none, such as FAT or a share of Windows. */
bool user_folder_may_lack_modes(const struct user_folder *folder);
/* Returns what is wrong with writing inside the open folder, or FOUND_ENTRY if nothing is. */
enum found_kind user_folder_judge(const struct store *own, int dir);
