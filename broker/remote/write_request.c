/* Sends the requests that make an entry, repeating them if the connection breaks, and implements
 * with them the operations that change a channel without a run. */
#include <string.h>
#include <sys/random.h>

#include "artifacts/receipt/json_values.h"
#include "broker/channel/put.h"
#include "broker/channel/ref.h"
#include "broker/core/idempotency.h"
#include "broker/remote/connection.h"
#include "broker/remote/upload_tar.h"

#define KEY_HEADER "Idempotency-Key: "

enum {
    MAX_TRIES = 10,
    RETRY_DELAY_MS = 1000,
    /* A try that breaks after this long was waiting, as for a busy channel, and is not counted. */
    LONG_TRY_MS = 5000,
};

void write_request_free(struct write_request *request)
{
    buffer_free(&request->target);
    json_decref(request->json);
    json_decref(request->refusal);
    if (request->tar)
        fclose(request->tar);
}

static int digest_body(const struct write_request *request, struct buffer *text,
                       struct digest *digest, struct error *err)
{
    if (request->tar)
        return fseek(request->tar, 0, SEEK_SET) < 0 || lseek(fileno(request->tar), 0, SEEK_SET) < 0
                   ? error_errno(err, errno, "cannot read the upload")
                   : digest_of_file(fileno(request->tar), digest, err);
    if (value_dump(request->json, JSON_COMPACT, text, err) < 0)
        return -1;
    *digest = digest_of(text->data, text->size);
    return 0;
}

int write_request_send(struct remote *remote, struct write_request *request, struct error *err)
{
    struct keyring keys;
    struct digest random;
    struct digest body;
    OWNED_BUFFER text = {0};
    /* The keys are loaded first, so that no entry is made whose receipt could not be checked. */
    if (buffer_check(&request->target, err) < 0 || remote_keys(remote, &keys, err) < 0 ||
        digest_body(request, &text, &body, err) < 0)
        return -1;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return error_errno(err, errno, "cannot get random bytes");
    char header[sizeof KEY_HEADER + 64];
    snprintf(header, sizeof header, KEY_HEADER "%s", digest_hex(&random).text);
    request->fingerprint =
        idempotency_fingerprint(header + strlen(KEY_HEADER), "POST", request->target.data, &body);

    /* Once the server may have taken the request, it can no longer be cancelled. */
    bool unsure = false;
    for (int tries = 1, short_tries = 0;; tries++) {
        uint64_t began = clock_ms();

        OWNED_CALL call = {.method = "POST",
                           .body = request->tar ? NULL : &text,
                           .upload = request->tar,
                           .waits = true};
        if (connection_call(remote, &call, request->target.data, header, err) == 0) {
            json_auto_t *made = http_answer_json(&call, JSON_ALLOW_NUL);
            snprintf(request->made.id, sizeof request->made.id, "%s", value_text(made, "id"));
            return entry_id_is_valid(request->made.id)
                       ? 0
                       : connection_distrust("its answer has no id", err);
        }
        json_decref(request->refusal);
        request->refusal = json_incref(call.refusal_json);
        /* A proxy in front of the server reports a broken connection as 502 or 504. */
        bool broke = call.fault == HTTP_FAULT_TRANSIENT || call.status == 502 || call.status == 504;
        /* After a connection has broken once, the server may be restarting. */
        bool transient = broke || err->kind == ERROR_BUSY ||
                         (tries > 1 && (call.status == 0 || call.status == 503));
        unsure |= broke;
        bool waited = broke && clock_ms() - began >= LONG_TRY_MS;
        short_tries = waited ? 0 : short_tries + 1;
        if (!transient || short_tries == MAX_TRIES)
            return unsure ? error_wrap(err, "the request may have been carried out, so look at "
                                            "'outseal log' before you repeat it")
                          : -1;
        int cancel_fd = request->cancel_fd && !unsure ? *request->cancel_fd : -1;
        if (io_await(cancel_fd, RETRY_DELAY_MS) || io_is_ready(cancel_fd))
            return io_cancelled(err);
    }
}

int write_request_confirm(struct remote *remote, const struct write_request *request,
                          struct entry *entry, struct error *err)
{
    OWNED_BUFFER text = {0};
    struct digest signed_for = {0};
    if (connection_fetch_entry(remote, request->made.id, entry, &text, err) < 0)
        return error_wrap(err, "the server reports that it made %s, which cannot be checked",
                          request->made.id);
    value_to_digest(json_object_get(entry->request, IDEMPOTENCY_FIELD), &signed_for);
    if (!digest_equal(&signed_for, &request->fingerprint))
        return connection_distrust("its receipt is for another request", err);
    return 0;
}

