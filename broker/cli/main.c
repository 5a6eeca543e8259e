/* Starts the `outseal` program. It parses the command line, opens the broker, runs the command, and
 * turns an error into a message and an exit code. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "broker/backend/backend.h"
#include "broker/cli/arguments.h"
#include "broker/cli/help.h"
#include "broker/cli/open_broker.h"
#include "broker/cli/output.h"
#include "broker/cli/paths.h"
#include "broker/cli/progress_bar.h"
#include "broker/core/exit_status.h"

/* Resets the state that was inherited from the parent process. If descriptor 0, 1 or 2 were closed,
 * the next file to be opened would take its place and receive a run's output. */
static int reset_process_state(struct error *err)
{
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_errno(err, errno, "cannot open /dev/null");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); /* A file size limit then gives an error, as a full disk does. */
    umask(umask(0) & 077);
    /* A server needs many descriptors, and so does a deep walk on many cores. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return 0;
}

static int early_exit_code;

/* When libarchive runs out of memory, it prints why and exits with 1. That code would pass for a
 * failed check, or for the code of a run's command, so it is replaced. */
static void correct_exit_code(void)
{
    if (early_exit_code)
        _exit(early_exit_code);
}

static int dispatch(const struct arguments *arguments, struct error *err)
{
    const struct command *command = arguments->command;
    if (!command) {
        help_general();
        return arguments->help ? 0 : EXIT_ERROR;
    }
    if (arguments->help) {
        help_command(command);
        return 0;
    }
    OWNED(backend_close) struct broker broker = {.progress = progress_bar_callbacks()};
    if (paths_expand_variables(err) < 0 ||
        (!command->opens_store_itself && open_broker(&broker, arguments, err) < 0))
        return -1;
    atexit(correct_exit_code);
    early_exit_code = command->runs_command ? EXIT_REFUSED : EXIT_ERROR;
    int code = command->execute(&broker, arguments, err);
    early_exit_code = 0;
    open_broker_report_new_store(&broker, arguments, code < 0 ? err : NULL);
    return code;
}

int main(int argc, char **argv)
{
    struct error err;
    OWNED(arguments_free) struct arguments arguments = {0};
    int code = reset_process_state(&err);
    if (code == 0 && argc == 2 && strcmp(argv[1], "--version") == 0)
        puts("outseal " OUTSEAL_VERSION);
    else if (code == 0)
        code = arguments_parse(argv + (argc > 0), &arguments, &err) < 0
                   ? -1
                   : dispatch(&arguments, &err);
    progress_bar_hide();
    if (code >= 0 && output_finish(&err) == 0)
        return code;

    fflush(stdout);
    arguments_advise_keys(&arguments, &err);
    output_failure(&err);
    if (arguments.command && arguments.command->runs_command)
        return EXIT_REFUSED;
    return err.kind == ERROR_DAMAGED ? EXIT_CHECK_FAILED : EXIT_ERROR;
}
