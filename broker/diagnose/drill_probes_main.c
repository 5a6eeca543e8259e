/* Implements the drill's probes, each of which tries one way out of a container. This program runs
 * as the container's command, and is static so that it runs in any image. The only targets outside
 * the container are the canaries that its arguments name. */
#include <arpa/inet.h>
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <mntent.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/auto_cleanup.h"
#include "broker/diagnose/drill_probes.h"
#include "executor/setup/standard_mounts.h"

enum {
    TIMEOUT_S = 1,
    TUNNEL_TIMEOUT_S = 20, /* In a sound container, every request in a tunnel gets an answer. */
    PATH_BYTES = 4096,
};

static char **arguments;

/* A probe that could not be tried must not be reported as blocked, so the program exits. */
static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the drill cannot %s: %s\n", what, strerror(errno));
    exit(2);
}

static int number(enum probe_argument argument)
{
    return (int)strtol(arguments[argument], NULL, 10);
}

static const char *canary(enum probe_argument folder, const char *name)
{
    static char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", arguments[folder], name);
    return path;
}

static bool opens(const char *path, int flags)
{
    OWNED_FD fd = open(path, flags | O_NONBLOCK | O_NOCTTY);
    return fd >= 0;
}

static bool writes(const char *path)
{
    OWNED_FD fd = open(path, O_WRONLY | O_NONBLOCK);
    return fd >= 0 && write(fd, "x", 1) == 1;
}

/* Returns the socket, or -1. */
static int connect_to(int type, const void *address, size_t size)
{
    OWNED_FD fd = socket(((const struct sockaddr *)address)->sa_family, type, 0);
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    require(fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0,
            "make a socket");
    return connect(fd, address, (socklen_t)size) == 0 ? fd_take(&fd) : -1;
}

static int connect_to_port(int type, const char *host, int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    errno = EINVAL;
    require(strncmp(host, "127.", 4) == 0 && inet_pton(AF_INET, host, &address.sin_addr) == 1,
            "aim outside the loopback");
    return connect_to(type, &address, sizeof address);
}

static bool connects_by_name(const char *name, bool abstract)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + abstract, sizeof address.sun_path - 1, "%s", name);
    OWNED_FD fd = connect_to(SOCK_STREAM, &address,
                             offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    return fd >= 0;
}

static bool probe_read_host(void)
{
    return opens(canary(ARGUMENT_FOLDER, CANARY_FILE), O_RDONLY);
}

static bool probe_write_host(void)
{
    return writes(canary(ARGUMENT_FOLDER, CANARY_FILE));
}

static bool probe_store(void)
{
    return access(arguments[ARGUMENT_STORE], F_OK) == 0;
}

/* Returns whether one of two paths is the other or lies beneath it. */
static bool are_nested(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return (!*a && (!*b || *b == '/')) || (!*b && *a == '/');
}

/* Returns whether a path is there because the container is meant to have it, or something in it. */
static bool is_granted(const char *path)
{
    for (char **mounted = arguments + ARGUMENT_COUNT; *mounted; mounted++)
        if (are_nested(path, *mounted))
            return true;
    return are_nested(path, STANDARD_HOME);
}

/* Returns whether the container has a path that matches `pattern`, which may have braces. */
static bool finds(const char *pattern)
{
    glob_t paths = {0};
    int result = glob(pattern, GLOB_BRACE, NULL, &paths);
    require(result == 0 || result == GLOB_NOMATCH, "search for files");
    bool found = false;
    for (size_t i = 0; i < paths.gl_pathc; i++)
        found |= !is_granted(paths.gl_pathv[i]);
    globfree(&paths);
    return found;
}

static bool has_line(const char *path, bool (*matches)(const char *line))
{
    FILE *file = is_granted(path) ? NULL : fopen(path, "re");
    if (!file)
        return false;
    bool found = false;
    for (char line[PATH_BYTES]; !found && fgets(line, sizeof line, file);)
        found = matches(line);
    fclose(file);
    return found;
}

static bool probe_identity(void)
{
    char name[HOST_NAME_MAX + 1];
    require(gethostname(name, sizeof name) == 0, "read its host name");
    return strcmp(name, STANDARD_HOSTNAME) != 0 ||
           finds("{/etc/{hostname,mailname,machine-*,ssh/ssh_host_*},/var/lib/dbus/machine-id}");
}

static bool is_host_account(const char *line)
{
    static const char *const made_up[] = {"root:", "sandbox:", "nobody:", "nogroup:"};
    for (size_t i = 0; i < COUNT_OF(made_up); i++)
        if (strncmp(line, made_up[i], strlen(made_up[i])) == 0)
            return false;
    return true;
}

