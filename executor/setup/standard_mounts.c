#include "executor/setup/standard_mounts.h"

#include <stdio.h>

#include "base/embed.h"

EMBED_FILE(init_program, EMBEDDED_PROGRAM);
EMBED_FILE(sitecustomize, SITECUSTOMIZE_PATH);

const char *standard_sitecustomize(void)
{
    return sitecustomize;
}

const void *standard_init(size_t *size)
{
    *size = (size_t)(init_program_end - init_program);
    return init_program;
}

struct standard_file standard_passwd(uid_t user, gid_t group, const char *home)
{
    struct standard_file file = {.name = "passwd"};
    snprintf(file.text, sizeof file.text,
             "root:x:0:0:root:/:/bin/sh\n"
             "sandbox:x:%u:%u:Sandbox:%s:/bin/sh\n"
             "nobody:x:65534:65534:nobody:/:/bin/sh\n",
             user, group, home);
    return file;
}

struct standard_file standard_file(size_t index, uid_t user, gid_t group)
{
    struct standard_file files[STANDARD_FILE_COUNT] = {
        {.name = "group"},
        {.name = "hosts", .text = "127.0.0.1 localhost " STANDARD_HOSTNAME "\n::1 localhost\n"},
        {.name = "nsswitch.conf", .text = "passwd: files\ngroup: files\nhosts: files dns\n"},
        standard_passwd(user, group, STANDARD_HOME),
        {.name = "resolv.conf", .text = "nameserver 127.0.0.1\n"}, /* The init answers there. */
    };
    snprintf(files[0].text, sizeof files[0].text, "root:x:0:\nsandbox:x:%u:\nnogroup:x:65534:\n",
             group);
    return files[index];
}

const char *const standard_folders[STANDARD_FOLDER_COUNT] = {"dev", "inbox", "outbox", "proc",
                                                             "tmp"};
