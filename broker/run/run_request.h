/* Defines a request to run a command, and the one table of its fields.
 *
 * The command line's flags, the server's JSON reader, the remote client's JSON writer, the MCP
 * tools' schemas and the message to a cluster's worker are all made from the table. To add a field,
 * add a member to `struct run_request` and a row to one of the lists at the end of this file. */
#pragma once

#include "broker/channel/uploaded_files.h"
#include "broker/grants/session_grants.h"

/* Makes a run a drill, which probes its own container and advances no channel. */
struct run_drill {
    struct grant_request canaries;
    /* Adds the probes' results to the entry, once the entry has its outcome and its logs. This is
     * NULL in the request that starts a drill's session. */
    int (*judge)(void *context, struct entry *entry, struct error *err);
    void *context;
};

/* A request borrows everything that it points to. A text that is NULL, or a limit that is 0, asks
 * for the default. */
struct run_request {
    const char *channel;
    const char *from;
    const char *expect;
    const struct buffer *argv;          /* a list of strings */
    const struct buffer *variables;     /* a list of NAME=VALUE */
    const struct buffer *labels;        /* a list of KEY=VALUE, or NULL */
    const struct buffer *inputs;        /* a list of NAME=SOURCE */
    const struct uploaded *sent_inputs; /* inputs that came inside the request, or NULL */
    const struct uploaded *files;       /* files to write into the outbox first, or NULL */
    const char *cell;                   /* Python to run as a cell, in place of `argv`, or NULL */
    const char *cwd;
    const char *image;
    const char *engine;
    const char *runtime;
    struct grant_request grants;
    struct limits limits;
    bool prefer_bash; /* The command is for a shell: bash if there is one, and otherwise sh. */
    bool is_cell; /* `argv` starts the cell runner, whose result is recorded; see cell_request.h */
    bool atomic;
    bool scratch;
    bool home;
    bool all_inputs;
    int stdin_fd;                     /* is read to its end before the run, or -1 */
    const struct buffer *stdin_bytes; /* is used in place of `stdin_fd`, or NULL */
    /* The caller has data on its stdin and did not pass it on, so reading stdin is to fail. */
    bool stdin_fails;

    /* If this is set, the request has no command, and starts a session. See broker/session. */
    bool starts_session;
    struct session_request new_session;

    /* If `session` is set, it is the id of the channel's session, in which the command is to run.
     * The members that follow it are for such a command only. */
    const char *session;
    bool background;      /* The default timeout is the session's lifetime. */
    bool streams_stdin;   /* `stdin_fd` is passed on as it is read, and is stored afterwards. */
    const char *terminal; /* the size of the command's terminal, such as "80x24", or NULL */
    const int *resize_fd; /* Each struct winsize that is read from here resizes it. May be NULL. */

    /* A server's operator sets these members. The operator's grants are not subject to the caller's
     * part of the policy. The caller can lower the operator's limits and override the variables. */
    struct grant_request operator_grants;
    struct limits operator_limits;
    const struct buffer *operator_variables; /* or NULL */
    const struct buffer *operator_inputs;    /* or NULL; these may be paths of the host */
    const char *operator_image; /* is for a run that names no image, on a state that pins none */
    struct cluster *cluster;    /* or NULL, to run on this machine */
    const struct site *cluster_site; /* must be set if `cluster` is */

    /* The run that is being replayed, or NULL. A replay takes its inputs, stdin, image and engine
     * from this entry, and its `variables` include those of the image. */
    const struct entry *repeats;
    const struct run_drill *drill; /* or NULL */

    /* Each of these sinks may be NULL. Other threads write stdout and stderr to them. */
    const struct sink *live[2];
    int cancel_fd;          /* becomes readable to cancel the run, or -1 */
    void (*on_start)(void); /* is called just before the code starts, or NULL */
};

