#include "net/registry/login.h"

#include <fcntl.h>
#include <jansson.h>
#include <openssl/evp.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>

#include "base/env_var.h"
#include "base/io.h"
#include "base/json_text.h"
#include "base/os/child.h"
#include "base/text.h"
#include "base/units.h"

#define HUB "docker.io"
#define HUB_KEY "https://index.docker.io/v1/" /* This is the name that `docker login` uses. */

void login_free(struct login *login)
{
    buffer_free(&login->basic);
    buffer_free(&login->identity_token);
    buffer_free(&login->bearer);
    buffer_free(&login->helper_error);
}

bool login_is_set(const struct login *login)
{
    return login->basic.size > 0 || login->identity_token.size > 0 || login->bearer.size > 0;
}

bool login_is_word(const char *text)
{
    while (*text > ' ' && *text < 0x7f)
        text++;
    return !*text;
}

/* A key may be a host, or a URL on it. */
static const json_t *find_entry(json_t *entries, const char *registry)
{
    const char *key;
    const json_t *entry;
    if (json_object_get(entries, registry))
        return json_object_get(entries, registry);
    json_object_foreach (entries, key, entry) {
        const char *host = strstr(key, "://") ? strstr(key, "://") + 3 : key;
        if (strncasecmp(host, "index." HUB, strlen("index." HUB)) == 0)
            host += strlen("index.");
        if (strcspn(host, "/") == strlen(registry) &&
            strncasecmp(host, registry, strlen(registry)) == 0)
            return entry;
    }
    return NULL;
}

static void set_password(struct login *login, const char *user, const char *password)
{
    OWNED_BUFFER plain = {0};
    buffer_printf(&plain, "%s:%s", user, password);
    buffer_truncate(&login->basic, 0);
    uint8_t *to = plain.failed ? NULL : buffer_extend(&login->basic, (plain.size + 2) / 3 * 4);
    if (to)
        EVP_EncodeBlock(to, (const uint8_t *)plain.data, (int)plain.size);
    login->basic.failed |= plain.failed;
}

/* Runs a credential helper. Returns its wait status, or -1 with errno set. */
static int run_helper(const char *program, int input, int answer)
{
    posix_spawn_file_actions_t files;
    if ((errno = posix_spawn_file_actions_init(&files)) != 0)
        return -1;
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, answer, STDOUT_FILENO);
    pid_t child;
    int status = -1;
    const char *argv[] = {program, "get", NULL};
    int failure = posix_spawnp(&child, program, &files, NULL, (char **)argv, environ);
    posix_spawn_file_actions_destroy(&files);
    if (!failure)
        child_wait(child, &status);
    errno = failure;
    return status;
}

static void ask_helper(const char *helper, const char *registry, struct login *login)
{
    char program[NAME_MAX];
    snprintf(program, sizeof program, "docker-credential-%s", helper);
    const char *server = strcmp(registry, HUB) == 0 ? HUB_KEY : registry;
    OWNED_FD input = io_memory_file(server, strlen(server));
    OWNED_FD answer = io_memory_file("", 0);
    errno = EINVAL;
    int status =
        input < 0 || answer < 0 || strchr(helper, '/') ? -1 : run_helper(program, input, answer);
    if (status != 0) {
        buffer_printf(&login->helper_error, "%s %s%s", program,
                      status < 0 ? "cannot be run: " : "has no login for it",
                      status < 0 ? strerror(errno) : "");
        return;
    }
    json_auto_t *found = lseek(answer, 0, SEEK_SET) == 0 ? json_loadfd(answer, 0, NULL) : NULL;
    if (strcmp(value_text(found, "Username"), "<token>") == 0)
        buffer_printf(&login->identity_token, "%s", value_text(found, "Secret"));
    else if (value_text(found, "Secret")[0])
        set_password(login, value_text(found, "Username"), value_text(found, "Secret"));
}

static void read_entry(const json_t *entry, struct login *login)
{
    for (const char *at = value_text(entry, "auth"); *at; at++)
        /* The `base64` command wraps its lines. */
        buffer_append(&login->basic, at, !strchr(" \r\n", *at));
    if (login->basic.size == 0 && value_text(entry, "username")[0])
        set_password(login, value_text(entry, "username"), value_text(entry, "password"));
    buffer_printf(&login->identity_token, "%s", value_text(entry, "identitytoken"));
    buffer_printf(&login->bearer, "%s", value_text(entry, "registrytoken"));
}

static int load(const char *path, json_t **config, struct error *err)
{
    OWNED_BUFFER text = {0};
    json_error_t problem;
    if (io_read_file(AT_FDCWD, path, 16 * MIB, &text, err) < 0)
        return err->code == ENOENT || err->code == ENOTDIR ? 0 : -1;
    if (text_require_utf8(&text, err) < 0)
        return error_wrap(err, "%s", path);
    const char *start = buffer_text(&text) + strspn(buffer_text(&text), " \t\r\n");
    if (*start && !(*config = json_loadb(text.data, text.size, 0, &problem)))
        return error_set(err, ERROR_INVALID, "%s is not JSON at line %d; mend it, or remove it",
                         path, problem.line);
    return 0;
}

/* `where` names the configuration in a message. */
static int read_login(const json_t *config, const char *where, const char *registry,
                      struct login *login, struct error *err)
{
    const char *helper =
        json_string_value(find_entry(json_object_get(config, "credHelpers"), registry))
            ?: value_text(config, "credsStore");
    if (helper[0])
        ask_helper(helper, registry, login);
    if (!login_is_set(login))
        read_entry(find_entry(json_object_get(config, "auths"), registry), login);
    if (login->basic.failed || login->identity_token.failed || login->bearer.failed)
        return error_memory(err);
    if (!login_is_word(buffer_text(&login->basic)) || !login_is_word(buffer_text(&login->bearer)))
        return error_set(err, ERROR_INVALID, "the login for %s in %s is malformed; log in again",
                         registry, where);
    return 0;
}

static int find_in_variable(const char *registry, struct login *login, struct error *err)
{
    const char *text = env_var_get(LOGIN_VARIABLE);
    json_auto_t *config = text ? json_loads(text, 0, NULL) : NULL;
    if (text && !config)
        return error_set(err, ERROR_INVALID, LOGIN_VARIABLE " is not JSON; mend it, or unset it");
    if (read_login(config, LOGIN_VARIABLE, registry, login, err) < 0)
        return -1;
    login->from_variable = login_is_set(login);
    return 0;
}

int login_find(const char *registry, struct login *login, struct error *err)
{
    OWNED_BUFFER path = {0};
    json_auto_t *config = NULL;
    const char *folder = env_var_get("DOCKER_CONFIG");
    if (find_in_variable(registry, login, err) < 0)
        return -1;
    if (login->from_variable || (!folder && !env_var_get("HOME")))
        return 0;
    buffer_free(&login->helper_error);
    buffer_printf(&path, "%s%s/config.json", folder ?: getenv("HOME"), folder ? "" : "/.docker");
    if (buffer_check(&path, err) < 0 || load(path.data, &config, err) < 0)
        return -1;
    return read_login(config, path.data, registry, login, err);
}
