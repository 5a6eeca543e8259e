#include "artifacts/store/chunker.h"

#include <pthread.h>

/* Sixteen bits give a cut about every 64 KiB. The hash's top bits are used because they depend on
 * the most bytes. */
#define CUT_MASK (UINT64_C(0xffff) << 48)

static uint64_t gear[256];

/* Any well-mixed table would work, but changing the table would stop new data from sharing old
 * chunks. */
static void fill_gear(void)
{
    uint64_t state = UINT64_C(0x6f75747365616c31);
    for (size_t i = 0; i < 256; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        gear[i] = state * UINT64_C(0x9e3779b97f4a7c15);
    }
}

size_t chunker_cut(const uint8_t *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_gear);

    size_t end = size < CHUNK_MAX ? size : CHUNK_MAX;
    uint64_t hash = 0;
    for (size_t i = CHUNK_MIN - 64; i < end; i++) {
        hash = (hash << 1) + gear[data[i]];
        if ((hash & CUT_MASK) == 0 && i >= CHUNK_MIN)
            return i + 1;
    }
    return end;
}
