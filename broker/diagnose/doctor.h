/* Implements `outseal doctor`, which starts a real container to find out what this host can
 * enforce, and gives advice on what it cannot. Nothing is added to the store. */
#pragma once

#include "broker/core/broker.h"

enum finding_level {
    FINDING_OK,
    FINDING_WEAK,   /* Runs work, but a limit can overshoot, or something is slow or missing. */
    FINDING_BROKEN, /* Runs are refused. */
};

struct finding {
    const char *name;
    enum finding_level level;
    char detail[sizeof(struct error)];
    const char *cure; /* NULL if no advice is needed, or if `detail` gives it */
};

struct doctor_report {
    struct buffer findings; /* of struct finding */
    struct finding spare;   /* takes the place of a finding for which memory ran out */
    bool can_run;
};

#define OWNED_DOCTOR_REPORT OWNED(doctor_report_free) struct doctor_report

void doctor_report_free(struct doctor_report *checkup);
/* `load_server` loads the library that `serve` needs. */
void doctor_examine(const struct broker *broker, int (*load_server)(struct error *err),
                    struct doctor_report *checkup);
const char *doctor_level_name(enum finding_level level);
