#include "broker/cli/open_broker.h"

#include <fcntl.h>

#include "base/env_var.h"
#include "base/home.h"
#include "broker/backend/backend.h"
#include "broker/cli/output.h"
#include "broker/cli/paths.h"

static void print_notice(const struct broker *broker)
{
    output_line(stderr, "outseal: made a new store at %s", store_path(broker->store));
}

static int open_local(struct broker *broker, const struct arguments *arguments,
                      const struct keyring *given, struct error *err)
{
    OWNED_BUFFER path = {0};
    enum new_store_rule rule = arguments->command->new_store;

    if ((arguments->store && home_expand(&path, arguments->store, err) < 0) ||
        backend_open_local(broker, arguments->store ? buffer_text(&path) : NULL,
                           rule != NEW_STORE_REFUSED, given, err) < 0)
        return -1;
    if (rule == NEW_STORE_TOLD_WHEN_READY && store_is_new(broker->store))
        broker->on_ready = print_notice;
    return 0;
}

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
    const char *named = env_var_get("OUTSEAL_KEY");
    if (keys->size == 0 && named && public_keys_load(AT_FDCWD, named, keys, err) < 0)
        return error_wrap(err, "OUTSEAL_KEY");
    /* The remote backend borrows this text for the life of the process. */
    static struct buffer expanded;
    if (paths_expand(&expanded, address, err) < 0)
        return -1;
    struct remote_settings settings = {.address = buffer_text(&expanded),
                                       .token = env_var_get("OUTSEAL_TOKEN"),
                                       .keys = keyring_of(keys),
                                       .on_pin = on_pin};
    return backend_open_remote(broker, &settings, err);
}

int open_broker(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_BUFFER keys = {0};
    bool local = arguments->store || arguments->command->remote == REMOTE_IGNORED;
    const char *address = arguments->remote ?: local ? NULL : env_var_get("OUTSEAL_URL");
    if (arguments_keys(arguments, &keys, err) < 0)
        return -1;
    if (address)
        return open_remote(broker, arguments, address, &keys, err);
    if (arguments->keys.size > 0 && !arguments->command->opens_store_itself)
        return error_set(err, ERROR_INVALID,
                         "here --key pins a server's key; add --remote, or leave it out");
    struct keyring given = keyring_of(&keys);
    return open_local(broker, arguments, &given, err);
}

void open_broker_report_new_store(const struct broker *broker, const struct arguments *arguments,
                                  struct error *failure)
{
    enum new_store_rule rule = arguments->command->new_store;
    if (rule == NEW_STORE_REFUSED || rule == NEW_STORE_SILENT || !broker->store ||
        !store_is_new(broker->store))
        return;
    /* The notice goes first, because an error may end with a command for the user to copy. */
    if (failure)
        error_record_context(failure, "a new store was made at %s, and then this failed",
                             store_path(broker->store));
    else if (!arguments_has(arguments, "quiet") &&
             (rule == NEW_STORE_TOLD_AT_END || arguments_has(arguments, "json")))
        print_notice(broker);
}
