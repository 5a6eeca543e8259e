#include "broker/cli/run_flags.h"

const struct flag run_flags[] = {
    {"channel", "NAME", "Start from this channel's state; a run advances it", .letter = 'c'},
    {"from", "REF", .help = "Start from REF; with -c, the channel must be new"},
    {"input", "NAME=PATH", "Show PATH, URL or @REF[:PATH] as /inbox/NAME", 'i', .repeats = true},
    {"all-inputs", .help = "Also a folder's git-ignored files, and the credentials in .git/config"},
    ENV_FLAG,
    {"stdin", .help = "Store all of stdin, then feed it to the command"},
    {"atomic", .help = "A run advances its channel only on exit 0"},
    {"expect", "REF", .help = "Refuse unless the channel's head is REF"},
    GRANT_FLAGS,
    CONTAINER_FLAGS,
    FLAG_QUIET,
    {"json", .help = "Print the result as JSON, in place of the live output"},
    {0},
};

_Static_assert(COUNT_OF(run_flags) <= MAX_FLAGS, "raise MAX_FLAGS");

struct grant_request run_flags_grants(const struct arguments *arguments)
{
    return (struct grant_request){
        *arguments_list(arguments, "allow-host"), *arguments_list(arguments, "gateway"),
        *arguments_list(arguments, "mount"), *arguments_list(arguments, "secret")};
}

int run_flags_read(const struct arguments *arguments, struct run_request *request,
                   struct error *err)
{
    *request = (struct run_request){
        .channel = arguments_value(arguments, "channel"),
        .from = arguments_value(arguments, "from"),
        .expect = arguments_value(arguments, "expect"),
        .argv = &arguments->operands,
        .variables = arguments_list(arguments, "env"),
        .inputs = arguments_list(arguments, "input"),
        .image = arguments_value(arguments, "image"),
        .engine = arguments_value(arguments, "engine"),
        .runtime = arguments_value(arguments, "runtime"),
        .grants = run_flags_grants(arguments),
        .atomic = arguments_has(arguments, "atomic"),
        .scratch = !arguments_has(arguments, "no-scratch"),
        .all_inputs = arguments_has(arguments, "all-inputs"),
        .stdin_fd = arguments_has(arguments, "stdin") ? STDIN_FILENO : -1,
    };
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const char *text = arguments_value(arguments, limit_rules[limit].flag);
        if (text && limits_parse(&request->limits, limit, text, err) < 0)
            return -1;
    }
    return 0;
}
