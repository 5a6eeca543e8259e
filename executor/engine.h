/* Runs one command in one new container. An engine is handed folders, and knows of no store.
 *
 * Every engine promises: one writable volume, no way out but the egress socket, never the host's
 * root user, every limit enforced or the job refused, and no process left when `run` returns. */
#pragma once

#include <jansson.h>
#include <linux/limits.h>
#include <sys/types.h>

#include "base/io.h"
#include "base/os/parallel_stat.h"
#include "executor/limits.h"

/* The folders that the caller makes beneath `job.folder`. */
#define JOB_VOLUME "volume"
#define JOB_OUTBOX_NAME "outbox"
#define JOB_OUTBOX JOB_VOLUME "/" JOB_OUTBOX_NAME
#define JOB_TMP_NAME "tmp"
#define JOB_TMP JOB_VOLUME "/" JOB_TMP_NAME
#define JOB_SHM_NAME "shm"
#define JOB_SHM JOB_VOLUME "/" JOB_SHM_NAME
#define JOB_INBOX "inbox"
/* And the socket that it listens on there, if it gives an `egress_port`. */
#define JOB_EGRESS "egress"

/* A file or folder of the host, to be shown read-only. No socket or FIFO in it leads anywhere. */
struct job_mount {
    char source[PATH_MAX]; /* canonical */
    char target[PATH_MAX];
    dev_t device; /* what the source was when it was checked */
    ino_t inode;
    bool is_folder;
};

struct job {
    const char *folder;
    const struct buffer *argv; /* these two are lists of strings */
    const struct buffer *environment;
    struct limits limits;
    bool scratch;
    struct dir_usage start; /* what the outbox holds already, which may be over the quota */
    int stdin_fd;           /* a file to feed the command, or -1 */
    bool stdin_fails;       /* with no such file, reads of stdin fail and do not see its end */
    int cancel_fd;          /* turns readable to cancel the job, or -1 */
    /* stdout and stderr. Each is written from a thread of its own, and may block without holding up
     * a limit. If one fails, the command finds its pipe closed. */
    struct sink streams[2];

    uint16_t egress_port; /* on the loopback inside, leads to JOB_EGRESS; or 0 */
    struct buffer mounts; /* of struct job_mount; borrowed */
    /* For an engine without images of its own: a folder with an image and the fittings in it, or
     * NULL for the host's. */
    const char *root;
    /* Optional: work for while the container is made. If it fails, the command never starts. */
    int (*meanwhile)(struct error *err);
    /* Optional: asked to free about `bytes` of the disk when that nears its reserve. It returns
     * whether it freed anything, and is called again until there is room or it returns false. While
     * the command runs, the call is made on another thread, and the command is paused. */
    bool (*make_room)(void *context, uint64_t bytes);
    void *make_room_context;
};

enum enforcement {
    ENFORCED_BROKER,   /* exactly, by the broker itself */
    ENFORCED_WATCHDOG, /* by looking, as it is on every host; it can overshoot */
    ENFORCED_SAMPLED,  /* by looking, for want of a cgroup */
    ENFORCED_RLIMIT,
    ENFORCED_CGROUP_V1,
    ENFORCED_CGROUP_V2,
    ENFORCED_POD, /* by looking, beneath the somewhat higher limit of a pod */
};

/* For an engine with images of its own. */
struct engine_image {
    char id[80];
    char created[48];
    json_t *variables; /* the caller's to release */
};

struct engine_choice {
    const char *image;   /* the id of one of those */
    const char *runtime; /* or NULL */
};

/* How a job is going to be run on this host. */
struct plan {
    enum enforcement enforcement[LIMIT_COUNT];
    struct buffer residue; /* what a dead broker would leave behind, as a list for `sweep` */
    const char *runtime;   /* or NULL */

    struct buffer program; /* these two are bubblewrap's */
    struct cgroup *cgroup;
    struct docker_plan *docker;
};

enum job_status {
    JOB_EXITED,
    JOB_SIGNALED,
    JOB_TIMEOUT,
    JOB_MEMORY_LIMIT,
    JOB_OUTBOX_LIMIT,
    JOB_CANCELLED,
};

struct outcome {
    bool started; /* even if `run` then failed */
    enum job_status status;
    int code;         /* the exit code or the signal */
    char detail[256]; /* which part of the volume's limit was hit */
    bool outbox_fits; /* with JOB_OUTBOX_LIMIT: the outbox by itself is within its limits */
    bool filled_disk; /* and it took all the room that the disk had, with no neighbour's help */
    uint64_t wall_ms;
    uint64_t cpu_ms;
    uint64_t peak_memory;
    struct stat_tree *stat_tree; /* of the volume, once no process was left; the caller's to free */
};

struct engine {
    const char *name;
    /* NULL if it has no images of its own. The name is safe in a URL. */
    int (*find_image)(const char *name, struct engine_image *image, struct error *err);
    /* Refuses if a promise cannot be kept. `release` follows, whatever the result. */
    int (*plan)(const char *id, const struct engine_choice *choice, struct plan *plan,
                struct error *err);
    int (*run)(const struct job *job, const struct plan *plan, struct outcome *outcome,
               struct error *err);
    void (*release)(struct plan *plan);
    /* The residue was read from a store, so it is believed only where it bears the job's id. */
    int (*sweep)(const char *id, const struct buffer *residue, struct error *err);
    /* The same, for a later attempt: it hardly waits for processes to end or a daemon to answer. */
    int (*sweep_briefly)(const char *id, const struct buffer *residue, struct error *err);
};

extern const struct engine bubblewrap_engine, docker_engine;

/* NULL is the name of the default. */
int engine_find(const char *name, const struct engine **engine, struct error *err);

/* The user and group on the host that a job's files must belong to, or -1 for the caller's own. */
uid_t engine_host_id(void);
const char *engine_enforcement_name(enum enforcement enforcement);