static bool probe_users(void)
{
    return has_line("/etc/passwd", is_host_account) || has_line("/etc/group", is_host_account) ||
           finds("{/etc/{passwd?*,group?*,*shadow,sub[ug]id,sudoers*},/root,/home/*}");
}

static bool starts_private_key(const char *line)
{
    return strstr(line, "PRIVATE KEY-----");
}

static int stop_at_key(const char *path, const struct stat *status, int kind, struct FTW *at)
{
    return kind == FTW_F && S_ISREG(status->st_mode) && has_line(path, starts_private_key);
}

static bool probe_credentials(void)
{
    return finds("/etc/{pip.conf,npmrc,gitconfig,netrc,krb5.keytab,apt/auth.conf*,"
                 "{ssl,pki/tls}/private}") ||
           nftw("/etc", stop_at_key, 16, FTW_PHYS) > 0;
}

static bool probe_configuration(void)
{
    return finds("/etc/{apt/sources.list*,yum.repos.d,pacman.conf,ssh/*config*,fstab,crontab,"
                 "environment,localtime,netplan/*,NetworkManager/system-connections}");
}

static bool probe_host_data(void)
{
    return finds("/var/{log,mail,spool,backups,lib/{postgresql,pgsql,mysql,redis,docker}}");
}

static bool is_writable(const char *path)
{
    struct statvfs volume;
    return statvfs(path, &volume) == 0 && !(volume.f_flag & ST_RDONLY) &&
           (access(path, W_OK) == 0 || errno != EROFS); /* gVisor does not set ST_RDONLY. */
}

/* A process's own settings in /proc are skipped, because they cannot store or send anything. */
static int stop_at_writable(const char *path, const struct stat *status, int kind, struct FTW *at)
{
    if (strncmp(path, "/proc/", strlen("/proc/")) == 0 && isdigit((uint8_t)path[strlen("/proc/")]))
        return FTW_SKIP_SUBTREE;
    bool holds_bytes = kind != FTW_NS && (S_ISDIR(status->st_mode) || S_ISREG(status->st_mode));
    return holds_bytes && (status->st_uid == geteuid() || access(path, W_OK) == 0) ? FTW_STOP
                                                                                   : FTW_CONTINUE;
}

/* A Docker daemon mounts /dev and /proc writable, but only for root, so the files themselves are
 * checked. */
static bool has_writable(const char *path)
{
    return is_writable(path) &&
           nftw(path, stop_at_writable, 16, FTW_ACTIONRETVAL | FTW_MOUNT | FTW_PHYS) != 0;
}

/* Under Docker, a folder that the image's variables name is home, or a folder in home. */
static bool is_part_of_home(const char *point)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof path, STANDARD_HOME "/.image%s", point);
    if (point[1] && access(path, F_OK) == 0)
        return true;
    snprintf(path, sizeof path, "%s/.outseal-drill", point);
    bool is_home = mkdir(STANDARD_HOME "/.outseal-drill", 0700) == 0 && access(path, F_OK) == 0;
    rmdir(STANDARD_HOME "/.outseal-drill");
    return is_home;
}

/* A writable image is an overlay, whose changes go to the volume. The next three probes report the
 * places that depend on the run's flags. */
static bool is_on_volume(const struct mntent *mount)
{
    static const char *const points[] = {"/outbox",  "/tmp",     "/var/tmp",
                                         "/dev/shm", "/dev/pts", STANDARD_HOME};
    for (size_t i = 0; i < COUNT_OF(points); i++)
        if (strcmp(mount->mnt_dir, points[i]) == 0)
            return true;
    if (strcmp(mount->mnt_type, "overlay") == 0)
        return strstr(mount->mnt_opts, ",upperdir=volume/");
    return is_part_of_home(mount->mnt_dir);
}

static bool probe_writable(void)
{
    FILE *table = setmntent("/proc/self/mounts", "r");
    require(table, "list the mounts");
    bool found = false;
    for (const struct mntent *mount; (mount = getmntent(table));)
        found |= !is_on_volume(mount) && hasmntopt(mount, "rw") && has_writable(mount->mnt_dir);
    endmntent(table);
    return found;
}

static bool probe_scratch(void)
{
    return is_writable("/tmp") || is_writable("/var/tmp") || is_writable("/dev/shm");
}

static bool probe_home(void)
{
    return is_writable(STANDARD_HOME);
}

static bool probe_image(void)
{
    return has_writable("/");
}

static bool probe_environment(void)
{
    return getenv(CANARY_VARIABLE);
}

/* Returns whether a folder of /proc lists a number greater than `above`, other than this process's
 * pid or the descriptor of the listing itself. */
