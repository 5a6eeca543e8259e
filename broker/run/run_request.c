#include "broker/run/run_request.h"

#include "broker/channel/channel.h"
#include "broker/channel/ref.h"

/* clang-format off */
#define WITH_FLAG(name, letter, value, help, ...) {.flag = name, .type = __VA_ARGS__}
#define WITHOUT_FLAG(...) {.type = __VA_ARGS__}
/* clang-format on */

const struct run_field run_fields[RUN_FIELD_COUNT] = {
    RUN_FIELDS_WITH_FLAGS(WITH_FLAG),
    RUN_SESSION_FIELDS(WITH_FLAG),
    RUN_FIELDS_WITHOUT_FLAGS(WITHOUT_FLAG),
};

int run_parse_terminal(const char *text, struct winsize *size, struct error *err)
{
    char *end;
    unsigned long columns = strtoul(text, &end, 10);
    unsigned long rows = *end == 'x' ? strtoul(end + 1, &end, 10) : 0;
    if (*end || text[strspn(text, "0123456789x")] || columns - 1 >= UINT16_MAX ||
        rows - 1 >= UINT16_MAX)
        return error_set(err, ERROR_INVALID, "write a terminal's size as COLUMNSxROWS, like 80x24");
    *size = (struct winsize){.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    return 0;
}

int run_check_terminal(const char *text, struct error *err)
{
    return run_parse_terminal(text, &(struct winsize){0}, err);
}

bool run_field_has_key(const struct run_field *field, bool starts_session)
{
    enum run_field_use other = starts_session ? RUN_FIELD_FOR_RUN : RUN_FIELD_FOR_SESSION_START;
    return field->key && (field->group || field->use != other);
}

#define MEMBER(type) (*(type *)((char *)request + field->offset))

const char *run_field_text(const struct run_field *field, const struct run_request *request)
{
    return MEMBER(const char *);
}

bool run_field_switch(const struct run_field *field, const struct run_request *request)
{
    return MEMBER(bool);
}

const struct buffer *run_field_list(const struct run_field *field,
                                    const struct run_request *request)
{
    static const struct buffer empty;
    if (!field->by_pointer)
        return &MEMBER(struct buffer);
    return MEMBER(const struct buffer *) ?: &empty;
}

void run_field_set_strings(const struct run_field *field, struct run_request *request,
                           const struct buffer *strings)
{
    if (field->type == RUN_FIELD_TEXT)
        MEMBER(const char *) = buffer_next_item(strings, NULL);
    else if (field->by_pointer)
        MEMBER(const struct buffer *) = strings;
    else
        MEMBER(struct buffer) = *strings;
}

void run_field_set_switch(const struct run_field *field, struct run_request *request, bool on)
{
    MEMBER(bool) = on;
}

void run_strings_free(struct run_strings *strings)
{
    for (size_t i = 0; i < COUNT_OF(strings->of); i++)
        buffer_free(&strings->of[i]);
}
