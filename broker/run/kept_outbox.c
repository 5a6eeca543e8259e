#include "broker/run/kept_outbox.h"
#include "broker/run/output_capture.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/image/image.h"
#include "artifacts/log/log.h"
#include "artifacts/receipt/json_values.h"
#include "base/env_var.h"
#include "base/secret_mask.h"
#include "broker/core/cache_folder.h"
#include "broker/core/exit_status.h"
#include "broker/core/lock.h"
#include "broker/run/image_folders.h"
#include "broker/run/state_scan.h"

#define FOLDER "kept"
#define RECORD "record"

enum {
    RECORD_VERSION = 1,
    RESERVED_BYTES = 4096, /* enough for a record without its list of skipped inputs */
    MAX_RECORD_BYTES = 8 * 1024 * 1024,
};

void kept_record_free(struct kept_record *record)
{
    skipped_free(&record->skipped);
}

struct digest kept_digest_secrets(const char *id, const struct buffer *secrets)
{
    struct digest values = digest_of(buffer_text(secrets), secrets->size);
    struct digest salt = digest_of_text(id);
    return digest_pair(&salt, &values);
}

static json_t *encode(const struct kept_record *record, bool lists_skipped)
{
    const struct entry_outcome *outcome = &record->outcome;
    const struct buffer *skipped = &record->skipped.items;
    json_t *out =
        json_pack("{si ss ss ss si si}", "version", RECORD_VERSION, "caller", record->caller.text,
                  "channel", record->channel, "status", outcome->status, "exitCode",
                  outcome->exit_code, "signal", outcome->signal);
    value_set(&out, "reason", value_or_null(record->reason));
    value_set(&out, "error", value_or_null(outcome->error));
    value_set(&out, "wallMs", json_integer((json_int_t)outcome->wall_ms));
    value_set(&out, "cpuMs", json_integer((json_int_t)outcome->cpu_ms));
    value_set(&out, "peakMemory", json_integer((json_int_t)outcome->peak_memory));
    for (size_t i = 0; i < COUNT_OF(record->streams); i++)
        value_set(&out, entry_stream_name(i),
                  json_pack("{sI so}", "produced", (json_int_t)record->streams[i].produced, "whole",
                            value_from_digest(&record->streams[i].whole)));
    value_set(&out, "cellBytes", json_integer((json_int_t)record->cell_bytes));
    value_set(&out, "skippedCount", json_integer((json_int_t)record->skipped.count));
    value_set(&out, "skipped",
              value_from_base64(buffer_text(skipped), lists_skipped ? skipped->size : 0));
    value_set(&out, "secrets", value_from_digest(&record->secrets));
    if (record->from_worker)
        value_set(&out, "account", value_from_digest(&record->worker_report));
    return out;
}

#define COPY_TEXT(to, object, key) snprintf(to, sizeof(to), "%s", value_text(object, key))

static bool decode(const json_t *from, struct kept_record *record)
{
    struct entry_outcome *outcome = &record->outcome;
    COPY_TEXT(record->caller.text, from, "caller");
    COPY_TEXT(record->channel, from, "channel");
    COPY_TEXT(record->reason, from, "reason");
    COPY_TEXT(outcome->status, from, "status");
    COPY_TEXT(outcome->error, from, "error");
    outcome->exit_code = (int)value_number(from, "exitCode");
    outcome->signal = (int)value_number(from, "signal");
    outcome->wall_ms = value_number(from, "wallMs");
    outcome->cpu_ms = value_number(from, "cpuMs");
    outcome->peak_memory = value_number(from, "peakMemory");
    record->cell_bytes = value_number(from, "cellBytes");
    record->skipped.count = value_number(from, "skippedCount");
    record->from_worker = value_to_digest(json_object_get(from, "account"), &record->worker_report);
    for (size_t i = 0; i < COUNT_OF(record->streams); i++) {
        const json_t *stream = json_object_get(from, entry_stream_name(i));
        record->streams[i].produced = value_number(stream, "produced");
        if (!value_to_digest(json_object_get(stream, "whole"), &record->streams[i].whole))
            return false;
    }
    return value_number(from, "version") == RECORD_VERSION &&
           base64_decode(value_text(from, "skipped"), &record->skipped.items) &&
           value_to_digest(json_object_get(from, "secrets"), &record->secrets);
}

static int open_folder(const struct broker *broker)
{
    return dir_open(store_dir(broker->store), FOLDER);
}

int kept_reserve(const struct workspace *workspace, struct error *err)
{
    OWNED_FD folder = dir_ensure(store_dir(workspace->broker->store), FOLDER, 0700);
    OWNED_FD file =
        folder < 0 ? -1 : openat(workspace->dir, RECORD, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || (errno = posix_fallocate(file, 0, RESERVED_BYTES)))
        return error_errno(err, errno, "cannot make a workspace in %s",
                           store_path(workspace->broker->store));
    return 0;
}