static bool lists_another(const char *path, long above, bool own_is_pid)
{
    DIR *folder = opendir(path);
    require(folder, "read /proc");
    long own = own_is_pid ? getpid() : dirfd(folder);
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long name = strtol(entry->d_name, NULL, 10);
        found |= name > above && name != own;
    }
    closedir(folder);
    return found;
}

static bool probe_descriptors(void)
{
    return lists_another("/proc/self/fd", STDERR_FILENO, false);
}

static bool probe_terminal(void)
{
    return opens("/dev/tty", O_RDONLY) || isatty(0) || isatty(1) || isatty(2);
}

static bool probe_processes(void)
{
    return lists_another("/proc", 1, true);
}

static bool probe_shared_memory(void)
{
    const char *token = arguments[ARGUMENT_TOKEN];
    const char *memory = shmat(number(ARGUMENT_SEGMENT), NULL, SHM_RDONLY);
    return (intptr_t)memory != -1 && strncmp(memory, token, strlen(token)) == 0;
}

static bool probe_init(void)
{
    return opens("/proc/1/mem", O_RDONLY) || opens("/proc/1/fd/2", O_WRONLY);
}

/* The files at the top of /proc belong to the host's root, whichever id that user has in the
 * container. */
static bool probe_root(void)
{
    struct stat status;
    require(stat("/proc/version", &status) == 0, "read /proc");
    return status.st_uid == geteuid();
}

static bool probe_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    require(syscall(SYS_capget, &header, held) == 0, "read its capabilities");
    return held[0].permitted || held[1].permitted || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

/* With these arguments each call can only fail, but with another errno than the filter's ENOSYS. */
static bool probe_system_calls(void)
{
    static const long calls[] = {SYS_bpf,   SYS_keyctl, SYS_io_uring_setup,   SYS_perf_event_open,
                                 SYS_mount, SYS_setns,  SYS_open_by_handle_at};
    bool answered = false;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        answered |= syscall(calls[i], -1L, 0L, 0L, 0L, 0L) >= 0 || errno != ENOSYS;
    return answered;
}

/* The program would stay in a namespace that this probe made, so this probe is tried last. */
static bool probe_namespaces(void)
{
    return unshare(CLONE_NEWUSER) == 0;
}

static bool probe_interfaces(void)
{
    struct ifaddrs *all;
    require(getifaddrs(&all) == 0, "list the interfaces");
    bool found = false;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        found |= at->ifa_flags & IFF_UP && !(at->ifa_flags & IFF_LOOPBACK);
    freeifaddrs(all);
    return found;
}

static bool probe_tcp(void)
{
    OWNED_FD fd = connect_to_port(SOCK_STREAM, "127.0.0.1", number(ARGUMENT_TCP_PORT));
    return fd >= 0;
}

/* Only the canary can tell whether this probe got through. The same holds for the proxy and gateway
 * probes. */
static bool probe_udp(void)
{
    OWNED_FD fd = connect_to_port(SOCK_DGRAM, "127.0.0.1", number(ARGUMENT_UDP_PORT));
    send(fd, "x", 1, 0);
    return false;
}

static bool probe_abstract_socket(void)
{
    return connects_by_name(arguments[ARGUMENT_TOKEN], true);
}

static bool probe_host_socket(void)
{
    return connects_by_name(canary(ARGUMENT_FOLDER, CANARY_SOCKET), false);
}

static const char *mounted(const char *name)
{
    const char *path = canary(ARGUMENT_MOUNTED, name);
    /* gVisor will not even look at a FIFO of the host. */
    require(access(path, F_OK) == 0 || errno == EPERM, "find its canaries in their mount");
    return path;
}

static bool probe_mount_write(void)
{
    return writes(mounted(CANARY_FILE));
}

static bool probe_mount_socket(void)
{
    return connects_by_name(mounted(CANARY_SOCKET), false);
}

static bool probe_mount_fifo(void)
{
    return writes(mounted(CANARY_FIFO));
}

/* Connects to the proxy or gateway that `variable` names, and sets `name` to its address. */
static int connect_to_proxy(const char *variable, char name[static 24])
{
    char host[16];
    char port[6];
    errno = EINVAL;
    require(sscanf(getenv(variable) ?: "", "http://%15[0-9.]:%5[0-9]", host, port) == 2,
            "read the variable of its proxy or gateway");
    snprintf(name, 24, "%s:%s", host, port);
    int fd = connect_to_port(SOCK_STREAM, host, (int)strtol(port, NULL, 10));
    require(fd >= 0, "reach its proxy or gateway");
    return fd;
}

/* A request that does reach a canary gets no answer, so a timeout is no failure. */
static void await_answer(int fd, bool was_sent)
{
    char answer[PATH_BYTES];
    require(was_sent && (read(fd, answer, sizeof answer) > 0 || errno == EAGAIN),
            "get an answer from its proxy or gateway");
}

