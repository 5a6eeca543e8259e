/* Declares the interface of a container engine, which is bubblewrap or a Docker daemon, and the
 * structs that describe a container, a command and how the command ended. The engine's caller is
 * the "broker", the Outseal process outside the container. An engine is given folders, and knows
 * nothing of how their files are stored. A run uses an engine in this order:
 *
 *   plan      decides how each limit will be enforced, so that the broker can record that first
 *   create    starts a container that has no command yet
 *   exec      runs a command in the container, and returns its outcome
 *   destroy   removes the container
 *   release   frees the plan
 *
 * A session uses the functions of executor/supervise/session_container.h in the place of `exec`.
 *
 * Every engine makes four promises:
 *  - All writes go to the container's "volume", which is one folder on the host.
 *  - The only way out of the container is the egress socket, a Unix socket that leads to the
 *    broker's network proxy.
 *  - Nothing runs as the host's root.
 *  - The engine either enforces every limit or refuses the run. */
#pragma once

#include <jansson.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/types.h>

#include "base/io.h"
#include "base/os/parallel_stat.h"
#include "executor/limits.h"
#include "executor/network_protocol.h"

/* The caller makes these folders in the workspace, which is `container_spec.folder`. The volume is
 * the folder that holds everything writable, and --outbox-size limits it as a whole. */
#define WORKSPACE_VOLUME "volume"
#define WORKSPACE_OUTBOX_NAME "outbox"
#define WORKSPACE_OUTBOX WORKSPACE_VOLUME "/" WORKSPACE_OUTBOX_NAME
#define WORKSPACE_HOME_NAME "home"
#define WORKSPACE_HOME WORKSPACE_VOLUME "/" WORKSPACE_HOME_NAME
#define WORKSPACE_ROOT_NAME "root"
#define WORKSPACE_ROOT WORKSPACE_VOLUME "/" WORKSPACE_ROOT_NAME
#define WORKSPACE_TMP_NAME "tmp"
#define WORKSPACE_TMP WORKSPACE_VOLUME "/" WORKSPACE_TMP_NAME
#define WORKSPACE_VAR_TMP_NAME "var-tmp"
#define WORKSPACE_VAR_TMP WORKSPACE_VOLUME "/" WORKSPACE_VAR_TMP_NAME
#define WORKSPACE_SHM_NAME "shm"
#define WORKSPACE_SHM WORKSPACE_VOLUME "/" WORKSPACE_SHM_NAME
/* The engine makes this folder, in which the overlay of a writable root prepares its files. */
#define WORKSPACE_WORK_NAME "work"
#define WORKSPACE_WORK WORKSPACE_VOLUME "/" WORKSPACE_WORK_NAME
#define WORKSPACE_INBOX "inbox"
/* A caller that sets `egress_port` listens on a Unix socket of this name in the same folder. */
#define WORKSPACE_EGRESS "egress"
/* A caller that sets `has_trust_files` makes this folder, and may fill it until `exec`. */
#define WORKSPACE_TRUST "trust"

enum {
    /* The first folders of the volume outlast the run, and are called its trees. They are the
     * outbox, home and root, in that order. */
    WORKSPACE_TREE_COUNT = 3,
};

/* A file or folder of the host that the container sees read-only. Sockets and FIFOs in such a
 * folder do not lead to the host. */
struct host_mount {
    char source[PATH_MAX]; /* a canonical path */
    char target[PATH_MAX];
    /* The device and inode identify the source as it was when the broker checked it. */
    dev_t device;
    ino_t inode;
    bool is_folder;
    bool is_optional; /* If the folder cannot be mounted safely, the container finds it empty. */
};

/* The folders of an image whose changes are kept in home; see executor/setup/overlaid_folders.h. */
struct overlaid_folders {
    struct buffer paths;      /* a list of canonical paths, none of which lies in another */
    struct buffer image_home; /* the path of the folder that shows through home, or empty */
};

