/* Declares the two functions that each fuzz target defines, and the helpers that all targets share:
 * seeds, assertions, scratch files and fixed signing keys. A target opens no connection, looks up
 * no name, and writes only in its working folder. It fails by aborting, so that libFuzzer keeps the
 * input. */
#pragma once

#include <string.h>

#include "artifacts/crypto/key.h"
#include "base/io.h"

/* Each target defines both functions. fuzz_prepare runs once, and supplies the seeds. */
void fuzz_prepare(void);
void fuzz_one(struct cursor input);

/* Saves a seed in $OUTSEAL_FUZZ_SEEDS, if that is set. */
void fuzz_seed(const void *data, size_t size);
#define SEED(literal) fuzz_seed(literal, sizeof(literal) - 1)
/* Saves a seed with `count` copies of `filler` between two texts, to reach a size limit. */
void fuzz_seed_long(const char *start, char filler, size_t count, const char *end);

extern struct error problem;

_Noreturn void fuzz_fail(const char *file, int line, const char *claim);
#define CHECK(claim) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim))
#define CHECK_OK(call) CHECK((call) >= 0)
#define CHECK_TEXT(a, b) CHECK(strcmp(a, b) == 0)

/* Both functions return copies with no spare room, so that a read past the end is detected. */
struct buffer fuzz_copy(const void *data, size_t size);
char *fuzz_take_text(struct cursor *input); /* This reads up to the next NUL or the end. */

bool fuzz_same(const struct buffer *a, const struct buffer *b);
bool fuzz_is_made_of(const char *text, const char *alphabet);
#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Returns the path of an in-memory file that holds these bytes until the next call. */
const char *fuzz_file(const void *data, size_t size);
/* Returns the path of a new, empty folder, which is removed when the process exits. */
const char *fuzz_folder(void);

/* Every process generates the same keys, so that a saved input fails again. */
enum {
    FUZZ_KEYS = 3,
};

const struct signing_key *fuzz_key(size_t which);
struct keyring fuzz_keyring(size_t count); /* This holds the first `count` keys. */
/* Appends a receipt in which the given key signs `statement`, whatever that contains. */
void fuzz_write_receipt(const struct buffer *statement, size_t key, struct buffer *to);