/* Each type is shown with the C type of its member, and with its form in JSON. */
enum run_field_type {
    RUN_FIELD_TEXT,   /* const char *; a string */
    RUN_FIELD_SWITCH, /* bool; true or false */
    RUN_FIELD_LIST,   /* a list of strings; an array */
    RUN_FIELD_PAIRS,  /* a list of NAME=VALUE; an object */
    RUN_FIELD_LIMIT,  /* an element of `limits`; a string or a number */
    RUN_FIELD_GROUP,  /* no member; an object of the fields that name it as their group */

    /* Each of the remaining types belongs to one field, which needs code of its own. */
    RUN_FIELD_INPUTS,
    RUN_FIELD_STDIN,
    RUN_FIELD_CODE,
    RUN_FIELD_FILES,
    RUN_FIELD_WAIT,
};

/* Says which JSON requests have a field. The fields of a group follow their group. */
enum run_field_use {
    RUN_FIELD_FOR_RUN,
    RUN_FIELD_FOR_BOTH,
    RUN_FIELD_FOR_SESSION_START,
};

struct run_field {
    enum run_field_type type;
    const char *flag; /* without its dashes, or NULL */
    size_t offset;    /* of its member */
    bool by_pointer;  /* the member points to its list, and does not contain it */
    enum limit limit;
    bool on_by_default; /* for a switch, which its flag then turns off */
    bool last_one_wins; /* for pairs, in which a name may then be given twice */
    bool sent_to_worker;

    const char *key;   /* in JSON, or NULL if a server's caller cannot set the field */
    const char *group; /* the key of the object that contains it, or NULL */
    enum run_field_use use;
    bool omitted_by_default; /* a client sends the key only if it is set */
    int (*check)(const char *text, struct error *err); /* for a text in JSON, or NULL */

    const char *tool_help; /* makes the field a parameter of the MCP tools that run code */

    /* These give its place, from 1, where JSON keys and MCP parameters are listed. Fields that have
     * no place follow the others, in the order of the table. */
    unsigned key_place;
    unsigned tool_place;
};

#define RUN_MEMBER(name) \
    .offset = offsetof(struct run_request, name), \
    .by_pointer = _Generic((struct run_request){0}.name, const struct buffer *: true, default: false)
#define RUN_LIMIT(which, name) \
    .limit = which, .key = name, .group = "limits", .sent_to_worker = true

/* The table. A row is ROW(flag, letter, value, help, type, more members of struct run_field), and
 * `--help` shows the rows in this order. The rows are in several lists because `replay`, `serve`
 * and `mcp` take only some of the flags. */
/* clang-format off */
#define RUN_SOURCE_FIELDS(ROW) \
    ROW("channel", 'c', "NAME", "Start from this channel's state; a run advances it", \
        RUN_FIELD_TEXT, RUN_MEMBER(channel), .key = "channel", .key_place = 2, \
        .use = RUN_FIELD_FOR_BOTH, .check = channel_check_name, .tool_place = 2, .tool_help = \
        "Names a separate set of files with its own history. Leave it out to use the main one."), \
    ROW("from", 0, "REF", "Start from REF; with -c, the channel must be new", \
        RUN_FIELD_TEXT, RUN_MEMBER(from), .key = "from", .key_place = 3, .check = ref_check)

#define RUN_INPUT_FIELDS(ROW) \
    ROW("input", 'i', "NAME=PATH", "Show PATH, URL or @REF[:PATH] as /inbox/NAME", \
        RUN_FIELD_INPUTS, RUN_MEMBER(inputs), .key = "inputs", .key_place = 10, \
        .use = RUN_FIELD_FOR_BOTH), \
    ROW("all-inputs", 0, NULL, \
        "Also a folder's git-ignored files, and the credentials in .git/config", \
        RUN_FIELD_SWITCH, RUN_MEMBER(all_inputs))

#define RUN_ENV_FIELD(ROW) \
    ROW("env", 'e', "NAME=VALUE", "Set a variable; the receipt omits its value", \
        RUN_FIELD_PAIRS, RUN_MEMBER(variables), .key = "env", .key_place = 6, \
        .last_one_wins = true, .use = RUN_FIELD_FOR_BOTH)

