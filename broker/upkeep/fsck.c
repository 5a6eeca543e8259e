#include "broker/upkeep/fsck.h"

#include "artifacts/image/catalog.h"
#include "artifacts/log/intent.h"
#include "artifacts/log/log.h"
#include "artifacts/log/token.h"
#include "broker/channel/channel.h"
#include "broker/upkeep/fsck_content.h"
#include "broker/verify/log_check.h"

struct examination {
    struct fsck *fsck;
    struct log_check inspection;
    struct inventory inventory;
};

static void examination_free(struct examination *exam)
{
    log_check_free(&exam->inspection);
    inventory_free(&exam->inventory);
}

int fsck_note(struct fsck *fsck, struct problem problem, struct error *err)
{
    if (err->kind != ERROR_DAMAGED)
        return -1;
    struct error damage = *err;
    problem.message = damage.message;
    fsck->problems++;
    return fsck->report(fsck->context, &problem, err);
}

static int note_if_failed(struct examination *exam, int result, const char *kind, struct error *err)
{
    return result < 0 ? fsck_note(exam->fsck, (struct problem){.kind = kind}, err) : 0;
}

static int check_pages(struct examination *exam, struct error *err)
{
    OWNED_BUFFER problems = {0};
    if (note_if_failed(exam, store_check_pages(exam->fsck->broker->store, &problems, err),
                       "database", err) < 0)
        return -1;
    for (const char *problem = NULL; (problem = buffer_next_item(&problems, problem));)
        if (note_if_failed(exam, error_set(err, ERROR_DAMAGED, "%s", problem), "database", err) < 0)
            return -1;
    return 0;
}

/* The store's own entries count under any key that its log has had. */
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
    if (err->code != ENOKEY && !keyring_disowned(err))
        return -1;
    fsck->untrusted++;
    entry_free(entry);
    return trust_read_brought(trust, digest, entry, err);
}

static int check_entry(struct examination *exam, const struct digest *digest, struct error *err)
{
    struct fsck *fsck = exam->fsck;
    OWNED_ENTRY entry = {0};
    fsck->entries++;
    if (read_entry(fsck, digest, &entry, err) < 0) {
        struct entry_link filed = log_filed_as(fsck->broker->store, digest);
        return fsck_note(fsck, (struct problem){"receipt", .id = filed.id[0] ? filed.id : NULL},
                         err);
    }
    struct problem problem = {"log", entry.self.id,
                              .channel =
                                  entry.channel[0] && !entry.imported ? entry.channel : NULL};
    int placed = (entry.imported ? log_check_check_place
                                 : log_check_check_record)(&exam->inspection, &entry, err);
    if (placed < 0 && fsck_note(fsck, problem, err) < 0)
        return -1;
    return inventory_check_entry(&exam->inventory, &entry, err);
}

static int check_entries(struct examination *exam, struct error *err)
{
    const struct broker *broker = exam->fsck->broker;
    OWNED_BUFFER digests = {0};
    int loaded = log_tree_load(broker, &exam->inspection.log_tree, err);
    exam->inspection.log_is_sound = loaded == 0;
    if (note_if_failed(exam, loaded, "log", err) < 0 ||
        note_if_failed(exam, log_list_all(broker->store, &digests, err), "log", err) < 0)
        return -1;
    BUFFER_EACH (const struct digest, digest, &digests)
        if (check_entry(exam, digest, err) < 0)
            return -1;
    return 0;
}

static int check_heads(struct examination *exam, struct error *err)
{
    const struct broker *broker = exam->fsck->broker;
    char name[CHANNEL_MAX + 1] = "";
    int more;
    while ((more = log_next_channel(broker->store, name, err)) > 0) {
        OWNED_ENTRY head = {0};
        if (channel_head(broker, name, &head, err) < 0 && !keyring_disowned(err) &&
            fsck_note(exam->fsck, (struct problem){"channel", .channel = name}, err) < 0)
            return -1;
    }
    return note_if_failed(exam, more, "channel", err);
}

static int check_image(struct examination *exam, const char *name, struct error *err)
{
    OWNED_IMAGE image = {0};
    int found = catalog_get(exam->fsck->broker->store, name, &image, err);
    return found > 0 ? inventory_check_image(&exam->inventory, &image, err) : found;
}

static int check_token(struct examination *exam, const char *name, struct error *err)
{
    return token_get(exam->fsck->broker->store, name, &(struct token){0}, err);
}

static int check_each(struct examination *exam, const char *kind,
                      int (*list)(struct store *, struct buffer *, struct error *),
                      int (*check)(struct examination *, const char *, struct error *),
                      struct error *err)
{
    OWNED_BUFFER names = {0};
    if (note_if_failed(exam, list(exam->fsck->broker->store, &names, err), kind, err) < 0)
        return -1;
    for (const char *name = NULL; (name = buffer_next_item(&names, name));)
        if (note_if_failed(exam, check(exam, name, err), kind, err) < 0)
            return -1;
    return 0;
}

/* The store signs these for itself, so they mean nothing without its key. */
static int check_signed_rows(struct examination *exam, struct error *err)
{
    struct store *store = exam->fsck->broker->store;
    const struct signing_key *key;
    exam->fsck->has_key = store_key(store, &key, err) == 0;
    if (!exam->fsck->has_key)
        return err->kind == ERROR_SYSTEM ? -1 : 0;
    if (note_if_failed(exam, intent_check_all(store, err), "intent", err) < 0 ||
        check_each(exam, "token", token_list, check_token, err) < 0)
        return -1;
    return check_each(exam, "image", catalog_list, check_image, err);
}

int fsck_run(struct fsck *fsck, struct error *err)
{
    const struct broker *broker = fsck->broker;
    OWNED(examination_free)
    struct examination exam = {
        fsck, {broker, .everything = true}, {fsck, .read.store = broker->store}};
    broker_phase(broker, "checking pages");
    if (check_pages(&exam, err) < 0)
        return -1;
    broker_phase(broker, "checking");
    if (check_entries(&exam, err) < 0 || check_heads(&exam, err) < 0 ||
        check_signed_rows(&exam, err) < 0)
        return -1;
    return inventory_check_rest(&exam.inventory, err);
}
