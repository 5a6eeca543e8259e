/* Opens a connection, resolves REFs to signed entries, and fetches and checks their content. */
#include <inttypes.h>
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "artifacts/receipt/state_tree.h"
#include "broker/channel/ref.h"
#include "broker/remote/connection.h"
#include "broker/report/report.h"
#include "broker/view/retrieve.h"

static int open_receipt(struct remote *remote, const struct buffer *text, struct entry *entry,
                        struct error *err)
{
    OWNED_RECEIPT receipt = {0};
    struct keyring keys;
    if (remote_keys(remote, &keys, err) < 0)
        return -1;
    if (receipt_parse(text, &receipt, err) == 0 && receipt_open(&receipt, &keys, entry, err) == 0 &&
        retired_keys_check_entry(remote, entry, err) == 0)
        return 0;
    connection_advise_on_keys(remote, err);
    return error_wrap(err, "the server's receipt");
}

static bool has_name(const struct entry *entry, const char *name)
{
    if (ref_is_digest(name))
        return strlen(name) >= strlen(REF_DIGEST_PREFIX) + DIGEST_LEAST_DIGITS &&
               strncasecmp(digest_name(&entry->self.digest).text, name, strlen(name)) == 0;
    return (entry->advanced && entry->kind != ENTRY_DROP && strcmp(entry->channel, name) == 0) ||
           ref_begins_id(name, entry->self.id);
}

int connection_fetch_entry(struct remote *remote, const char *name, struct entry *entry,
                           struct buffer *text, struct error *err)
{
    OWNED_BUFFER target = {0};
    OWNED_CALL call = {.method = "GET", .to = http_answer_sink(text)};
    connection_append(&target, "/v1/runs/", name);
    buffer_printf(&target, "/receipt");
    if (buffer_check(&target, err) < 0 ||
        connection_call(remote, &call, target.data, NULL, err) < 0 ||
        open_receipt(remote, text, entry, err) < 0)
        return -1;
    return has_name(entry, name) ? 0
                                 : connection_distrust("it gave the receipt of another entry", err);
}

static int fetch_cached(struct remote *remote, const char *name, struct entry *entry,
                        struct error *err)
{
    OWNED_BUFFER text = {0};
    if (value_to_bytes(json_object_get(remote->resolved, name), &text))
        return open_receipt(remote, &text, entry, err);
    if (connection_fetch_entry(remote, name, entry, &text, err) < 0)
        return -1;
    value_set(&remote->resolved, name, json_string(text.data));
    value_set(&remote->resolved, entry->self.id, json_string(text.data));
    return remote->resolved ? 0 : error_memory(err);
}

static int resolve(void *remote, const char *name, uint64_t steps, struct entry *entry,
                   struct error *err)
{
    if (fetch_cached(remote, name, entry, err) < 0)
        return -1;
    for (uint64_t done = 0; done < steps; done++) {
        struct entry_link previous = entry->previous;
        if (!entry_link_is_set(&previous))
            return error_set(err, ERROR_NOT_FOUND,
                             "that is before the start of '%s'; the first is ~%" PRIu64, name,
                             done);
        entry_free(entry);
        if (fetch_cached(remote, previous.id, entry, err) < 0)
            return -1;
        if (!digest_equal(&entry->self.digest, &previous.digest))
            return connection_distrust("it has two entries with one id", err);
    }
    return 0;
}

int remote_open(struct broker *broker, const struct remote_settings *settings, struct error *err)
{
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return error_memory(err);
    *remote = (struct remote){.settings = *settings, .resolved = json_object(), .pack.file = -1};
    remote->partial =
        (struct partial_store){.pack = &remote->pack, .resolve = resolve, .context = remote};
    broker->partial = &remote->partial;
    remote->settings.keys = (struct keyring){0};
    buffer_append(&remote->keys, settings->keys.keys,
                  settings->keys.count * sizeof *settings->keys.keys);
    if (buffer_check(&remote->keys, err) < 0 || connection_open(remote, err) < 0)
        return -1;
    return pack_open_store(&remote->pack, &broker->store, err);
}

void remote_close(struct broker *broker)
{
    broker_close(broker);
    if (!broker->partial)
        return;
    struct remote *remote = remote_of(broker);
    broker->partial = NULL;
    http_close(&remote->http);
    buffer_free(&remote->base);
    buffer_free(&remote->keys);
    buffer_free(&remote->pin_path);
    key_evidence_free(&remote->evidence);
    json_decref(remote->resolved);
    pack_close(&remote->pack);
    free(remote);
}

/* Every object is checked at once. An object's digest is otherwise checked only at its end, and
 * `cat` must not print anything before that. */