#define RUN_CELL_FIELD(ROW) \
    ROW("cell", 0, "CODE", "Run this Python as a notebook's cell, and keep its variables; - is stdin", \
        RUN_FIELD_TEXT, RUN_MEMBER(cell), .key = "cell")

#define RUN_STEP_FIELDS(ROW) \
    RUN_CELL_FIELD(ROW), \
    ROW("stdin", 0, NULL, "Store all of stdin, then feed it to the command", \
        RUN_FIELD_STDIN, .key = "stdin", .key_place = 8), \
    ROW("cwd", 0, "FOLDER", "Start in this folder of the container (/outbox)", \
        RUN_FIELD_TEXT, RUN_MEMBER(cwd), .key = "cwd", .sent_to_worker = true, .tool_place = 4, \
        .tool_help = "The folder to start in, if not the working directory."), \
    ROW("atomic", 0, NULL, "A run advances its channel only on exit 0", \
        RUN_FIELD_SWITCH, RUN_MEMBER(atomic), .key = "atomic", .key_place = 5), \
    ROW("expect", 0, "REF", "Refuse unless the channel's head is REF", \
        RUN_FIELD_TEXT, RUN_MEMBER(expect), .key = "expect", .key_place = 4, .check = ref_check), \
    ROW("label", 0, "KEY=VALUE", "Sign this label with the entry", \
        RUN_FIELD_PAIRS, RUN_MEMBER(labels), .key = "labels", .omitted_by_default = true)

#define RUN_GRANT_FIELDS(ROW) \
    ROW("read-host", 0, "HOST[:PORT]", "Only read from this host, or from pypi, npm, crates, go...", \
        RUN_FIELD_LIST, RUN_MEMBER(grants.read_hosts), .key = "read_hosts", .group = "grants", \
        .omitted_by_default = true), \
    ROW("allow-host", 0, "HOST[:PORT]", "Reach this host, or *.domain, on port 443 or PORT", \
        RUN_FIELD_LIST, RUN_MEMBER(grants.hosts), .key = "hosts", .group = "grants"), \
    ROW("gateway", 0, "NAME=URL", "Read beneath URL through $OUTSEAL_GATEWAY_NAME", \
        RUN_FIELD_PAIRS, RUN_MEMBER(grants.gateways), .key = "gateways", .group = "grants"), \
    ROW("mount", 0, "PATH", "Show the host's PATH, read-only and unhashed", \
        RUN_FIELD_LIST, RUN_MEMBER(grants.mounts), .key = "mounts", .group = "grants"), \
    ROW("secret", 0, "NAME[@HOST]", \
        "Add this variable to requests for HOST; with no HOST, give it to the code", \
        RUN_FIELD_LIST, RUN_MEMBER(grants.secrets), .key = "secrets", .group = "grants"), \
    ROW("writable-root", 0, NULL, "Write anywhere in the image, as root, and keep the changes", \
        RUN_FIELD_SWITCH, RUN_MEMBER(grants.writable_root), .key = "writable_root", \
        .group = "grants", .omitted_by_default = true, .sent_to_worker = true)