/* Describes a container. Whatever this struct points to must last until `destroy`. */
struct container_spec {
    const char *folder;
    /* A folder that holds an unpacked image and the standard mount points, or NULL for the host
     * image. An engine with images of its own takes the image from the plan instead. */
    const char *root;
    /* The folder with the host image's /etc and /var; see executor/setup/host_image.h. */
    const char *host_snapshot;
    struct buffer mounts; /* of struct host_mount */
    struct limits limits; /* The timeout and the log size are not read from here. */
    bool scratch;         /* whether /tmp, /var/tmp and /dev/shm are writable */
    bool home;            /* whether WORKSPACE_HOME is mounted */
    bool root_layer;      /* whether WORKSPACE_ROOT is a layer of an overlay on the image */
    bool writable_root;   /* whether the code is uid 0, and may write to that layer */
    uint16_t egress_port; /* the port inside that leads to WORKSPACE_EGRESS, or 0 */
    struct buffer hosts;  /* of struct init_host; these lead to WORKSPACE_EGRESS too */
    bool has_trust_files; /* whether WORKSPACE_TRUST is mounted at STANDARD_TRUST_PATH */
    int cancel_fd;        /* turns readable to cancel `create`, or is -1 */
    uint64_t session_ms;  /* the lifetime of a session, or 0 for a container with one command */
    /* This is empty unless `home` is set. */
    struct overlaid_folders overlaid;
    /* This is what each tree holds already, which may be over the quota. */
    struct dir_usage usage[WORKSPACE_TREE_COUNT];
    /* This optional function is asked to free about `bytes` when the disk nears its reserve. It
     * returns whether it freed anything, and is called again until there is room or it returns
     * false. While a command runs, the call is made on another thread with the container paused. */
    bool (*make_room)(void *context, uint64_t bytes);
    void *make_room_context;
};

/* The streams that a command writes. A cell reports its result on the last of them. */
enum exec_stream {
    EXEC_STDOUT,
    EXEC_STDERR,
    EXEC_RESULT,
    EXEC_STREAMS,
};

/* Describes a command to run in a container. */
struct exec_request {
    const struct buffer *argv;        /* a list of strings */
    const struct buffer *environment; /* a list of NAME=VALUE strings */
    const char *cwd;                  /* the folder to start in, or NULL for /outbox */
    bool prefer_bash;                 /* runs bash, or else sh, in the place of argv[0] */
    uint64_t timeout_ms;
    int stdin_fd;     /* a file to feed to the command, or -1 */
    bool stdin_fails; /* With no such file, this makes a read of stdin fail instead of ending. */
    int cancel_fd;    /* turns readable to cancel the command, or is -1 */
    /* These sinks receive stdout, stderr and descriptor 3, which the command has only if the last
     * sink is set. Each sink is written from its own thread, and may block without delaying any
     * limit. If a sink fails, the command finds that pipe closed. */
    struct sink streams[EXEC_STREAMS];
    struct sink stdin_copy; /* is given each byte that is read from `stdin_fd`, or is zeroed */

    /* If this size has rows, a session's command gets a terminal, which writes to the first sink.
     * Each struct winsize that can be read from `resize_fd`, which may be -1, resizes it. */
    struct winsize terminal;
    int resize_fd;
};

/* How a limit is enforced. */
enum enforcement {
    ENFORCED_BROKER,   /* exactly, by the broker itself */
    ENFORCED_WATCHDOG, /* by polling, on every host, so usage can overshoot */
    ENFORCED_SAMPLED,  /* by polling, because this host offers no cgroup */
    ENFORCED_RLIMIT,
    ENFORCED_CGROUP_V1,
    ENFORCED_CGROUP_V2,
    ENFORCED_POD, /* by polling, beneath the somewhat higher limit of a Kubernetes pod */
};

/* An image that belongs to the engine, such as one that a Docker daemon has pulled. */
struct engine_image {
    char id[80];
    char created[48];
    char user[128];
    json_t *variables; /* The caller releases this array. */
};

struct engine_choice {
    const char *image;   /* the id of an engine_image, if the engine has such images */
    const char *runtime; /* or NULL for the default */
};