int connection_fetch_pack(struct remote *remote, const struct buffer *target, struct error *err)
{
    int file = connection_download(remote, target, err);
    if (file < 0)
        return -1;
    pack_close(&remote->pack);
    remote->pack = (struct pack){0};
    struct store *content = NULL;
    int result = pack_open_unsigned(&remote->pack, file, err) < 0
                     ? -1
                     : pack_open_store(&remote->pack, &content, err);
    BUFFER_EACH (const struct pack_member, member, &remote->pack.members)
        if (result == 0 && member->kind == PACK_OBJECT)
            result = object_read(content, &member->body.digest, NULL, err);
    store_close(content);
    return result < 0 ? error_wrap(err, "what the server sent") : 0;
}

static int resolve_target(const struct broker *broker, const char *ref, const char *what,
                          struct entry *entry, struct buffer *target, struct error *err)
{
    if (ref_resolve(broker, ref, entry, err) < 0)
        return -1;
    buffer_printf(target, "/v1/runs/%s/%s", entry->self.id, what);
    return 0;
}

int remote_prefetch(const struct broker *broker, const struct read_request *read, struct error *err)
{
    const char *where = read->where;
    if (read->part == READ_PACK_FILE && ref_is_digest(where) && !where[ref_size(where)])
        return error_set(err, ERROR_INVALID, "a server gives nothing by digest; write REF:PATH");
    OWNED_ENTRY entry = {0};
    OWNED_ENTRY earlier = {0};
    OWNED_BUFFER ref = {0};
    OWNED_BUFFER target = {0};
    buffer_printf(&ref, "%.*s", (int)ref_size(where), where);
    if (resolve_target(broker, buffer_text(&ref), "excerpt?part=", &entry, &target, err) < 0 ||
        (read->since && ref_resolve(broker, read->since, &earlier, err) < 0))
        return -1;
    buffer_printf(&target, "%s", read_pack_part_names[read->part]);
    if (where[ref.size] && read->part != READ_PACK_CHANGES)
        connection_append(&target, "&path=", where + ref.size + 1);
    /* A server from before there were other trees refuses the parameter. */
    if (read->tree != STATE_OUTBOX)
        buffer_printf(&target, "&tree=%s", state_tree_name(read->tree));
    if (read->since)
        connection_append(&target, "&since=", earlier.self.id);
    return connection_fetch_pack(remote_of(broker), &target, err);
}

int remote_prefetch_entry(const struct broker *broker, const struct entry *entry, struct error *err)
{
    OWNED_BUFFER target = {0};
    buffer_printf(&target, "/v1/runs/%s/excerpt?part=entry", entry->self.id);
    return connection_fetch_pack(remote_of(broker), &target, err);
}

int remote_checkpoint(const struct broker *broker, struct checkpoint *checkpoint,
                      struct buffer *note, struct error *err)
{
    struct remote *remote = remote_of(broker);
    json_auto_t *answer = NULL;
    struct keyring keys;
    if (remote_keys(remote, &keys, err) < 0 ||
        connection_get_json(remote, "/v1/checkpoint", &answer, err) < 0)
        return -1;
    buffer_printf(note, "%s", value_text(answer, "checkpoint"));
    if (checkpoint_open(note, &keys, checkpoint, err) == 0)
        return retired_keys_check_current(remote, &checkpoint->signer, checkpoint->origin, err);
    connection_advise_on_keys(remote, err);
    return error_wrap(err, "the server's checkpoint");
}

int remote_receipt(const struct broker *broker, const char *ref, struct buffer *to,
                   struct error *err)
{
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER text = {0};
    OWNED_RECEIPT receipt = {0};
    if (ref_resolve(broker, ref, &entry, err) < 0)
        return -1;
    value_to_bytes(json_object_get(remote_of(broker)->resolved, entry.self.id), &text);
    return receipt_parse(&text, &receipt, err) < 0 ? -1 : receipt_format(&receipt, to, err);
}

static int copy_from_start(int file, const struct sink *to, struct error *err)
{
    if (lseek(file, 0, SEEK_SET) < 0)
        return error_errno(err, errno, "cannot read");
    return io_drain(file, UINT64_MAX, to, err);
}

int remote_tar(const struct broker *broker, const char *ref, bool whole_state, enum state_tree tree,
               const struct sink *to, struct error *err)
{
    struct read_request read = {.part = READ_PACK_TREE, .where = ref, .tree = tree};
    if (retrieve_check_tar(whole_state, tree, err) < 0)
        return -1;
    if (whole_state)
        return remote_prefetch(broker, &read, err) < 0
                   ? -1
                   : retrieve_tar(broker, ref, true, tree, to, err);
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER target = {0};
    if (resolve_target(broker, ref, "tar", &entry, &target, err) < 0)
        return -1;
    struct digest digest;
    OWNED_FD file = connection_download(remote_of(broker), &target, err);
    if (file < 0 || digest_of_file(file, &digest, err) < 0)
        return -1;
    if (!digest_equal(&digest, &entry.artifact))
        return connection_distrust("the tar is not the one that the receipt signs", err);
    return copy_from_start(file, to, err);
}