static int change_channel(const struct broker *broker, struct write_request *request,
                          const char *channel, const char *action, struct entry *entry,
                          struct error *err)
{
    connection_append(&request->target, "/v1/channels/", channel);
    buffer_printf(&request->target, "/%s", action);
    if (write_request_send(remote_of(broker), request, err) < 0 ||
        write_request_confirm(remote_of(broker), request, entry, err) < 0)
        return -1;
    return remote_prefetch_entry(broker, entry, err);
}

static void append_each(struct buffer *query, const char *key, const struct buffer *values)
{
    for (const char *value = NULL; values && (value = buffer_next_item(values, value));) {
        buffer_printf(query, "&%s", key);
        connection_append(query, "=", value[0] ? value : ".");
    }
}

int remote_put(const struct broker *broker, const char *channel, const struct buffer *paths,
               const struct put_options *options, struct entry *entry, struct error *err)
{
    OWNED_WRITE_REQUEST request = {0};
    OWNED_BUFFER items = {0};
    OWNED_BUFFER folders = {0};
    for (const char *path = NULL; (path = buffer_next_item(paths, path));) {
        char name[NAME_MAX + 1];
        struct stat status;
        put_name_of_copy(path, name);
        buffer_append_item(&items, name);
        buffer_append_item(&items, path);
        if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
            buffer_append_item(&folders, name);
    }
    OWNED_BUFFER action = {0};
    buffer_printf(&action, "files");
    size_t query = action.size;
    if (options->to)
        connection_append(&action, "&to=", options->to);
    append_each(&action, "label", options->labels);
    if (options->deletes && folders.size > 0) {
        buffer_printf(&action, "&delete=true%s", options->takes_all ? "&all=true" : "");
        append_each(&action, "within", &folders);
        append_each(&action, "exclude", options->excluded);
    }
    if (action.size > query)
        action.data[query] = '?';
    if (buffer_check(&folders, err) < 0 || buffer_check(&action, err) < 0 ||
        channel_check_name(channel, err) < 0 || put_check_options(options, err) < 0 ||
        upload_tar_pack(&items, options, &request.tar, err) < 0)
        return -1;
    return change_channel(broker, &request, channel, action.data, entry, err);
}

/* Sends a fork, a reset or a merge, each of which names one other entry. */
static int edit_with_ref(const struct broker *broker, enum entry_kind kind, const char *channel,
                         const char *ref, struct entry *entry, struct skipped *conflicts,
                         struct error *err)
{
    OWNED_ENTRY from = {0};
    if (channel_check_name(channel, err) < 0 || ref_resolve(broker, ref, &from, err) < 0)
        return -1;
    OWNED_WRITE_REQUEST request = {
        .json = json_pack("{ss}", kind == ENTRY_RESET ? "to" : "from", from.self.id)};
    if (change_channel(broker, &request, channel, entry_kind_name(kind), entry, err) == 0)
        return 0;
    const json_t *paths = conflicts ? json_object_get(request.refusal, "conflicts") : NULL;
    for (size_t i = 0; i < json_array_size(paths); i++)
        skipped_add(conflicts, value_text(json_array_get(paths, i), "path"),
                    value_text(json_array_get(paths, i), "reason"));
    return -1;
}

int remote_fork(const struct broker *broker, const char *ref, const char *channel,
                struct entry *entry, struct error *err)
{
    return edit_with_ref(broker, ENTRY_FORK, channel, ref, entry, NULL, err);
}

int remote_reset(const struct broker *broker, const char *channel, const char *ref,
                 struct entry *entry, struct error *err)
{
    return edit_with_ref(broker, ENTRY_RESET, channel, ref, entry, NULL, err);
}

int remote_merge(const struct broker *broker, const char *ref, const char *channel,
                 struct entry *entry, struct skipped *conflicts, struct error *err)
{
    return edit_with_ref(broker, ENTRY_MERGE, channel, ref, entry, conflicts, err);
}

int remote_drop(const struct broker *broker, const char *channel, const int *cancel_fd,
                struct entry *entry, struct error *err)
{
    OWNED_WRITE_REQUEST request = {.json = json_object(), .cancel_fd = cancel_fd};
    return channel_check_name(channel, err)
               ?: change_channel(broker, &request, channel, "drop", entry, err);
}

int remote_rename(const struct broker *broker, const char *old, const char *new,
                  const int *cancel_fd, struct entry *entry, struct error *err)
{
    if (channel_check_name(old, err) < 0 || channel_check_name(new, err) < 0)
        return -1;
    OWNED_WRITE_REQUEST request = {.json = json_pack("{ss}", "to", new), .cancel_fd = cancel_fd};
    return change_channel(broker, &request, old, "rename", entry, err);
}
