#include "broker/run/run_request.h"

#include "broker/channel/channel.h"
#include "broker/channel/ref.h"

/* clang-format off */
#define WITH_FLAG(name, letter, value, help, ...) {.flag = name, .type = __VA_ARGS__}
#define WITHOUT_FLAG(...) {.type = __VA_ARGS__}
/* clang-format on */

const struct run_field run_fields[RUN_FIELD_COUNT] = {
    RUN_FIELDS_WITH_FLAGS(WITH_FLAG),
    RUN_FIELDS_WITHOUT_FLAGS(WITHOUT_FLAG),
};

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
