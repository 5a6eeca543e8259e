/* The one error type. A function that can fail takes a `struct error *` last, fills it and returns
 * -1. The message says what failed and, where there is one, the cure. It may hold any bytes of a
 * hostile name, so each front escapes it for its own kind of output. */
#pragma once

enum error_kind {
    ERROR_SYSTEM,    /* the host failed: I/O, memory, a full disk */
    ERROR_INVALID,   /* the request makes no sense */
    ERROR_NOT_FOUND, /* it names something that is not there */
    ERROR_CONFLICT,  /* it lost against the present state of a channel or folder */
    ERROR_DENIED,    /* policy, or the caller's token, does not allow it */
    ERROR_BUSY,      /* a server has no room for it now */
    ERROR_REFUSED,   /* it cannot be done safely on this host or store */
    ERROR_DAMAGED,   /* a digest, signature or link does not hold */
};

struct error {
    enum error_kind kind;
    int code; /* the errno behind it, or 0 */
    char message[1024];
};

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

void error_record(struct error *err, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
void error_record_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_record_context(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_record_cure(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* For an allocation that fails where there is no error to fill. What was being built is then short
 * of something, and would be taken for malformed or damaged. So the next error_record of this
 * thread records the shortage, in place of whatever was concluded from it. */
void error_note_shortage(void);

static inline int error_result(void)
{
    return -1;
}

/* These are macros so that the compiler and the analyser can see that they yield -1. */
#define error_set(...) (error_record(__VA_ARGS__), error_result())
#define error_errno(...) (error_record_errno(__VA_ARGS__), error_result())
#define error_wrap(...) (error_record_context(__VA_ARGS__), error_result())
#define error_advise(...) (error_record_cure(__VA_ARGS__), error_result())
#define error_memory(err) (error_note_shortage(), error_set(err, ERROR_SYSTEM, "out of memory"))