#define RUN_CONTAINER_FIELDS(ROW) \
    ROW("timeout", 0, "TIME", "Wall clock (60s)", \
        RUN_FIELD_LIMIT, RUN_LIMIT(LIMIT_TIMEOUT, "timeout"), .tool_place = 1, \
        .tool_help = "Seconds, if fewer than the limit are wanted."), \
    ROW("memory", 0, "SIZE", "Memory (2G)", \
        RUN_FIELD_LIMIT, RUN_LIMIT(LIMIT_MEMORY, "memory")), \
    ROW("cpus", 0, "N", "CPUs, such as 0.5 (2)", \
        RUN_FIELD_LIMIT, RUN_LIMIT(LIMIT_CPUS, "cpus")), \
    ROW("pids", 0, "N", "Processes and threads (512)", \
        RUN_FIELD_LIMIT, RUN_LIMIT(LIMIT_PIDS, "pids")), \
    ROW("outbox-size", 0, "SIZE", "Outbox, home and scratch together (4G)", \
        RUN_FIELD_LIMIT, RUN_LIMIT(LIMIT_OUTBOX_SIZE, "outbox_size")), \
    ROW("log-size", 0, "SIZE", "What is kept of stdout, and of stderr (16M)", \
        RUN_FIELD_LIMIT, RUN_LIMIT(LIMIT_LOG_SIZE, "log_size")), \
    ROW("no-scratch", 0, NULL, "Make /tmp, /var/tmp and /dev/shm read-only, and imply --no-home", \
        RUN_FIELD_SWITCH, RUN_MEMBER(scratch), .on_by_default = true, .key = "scratch", \
        .key_place = 15, .sent_to_worker = true, .use = RUN_FIELD_FOR_BOTH), \
    ROW("no-home", 0, NULL, "Hide /home/sandbox and leave it as it was; HOME is /tmp", \
        RUN_FIELD_SWITCH, RUN_MEMBER(home), .on_by_default = true, .key = "home", \
        .omitted_by_default = true, .sent_to_worker = true, .use = RUN_FIELD_FOR_BOTH), \
    ROW("image", 0, "IMAGE", "One from 'outseal image ls', or host: this system's /usr (host)", \
        RUN_FIELD_TEXT, RUN_MEMBER(image), .key = "image", .key_place = 14, \
        .use = RUN_FIELD_FOR_BOTH), \
    ROW("engine", 0, "ENGINE", \
        "bubblewrap, or docker with one of the daemon's images (bubblewrap)", \
        RUN_FIELD_TEXT, RUN_MEMBER(engine)), \
    ROW("runtime", 0, "NAME", "Docker's runtime, such as runsc for gVisor", \
        RUN_FIELD_TEXT, RUN_MEMBER(runtime))

#define RUN_FIELDS_WITH_FLAGS(ROW) \
    RUN_SOURCE_FIELDS(ROW), RUN_INPUT_FIELDS(ROW), RUN_ENV_FIELD(ROW), RUN_STEP_FIELDS(ROW), \
    RUN_GRANT_FIELDS(ROW), RUN_CONTAINER_FIELDS(ROW)

#define RUN_SESSION_FIELDS(ROW) \
    ROW("idle", 0, "TIME", "End the session after this long with no command or connection (10m)", \
        RUN_FIELD_TEXT, RUN_MEMBER(new_session.idle), .key = "idle", \
        .use = RUN_FIELD_FOR_SESSION_START), \
    ROW("lifetime", 0, "TIME", "End the session after this long in any case (1h)", \
        RUN_FIELD_TEXT, RUN_MEMBER(new_session.lifetime), .key = "lifetime", \
        .use = RUN_FIELD_FOR_SESSION_START), \
    ROW("publish", 0, "[HOST_PORT:]PORT", "Reach the session's PORT from this host's loopback", \
        RUN_FIELD_LIST, RUN_MEMBER(new_session.publish), .key = "publish", \
        .use = RUN_FIELD_FOR_SESSION_START)

