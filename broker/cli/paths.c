#include "broker/cli/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/env_var.h"
#include "base/home.h"
#include "base/io.h"
#include "base/units.h"

#define UNIX_PREFIX "unix:"
#define LARGEST_PIPED_FILE (4 * MIB)

int paths_expand(struct buffer *to, const char *value, struct error *err)
{
    int prefix = strncmp(value, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0 ? strlen(UNIX_PREFIX) : 0;
    buffer_printf(to, "%.*s", prefix, value);
    return home_expand(to, value + prefix, err);
}

static bool takes(const struct flag *flag, const char *placeholder)
{
    return flag->value && strcmp(flag->value, placeholder) == 0;
}

static bool takes_path(const struct flag *flag)
{
    return takes(flag, "DIR") || takes(flag, "FILE") || takes(flag, "PATH") || takes(flag, "PEM") ||
           takes(flag, "ADDRESS");
}

static bool takes_small_file(const struct flag *flag)
{
    return takes(flag, "PEM") || (takes(flag, "FILE") && strcmp(flag->name, "bundle") != 0);
}

/* The copy's descriptor stays open for as long as the process lives. */
static int append_copy_of_pipe(struct buffer *to, const char *path, struct error *err)
{
    OWNED_BUFFER content = {0};
    if (io_read_file(AT_FDCWD, path, LARGEST_PIPED_FILE, &content, err) < 0)
        return -1;
    int copy = io_memory_file(content.data, content.size);
    if (copy < 0)
        return error_errno(err, errno, "cannot keep a copy of %s", path);
    buffer_printf(to, "%s", io_fd_path(copy).text);
    return buffer_check(to, err);
}

int paths_append_value(struct buffer *to, const struct flag *flag, const char *value,
                       struct error *err)
{
    OWNED_BUFFER path = {0};
    if (takes_path(flag)) {
        if (paths_expand(&path, value, err) < 0)
            return -1;
        value = buffer_text(&path);
    }
    struct stat status;
    if (takes_small_file(flag) && stat(value, &status) == 0 && S_ISFIFO(status.st_mode))
        return append_copy_of_pipe(to, value, err);
    buffer_printf(to, "%s", value);
    return buffer_check(to, err);
}

int paths_expand_variables(struct error *err)
{
    static const char *const names[] = {
        "OUTSEAL_STORE", "OUTSEAL_KEY",   "OUTSEAL_URL",  "XDG_DATA_HOME",  "XDG_CONFIG_HOME",
        "DOCKER_CONFIG", "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "TMPDIR",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        OWNED_BUFFER expanded = {0};
        const char *value = env_var_get(names[i]);
        if (!value || !strchr(value, '~'))
            continue;
        if (paths_expand(&expanded, value, err) < 0)
            return error_wrap(err, "%s", names[i]);
        if (setenv(names[i], expanded.data, true) < 0)
            return error_memory(err);
    }
    return 0;
}
