#include "broker/cluster/protocol.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

enum {
    REVISION = 6, /* raise it when a message changes, or the encoding of egress rules does */
    MAX_EXIT_CODE = 255,
    MAX_REASON_BYTES = 32,
};

#define MAX_NUMBER ((UINT64_C(1) << 53) - 1)

struct protocol_text protocol_version(void)
{
    struct protocol_text version;
    snprintf(version.text, sizeof version.text, OUTSEAL_VERSION "/%d", REVISION);
    return version;
}

int protocol_random_secret(struct protocol_text *word, struct error *err)
{
    struct digest random;
    if (getentropy(&random, sizeof random) < 0)
        return error_errno(err, errno, "cannot make a credential");
    memcpy(word->text, digest_hex(&random).text, sizeof word->text);
    return 0;
}

static int check_end(const struct cursor *cursor, const char *what, struct error *err)
{
    if (cursor->failed || cursor->left > 0)
        return error_set(err, ERROR_INVALID, "the %s is malformed", what);
    return 0;
}

static struct cursor cursor_of(const struct buffer *bytes)
{
    return (struct cursor){.at = buffer_text(bytes), .left = bytes->size};
}

static uint64_t cursor_up_to(struct cursor *cursor, uint64_t most)
{
    uint64_t number = cursor_number(cursor, 8);
    cursor->failed |= number > most;
    return cursor->failed ? 0 : number;
}

static void append_numbers(struct buffer *to, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_append_number(to, numbers[i], 8);
}

