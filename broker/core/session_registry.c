#include "broker/core/session_registry.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/un.h>

#include "artifacts/receipt/json_values.h"
#include "base/os/defer_suspend.h"
#include "base/os/unix_listener.h"
#include "broker/core/caller_scope.h"

#define FOLDER "sessions"
#define SOCKET_ENDING ".socket"

enum {
    /* Raise this whenever a record or a message changes. A holder can outlive an upgrade. */
    PROTOCOL = 1,
};

struct socket_name {
    char text[sizeof(struct digest_text) + sizeof SOCKET_ENDING];
};

static struct digest_text name_of(const char *key)
{
    struct digest digest = digest_of_text(key);
    return digest_hex(&digest);
}

static struct socket_name socket_of(const char *name)
{
    struct socket_name socket;
    snprintf(socket.text, sizeof socket.text, "%.64s" SOCKET_ENDING, name);
    return socket;
}

/* Opens the folder with a lock, which keeps a record from being read while it is written. */
static int lock_folder(int parent, const char *name, int how)
{
    OWNED_FD folder = dir_open(parent, name);
    while (folder >= 0 && flock(folder, how) < 0)
        if (errno != EINTR)
            return -1;
    return fd_take(&folder);
}

static bool is_live(int file)
{
    struct flock probe = {.l_type = F_RDLCK};
    return fcntl(file, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

/* Returns the open record if its holder is alive, or -1. */
static int open_live(int folder, const char *name)
{
    OWNED_FD file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return file >= 0 && is_live(file) ? fd_take(&file) : -1;
}

static void remove_files(int folder, const char *name)
{
    unlinkat(folder, socket_of(name).text, 0);
    unlinkat(folder, name, 0);
}

/* Returns an array of the live records. With `sweeps`, the others are removed. */
static json_t *read_all(int folder, bool sweeps)
{
    json_t *records = json_array();
    OWNED_DIR_STREAM *stream = dir_stream(folder);
    for (const struct dirent *found; stream && (found = dir_next(stream));) {
        if (strchr(found->d_name, '.'))
            continue;
        OWNED_FD file = open_live(folder, found->d_name);
        if (file >= 0)
            value_push(&records, json_loadfd(file, 0, NULL) ?: json_object());
        else if (sweeps)
            remove_files(folder, found->d_name);
    }
    return records;
}

static int write_record(const struct session_claim *claim, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (value_dump(claim->record, JSON_COMPACT, &text, err) < 0)
        return -1;
    /* A record only ever grows, so the new text covers the old. */
    if (lseek(claim->file, 0, SEEK_SET) < 0 || io_write(claim->file, text.data, text.size) < 0)
        return error_errno(err, errno, "cannot record the session");
    return 0;
}

static int check_count(int folder, const char *caller, uint64_t most, struct error *err)
{
    json_auto_t *records = read_all(folder, true);
    uint64_t count = 0;
    for (size_t i = 0; i < json_array_size(records); i++)
        count += strcmp(value_text(json_array_get(records, i), "caller"), caller) == 0;
    if (!records)
        return error_memory(err);
    if (count < most)
        return 0;
    return error_set(err, ERROR_DENIED,
                     "this token's limit on sessions at once is %s; stop one with 'outseal session "
                     "stop', or have the operator raise grants.sessions.count in policy.json",
                     units_count(most).text);
}

int session_registry_claim(const struct broker *broker, const char *key, const char *end_id,
                           uint64_t most, struct session_claim *claim, struct error *err)
{
    DELAY_STOPS;
    struct caller_label caller = caller_label(broker->caller);
    claim->folder = dir_ensure(store_dir(broker->store), FOLDER, 0700);
    OWNED_FD folder = claim->folder < 0 ? -1 : lock_folder(claim->folder, ".", LOCK_EX);
    if (folder < 0)
        return error_errno(err, errno, "cannot open %s/" FOLDER, store_path(broker->store));
    if (check_count(folder, caller.text, most, err) < 0)
        return -1;
    claim->name = name_of(key);
    claim->record = json_pack("{si si ss ss}", "protocol", PROTOCOL, "pid", (int)getpid(), "caller",
                              caller.text, "end", end_id);
    claim->file = openat(folder, claim->name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (claim->file < 0 || fcntl(claim->file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_errno(err, errno, "cannot record the session");
    if (write_record(claim, err) < 0)
        return -1;
    int listener = unix_listener_open(folder, socket_of(claim->name.text).text, SOCK_SEQPACKET);
    return listener < 0 ? error_errno(err, errno, "cannot make the session's socket") : listener;
}

int session_registry_publish(struct session_claim *claim, json_t *description, struct error *err)
{
    DELAY_STOPS;
    OWNED_FD folder = lock_folder(claim->folder, ".", LOCK_EX);
    value_set(&claim->record, "session", json_incref(description));
    return folder < 0 ? error_errno(err, errno, "cannot record the session")
                      : write_record(claim, err);
}

void session_registry_withdraw(struct session_claim *claim)
{
    if (claim->file >= 0 && claim->folder >= 0)
        remove_files(claim->folder, claim->name.text);
    fd_close(&claim->folder);
    json_decref(TAKE(claim->record));
}

bool session_registry_has(const struct broker *broker, const char *channel)
{
    char path[sizeof FOLDER "/" + sizeof(struct digest_text)];
    snprintf(path, sizeof path, FOLDER "/%s", name_of(channel).text);
    OWNED_FD file = open_live(store_dir(broker->store), path);
    return file >= 0;
}

void live_session_free(struct live_session *session)
{
    if (session->name.text[0])
        fd_close(&session->file);
    json_decref(TAKE(session->record));
}

int session_registry_find(const struct broker *broker, const char *key, const char *id,
                          struct live_session *session, struct error *err)
{
    DELAY_STOPS;
    OWNED_FD folder = lock_folder(store_dir(broker->store), FOLDER, LOCK_SH);
    session->name = name_of(key);
    session->file = caller_sees_channel(broker, key) ? open_live(folder, session->name.text) : -1;
    session->record = session->file < 0 ? NULL : json_loadfd(session->file, 0, NULL);
    session->description = json_object_get(session->record, "session");
    session->id = value_text(session->description, "id");
    session->end_id = value_text(session->record, "end");
    if (id && strcmp(session->id, id) != 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "the session %s on '%s' has ended; begin another with 'outseal session "
                         "start %s'",
                         id, key, key);
    if (!session->description)
        return error_set(err, ERROR_NOT_FOUND,
                         "'%s' has no session; begin one with 'outseal session start %s'", key,
                         key);
    if (value_number(session->record, "protocol") != PROTOCOL)
        return error_set(err, ERROR_REFUSED,
                         "the session on '%s' is held by another version of Outseal; end it with "
                         "'kill %s'",
                         key, units_count(value_number(session->record, "pid")).text);
    return 0;
}

int session_registry_connect(const struct broker *broker, const struct live_session *session,
                             struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path,
             "/proc/self/fd/%d/" FOLDER "/%.64s" SOCKET_ENDING, store_dir(broker->store),
             session->name.text);
    OWNED_FD connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection >= 0 && connect(connection, (struct sockaddr *)&address, sizeof address) == 0)
        return fd_take(&connection);
    if (errno == ECONNREFUSED || errno == ENOENT)
        return error_set(err, ERROR_CONFLICT, "the session %s is ending; try again", session->id);
    return error_errno(err, errno, "cannot reach the session %s", session->id);
}

bool session_registry_has_ended(const struct live_session *session)
{
    return !is_live(session->file);
}

int session_registry_list(const struct broker *broker, json_t **descriptions, struct error *err)
{
    DELAY_STOPS;
    OWNED_FD folder = lock_folder(store_dir(broker->store), FOLDER, LOCK_SH);
    json_auto_t *records = read_all(folder, false);
    *descriptions = records ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *description = json_object_get(json_array_get(records, i), "session");
        const char *channel = value_text(description, "channel");
        size_t place = 0;
        while (place < json_array_size(*descriptions) &&
               strcmp(value_text(json_array_get(*descriptions, place), "channel"), channel) < 0)
            place++;
        if (channel[0] && caller_sees_channel(broker, channel) &&
            json_array_insert(*descriptions, place, description) < 0)
            return error_memory(err);
    }
    return *descriptions ? 0 : error_memory(err);
}

void session_registry_sweep(const struct broker *broker)
{
    OWNED_FD folder = dir_open(store_dir(broker->store), FOLDER);
    if (folder < 0)
        return;
    DELAY_STOPS;
    if (flock(folder, LOCK_EX | LOCK_NB) == 0)
        json_decref(read_all(folder, true));
}
