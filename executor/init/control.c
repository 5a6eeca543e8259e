#include "executor/init/control.h"

#include <signal.h>

#include "executor/init/docker_init.h"
#include "executor/init/intercept.h"
#include "executor/init/resolver.h"

static void send_report(int socket, const struct init_report *report)
{
    send(socket, report, sizeof *report, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void control_serve(const struct init_spec *spec, char request)
{
    if (request == INIT_GRANT_SPACE || request == INIT_REFUSE_SPACE)
        intercept_finish_allocation(request == INIT_GRANT_SPACE);
    if (request == INIT_PAUSE || request == INIT_RESUME)
        kill(-1, request == INIT_PAUSE ? SIGSTOP : SIGCONT);
    if (request == INIT_PAUSE || request == INIT_COUNT)
        send_report(
            INIT_FD_CONTROL,
            &(struct init_report){.type = request == INIT_PAUSE ? INIT_PAUSED : INIT_COUNTED,
                                  .deleted_bytes = spec->gvisor_user ? join_count_deleted() : 0});
}

void control_report_end(int socket, struct init_report report)
{
    report.killed_32_bit = intercept_take_killed_32_bit();
    resolver_take_unresolved(report.unresolved);
    send_report(socket, &report);
}