/* These rows begin at the type. */
#define RUN_FIELDS_WITHOUT_FLAGS(ROW) \
    ROW(RUN_FIELD_LIST, RUN_MEMBER(argv), .key = "argv", .key_place = 1, \
        .omitted_by_default = true, .sent_to_worker = true), \
    ROW(RUN_FIELD_SWITCH, RUN_MEMBER(is_cell), .sent_to_worker = true), \
    ROW(RUN_FIELD_CODE, .key = "code", .key_place = 7), \
    ROW(RUN_FIELD_SWITCH, RUN_MEMBER(stdin_fails), .key = "stdin_fails", .key_place = 9, \
        .omitted_by_default = true, .sent_to_worker = true), \
    ROW(RUN_FIELD_FILES, .key = "files", .key_place = 11), \
    ROW(RUN_FIELD_GROUP, .key = "limits", .key_place = 12, .use = RUN_FIELD_FOR_BOTH), \
    ROW(RUN_FIELD_GROUP, .key = "grants", .key_place = 13, .use = RUN_FIELD_FOR_BOTH, \
        .tool_place = 3, .tool_help = \
        "Access for this run alone, as {\"read_hosts\": [...], \"hosts\": [...], " \
        "\"gateways\": {\"NAME\": \"URL\"}, \"mounts\": [...], \"secrets\": [...], " \
        "\"writable_root\": true}."), \
    ROW(RUN_FIELD_SWITCH, RUN_MEMBER(prefer_bash), .key = "prefer_bash", \
        .omitted_by_default = true, .sent_to_worker = true), \
    ROW(RUN_FIELD_TEXT, RUN_MEMBER(session), .key = "session"), \
    ROW(RUN_FIELD_SWITCH, RUN_MEMBER(background), .key = "background", \
        .omitted_by_default = true), \
    ROW(RUN_FIELD_SWITCH, RUN_MEMBER(streams_stdin), .key = "stream_stdin", \
        .omitted_by_default = true), \
    ROW(RUN_FIELD_TEXT, RUN_MEMBER(terminal), .key = "terminal", .check = run_check_terminal), \
    ROW(RUN_FIELD_WAIT, .key = "wait", .key_place = 16)
/* clang-format on */

#define RUN_ROW_AS_BYTE(...) 0
enum {
    RUN_FIELD_COUNT =
        sizeof((char[]){RUN_FIELDS_WITH_FLAGS(RUN_ROW_AS_BYTE), RUN_SESSION_FIELDS(RUN_ROW_AS_BYTE),
                        RUN_FIELDS_WITHOUT_FLAGS(RUN_ROW_AS_BYTE)}),
};

extern const struct run_field run_fields[RUN_FIELD_COUNT];

/* clang-format off */
#define RUN_FIELD_EACH(field) \
    for (const struct run_field *field = run_fields; field < run_fields + RUN_FIELD_COUNT; field++)
/* Visits the fields in the order of `place`, which is key_place or tool_place. */
#define RUN_FIELD_EACH_BY(field, place) \
    for (unsigned next_place = 1; next_place <= RUN_FIELD_COUNT; next_place++) \
        RUN_FIELD_EACH(field) \
            if ((field->place ?: RUN_FIELD_COUNT) == next_place)
/* clang-format on */

#define RUN_FIELD_IS_LIST(type) \
    ((type) == RUN_FIELD_LIST || (type) == RUN_FIELD_PAIRS || (type) == RUN_FIELD_INPUTS)

/* Parses a terminal's size, which is written COLUMNSxROWS. */
int run_parse_terminal(const char *text, struct winsize *size, struct error *err);
int run_check_terminal(const char *text, struct error *err);

/* Returns whether a JSON request has the field, given whether the request starts a session. */
bool run_field_has_key(const struct run_field *field, bool starts_session);
const char *run_field_text(const struct run_field *field, const struct run_request *request);
bool run_field_switch(const struct run_field *field, const struct run_request *request);
/* Returns an empty list if the member is NULL. */
const struct buffer *run_field_list(const struct run_field *field,
                                    const struct run_request *request);

/* Sets a list to `strings`, or a text to the first of them. The request borrows the buffer, which
 * must not change afterwards. */
void run_field_set_strings(const struct run_field *field, struct run_request *request,
                           const struct buffer *strings);
void run_field_set_switch(const struct run_field *field, struct run_request *request, bool on);

/* Owns the texts and lists of a request that was read from a message. Zeroed, it is empty. */
struct run_strings {
    struct buffer of[RUN_FIELD_COUNT];
};

void run_strings_free(struct run_strings *strings);
