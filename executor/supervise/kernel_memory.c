#include "executor/supervise/kernel_memory.h"

#include <sys/sysinfo.h>

#include "executor/supervise/amounts.h"
#include "executor/supervise/proc_stats.h"
#include "executor/supervise/socket_memory.h"

/* Columns of the tables in /proc/sysvipc. */
enum {
    SEGMENT_RESIDENT = 14,
    SEGMENT_SWAPPED = 15,
    QUEUE_BYTES = 3,
    QUEUE_MESSAGES = 4,
    SET_SEMAPHORES = 3,
};

enum {
    IPC_RECORD_BYTES = 64, /* the kernel's record of one message or semaphore */
};

static uint64_t host_shared_memory(void)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 ? (uint64_t)host.sharedram * host.mem_unit : 0;
}

struct kernel_memory kernel_memory_start(void)
{
    return (struct kernel_memory){.host_shared = host_shared_memory()};
}

uint64_t kernel_memory_host_growth(const struct kernel_memory *held)
{
    return excess(host_shared_memory(), held->host_shared);
}

static uint64_t queues_and_semaphores(const int *views)
{
    int queues = views[INIT_VIEW_SYSV_QUEUES];
    int sets = views[INIT_VIEW_SYSV_SEMAPHORES];
    uint64_t records = proc_stats_sum_table(queues, QUEUE_MESSAGES, QUEUE_MESSAGES) +
                       proc_stats_sum_table(sets, SET_SEMAPHORES, SET_SEMAPHORES);
    return proc_stats_sum_table(queues, QUEUE_BYTES, QUEUE_BYTES) + records * IPC_RECORD_BYTES;
}

void kernel_memory_count(struct kernel_memory *held, const int views[static INIT_VIEWS],
                         struct unlisted_files_query query)
{
    query.with_memory = true;
    uint64_t host_shared = host_shared_memory();
    struct unlisted_files files = unlisted_files_count(&query);
    uint64_t measured =
        files.shared_memory +
        proc_stats_sum_table(views[INIT_VIEW_SYSV_SEGMENTS], SEGMENT_RESIDENT, SEGMENT_SWAPPED);

    int64_t estimated = (int64_t)held->estimated +
                        ((int64_t)host_shared - (int64_t)held->host_shared) -
                        ((int64_t)measured - (int64_t)held->measured);
    if (estimated > (int64_t)files.unmeasured_bound)
        estimated = (int64_t)files.unmeasured_bound;
    *held = (struct kernel_memory){
        .kernel = files.kernel_memory + queues_and_semaphores(views) +
                  socket_memory_count(views[INIT_VIEW_PROC], views[INIT_VIEW_SOCKETS]),
        .measured = measured,
        .estimated = estimated > 0 ? (uint64_t)estimated : 0,
        .host_shared = host_shared,
    };
}
