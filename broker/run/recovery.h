/* Cleans up after Outseal processes that died during a run: removes the containers, cgroups and
 * folders that they left, and logs each such run as `interrupted`. Work that cannot be done now,
 * such as on a full disk, is left for the next attempt, so that recovery never keeps a user from
 * their data. */
#pragma once

#include "broker/core/broker.h"

/* Recovers every run whose broker has died. */
void recovery_run(const struct broker *broker);
/* Recovers one run, if `id` is a run's id and no process holds that run's lock. */
void recovery_if_dead(const struct broker *broker, const char *id);
/* Recovers one run, whose lock the caller holds. Fails if the run still has its intent. */
int recovery_of_locked_run(const struct broker *broker, const char *id, struct error *err);

struct drill_folder {
    char text[64];
};

/* Returns the path where the drill with this id keeps its canary files, which recovery removes. */
struct drill_folder recovery_drill_folder(const char *id);
