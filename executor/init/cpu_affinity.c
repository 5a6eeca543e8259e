#include "executor/init/cpu_affinity.h"

#include <stddef.h>

enum {
    MASK_BYTES = sizeof(struct cpu_mask),
    MAX_CPUS = 8 * MASK_BYTES,
};

static uint16_t chosen[MAX_CPUS]; /* `chosen[i]` belongs to the shown CPU `i % shown_count`. */
static size_t chosen_count;
static size_t shown_count;

/* The choice begins with the CPU that the scheduler has picked for the init, which spreads pinned
 * runs over the machine. */
bool cpu_affinity_choose(uint64_t shown, bool pins)
{
    struct cpu_mask allowed;
    int first = sched_getcpu();
    if (first < 0 || sched_getaffinity(0, MASK_BYTES, allowed.bits) < 0)
        return false;
    shown_count = shown;
    for (size_t step = 0; step < MAX_CPUS && !(pins && chosen_count == shown); step++) {
        size_t cpu = ((size_t)first + step) % MAX_CPUS;
        if (CPU_ISSET_S(cpu, MASK_BYTES, allowed.bits))
            chosen[chosen_count++] = (uint16_t)cpu;
    }
    return true;
}

bool cpu_affinity_enter(void)
{
    struct cpu_mask real = {0};
    for (size_t i = 0; i < chosen_count; i++)
        CPU_SET_S(chosen[i], MASK_BYTES, real.bits);
    return sched_setaffinity(0, MASK_BYTES, real.bits) == 0;
}

struct cpu_mask cpu_affinity_to_shown(const struct cpu_mask *real)
{
    struct cpu_mask shown = {0};
    for (size_t i = 0; i < chosen_count; i++)
        if (CPU_ISSET_S(chosen[i], MASK_BYTES, real->bits))
            CPU_SET_S(i % shown_count, MASK_BYTES, shown.bits);
    /* The host may have taken all the chosen CPUs away, but an affinity is never empty. */
    if (CPU_COUNT_S(MASK_BYTES, shown.bits) == 0)
        CPU_SET_S(0, MASK_BYTES, shown.bits);
    return shown;
}

struct cpu_mask cpu_affinity_to_real(const struct cpu_mask *shown)
{
    struct cpu_mask real = {0};
    for (size_t i = 0; i < chosen_count; i++)
        if (CPU_ISSET_S(i % shown_count, MASK_BYTES, shown->bits))
            CPU_SET_S(chosen[i], MASK_BYTES, real.bits);
    return real;
}
