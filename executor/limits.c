#include "executor/limits.h"

#define YEAR_MS (UINT64_C(365) * 24 * 3600 * 1000)

/* The smallest memory limit is what a container needs to start, and the smallest CPU limit is the
 * kernel's own minimum. */
const struct limit_rule limit_rules[LIMIT_COUNT] = {
    [LIMIT_TIMEOUT] = {"timeout", "timeout_ms", 60000, 1, YEAR_MS, units_parse_time, units_time},
    [LIMIT_MEMORY] = {"memory", "memory", 2 * GIB, 8 * MIB, 1024 * TIB, units_parse_size,
                      units_size},
    [LIMIT_CPUS] = {"cpus", "millicpus", 2000, 10, 4096000, units_parse_thousandths,
                    units_thousandths},
    [LIMIT_PIDS] = {"pids", "pids", 512, 1, 4000000, units_parse_count, units_count},
    [LIMIT_OUTBOX_SIZE] = {"outbox-size", "outbox_size", 4 * GIB, 1, 1024 * TIB, units_parse_size,
                           units_size},
    [LIMIT_LOG_SIZE] = {"log-size", "log_size", 16 * MIB, 2, TIB, units_parse_size, units_size},
};

struct limits limits_default(void)
{
    struct limits limits;
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        limits.of[i] = limit_rules[i].default_value;
    return limits;
}

int limits_parse(struct limits *limits, enum limit which, const char *text, struct error *err)
{
    const struct limit_rule *rule = &limit_rules[which];
    uint64_t value;
    if (rule->parse(text, &value, err) < 0)
        return error_wrap(err, "--%s", rule->flag);
    if (value < rule->least || value > rule->most)
        return error_set(err, ERROR_INVALID, "--%s: '%s' is %s; choose from %s to %s", rule->flag,
                         text, rule->format(value).text, rule->format(rule->least).text,
                         rule->format(rule->most).text);
    limits->of[which] = value;
    return 0;
}
