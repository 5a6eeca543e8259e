#include "broker/cli/run_flags.h"

const struct flag run_flags[] = {
    RUN_FIELDS_WITH_FLAGS(RUN_ROW_AS_FLAG),
    FLAG_QUIET,
    {.name = "json", .help = "Print the result as JSON, in place of the live output"},
    {0},
};

_Static_assert(COUNT_OF(run_flags) <= MAX_FLAGS, "raise MAX_FLAGS");

static int read_flag(const struct arguments *arguments, const struct run_field *field,
                     struct run_request *request, struct error *err)
{
    const char *given = arguments_value(arguments, field->flag);
    switch (field->type) {
    case RUN_FIELD_SWITCH:
        run_field_set_switch(field, request, field->on_by_default ? !given : given != NULL);
        return 0;
    case RUN_FIELD_LIMIT:
        return given ? limits_parse(&request->limits, field->limit, given, err) : 0;
    case RUN_FIELD_STDIN:
        request->stdin_fd = given ? STDIN_FILENO : -1;
        return 0;
    default:
        run_field_set_strings(field, request, arguments_list(arguments, field->flag));
        return 0;
    }
}

int run_flags_read(const struct arguments *arguments, struct run_request *request,
                   struct error *err)
{
    *request = (struct run_request){.argv = &arguments->operands};
    RUN_FIELD_EACH (field)
        if (field->flag && read_flag(arguments, field, request, err) < 0)
            return -1;
    return 0;
}

struct grant_request run_flags_grants(const struct arguments *arguments)
{
    struct run_request request;
    run_flags_read(arguments, &request, &(struct error){0}); /* only a limit can be wrong */
    return request.grants;
}