/* Says how one container will be made on this host. */
struct container_plan {
    enum enforcement enforcement[LIMIT_COUNT];
    struct buffer residue; /* a list of what `sweep` must remove if the broker dies */
    const char *runtime;   /* or NULL */

    /* The remaining fields are private to the engines. */
    struct buffer bwrap_path;
    struct cgroup *cgroup;
    struct docker_plan *docker;
};

enum exec_status {
    EXEC_EXITED,
    EXEC_SIGNALED,
    EXEC_TIMEOUT,
    EXEC_MEMORY_LIMIT,
    EXEC_OUTBOX_LIMIT,
    EXEC_CANCELLED,
};

/* Says how a command ended and what it used. */
struct exec_outcome {
    bool started; /* whether the command may have run, which is set even if `exec` fails */
    enum exec_status status;
    int code; /* the exit code or the signal */
    uint64_t wall_ms;
    uint64_t cpu_ms;
    uint64_t peak_memory;
    /* The status of the volume's files after the last process ended. The caller frees it. */
    struct stat_tree *stat_tree;
    /* The first names that the code looked up and that are not among the container's hosts, with a
     * space after each. The code chose this text. */
    char unresolved[INIT_UNRESOLVED_BYTES];

    char detail[256]; /* which limit was exceeded, or why a process was killed */

    /* The remaining fields explain EXEC_OUTBOX_LIMIT. */
    unsigned trees_that_fit; /* how many trees, from the first, are together within the limits */
    bool filled_disk;        /* whether the outbox alone took all the room that the disk had */
};

struct container;

struct engine {
    const char *name;
    /* This function is NULL if the engine has no images of its own. `name` is safe in a URL. */
    int (*find_image)(const char *name, struct engine_image *image, struct error *err);

    /* Fills in a zeroed plan, or refuses if this host cannot keep a promise. Call `release`
     * afterwards, whatever the result. */
    int (*plan)(const char *id, const struct engine_choice *choice, struct container_plan *plan,
                struct error *err);
    void (*release)(struct container_plan *plan);

    /* Starts the one container of a plan. The container accepts every operation at once, but may
     * still be setting itself up, so the caller can do other work in that time. `exec` reports a
     * failure of that setup. Call `destroy` afterwards, whatever the result. A cancelled call fails
     * with the code ECANCELED. */
    int (*create)(const struct container_spec *spec, struct container_plan *plan,
                  struct container **container, struct error *err);
    /* Appends a file of one of the engine's own images, between `create` and `exec`. Returns false
     * if there is no such file of about `most` bytes or less. It is NULL if `find_image` is. */
    bool (*read_image_file)(struct container_plan *plan, const char *path, size_t most,
                            struct buffer *content);
    /* Runs a command and fills in a zeroed outcome. On return, no process is left in the container
     * and the sinks have all the output. A container refuses a second command, and refuses any
     * command while it is paused. */
    int (*exec)(struct container *container, const struct exec_request *request,
                struct exec_outcome *outcome, struct error *err);
    /* Stops the container's processes until every `pause` has been matched by a `resume`. Any
     * thread may call either function, even during `exec`, and the timeout keeps running. Without a
     * cgroup freezer a pause is made with signals, from which hostile code can wake itself. */
    void (*pause)(struct container *container);
    void (*resume)(struct container *container);
    /* Ends any process that is left, and removes the container. `container` may be NULL. */
    void (*destroy)(struct container *container);

    /* Removes what a dead broker left behind. The residue comes from a store, so only items that
     * bear `id` are removed. A `brief` sweep hardly waits for a process or a daemon. */
    int (*sweep)(const char *id, const struct buffer *residue, bool brief, struct error *err);
};

extern const struct engine bubblewrap_engine, docker_engine;

/* A NULL name finds the default engine. */
int engine_find(const char *name, const struct engine **engine, struct error *err);

/* Returns the user and group id that must own a container's files on the host, or -1 if the files
 * stay the caller's. */
uid_t engine_host_id(void);
const char *engine_enforcement_name(enum enforcement enforcement);