#define APPEND_NUMBERS(to, ...) \
    append_numbers(to, (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static void encode_optional(struct optional_digest value, struct buffer *to)
{
    APPEND_NUMBERS(to, value.present);
    if (value.present)
        buffer_append(to, &value.digest, sizeof value.digest);
}

static struct optional_digest decode_optional(struct cursor *at)
{
    struct optional_digest value = {.present = cursor_up_to(at, true)};
    if (value.present)
        cursor_copy(at, &value.digest, sizeof value.digest);
    return value;
}

static void encode_field(const struct run_field *field, const struct run_request *request,
                         struct buffer *to)
{
    if (field->type == RUN_FIELD_LIMIT) {
        APPEND_NUMBERS(to, request->limits.of[field->limit]);
    } else if (field->type == RUN_FIELD_SWITCH) {
        APPEND_NUMBERS(to, run_field_switch(field, request));
    } else if (field->type == RUN_FIELD_TEXT) {
        OWNED_BUFFER list = {0};
        if (run_field_text(field, request))
            buffer_append_item(&list, run_field_text(field, request));
        buffer_append_sized(to, &list);
        to->failed |= list.failed;
    } else {
        buffer_append_sized(to, run_field_list(field, request));
    }
}

static void decode_field(struct cursor *at, const struct run_field *field,
                         struct run_request *request, struct buffer *strings)
{
    if (field->type == RUN_FIELD_LIMIT) {
        request->limits.of[field->limit] = cursor_up_to(at, limit_rules[field->limit].most);
    } else if (field->type == RUN_FIELD_SWITCH) {
        run_field_set_switch(field, request, cursor_up_to(at, true));
    } else {
        cursor_sized(at, strings);
        run_field_set_strings(field, request, strings);
    }
}

void assignment_encode(const struct run *run, struct buffer *to)
{
    const struct admission *admitted = &run->admitted;
    const struct image *image = &admitted->choice.image;
    const struct entry *entry = run->entry;
    /* The worker gets the values that the policy settled on, and not those that were asked for. */
    struct run_request request = *run->request;
    request.limits = admitted->limits;
    request.scratch = admitted->scratch;
    request.home = admitted->home;
    request.grants.writable_root = admitted->grants.writable_root;
    RUN_FIELD_EACH (field)
        if (field->sent_to_worker)
            encode_field(field, &request, to);
    APPEND_NUMBERS(to, entry->has_stdin, image->has_tree);
    const struct digest digests[] = {entry->parent_state, entry->inbox, entry->stdin_digest,
                                     image->tree};
    buffer_append(to, digests, sizeof digests);
    encode_optional(state_scan_base(entry, STATE_HOME), to);
    encode_optional(state_scan_base(entry, STATE_ROOT), to);
    buffer_append_item(to, image->name);
    buffer_append_sized(to, &admitted->overlaid.paths);
    buffer_append_sized(to, &admitted->overlaid.image_home);
    buffer_append_sized(to, &admitted->with_secrets);
    egress_rules_encode(&admitted->grants.egress_rules, to);
    BUFFER_EACH (const struct host_mount, mount, &admitted->grants.mounts)
        buffer_append_item(to, mount->source);
}

int assignment_decode(const struct buffer *from, struct run *run, struct run_request *request,
                      struct run_strings *strings, struct error *err)
{
    struct cursor at = cursor_of(from);
    struct admission *admitted = &run->admitted;
    struct image *image = &admitted->choice.image;
    struct entry *entry = run->entry;
    RUN_FIELD_EACH (field)
        if (field->sent_to_worker)
            decode_field(&at, field, request, &strings->of[field - run_fields]);
    admitted->limits = request->limits;
    admitted->scratch = request->scratch;
    admitted->home = request->home;
    admitted->grants.writable_root = request->grants.writable_root;
    entry->has_stdin = cursor_up_to(&at, true);
    image->has_tree = cursor_up_to(&at, true);
    struct digest *const digests[] = {&entry->parent_state, &entry->inbox, &entry->stdin_digest,
                                      &image->tree};
    for (size_t i = 0; i < COUNT_OF(digests); i++)
        cursor_copy(&at, digests[i], sizeof *digests[i]);
    entry->parent_home = decode_optional(&at);
    entry->parent_root = decode_optional(&at);
    snprintf(image->name, sizeof image->name, "%s", cursor_item(&at));
    cursor_sized(&at, &admitted->overlaid.paths);
    cursor_sized(&at, &admitted->overlaid.image_home);
    cursor_sized(&at, &admitted->with_secrets);
    egress_rules_decode(&at, &admitted->grants.egress_rules);
    while (at.left > 0 && !at.failed) {
        struct host_mount mount = {0};
        snprintf(mount.source, sizeof mount.source, "%s", cursor_item(&at));
        buffer_append(&admitted->grants.mounts, &mount, sizeof mount);
    }
    admitted->choice.engine = &bubblewrap_engine;
    return check_end(&at, "assignment", err) < 0 ? -1 : buffer_check(&admitted->grants.mounts, err);
}

void worker_update_free(struct worker_update *update)
{
    for (size_t i = 0; i < UPDATE_PARTS; i++)
        buffer_free(&update->parts[i]);
}

void worker_update_encode(const struct worker_update *update, struct buffer *to)
{
    APPEND_NUMBERS(to, update->number, update->started);
    for (size_t i = 0; i < UPDATE_PARTS; i++)
        buffer_append_sized(to, &update->parts[i]);
}

int worker_update_decode(const struct buffer *from, struct worker_update *update, struct error *err)
{
    struct cursor at = cursor_of(from);
    update->number = cursor_up_to(&at, MAX_NUMBER);
    update->started = cursor_up_to(&at, true);
    for (size_t i = 0; i < UPDATE_PARTS; i++)
        cursor_sized(&at, &update->parts[i]);
    return check_end(&at, "update", err);
}

void worker_report_free(struct worker_report *report)
{
    scanned_state_free(&report->state);
}

void worker_report_encode(const struct worker_report *report, struct buffer *to)
{
    const struct exec_outcome *outcome = &report->outcome;
    APPEND_NUMBERS(to, outcome->status, (uint64_t)outcome->code, outcome->wall_ms, outcome->cpu_ms,
                   outcome->peak_memory, report->failed, report->terminated, report->journal_whole,
                   outcome->trees_that_fit);
    buffer_append_item(to, outcome->detail);
    buffer_append_item(to, outcome->unresolved);
    buffer_append_item(to, report->failure.message);
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        const struct skipped *skipped = &report->state.skipped[tree];
        encode_optional(report->state.trees[tree], to);
        APPEND_NUMBERS(to, skipped->count, skipped->secrets);
        buffer_append_sized(to, &skipped->items);
        to->failed |= skipped->items.failed;
    }
}

static void decode_skipped(struct cursor *from, struct skipped *skipped)
{
    /* The counts of all the trees are added up, and the sum must still fit in JSON. */
    uint64_t count = cursor_up_to(from, MAX_NUMBER / (STATE_TREE_COUNT + 1));
    uint64_t secrets = cursor_up_to(from, count);
    OWNED_BUFFER items = {0};
    cursor_sized(from, &items);
    struct cursor at = cursor_of(&items);
    while (at.left > 0 && !at.failed) {
        const char *path = cursor_item(&at);
        const char *reason = cursor_item(&at);
        size_t size = strspn(reason, "abcdefghijklmnopqrstuvwxyz_");
        at.failed |= !path[0] || size == 0 || size > MAX_REASON_BYTES || reason[size];
        skipped_add(skipped, path, reason);
    }
    from->failed |= at.failed || skipped->count > count || skipped->secrets > secrets;
    skipped->count = count;
    skipped->secrets = secrets;
}

int worker_report_decode(const struct buffer *from, struct worker_report *report, struct error *err)
{
    struct cursor at = cursor_of(from);
    struct exec_outcome *outcome = &report->outcome;
    outcome->status = (enum exec_status)cursor_up_to(&at, EXEC_CANCELLED);
    outcome->code =
        (int)cursor_up_to(&at, outcome->status == EXEC_SIGNALED ? NSIG - 1 : MAX_EXIT_CODE);
    at.failed |= outcome->status == EXEC_SIGNALED && outcome->code == 0;
    outcome->wall_ms = cursor_up_to(&at, MAX_NUMBER);
    outcome->cpu_ms = cursor_up_to(&at, MAX_NUMBER);
    outcome->peak_memory = cursor_up_to(&at, MAX_NUMBER);
    report->failed = cursor_up_to(&at, true);
    report->terminated = cursor_up_to(&at, report->failed);
    report->journal_whole = cursor_up_to(&at, true);
    outcome->trees_that_fit = (unsigned)cursor_up_to(&at, STATE_TREE_COUNT);
    snprintf(outcome->detail, sizeof outcome->detail, "%s", cursor_item(&at));
    snprintf(outcome->unresolved, sizeof outcome->unresolved, "%s", cursor_item(&at));
    error_record(&report->failure, ERROR_SYSTEM, "%s", cursor_item(&at));
    for (enum state_tree tree = 0; tree < STATE_TREE_COUNT; tree++) {
        report->state.trees[tree] = decode_optional(&at);
        decode_skipped(&at, &report->state.skipped[tree]);
    }
    return check_end(&at, "account", err);
}