/* Downloads and verifies a bundle, and returns the descriptor of the file that holds it. */
static int fetch_bundle(const struct broker *broker, const struct export_request *wanted,
                        const struct verify_request *request, struct verification *result,
                        struct error *err)
{
    struct remote *remote = remote_of(broker);
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER target = {0};
    struct keyring keys;
    if (resolve_target(broker, wanted->ref, "bundle", &entry, &target, err) < 0 ||
        remote_keys(remote, &keys, err) < 0)
        return -1;
    buffer_printf(&target, "?complete=%s", wanted->complete ? "true" : "false");
    struct checkpoint old;
    if (request->checkpoint && checkpoint_load(request->checkpoint, &keys, &old, err) < 0)
        return -1;
    if (request->checkpoint)
        buffer_printf(&target, "&since=%" PRIu64, old.head.size);
    size_t without_parts = target.size;
    if (wanted->with) {
        buffer_printf(&target, "&with=");
        entry_parts_append_names(wanted->with, &target);
    }

    OWNED_FD file = connection_download(remote, &target, err);
    /* A client may be newer than its server. A server that signs version 1 receipts refuses `with`,
     * and always adds inputs and logs. */
    if (file < 0 && wanted->with && entry.version == 1 && err->kind == ERROR_INVALID) {
        buffer_truncate(&target, without_parts);
        file = connection_download(remote, &target, err);
    }
    OWNED_BUNDLE bundle = BUNDLE_CLOSED;
    if (file < 0 && request->checkpoint && err->kind == ERROR_CONFLICT)
        err->kind = ERROR_DAMAGED; /* The log is shorter than it was at the checkpoint. */
    if (file < 0 || verify_bundle(broker, io_fd_path(file).text, &keys, &(struct keyring){0},
                                  &bundle, request, result, err) < 0)
        return connection_advise_on_keys(remote, err);
    if (!digest_equal(&result->entry.self.digest, &entry.self.digest))
        return connection_distrust("it gave the bundle of another entry", err);
    unsigned always_in_format_1 = PART(PART_INPUTS) | PART(PART_LOGS) | PART(PART_ENV);
    if (bundle.pack.format == 1 && !wanted->complete && always_in_format_1 & ~wanted->with)
        return error_set(err, ERROR_REFUSED,
                         "this server's bundles always hold inputs, output and variables; upgrade "
                         "it, or accept them by adding --with inputs,logs,env");
    if (retired_keys_check_current(remote, &bundle.checkpoint.signer, bundle.checkpoint.origin,
                                   err) < 0)
        return -1;
    return fd_take(&file);
}

int remote_verify(const struct broker *broker, const char *ref,
                  const struct verify_request *request, struct verification *result,
                  struct error *err)
{
    struct export_request everything = {.ref = ref, .with = OPTIONAL_PARTS};
    OWNED_FD file = fetch_bundle(broker, &everything, request, result, err);
    return file < 0 ? -1 : 0;
}

int remote_report(const struct broker *broker, const char *ref, const char *checkpoint,
                  const struct sink *to, struct error *err)
{
    OWNED_VERIFICATION result = {0};
    OWNED_ENTRY entry = {0};
    OWNED_BUFFER target = {0};
    char start[sizeof REPORT_START] = "";
    /* A page that says "verified" is written only if that is so. */
    if (remote_verify(broker, ref, &(struct verify_request){.checkpoint = checkpoint}, &result,
                      err) < 0 ||
        resolve_target(broker, ref, "report", &entry, &target, err) < 0)
        return -1;
    OWNED_FD file = connection_download(remote_of(broker), &target, err);
    if (file < 0)
        return -1;
    if (pread(file, start, sizeof start - 1, 0) < 0 || strcmp(start, REPORT_START) != 0)
        return connection_distrust("its report does not forbid scripts", err);
    return copy_from_start(file, to, err);
}

int remote_export(const struct broker *broker, const struct export_request *request,
                  const struct sink *to, struct export_result *result, struct error *err)
{
    OWNED_VERIFICATION found = {0};
    struct verify_request asked = {.checkpoint = request->checkpoint};
    OWNED_FD file = fetch_bundle(broker, request, &asked, &found, err);
    if (file < 0)
        return -1;
    /* Even a complete bundle lacks the values that this caller may not read. */
    if (request->complete && found.absent_parts & ~PART(PART_ENV))
        return connection_distrust("its bundle is not complete", err);
    if (copy_from_start(file, to, err) < 0)
        return -1;
    *result = (struct export_result){.entry = found.entry,
                                     .entries = found.lineage.count,
                                     .size = (uint64_t)lseek(file, 0, SEEK_END),
                                     .left_out = found.absent_parts,
                                     .pruned = found.pruned > 0,
                                     .exposed = found.exposed};
    found.exposed = (struct buffer){0};
    found.entry = (struct entry){0};
    return 0;
}
