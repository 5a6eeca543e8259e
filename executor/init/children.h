/* Reaps and kills the processes of a container, on behalf of its init (PID 1).
 *
 * In a session, a timeout must end the processes of one command and no others, including those that
 * have left their parent and their process group. So each command gets a "tag", which is a unique
 * value for a resource limit that Linux has not enforced since 2.4. Every descendant inherits the
 * tag. Code that changes its tag only keeps a process running, which a session allows anyway. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "executor/init/protocol.h"

#define CHILDREN_TAG_RESOURCE RLIMIT_RSS

/* Returns a descriptor that turns readable when a child has ended. */
int children_watch(void);
/* Returns the pid of a child that has ended, and fills `report`, or returns 0 if there is none.
 * `watch` is the descriptor from children_watch. */
pid_t children_reap(int watch, struct init_report *report);

rlim_t children_new_tag(void);
/* Kills the process `leader`, its Unix session, and every process that has the tag. */
void children_kill_tagged(const struct init_spec *spec, pid_t leader, rlim_t tag);
/* Kills and reaps every other process, and puts what they all used in the report. */
void children_kill_all(struct init_report *report);
