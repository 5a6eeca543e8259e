#include "broker/cli/opening.h"

#include <fcntl.h>

#include "base/variable.h"
#include "broker/cli/output.h"
#include "broker/remote/remote.h"

static void on_pin(const char *id, const char *path)
{
    output_line(stderr, "outseal: first use of this server; its key %s is now pinned in %s", id,
                path);
}

static int open_remote(struct broker *broker, const struct arguments *arguments,
                       const char *address, struct buffer *keys, struct error *err)
{
    if (arguments->store)
        return error_set(err, ERROR_INVALID, "--store and --remote name two places; keep one");
    if (arguments->command->remote != REMOTE_WORKS)
        return error_set(err, ERROR_INVALID,
                         "'%s' does not work through a server; run it on the server's host, or %s",
                         arguments->command->name,
                         arguments->remote ? "leave out --remote"
                                           : "give --store to pass over $OUTSEAL_URL");
    const char *named = variable_get("OUTSEAL_KEY");
    if (keys->size == 0 && named && public_keys_load(AT_FDCWD, named, keys, err) < 0)
        return error_wrap(err, "OUTSEAL_KEY");
    struct remote_settings settings = {.address = address,
                                       .token = variable_get("OUTSEAL_TOKEN"),
                                       .keys = keyring_of(keys),
                                       .on_pin = on_pin};
    return remote_open(broker, &settings, err);
}

int opening_open(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER keys = {0};
    bool local = arguments->store || arguments->command->remote == REMOTE_IGNORED;
    const char *address = arguments->remote ?: local ? NULL : variable_get("OUTSEAL_URL");
    if (arguments_keys(arguments, &keys, err) < 0)
        return -1;
    if (address)
        return open_remote(broker, arguments, address, &keys, err);
    if (arguments->keys.size > 0 && !arguments->command->opens_store_itself)
        return error_set(err, ERROR_INVALID,
                         "here --key pins a server's key; add --remote, or leave it out");
    struct keyring given = keyring_of(&keys);
    broker->must_exist = arguments->command->needs_store;
    return broker_open(broker, arguments->store, &given, err);
}