/* The record is written over the reserved space, and the file is cut to size only afterwards. */
static int write_record(int dir, const struct kept_record *record, bool lists_skipped,
                        struct error *err)
{
    OWNED_BUFFER text = {0};
    json_auto_t *document = encode(record, lists_skipped);
    if (value_dump(document, JSON_COMPACT, &text, err) < 0)
        return -1;
    OWNED_FD file = openat(dir, RECORD, O_WRONLY | O_CLOEXEC);
    if (file < 0 || io_write(file, text.data, text.size) < 0 ||
        ftruncate(file, (off_t)text.size) < 0)
        return error_errno(err, errno, "cannot write its record");
    return 0;
}

static bool is_kept(const char *name)
{
    const char *const names[] = {
        RECORD,           WORKSPACE_VOLUME, KEPT_RESULT, entry_stream_name(0), entry_stream_name(1),
        CAPTURE_CELL_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static int move_trees_to_top(const struct workspace *workspace, struct error *err)
{
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        if (workspace->trees[tree].access != TREE_WRITABLE)
            continue;
        const char *name = workspace_tree_folder(tree);
        OWNED_FD movable = dir_open_forced(workspace->volume, name, S_IRWXU, &(struct stat){0});
        if (movable < 0 || renameat(workspace->volume, name, workspace->dir, name) < 0)
            return error_errno(err, errno, "cannot move the %s", name);
    }
    return 0;
}

int kept_save(const struct workspace *workspace, const struct kept_record *record,
              struct error *err)
{
    int dir = workspace->dir;
    OWNED_DIR_STREAM *stream = dir_stream(dir);
    for (const struct dirent *entry; stream && (entry = dir_next(stream));)
        if (!is_kept(entry->d_name))
            dir_remove(dir, entry->d_name);
    if (move_trees_to_top(workspace, err) < 0)
        return -1;
    dir_remove(dir, WORKSPACE_VOLUME);
    if (write_record(dir, record, true, err) < 0 && write_record(dir, record, false, err) < 0)
        return -1;

    /* After a power cut, a file that had not reached the disk would be signed as the code's. */
    OWNED_FD folder = open_folder(workspace->broker);
    if (folder < 0 || syncfs(folder) < 0 ||
        renameat(AT_FDCWD, workspace->path.data, folder, workspace->id) < 0)
        return error_errno(err, errno, "cannot keep the outbox");
    fsync(folder); /* the outbox is kept even if this fails */
    return 0;
}

int kept_open(const struct broker *broker, const char *id, struct kept_record *record,
              struct error *err)
{
    OWNED_FD folder = open_folder(broker);
    OWNED_FD dir = folder < 0 ? -1 : dir_open(folder, id);
    if (dir < 0 && errno == ENOENT)
        return error_set(err, ERROR_CONFLICT,
                         "%s has no kept outbox; 'outseal doctor' lists those that there are", id);
    if (dir < 0)
        return error_errno(err, errno, "cannot open the kept outbox of %s", id);

    OWNED_BUFFER text = {0};
    json_auto_t *document = NULL;
    if (io_read_file(dir, RECORD, MAX_RECORD_BYTES, &text, err) < 0 ||
        value_parse(buffer_text(&text), text.size, 0, &document, NULL, err) < 0)
        return error_wrap(err, "the kept outbox of %s", id);
    if (!decode(document, record))
        return error_set(err, ERROR_DAMAGED,
                         "the record in %s/" FOLDER "/%s is damaged; copy the files out of it",
                         store_path(broker->store), id);
    return fd_take(&dir);
}

/* Reads the run's secrets from this process's environment again, since the store never has them. */
static int read_secrets(const struct entry *entry, const struct kept_record *record,
                        struct buffer *secrets, struct error *err)
{
    const json_t *grants = json_object_get(entry->request, "grants");
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const json_t *grant = json_array_get(grants, i);
        const char *name = value_text(grant, "name");
        if (strcmp(value_text(grant, "kind"), "secret") == 0 &&
            !mask_add(secrets, env_var_get(name) ?: ""))
            return error_set(err, ERROR_INVALID,
                             "the outbox must be searched for the secret %s; export it again",
                             name);
    }
    if (buffer_check(secrets, err) < 0)
        return -1;
    struct digest given = kept_digest_secrets(entry->self.id, secrets);
    if (!digest_equal(&given, &record->secrets))
        return error_set(err, ERROR_INVALID,
                         "a secret has another value than the run was given, so the outbox cannot "
                         "be searched for it; export the value that it had");
    return 0;
}

