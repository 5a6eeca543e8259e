/* Finds the keys that a server's receipts must be signed with. If the user gives none, the keys
 * that the server has on first use are pinned in the user's configuration folder. */
#include <fcntl.h>
#include <string.h>

#include "artifacts/receipt/checkpoint.h"
#include "artifacts/receipt/json_values.h"
#include "base/env_var.h"
#include "base/os/atomic_file.h"
#include "broker/admin/keys.h"
#include "broker/remote/connection.h"

/* Fetches the key that the server claims to have. With `all`, its retired keys follow. */
static int fetch_keys(struct remote *remote, bool all, json_t **answer, struct buffer *keys,
                      struct error *err)
{
    if (connection_get_json(remote, "/v1/key", answer, err) < 0)
        return -1;
    const char *text = value_text(*answer, all ? "all" : "pem");
    OWNED_FD file = io_memory_file(text, strlen(text));
    if (public_keys_load(AT_FDCWD, io_fd_path(file).text, keys, err) < 0)
        return connection_distrust("what it gives as its key is none", err);
    return 0;
}

static int find_folder(struct buffer *path, struct error *err)
{
    const char *config = env_var_get("XDG_CONFIG_HOME");
    if (config && config[0] == '/')
        buffer_printf(path, "%s/outseal/servers", config);
    else if (env_var_get("HOME"))
        buffer_printf(path, "%s/.config/outseal/servers", env_var_get("HOME"));
    else
        return error_set(err, ERROR_INVALID, "there is no home folder to keep it in");
    return buffer_check(path, err);
}

static int pin_first_seen(struct remote *remote, struct error *err)
{
    json_auto_t *answer = NULL;
    OWNED_BUFFER keys = {0};
    OWNED_BUFFER pem = {0};
    OWNED_BUFFER folder = {0};
    OWNED_ATOMIC_FILE file = ATOMIC_FILE_NONE;
    if (fetch_keys(remote, true, &answer, &keys, err) < 0)
        return -1;
    BUFFER_EACH (const struct public_key, key, &keys)
        public_key_pem(key, &pem);
    if (buffer_check(&pem, err) < 0 || find_folder(&folder, err) < 0 ||
        dir_make_path(folder.data, 0700, err) < 0 ||
        atomic_file_open(&file, remote->pin_path.data, err) < 0 ||
        sink_write((struct sink[]){sink_to_fd(&file.file)}, pem.data, pem.size, err) < 0 ||
        atomic_file_publish(&file, err) < 0)
        return error_advise(err, "give the server's key with --key PEM");
    return 0;
}

static int load_pins(struct remote *remote, struct error *err)
{
    OWNED_MEMORY char *socket = remote->socket ? realpath(remote->socket, NULL) : NULL;
    struct digest name = digest_of_text(socket ?: remote->socket ?: remote->base.data);
    if (find_folder(&remote->pin_path, err) < 0)
        return error_advise(err, "give the server's key with --key PEM");
    buffer_printf(&remote->pin_path, "/%.32s.pem", digest_hex(&name).text);
    bool first = access(buffer_text(&remote->pin_path), F_OK) < 0;
    if (buffer_check(&remote->pin_path, err) < 0 || (first && pin_first_seen(remote, err) < 0) ||
        public_keys_load(AT_FDCWD, remote->pin_path.data, &remote->keys, err) < 0)
        return -1;
    if (first)
        remote->settings.on_pin(public_key_id(keyring_of(&remote->keys).keys).text,
                                remote->pin_path.data);
    return 0;
}

int remote_keys(struct remote *remote, struct keyring *keys, struct error *err)
{
    if (remote->keys.size == 0 && load_pins(remote, err) < 0)
        return -1;
    if (!remote->keys_checked) {
        key_evidence_free(&remote->evidence);
        if (retired_keys_load(remote, err) < 0)
            return -1;
        remote->keys_checked = true;
    }
    *keys = keyring_of(&remote->keys);
    return 0;
}

const char *connection_key_source(const struct remote *remote)
{
    return remote->pin_path.data ?: "--key or $OUTSEAL_KEY";
}

int connection_advise_on_keys(const struct remote *remote, struct error *err)
{
    OWNED_BUFFER cure = {0};
    buffer_printf(&cure, "if the server's operator confirms that key, add it to %s",
                  remote->pin_path.data ?: "those of --key");
    keyring_advise(err, buffer_text(&cure));
    return -1;
}

int remote_public_key(const struct broker *broker, bool all, json_t **own, struct buffer *pem,
                      struct error *err)
{
    struct remote *remote = remote_of(broker);
    struct keyring pins;
    json_auto_t *answer = NULL;
    OWNED_BUFFER keys = {0};
    if (remote_keys(remote, &pins, err) < 0 || fetch_keys(remote, all, &answer, &keys, err) < 0)
        return -1;
    BUFFER_EACH (const struct public_key, key, &keys) {
        struct key_id id = public_key_id(key);
        if (!keyring_has(&pins, key)) {
            keyring_refuse(&id, err);
            return connection_advise_on_keys(remote, err);
        }
        public_key_pem(key, pem);
    }
    char origin[ORIGIN_DIGITS + 1];
    if (sscanf(value_text(answer, "verifier"), CHECKPOINT_NAME_PREFIX "%32[0-9a-f]", origin) != 1)
        return connection_distrust("its key names no log", err);
    struct key_id current = public_key_id(keyring_of(&keys).keys);
    if (retired_keys_check_current(remote, &current, origin, err) < 0)
        return -1;
    *own = keys_describe_log_key(keyring_of(&keys).keys, origin);
    return *own ? buffer_check(pem, err) : error_memory(err);
}
