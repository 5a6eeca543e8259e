/* Implements the command `doctor`. */
#include <string.h>

#include "artifacts/receipt/json_values.h"
#include "broker/cli/arguments.h"
#include "broker/cli/output.h"
#include "broker/diagnose/doctor.h"
#include "broker/http/microhttpd.h"

static json_t *describe_checkup(const struct doctor_report *checkup)
{
    json_t *checks = json_array();
    BUFFER_EACH (const struct finding, finding, &checkup->findings) {
        value_push(&checks, json_pack("{ss ss so ss?}", "name", finding->name, "level",
                                      doctor_level_name(finding->level), "detail",
                                      value_from_lossy(finding->detail, strlen(finding->detail)),
                                      "cure", finding->cure));
    }
    return json_pack("{sb so}", "ok", checkup->can_run, "checks", checks);
}

static void print_checkup(const struct doctor_report *checkup)
{
    const struct finding *end = (const void *)(checkup->findings.data + checkup->findings.size);
    BUFFER_EACH (const struct finding, finding, &checkup->findings) {
        output_line(stdout, "%-7s %-13s %s", doctor_level_name(finding->level), finding->name,
                    finding->detail);
        bool next_shares_it = finding + 1 < end && finding[1].cure == finding->cure;
        if (finding->cure && !next_shares_it)
            output_line(stdout, "%21s cure: %s", "", finding->cure);
    }
}

static int doctor(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    OWNED_DOCTOR_REPORT checkup = {0};
    doctor_examine(broker, microhttpd_load, &checkup);
    if (buffer_check(&checkup.findings, err) < 0)
        return -1;
    if (!arguments_has(arguments, "json"))
        print_checkup(&checkup);
    else if (output_json(describe_checkup(&checkup), err) < 0)
        return -1;
    return checkup.can_run ? 0 : 1;
}

const struct command command_doctor = {
    .name = "doctor",
    .operands = "",
    .summary = "Show what this host can enforce, and the cure for what it cannot",
    .details =
        "It starts a real container, and adds no entry. Exits with 1 if runs would be refused.\n",
    .flags = json_only,
    .execute = doctor,
    .new_store = NEW_STORE_TOLD_AT_END,
};
