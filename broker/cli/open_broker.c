#include "broker/cli/open_broker.h"

#include <fcntl.h>

#include "base/env_var.h"
#include "base/home.h"
#include "broker/cli/output.h"
#include "broker/cli/paths.h"
#include "broker/remote/remote.h"

/* When a command says that it made a store. */
enum notice {
    NOTICE_AT_END,
    NOTICE_WHEN_READY, /* for a command that goes on running */
    NOTICE_IN_SUMMARY, /* of the command's entry, unless --json replaces that */
    NOTICE_NEVER,      /* for a command whose store is only scratch space */
};

/* Every other command fails without a store, since a mistyped path would pass for an empty one. */
static const struct maker {
    const struct command *command;
    enum notice notice;
} makers[] = {
    {.command = &command_run, .notice = NOTICE_IN_SUMMARY},
    {.command = &command_put, .notice = NOTICE_IN_SUMMARY},
    {.command = &command_serve, .notice = NOTICE_WHEN_READY},
    {.command = &command_mcp, .notice = NOTICE_WHEN_READY},
    {.command = &command_worker, .notice = NOTICE_NEVER},
    {.command = &command_import},
    {.command = &command_image_pull},
    {.command = &command_image_import},
    {.command = &command_key_show},
    {.command = &command_key_trust},
    {.command = &command_token_create},
    {.command = &command_doctor},
    {.command = &command_drill},
};

static const struct maker *find_maker(const struct command *command)
{
    for (size_t i = 0; i < COUNT_OF(makers); i++)
        if (makers[i].command == command)
            return &makers[i];
    return NULL;
}

static void print_notice(const struct broker *broker)
{
    output_line(stderr, "outseal: made a new store at %s", store_path(broker->store));
}

static int open_local(struct broker *broker, const struct arguments *arguments,
                      const struct keyring *given, struct error *err)
{
    OWNED_BUFFER path = {0};
    const struct maker *maker = find_maker(arguments->command);
    broker->must_exist = !maker;
    if ((arguments->store && home_expand(&path, arguments->store, err) < 0) ||
        broker_open(broker, arguments->store ? buffer_text(&path) : NULL, given, err) < 0)
        return -1;
    if (maker && maker->notice == NOTICE_WHEN_READY && store_is_new(broker->store))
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
    static struct buffer expanded; /* the remote borrows it for the life of the process */
    if (paths_expand(&expanded, address, err) < 0)
        return -1;
    struct remote_settings settings = {.address = buffer_text(&expanded),
                                       .token = env_var_get("OUTSEAL_TOKEN"),
                                       .keys = keyring_of(keys),
                                       .on_pin = on_pin};
    return remote_open(broker, &settings, err);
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

void opening_finish(const struct broker *broker, const struct arguments *arguments,
                    struct error *failure)
{
    const struct maker *maker = find_maker(arguments->command);
    if (!maker || maker->notice == NOTICE_NEVER || !broker->store || !store_is_new(broker->store))
        return;
    if (failure)
        error_record_cure(failure, "a new store was made at %s", store_path(broker->store));
    else if (!arguments_has(arguments, "quiet") &&
             (maker->notice == NOTICE_AT_END || arguments_has(arguments, "json")))
        print_notice(broker);
}
