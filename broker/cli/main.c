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

/* Undoes whatever the caller left us with. A closed descriptor 0 to 2 would be taken by the next
 * file that we open, and a run's output would then land in it. */
static int start_clean(struct error *err)
{
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_errno(err, errno, "cannot open /dev/null");
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error like a full disk */
    umask(umask(0) & 077);
    struct rlimit files; /* a server needs many, and so does a deep walk on many cores */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return 0;
}

static int code_if_cut_short;

/* libarchive exits with 1 when it runs out of memory, which would pass for a verdict of ours, or
 * for the code of a run's command. It has said why. */
static void correct_exit_code(void)
{
    if (code_if_cut_short)
        _exit(code_if_cut_short);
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
    OWNED(backend_close) struct broker broker = {.progress = progress_bar_progress()};
    if (paths_expand_variables(err) < 0 ||
        (!command->opens_store_itself && open_broker(&broker, arguments, err) < 0))
        return -1;
    atexit(correct_exit_code);
    code_if_cut_short = command->runs_command ? EXIT_REFUSED : EXIT_ERROR;
    int code = command->execute(&broker, arguments, err);
    code_if_cut_short = 0;
    opening_finish(&broker, arguments, code < 0 ? err : NULL);
    return code;
}

int main(int argc, char **argv)
{
    struct error err;
    OWNED(arguments_free) struct arguments arguments = {0};
    int code = start_clean(&err);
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