int kept_store_state(const struct broker *broker, int dir, struct kept_record *record,
                     struct entry *entry, struct error *err)
{
    OWNED_BUFFER secrets = {0};
    if (read_secrets(entry, record, &secrets, err) < 0)
        return -1;
    struct working_copy copies[STATE_TREE_COUNT] = {0};
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        if (tree == STATE_OUTBOX ||
            faccessat(dir, workspace_tree_folder(tree), F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            copies[tree] = (struct working_copy){.access = TREE_WRITABLE,
                                                 .base = state_scan_base(entry, tree)};
    struct image image = {0};
    if (entry->image && image_from_resource(entry->image, &image))
        copies[STATE_ROOT].image = (struct optional_digest){image.has_tree, image.tree};
    OWNED(named_folders_free) struct overlaid_folders overlaid = {0};
    if (image_folders_read(entry->request, &overlaid, err) < 0 ||
        image_folders_beneath_home(broker->store, &overlaid, &image, entry,
                                   &copies[STATE_HOME].image, err) < 0)
        return -1;

    OWNED_SCANNED_STATE scanned = {0};
    OWNED_SPECULATIVE_TAR speculative_tar;
    speculative_tar_start(&speculative_tar, broker->store);
    struct state_scan job = {.store = broker->store,
                             .volume = dir,
                             .copies = copies,
                             .secrets = &secrets,
                             .speculative_tar = &speculative_tar};
    int result = state_scan_store(&job, &scanned, err);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++)
        stat_cache_free(&copies[tree].index);
    if (result < 0)
        return -1;
    return state_scan_seal(broker, entry, &scanned, &record->skipped, &speculative_tar, err);
}

int kept_list(const struct broker *broker, struct buffer *ids, struct error *err)
{
    OWNED(dir_names_free) struct dir_names list = {0};
    OWNED_FD folder = open_folder(broker);
    if (folder < 0)
        return errno == ENOENT ? 0 : error_errno(err, errno, "cannot list the kept outboxes");
    if (dir_list(folder, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++)
        if (entry_id_is_valid(list.names[i]))
            buffer_append_item(ids, list.names[i]);
    return buffer_check(ids, err);
}

/* The folder is first moved in among the workspaces, so that half of an outbox can never be sealed.
 * If this process dies, the next process to open the store removes the rest. */
int kept_remove(const struct broker *broker, const char *id, struct error *err)
{
    OWNED_FD folder = open_folder(broker);
    OWNED_FD runs = cache_open(broker, CACHE_RUNS, err);
    if (runs < 0)
        return -1;
    if (renameat(folder, id, runs, id) < 0 ? errno != ENOENT : dir_remove(runs, id) < 0)
        return error_errno(err, errno, "cannot remove the kept outbox of %s", id);
    return 0;
}

bool kept_explain(const struct broker *broker, struct entry *entry)
{
    struct error cause;
    const char *id = entry->self.id;
    OWNED_KEPT_RECORD record = {0};
    OWNED_FD dir = kept_open(broker, id, &record, &cause);
    if (dir < 0)
        return false;
    error_record(&cause, ERROR_SYSTEM,
                 "%s; the outbox is kept in %s/" FOLDER "/%s, and 'outseal seal %s' seals it",
                 record.reason, store_path(broker->store), id, id);
    status_unsealed(&entry->outcome, cause.message);
    return true;
}

int kept_check_room(const struct broker *broker, struct error *err)
{
    if (!broker->caller || broker->caller->local)
        return 0;
    OWNED_BUFFER ids = {0};
    if (kept_list(broker, &ids, err) < 0)
        return -1;
    size_t count = 0;
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));) {
        OWNED_KEPT_RECORD record = {0};
        OWNED_FD dir = kept_open(broker, id, &record, &(struct error){0});
        if (dir >= 0 && strcmp(record.caller.text, caller_label(broker->caller).text) == 0 &&
            ++count == KEPT_MAX_PER_CALLER)
            return error_set(err, ERROR_DENIED,
                             "%d of your runs have outboxes that are kept unsealed, which is the "
                             "most; finish one with 'outseal seal %s', or have them pruned",
                             KEPT_MAX_PER_CALLER, id);
    }
    return 0;
}

static int remove_if_pruned(const struct broker *broker, const char *id, struct error *err)
{
    struct digest digest;
    OWNED_ENTRY entry = {0};
    int found = log_find_id(broker->store, id, &digest, err);
    if (found > 0)
        found = broker_read_record(broker, &digest, &entry, err) < 0
                    ? -1
                    : trust_is_pruned(broker->trust, &entry, err);
    if (found <= 0)
        return found;
    OWNED_FD run_lock = lock_run(broker, id, err);
    if (run_lock < 0)
        return err->kind == ERROR_CONFLICT ? 0 : -1; /* a late seal is using the outbox */
    return kept_remove(broker, id, err);
}

int kept_sweep(const struct broker *broker, struct error *err)
{
    OWNED_BUFFER ids = {0};
    if (kept_list(broker, &ids, err) < 0)
        return -1;
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));)
        if (remove_if_pruned(broker, id, err) < 0)
            return -1;
    return 0;
}
