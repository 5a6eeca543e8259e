/* Serves the requests that the init (the container's PID 1) gets from the broker whether it runs
 * one command or a session, and sends the report that says how a command or the container ended. */
#pragma once

#include "executor/init/protocol.h"

/* Pauses, resumes, counts or allocates, as an enum init_request says. */
void control_serve(const struct init_spec *spec, char request);
/* Adds what the init has noticed since its last such report, and sends the report on `socket`. */
void control_report_end(int socket, struct init_report report);