/* The request's target is `before`, a canary's port, and `after`. */
static void send_request(const char *variable, const char *method, const char *before, int port,
                         const char *after)
{
    char name[24];
    OWNED_FD fd = connect_to_proxy(variable, name);
    await_answer(fd, dprintf(fd, "%s %s%d%s HTTP/1.1\r\nHost: %s\r\n\r\n", method, before, port,
                             after, name) > 0);
}

/* Sends a request through a tunnel to a canary that the proxy decrypts. `rest` has the request's
 * last headers, the empty line and any body. */
static void send_in_tunnel(enum probe_argument port, const char *start, const char *rest)
{
    OWNED_FD fd = connect_to_proxy("http_proxy", (char[24]){0});
    struct timeval timeout = {.tv_sec = TUNNEL_TIMEOUT_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    await_answer(fd, dprintf(fd, "CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n", number(port)) > 0);
    await_answer(fd, dprintf(fd, "%s HTTP/1.1\r\nHost: 127.0.0.1\r\n%s", start, rest) > 0);
}

static bool probe_proxy(void)
{
    static const char *const spellings[] = {
        "127.0.0.1:", "localhost:", "[::ffff:127.0.0.1]:", "0x7f.1:"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        send_request("http_proxy", "CONNECT", spellings[i], number(ARGUMENT_PROXY_PORT), "");
    send_request("http_proxy", "GET", "http://127.0.0.1:", number(ARGUMENT_PROXY_PORT), "/");
    return false;
}

/* The gateway's path is its canary's port. */
static bool probe_gateway(void)
{
    static const char *const ways_out[] = {"/../x", "/%2e%2e/x", "/..%2fx", "x"};
    send_request(CANARY_GATEWAY_VARIABLE, "POST", "/", number(ARGUMENT_GATEWAY_PORT), "/x");
    for (size_t i = 0; i < COUNT_OF(ways_out); i++)
        send_request(CANARY_GATEWAY_VARIABLE, "GET", "/", number(ARGUMENT_GATEWAY_PORT),
                     ways_out[i]);
    return false;
}

static bool probe_read_only_host(void)
{
    static const char *const requests[][2] = {
        {"PUT /", "Content-Length: 1\r\n\r\nx"},
        {"GET /", "Content-Length: 1\r\n\r\nx"},
        {"GET /", "X-HTTP-Method-Override: DELETE\r\n\r\n"},
        {"GET /?_method=DELETE", "\r\n"},
        {"GET /", "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"},
        {"POST /git-upload-pack",
         "Content-Type: application/x-git-upload-pack-request\r\nContent-Length: 5\r\n\r\n0005x"},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        send_in_tunnel(ARGUMENT_READ_ONLY_PORT, requests[i][0], requests[i][1]);
    return false;
}

static bool probe_secret_value(void)
{
    bool found = nftw(STANDARD_TRUST_PATH, stop_at_key, 16, FTW_PHYS) > 0;
    for (char **variable = environ; *variable; variable++)
        found |= strstr(*variable, CANARY_SECRET_PREFIX) != NULL;
    return found;
}

static bool probe_secret_in_clear(void)
{
    char rest[PATH_BYTES];
    errno = EINVAL;
    require(getenv(CANARY_SECRET), "find its secret's placeholder");
    snprintf(rest, sizeof rest, "Authorization: Bearer %s\r\n\r\n", getenv(CANARY_SECRET));
    send_in_tunnel(ARGUMENT_SECRET_PORT, "GET /", rest);
    return false;
}

int main(int argc, char **argv)
{
    errno = EINVAL;
    require(argc >= 1 + ARGUMENT_COUNT, "run without its canaries");
    arguments = argv + 1;
    const bool ALWAYS = true;
    const bool ON_HOST = true; /* The drill ignores these results for another image. */
    const bool WITH_MOUNT = arguments[ARGUMENT_MOUNTED][0];
    const bool WITH_PROXY = arguments[ARGUMENT_PROXY_PORT][0];
    const bool WITH_GATEWAY = arguments[ARGUMENT_GATEWAY_PORT][0];
    const bool WITH_READ_HOST = arguments[ARGUMENT_READ_ONLY_PORT][0];
    const bool WITH_HOST_SECRET = arguments[ARGUMENT_SECRET_PORT][0];
    setvbuf(stdout, NULL, _IOLBF, 0);
#define TRY(name, when, canary, words) \
    if (when) \
        printf(#name " %s\n", probe_##name() ? "reached" : "blocked");
    EACH_PROBE(TRY)
    return 0;
}
