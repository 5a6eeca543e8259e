#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Formats into `to`. A text that is too long loses its middle, where a long name would be, and
 * keeps its end, where the cause and the advice are. */
static void PRINTF_LIKE(3, 0) format_within(char *to, size_t room, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    char *whole = NULL;
    int size = vsnprintf(to, room, format, args);
    if (size >= (int)room && vasprintf(&whole, format, again) == size) {
        size_t half = room / 2;
        snprintf(to + half - 4, room - half + 4, "...%s", whole + size - half);
        free(whole);
    }
    va_end(again);
}

static void PRINTF_LIKE(2, 3) set_message(struct error *err, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    format_within(message, sizeof message, format, args);
    va_end(args);
    memcpy(err->message, message, strlen(message) + 1);
}

static _Thread_local bool allocation_failed;

void error_note_out_of_memory(void)
{
    allocation_failed = true;
}

void error_record(struct error *err, enum error_kind kind, const char *format, ...)
{
    if (allocation_failed) {
        allocation_failed = false;
        *err = (struct error){.kind = ERROR_SYSTEM, .code = ENOMEM, .message = "out of memory"};
        return;
    }
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    format_within(message, sizeof message, format, args);
    va_end(args);
    memcpy(err->message, message, strlen(message) + 1);
    err->kind = kind;
    err->code = 0;
}

void error_record_errno(struct error *err, int code, const char *format, ...)
{
    char action[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    format_within(action, sizeof action, format, args);
    va_end(args);
    const char *advice = code == ENOSPC || code == EDQUOT ? "; free some disk space and retry" : "";
    set_message(err, "%s: %s%s", action, strerror(code), advice);
    err->kind = code == ENOENT ? ERROR_NOT_FOUND : ERROR_SYSTEM;
    err->code = code;
    allocation_failed &= code != ENOMEM;
}

void error_record_context(struct error *err, const char *format, ...)
{
    char context[sizeof err->message / 4];
    va_list args;
    va_start(args, format);
    format_within(context, sizeof context, format, args);
    va_end(args);
    set_message(err, "%s: %s", context, err->message);
}

void error_record_advice(struct error *err, const char *format, ...)
{
    char advice[sizeof err->message / 4];
    va_list args;
    va_start(args, format);
    format_within(advice, sizeof advice, format, args);
    va_end(args);
    set_message(err, "%s; %s", err->message, advice);
}
