#include "broker/verify/history_check.h"

#include <string.h>

struct history_check {
    const struct broker *broker;
    struct verification *result;
    struct entry_link expected; /* The next entry that advanced the channel must be this one. */
    bool has_reached_head;
};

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
    requirements_evaluate(&result->requirements, entry);
    evaluate_inputs(check, entry);
    return entry_check_understood(entry, err) < 0 ? error_wrap(err, "%s", entry->self.id) : 0;
}

int history_check(const struct broker *broker, history_lister *list, const char *channel,
                  unsigned required, struct verification *result, struct error *err)
{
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
    return requirements_check(&result->requirements, required, err);
}
