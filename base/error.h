/* Defines the project's one error type. A function that can fail takes a `struct error *`, fills it
 * in and returns -1. The message says what failed and, where possible, what to do about it. A
 * message may contain any bytes of a hostile file name, so whoever prints it must escape it. */
#pragma once

enum error_kind {
    ERROR_SYSTEM,    /* The host failed, for example in I/O or for lack of memory. */
    ERROR_INVALID,   /* The request is malformed. */
    ERROR_NOT_FOUND, /* The request names something that does not exist. */
    ERROR_CONFLICT,  /* The request conflicts with the present state of a channel or folder. */
    ERROR_DENIED,    /* The policy or the caller's token does not allow the request. */
    ERROR_BUSY,      /* A server has no room for the request now. */
    ERROR_REFUSED,   /* The request cannot be carried out safely on this host or store. */
    ERROR_DAMAGED,   /* A digest, a signature or a link between entries is wrong. */
};

struct error {
    enum error_kind kind;
    int code; /* This is the errno that caused the error, or 0. */
    char message[1024];
};

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

void error_record(struct error *err, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
void error_record_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_record_context(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_record_advice(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Reports a failed allocation from code that has no error to fill in. The incomplete result could
 * later be mistaken for malformed or damaged data, so this thread's next error_record records "out
 * of memory" instead of its own message. */
void error_note_out_of_memory(void);

static inline int error_result(void)
{
    return -1;
}

/* error_set records a new error, and error_errno records one with the text of an errno. error_wrap
 * puts "CONTEXT: " before the message, and error_advise puts "; ADVICE" after it. They are macros
 * so that the compiler and the analyser can see that they yield -1. */
#define error_set(...) (error_record(__VA_ARGS__), error_result())
#define error_errno(...) (error_record_errno(__VA_ARGS__), error_result())
#define error_wrap(...) (error_record_context(__VA_ARGS__), error_result())
#define error_advise(...) (error_record_advice(__VA_ARGS__), error_result())
/* Works like error_set, and also sets the code by which a caller recognises this error. */
#define error_set_code(err, kind, number, ...) \
    (error_record(err, kind, __VA_ARGS__), (err)->code = (number), error_result())
#define error_memory(err) \
    (error_note_out_of_memory(), error_set(err, ERROR_SYSTEM, "out of memory"))
