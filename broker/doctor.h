/* What this host can enforce, found by starting a real container, and the cure for what it cannot.
 * Nothing is added to the store. */
#pragma once

#include "broker/broker.h"

enum finding_level {
    FINDING_OK,
    FINDING_WEAK,   /* runs work, with a limit that can overshoot or at a cost in speed */
    FINDING_BROKEN, /* runs are refused */
};

struct finding {
    const char *name;
    enum finding_level level;
    char detail[sizeof(struct error)];
    const char *cure; /* NULL if none is needed, or if `detail` gives it */
};

struct checkup {
    struct finding findings[16];
    size_t count;
    bool can_run;
};

void doctor_examine(const struct broker *broker, struct checkup *checkup);
const char *doctor_level_name(enum finding_level level);
