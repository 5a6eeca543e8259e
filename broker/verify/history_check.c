#include "broker/verify/history_check.h"

#include <string.h>

#include "broker/channel/ref.h"

struct history_check {
    const struct broker *broker;
    struct verification *result;
    struct entry_link expected; /* The next entry that advanced the channel must be this one. */
    bool has_reached_head;
    struct digest_set judged; /* has the entries outside the lineage that were judged */
    struct buffer sources;    /* a stack of links to the entries that those came from */
};

static void history_check_free(struct history_check *check)
{
    digest_set_free(&check->judged);
    buffer_free(&check->sources);
}

static int report_gap(const struct history_check *check, struct error *err)
{
    return error_set(
        err, ERROR_DAMAGED,
        "the channel's history lacks %s, which was removed or is out of this token's scope",
        check->expected.id);
}

/* A long list of inputs is stored apart from the statement, and a server does not send it. Only
 * that list shows that a replay had an input from a URL. */
static void evaluate_inputs(const struct history_check *check, const struct entry *entry)
{
    struct requirements *all = &check->result->requirements;
    json_auto_t *inputs = NULL;
    if (entry->kind != ENTRY_RUN)
        return;
    if (entry_list(check->broker->store, entry, "inputs", &inputs, &(struct error){0}) == 0)
        requirements_evaluate_inputs(all, entry, inputs);
    else
        requirements_break(all, REQUIREMENT(REQUIRE_NO_NETWORK) | REQUIREMENT(REQUIRE_HERMETIC),
                           "%s has a list of inputs that cannot be read here", entry->self.id);
}

static void add_source(struct history_check *check, struct entry_link link)
{
    if (entry_link_is_set(&link) && !lineage_find(&check->result->lineage, &link))
        buffer_append(&check->sources, &link, sizeof link);
}

/* Judges an entry that is outside the lineage, and notes the entries that it came from. */
static int judge(struct history_check *check, const struct entry *entry, struct error *err)
{
    requirements_evaluate(&check->result->requirements, entry);
    evaluate_inputs(check, entry);
    add_source(check, entry->parent);
    add_source(check, entry->merged);
    add_source(check, entry_image_source(entry));
    for (size_t i = 0; i < entry->input_count; i++)
        add_source(check, entry->inputs[i].from);
    if (digest_set_add(&check->judged, &entry->self.digest, err) < 0 ||
        buffer_check(&check->sources, err) < 0)
        return -1;
    return entry_check_understood(entry, err) < 0 ? error_wrap(err, "%s", entry->self.id) : 0;
}

/* A step that was rolled back may have merged or read the files of another channel. A source that
 * the caller cannot read might break any requirement that is about every step. */
static int judge_sources(struct history_check *check, struct error *err)
{
    while (check->sources.size > 0) {
        OWNED_ENTRY entry = {0};
        struct entry_link link;
        size_t rest = check->sources.size - sizeof link;
        memcpy(&link, check->sources.data + rest, sizeof link);
        buffer_truncate(&check->sources, rest);
        if (digest_set_has(&check->judged, &link.digest))
            continue;
        if (ref_resolve(check->broker, digest_name(&link.digest).text, &entry, err) == 0) {
            if (judge(check, &entry, err) < 0)
                return -1;
        } else if (err->kind == ERROR_NOT_FOUND) {
            requirements_break(
                &check->result->requirements,
                EVERY_REQUIREMENT & ~(REQUIREMENT(REQUIRE_SUCCESS) | REQUIREMENT(REQUIRE_COMPLETE)),
                "a rolled-back step came from %s, which is missing or out of this token's scope",
                link.id);
        } else {
            return error_wrap(err, "%s, which a rolled-back step came from", link.id);
        }
    }
    return 0;
}

static int check_entry(void *context, const struct entry *entry, struct error *err)
{
    struct history_check *check = context;
    struct verification *result = check->result;
    /* The channel may have moved on since its head was verified. */
    check->has_reached_head |= digest_equal(&entry->self.digest, &result->entry.self.digest);
    if (entry->advanced && check->has_reached_head) {
        if (!digest_equal(&entry->self.digest, &check->expected.digest))
            return report_gap(check, err);
        check->expected = entry->previous;
    }
    result->history++;
    if (lineage_find(&result->lineage, &entry->self))
        return 0;
    result->rolled_back++;
    return judge(check, entry, err);
}

int history_check(const struct broker *broker, history_lister *list, const char *channel,
                  unsigned required, struct verification *result, struct error *err)
{
    OWNED(history_check_free)
    struct history_check check = {
        .broker = broker, .result = result, .expected = result->entry.self};
    if (strcmp(channel, result->entry.channel) != 0)
        return error_set(err, ERROR_INVALID,
                         "--history is about a channel; give its name, and not '%s'", channel);
    if (list(broker, channel, &(struct log_range){.most = UINT64_MAX}, check_entry, &check, err) <
        0)
        return -1;
    if (entry_link_is_set(&check.expected))
        return report_gap(&check, err);
    if (judge_sources(&check, err) < 0)
        return -1;
    return requirements_check(&result->requirements, required, err);
}
