/* Requests that make an entry: sending one, and put, fork and reset. */
#include <string.h>
#include <sys/random.h>

#include "artifacts/receipt/signed_json.h"
#include "broker/channel/edit.h"
#include "broker/channel/ref.h"
#include "broker/core/idempotency.h"
#include "broker/remote/connection.h"
#include "broker/remote/upload_tar.h"
#include <poll.h>

#define KEY_HEADER "Idempotency-Key: "

enum {
    MOST_TRIES = 10,
    REST_MS = 1000,
    /* A try that breaks after so long was waiting, as for a busy channel, and is not counted. */
    LONG_TRY_MS = 5000,
};

void form_free(struct write_request *form)
{
    buffer_free(&form->target);
    json_decref(form->json);
    if (form->tar)
        fclose(form->tar);
}

static int digest_body(const struct write_request *form, struct buffer *text, struct digest *digest,
                       struct error *err)
{
    if (form->tar)
        return fseek(form->tar, 0, SEEK_SET) < 0 || lseek(fileno(form->tar), 0, SEEK_SET) < 0
                   ? error_errno(err, errno, "cannot read the upload")
                   : digest_of_file(fileno(form->tar), digest, err);
    if (value_dump(form->json, JSON_COMPACT, text, err) < 0)
        return -1;
    *digest = digest_of(text->data, text->size);
    return 0;
}

int form_send(struct remote *remote, struct write_request *form, struct error *err)
{
    struct keyring keys;
    struct digest random;
    struct digest body;
    OWNED_BUFFER text = {0};
    /* The keys first, so that nothing is made whose receipt could not then be checked. */
    if (buffer_check(&form->target, err) < 0 || remote_keys(remote, &keys, err) < 0 ||
        digest_body(form, &text, &body, err) < 0)
        return -1;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return error_errno(err, errno, "cannot get random bytes");
    char header[sizeof KEY_HEADER + 64];
    snprintf(header, sizeof header, KEY_HEADER "%s", digest_hex(&random).text);
    form->fingerprint =
        idempotency_fingerprint(header + strlen(KEY_HEADER), "POST", form->target.data, &body);

    bool unsure = false; /* whether it has been taken, so that it must be seen through */
    for (int tries = 1, short_tries = 0;; tries++) {
        uint64_t began = clock_ms();
        OWNED_BUFFER answer = {0};
        OWNED_CALL call = {"POST", .body = form->tar ? NULL : &text, .upload = form->tar,
                           .waits = true, .to = http_keep_in(&answer)};
        if (connection_call(remote, &call, form->target.data, header, err) == 0) {
            json_auto_t *made = json_loads(buffer_text(&answer), JSON_ALLOW_NUL, NULL);
            snprintf(form->made.id, sizeof form->made.id, "%s", value_text(made, "id"));
            return entry_id_is_valid(form->made.id) ? 0
                                                    : connection_lied("its answer has no id", err);
        }
        /* A proxy in front of the server reports a broken connection as 502 or 504. */
        bool broke = call.fault == HTTP_FAULT_PASSING || call.status == 502 || call.status == 504;
        /* Having broken off once, the server may be on its way back. */
        bool passing = broke || err->kind == ERROR_BUSY ||
                       (tries > 1 && (call.status == 0 || call.status == 503));
        unsure |= broke;
        bool waited = broke && clock_ms() - began >= LONG_TRY_MS;
        short_tries = waited ? 0 : short_tries + 1;
        if (!passing || short_tries == MOST_TRIES)
            return unsure ? error_wrap(err, "the request may have been carried out, so look at "
                                            "'outseal log' before you repeat it")
                          : -1;
        struct pollfd cancel = {form->cancel_fd && !unsure ? *form->cancel_fd : -1,
                                .events = POLLIN};
        if (poll(&cancel, 1, REST_MS) > 0 || io_is_ready(cancel.fd))
            return io_cancelled(err);
    }
}

int form_confirm(struct remote *remote, const struct write_request *form, struct entry *entry,
                 struct error *err)
{
    OWNED_BUFFER text = {0};
    struct digest signed_for = {0};
    if (connection_fetch_entry(remote, form->made.id, entry, &text, err) < 0)
        return error_wrap(err, "the server reports that it made %s, which cannot be checked",
                          form->made.id);
    value_to_digest(json_object_get(entry->request, IDEMPOTENCY_FIELD), &signed_for);
    if (!digest_equal(&signed_for, &form->fingerprint))
        return connection_lied("its receipt is for another request", err);
    return 0;
}

static int carry_out(const struct broker *broker, struct write_request *form, const char *channel,
                     const char *action, struct entry *entry, struct error *err)
{
    connection_append(&form->target, "/v1/channels/", channel);
    buffer_printf(&form->target, "/%s", action);
    if (form_send(remote_of(broker), form, err) < 0 ||
        form_confirm(remote_of(broker), form, entry, err) < 0)
        return -1;
    return remote_bring_entry(broker, entry, err);
}

int remote_put(const struct broker *broker, const char *channel, const struct buffer *paths,
               bool takes_all, struct entry *entry, struct error *err)
{
    OWNED_WRITE_REQUEST form = {0};
    OWNED_BUFFER items = {0};
    for (const char *path = NULL; (path = buffer_next_item(paths, path));) {
        char name[NAME_MAX + 1];
        edit_name_of_copy(path, name);
        buffer_append_item(&items, name);
        buffer_append_item(&items, path);
    }
    if (channel_check_name(channel, err) < 0 ||
        upload_tar_pack(&items, takes_all, &form.tar, err) < 0)
        return -1;
    return carry_out(broker, &form, channel, "files", entry, err);
}

static int point_channel(const struct broker *broker, enum entry_kind kind, const char *channel,
                         const char *ref, struct entry *entry, struct error *err)
{
    OWNED_ENTRY from = {0};
    if (channel_check_name(channel, err) < 0 || ref_resolve(broker, ref, &from, err) < 0)
        return -1;
    OWNED_WRITE_REQUEST form = {
        .json = json_pack("{ss}", kind == ENTRY_FORK ? "from" : "to", from.self.id)};
    return carry_out(broker, &form, channel, entry_kind_name(kind), entry, err);
}

int remote_fork(const struct broker *broker, const char *ref, const char *channel,
                struct entry *entry, struct error *err)
{
    return point_channel(broker, ENTRY_FORK, channel, ref, entry, err);
}

int remote_reset(const struct broker *broker, const char *channel, const char *ref,
                 struct entry *entry, struct error *err)
{
    return point_channel(broker, ENTRY_RESET, channel, ref, entry, err);
}
