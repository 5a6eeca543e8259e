#include <string.h>

#include "broker/cli/arguments.h"
#include "broker/cli/cancel.h"
#include "broker/cli/output.h"
#include "broker/cli/present.h"
#include "broker/run.h"
#include "broker/status.h"

static int check_choice(const struct arguments *arguments, const char *flag, const char *only,
                        struct error *err)
{
    const char *chosen = arguments_value(arguments, flag);
    if (chosen && strcmp(chosen, only) != 0)
        return error_set(err, ERROR_INVALID, "there is no %s '%s'; use '%s'", flag, chosen, only);
    return 0;
}

static int read_request(const struct broker *broker, const struct arguments *arguments,
                        struct run_request *request, struct error *err)
{
    *request = (struct run_request){
        .channel = arguments_value(arguments, "channel"),
        .from = arguments_value(arguments, "from"),
        .expect = arguments_value(arguments, "expect"),
        .argv = &arguments->operands,
        .variables = arguments_list(arguments, "env"),
        .inputs = arguments_list(arguments, "input"),
        .limits = limits_default(),
        .atomic = arguments_has(arguments, "atomic"),
        .scratch = !arguments_has(arguments, "no-scratch"),
        .stdin_fd = arguments_has(arguments, "stdin") ? STDIN_FILENO : -1,
    };
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const char *text = arguments_value(arguments, limit_rules[limit].flag);
        if (text && limits_parse(&request->limits, limit, text, err) < 0)
            return -1;
    }
    if (check_choice(arguments, "image", "host", err) < 0)
        return -1;
    return check_choice(arguments, "engine", broker->engine->name, err);
}

static int run_live(const struct broker *broker, struct run_request *request, bool quiet,
                    struct error *err)
{
    struct outlet out;
    struct outlet errors;
    struct sink sinks[] = {outlet_open(&out, STDOUT_FILENO, request->cancel_fd),
                           outlet_open(&errors, STDERR_FILENO, request->cancel_fd)};
    request->live[0] = &sinks[0];
    request->live[1] = &sinks[1];
    OWNED_ENTRY entry = {0};
    int result = run_execute(broker, request, &entry, err);
    outlet_close(&out);
    outlet_close(&errors);
    if (result < 0)
        return -1;

    /* A reader that has had enough is no fault. Output that was lost on its way is. */
    if (out.failure && out.failure != EPIPE)
        return error_errno(err, out.failure, "%s is sealed, but its stdout could not be written",
                           entry.self.id);
    /* The two may be one pipe, and the summary would then wait for the same reader. */
    if (out.abandoned || errors.abandoned || (quiet && !status_is_our_fault(&entry.outcome)))
        return entry.outcome.exit_code;
    if (errors.mid_line || (out.terminal && errors.terminal && out.mid_line))
        fputc('\n', stderr);
    return present_summary(broker, &entry, stderr, "outseal: ", err) < 0 ? -1
                                                                         : entry.outcome.exit_code;
}

static int run(struct broker *broker, const struct arguments *arguments, struct error *err)
{
    struct run_request request;
    bool quiet = arguments_has(arguments, "quiet");
    if (quiet)
        broker->progress.phase = NULL;
    if (read_request(broker, arguments, &request, err) < 0 || cancel_listen(&request, err) < 0)
        return -1;
    if (!arguments_has(arguments, "json"))
        return run_live(broker, &request, quiet, err);

    OWNED_ENTRY entry = {0};
    if (run_execute(broker, &request, &entry, err) < 0 || present_as_json(broker, &entry, err) < 0)
        return -1;
    return entry.outcome.exit_code;
}

static const struct flag run_flags[] = {
    {"channel", "NAME", "Start from this channel's state, and advance it", .letter = 'c'},
    {"from", "REF", .help = "Start from REF; with -c, the channel must be new"},
    {"input", "NAME=PATH", "Show PATH or @REF[:PATH] as /inbox/NAME", 'i', .repeats = true},
    {"env", "NAME=VALUE", "Set a variable, which the receipt shows", 'e', .repeats = true},
    {"stdin", .help = "Store all of stdin, then feed it to the command"},
    {"atomic", .help = "Advance the channel only on exit 0"},
    {"expect", "REF", .help = "Refuse unless the channel's head is REF"},
    {"timeout", "TIME", .help = "Wall clock (60s)"},
    {"memory", "SIZE", .help = "Memory (2G)"},
    {"cpus", "N", .help = "CPUs, such as 0.5 (2)"},
    {"pids", "N", .help = "Processes and threads (512)"},
    {"outbox-size", "SIZE", .help = "Outbox and scratch together (4G)"},
    {"log-size", "SIZE", .help = "What is kept of stdout, and of stderr (16M)"},
    {"no-scratch", .help = "Make /tmp and /dev/shm read-only too"},
    {"image", "IMAGE", .help = "host: this system's /usr, read-only"},
    {"engine", "ENGINE", .help = "bubblewrap"},
    {"quiet", NULL, "Print no summary", .letter = 'q'},
    {"json", .help = "Print the result as JSON, in place of the live output"},
    {0},
};

_Static_assert(COUNT_OF(run_flags) <= MAX_FLAGS, "raise MAX_FLAGS");

const struct command command_run = {
    "run",
    "-- COMMAND...",
    1,
    ANY_NUMBER,
    "Run a command in a new container, and seal what it leaves",
    "The command starts in /outbox, the only thing that is kept. It has no network.\n\n"
    "Exits with the command's code; 124 on timeout; 125 if Outseal refused or failed;\n"
    "126 or 127 if the command cannot be run or found; 128+N on signal N; 130 if\n"
    "cancelled; 137 on the memory or outbox limit.\n\n"
    "  outseal run -c job -i data.csv=./data.csv -- sh -c 'sort /inbox/data.csv > sorted'\n"
    "  outseal run -c job -- wc -l sorted\n",
    run_flags,
    run,
    .runs_command = true,
};
