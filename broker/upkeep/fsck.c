#include "broker/upkeep/fsck.h"

#include "artifacts/image/catalog.h"
#include "artifacts/log/log.h"
#include "artifacts/log/run_intent.h"
#include "artifacts/log/token.h"
#include "broker/channel/channel.h"
#include "broker/upkeep/fsck_content.h"
#include "broker/verify/log_check.h"

struct fsck_job {
    struct fsck *fsck;
    struct log_check log_check;
    struct fsck_content content;
};

static void fsck_job_free(struct fsck_job *job)
{
    log_check_free(&job->log_check);
    fsck_content_free(&job->content);
}

int fsck_note(struct fsck *fsck, struct fsck_problem problem, struct error *err)
{
    if (err->kind != ERROR_DAMAGED)
        return -1;
    struct error damage = *err;
    problem.message = damage.message;
    fsck->problems++;
    return fsck->report(fsck->context, &problem, err);
}

static int note_if_failed(struct fsck_job *job, int result, const char *kind, struct error *err)
{
    return result < 0 ? fsck_note(job->fsck, (struct fsck_problem){.kind = kind}, err) : 0;
}

static int check_pages(struct fsck_job *job, struct error *err)
{
    OWNED_BUFFER problems = {0};
    if (note_if_failed(job, store_check_pages(job->fsck->broker->store, &problems, err), "database",
                       err) < 0)
        return -1;
    for (const char *problem = NULL; (problem = buffer_next_item(&problems, problem));)
        if (note_if_failed(job, error_set(err, ERROR_DAMAGED, "%s", problem), "database", err) < 0)
            return -1;
    return 0;
}

/* An entry of the store's own log is accepted under any key that the log has had. */
static int read_entry(struct fsck *fsck, const struct digest *digest, struct entry *entry,
                      struct error *err)
{
    struct trust *trust = fsck->broker->trust;
    OWNED_RECEIPT receipt = {0};
    if (log_fetch(fsck->broker->store, digest, entry, &receipt, err) < 0)
        return error_wrap(err, "the receipt %.19s", digest_name(digest).text);
    if (!entry->imported)
        return trust_read_record(trust, digest, entry, NULL, err);
    if (trust_read(trust, digest, entry, NULL, err) == 0)
        return 0;
    if (err->code != ENOKEY && !keyring_is_revoked_error(err))
        return -1;
    fsck->untrusted++;
    entry_free(entry);
    return trust_read_brought(trust, digest, entry, err);
}

static int check_entry(struct fsck_job *job, const struct digest *digest, struct error *err)
{
    struct fsck *fsck = job->fsck;
    OWNED_ENTRY entry = {0};
    fsck->entries++;
    if (read_entry(fsck, digest, &entry, err) < 0) {
        struct entry_link filed = log_indexed_link(fsck->broker->store, digest);
        return fsck_note(
            fsck, (struct fsck_problem){.kind = "receipt", .id = filed.id[0] ? filed.id : NULL},
            err);
    }
    struct fsck_problem problem = {.kind = "log",
                                   .id = entry.self.id,
                                   .channel =
                                       entry.channel[0] && !entry.imported ? entry.channel : NULL};
    int placed =
        (entry.imported ? log_check_entry : log_check_own_entry)(&job->log_check, &entry, err);
    if (placed < 0 && fsck_note(fsck, problem, err) < 0)
        return -1;
    return fsck_content_check_entry(&job->content, &entry, problem, err);
}

static int check_entries(struct fsck_job *job, struct error *err)
{
    const struct broker *broker = job->fsck->broker;
    OWNED_BUFFER digests = {0};
    int loaded = log_merkle_load(broker, &job->log_check.log_merkle, err);
    job->log_check.log_is_sound = loaded == 0;
    if (note_if_failed(job, loaded, "log", err) < 0 ||
        note_if_failed(job, log_list_all(broker->store, &digests, err), "log", err) < 0)
        return -1;
    BUFFER_EACH (const struct digest, digest, &digests)
        if (check_entry(job, digest, err) < 0)
            return -1;
    return 0;
}

static int check_heads(struct fsck_job *job, struct error *err)
{
    const struct broker *broker = job->fsck->broker;
    char name[CHANNEL_MAX + 1] = "";
    int more;
    while ((more = log_next_channel(broker->store, name, err)) > 0) {
        OWNED_ENTRY head = {0};
        if (channel_head(broker, name, &head, err) < 0 && !keyring_is_revoked_error(err) &&
            fsck_note(job->fsck, (struct fsck_problem){.kind = "channel", .channel = name}, err) <
                0)
            return -1;
    }
    return note_if_failed(job, more, "channel", err);
}

static int check_image(struct fsck_job *job, const char *name, struct error *err)
{
    OWNED_IMAGE image = {0};
    int found = catalog_get(job->fsck->broker->store, name, &image, err);
    return found > 0 ? fsck_content_check_image(&job->content, &image, err) : found;
}

static int check_token(struct fsck_job *job, const char *name, struct error *err)
{
    return token_get(job->fsck->broker->store, name, &(struct token){0}, err);
}

static int check_each(struct fsck_job *job, const char *kind,
                      int (*list)(struct store *, struct buffer *, struct error *),
                      int (*check)(struct fsck_job *, const char *, struct error *),
                      struct error *err)
{
    OWNED_BUFFER names = {0};
    if (note_if_failed(job, list(job->fsck->broker->store, &names, err), kind, err) < 0)
        return -1;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));)
        if (note_if_failed(job, check(job, name, err), kind, err) < 0)
            return -1;
    return 0;
}

/* Intents, tokens and images are signed with the store's own key, and cannot be checked without
 * it. */
static int check_signed_rows(struct fsck_job *job, struct error *err)
{
    struct store *store = job->fsck->broker->store;
    const struct signing_key *key;
    job->fsck->has_key = store_key(store, &key, err) == 0;
    if (!job->fsck->has_key)
        return err->kind == ERROR_SYSTEM ? -1 : 0;
    if (note_if_failed(job, intent_check_all(store, err), "intent", err) < 0 ||
        check_each(job, "token", token_list, check_token, err) < 0)
        return -1;
    return check_each(job, "image", catalog_list, check_image, err);
}

int fsck_run(struct fsck *fsck, struct error *err)
{
    const struct broker *broker = fsck->broker;
    OWNED(fsck_job_free)
    struct fsck_job job = {.fsck = fsck,
                           .log_check = {.broker = broker, .everything = true},
                           .content = {.fsck = fsck, .read.store = broker->store}};
    broker_phase(broker, "checking pages");
    if (check_pages(&job, err) < 0)
        return -1;
    broker_phase(broker, "checking");
    if (check_entries(&job, err) < 0 || check_heads(&job, err) < 0 ||
        check_signed_rows(&job, err) < 0)
        return -1;
    return fsck_content_check_unused(&job.content, err);
}
