/* Defines what every container has, whatever its image and engine: a user, a host name, a few files
 * in /etc, some mount points, a fallback `python` command, a start-up file for Python, and the init
 * program that runs as PID 1. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define STANDARD_HOSTNAME "outseal"
#define STANDARD_USER_ID 1000 /* the code's id, where the container has a user namespace */
#define STANDARD_HOME "/home/sandbox"
#define STANDARD_INIT_PATH "/.outseal-init"
#define STANDARD_TRUST_PATH "/.outseal-trust"
/* The last folder of PATH has a `python` for images that have only `python3`. It is a script and
 * not a link, so that Python and its virtual environments know the real program's place. */
#define STANDARD_FALLBACKS "/.outseal-bin"
#define STANDARD_PYTHON_PATH STANDARD_FALLBACKS "/python"
#define STANDARD_PYTHON_SCRIPT "#!/bin/sh\nexec python3 \"$@\"\n"

enum {
    STANDARD_FILE_COUNT = 5,
    STANDARD_FOLDER_COUNT = 5,
};

/* A generated file of /etc, which replaces the host's or the image's. */
struct standard_file {
    const char *name;
    char text[192];
};

/* Returns one of the STANDARD_FILE_COUNT files, which are sorted by name. */
struct standard_file standard_file(size_t index, uid_t user, gid_t group);
/* Returns /etc/passwd with another home folder, for a container that has no STANDARD_HOME. */
struct standard_file standard_passwd(uid_t user, gid_t group, const char *home);

/* The top-level folders that are mount points, sorted by name. */
extern const char *const standard_folders[STANDARD_FOLDER_COUNT];

/* Returns the text of sitecustomize.py, which Python runs as it starts in a container. */
const char *standard_sitecustomize(void);
#define STANDARD_PYTHON_STARTUP "/.outseal-python"
#define STANDARD_SITECUSTOMIZE_PATH STANDARD_PYTHON_STARTUP "/sitecustomize.py"

/* Returns the bytes of the init, which is a static program. */
const void *standard_init(size_t *size);
