#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>

#include "artifacts/receipt/receipt.h"
#include "base/os/dir.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct error problem;

static struct signing_key *keys[FUZZ_KEYS];
static struct public_key public_keys[FUZZ_KEYS];
static uint64_t draws;

/* Keys, ids and hash seeds all come from this generator, so that runs are repeatable. */
static uint32_t draw(void)
{
    draws = draws * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(draws >> 32);
}

static void draw_bytes(void *to, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)to)[i] = (uint8_t)(draw() >> 24);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    static randombytes_implementation fixed = {.random = draw, .buf = draw_bytes};
    CHECK_OK(randombytes_set_implementation(&fixed));
    CHECK_OK(sodium_init());
    draws = 1;
    for (size_t i = 0; i < FUZZ_KEYS; i++) {
        CHECK_OK(key_generate(&keys[i], &problem));
        public_keys[i] = *key_public(keys[i]);
    }
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    draws = 2;
    problem = (struct error){0};
    fuzz_one((struct cursor){.at = (const char *)data, .left = size});
    return 0;
}

void fuzz_seed(const void *data, size_t size)
{
    const char *seeds = getenv("OUTSEAL_FUZZ_SEEDS");
    if (!seeds)
        return;
    OWNED_BUFFER path = {0};
    struct digest digest = digest_of(data, size);
    buffer_printf(&path, "%s/seed-%.16s", seeds, digest_hex(&digest).text);
    OWNED_FD file = open(buffer_text(&path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    CHECK_OK(io_write(file, data, size));
}

void fuzz_seed_long(const char *start, char filler, size_t count, const char *end)
{
    OWNED_BUFFER seed = {0};
    buffer_printf(&seed, "%s", start);
    for (size_t i = 0; i < count; i++)
        buffer_append(&seed, &filler, 1);
    buffer_printf(&seed, "%s", end);
    fuzz_seed(seed.data, seed.size);
}

void fuzz_fail(const char *file, int line, const char *claim)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\nThe last error was: %s\n", file, line, claim,
            problem.message);
    abort();
}

struct buffer fuzz_copy(const void *data, size_t size)
{
    struct buffer copy = {.data = malloc(size + 1), .size = size, .capacity = size + 1};
    CHECK(copy.data);
    memcpy(copy.data, size > 0 ? data : "", size);
    copy.data[size] = '\0';
    return copy;
}

char *fuzz_take_text(struct cursor *input)
{
    struct buffer text = fuzz_copy(input->at, strnlen(input->at, input->left));
    size_t taken = text.size + (text.size < input->left);
    input->at += taken;
    input->left -= taken;
    return text.data;
}

bool fuzz_same(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

bool fuzz_is_made_of(const char *text, const char *alphabet)
{
    return !text[strspn(text, alphabet)];
}

const char *fuzz_file(const void *data, size_t size)
{
    static int file = -1;
    static char path[32];
    fd_close(&file);
    CHECK_OK(file = io_memory_file(data, size));
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

static char folder[] = "scratch-XXXXXX";

static void remove_folder(void)
{
    dir_remove(AT_FDCWD, folder);
}

const char *fuzz_folder(void)
{
    CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
    return folder;
}

const struct signing_key *fuzz_key(size_t which)
{
    return keys[which % FUZZ_KEYS];
}

struct keyring fuzz_keyring(size_t count)
{
    return (struct keyring){public_keys, count};
}

void fuzz_write_receipt(const struct buffer *statement, size_t key, struct buffer *to)
{
    OWNED_BUFFER bytes = {0};
    CHECK_OK(receipt_signed_bytes(RECEIPT_PAYLOAD_TYPE, statement, &bytes, &problem));
    struct receipt receipt = {*statement, key_sign(fuzz_key(key), &bytes),
                              public_key_id(key_public(fuzz_key(key)))};
    CHECK_OK(receipt_format(&receipt, to, &problem));
}
