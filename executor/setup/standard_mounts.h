/* What every container has, whatever its image and its engine. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define STANDARD_HOSTNAME "outseal"
#define STANDARD_USER_ID 1000 /* where there is a user namespace */
#define STANDARD_INIT_PATH "/.outseal-init"

enum {
    STANDARD_FILE_COUNT = 4,
    STANDARD_FOLDER_COUNT = 5,
};

/* A file of /etc, made up in place of the host's or the image's. They are in order of name. */
struct standard_file {
    const char *name;
    char text[192];
};

struct standard_file standard_file(size_t index, uid_t user, gid_t group);

/* The folders at the top that are mounted over, in order of name. */
extern const char *const standard_folders[STANDARD_FOLDER_COUNT];

/* The variables that every command starts with, ending in NULL. */
extern const char *const standard_environment[];
/* Where `pip install` puts its scripts. It ends PATH, so as not to stand in for a system tool. */
#define STANDARD_SCRIPTS "/outbox/.local/bin"

/* The init, a static program. */
const void *standard_init(size_t *size);
