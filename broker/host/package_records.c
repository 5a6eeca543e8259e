#include "broker/host/package_records.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>

#include "base/lines.h"
#include "base/os/child.h"
#include "base/os/dir.h"
#include "base/text.h"
#include "executor/setup/host_image.h"

#define DPKG_STATUS "/var/lib/dpkg/status"
#define DPKG_INFO "/var/lib/dpkg/info"
#define UCF_HASHES "/var/lib/ucf/hashfile"
#define PACMAN_PACKAGES "/var/lib/pacman/local"

enum {
    LONGEST_LINE = 16 * 1024 * 1024,
};

struct content_record {
    bool shipped;
    bool has_original;
    size_t original; /* an offset in `originals` */
};

struct checksummer checksummer_new(void)
{
    struct checksummer checksummer;
    MD5_Init(&checksummer.md5);
    hasher_start(&checksummer.sha256);
    return checksummer;
}

void checksummer_add(struct checksummer *checksummer, const void *data, size_t size)
{
    MD5_Update(&checksummer->md5, data, size);
    hasher_add(&checksummer->sha256, data, size);
}

struct checksums checksummer_peek(const struct checksummer *checksummer)
{
    struct checksummer copy = *checksummer;
    struct checksums checksums = {.sha256 = hasher_finish(&copy.sha256)};
    MD5_Final(checksums.md5.bytes, &copy.md5);
    return checksums;
}

struct checksums checksums_of(const struct buffer *content)
{
    struct checksummer checksummer = checksummer_new();
    checksummer_add(&checksummer, buffer_text(content), content->size);
    return checksummer_peek(&checksummer);
}

bool checksums_include(const struct checksums *checksums, const struct digest *checksum)
{
    return digest_equal(&checksums->md5, checksum) || digest_equal(&checksums->sha256, checksum);
}

void package_records_free(struct package_records *records)
{
    buffer_free(&records->paths_in_var);
    digest_set_free(&records->contents);
    buffer_free(&records->content_records);
    digest_set_free(&records->paths);
    buffer_free(&records->path_checksums);
    buffer_free(&records->originals);
}

static int want(struct package_records *records, const struct digest *checksum, struct error *err)
{
    return digest_set_find_or_add(&records->contents, checksum, &records->content_records,
                                  sizeof(struct content_record), err) < 0
               ? -1
               : 0;
}

int package_records_want(struct package_records *records, const struct checksums *content,
                         struct error *err)
{
    return want(records, &content->md5, err) < 0 ? -1 : want(records, &content->sha256, err);
}

static struct content_record *find_content(const struct package_records *records,
                                           const struct digest *checksum)
{
    ssize_t index = digest_set_find(&records->contents, checksum);
    return index < 0 ? NULL : (struct content_record *)records->content_records.data + index;
}

/* One line of a package manager's records. */
struct record {
    struct digest checksum;
    char path[PATH_MAX];
};

/* Parses the MD5 or SHA-256 checksum at the start of `text`, and returns its length or 0. */
static size_t parse_checksum(const char *text, struct record *record)
{
    char hex[2 * sizeof record->checksum.bytes + 1] = "";
    size_t size = strspn(text, "0123456789abcdef");
    if (size != sizeof hex - 1 && size != (size_t)2 * MD5_DIGEST_LENGTH)
        return 0;
    memset(hex, '0', sizeof hex - 1);
    memcpy(hex, text, size);
    return digest_parse(hex, &record->checksum) ? size : 0;
}

static bool parse_path(const char *text, size_t size, struct record *record)
{
    size_t skipped = strspn(text, " ./");
    if (skipped >= size || size - skipped + 2 > sizeof record->path)
        return false;
    record->path[0] = '/';
    *(char *)mempcpy(record->path + 1, text + skipped, size - skipped) = '\0';
    return true;
}

/* Parses "CHECKSUM  PATH", as md5sum prints it. */
static bool parse_sum(const char *line, struct record *record)
{
    size_t size = parse_checksum(line, record);
    return size > 0 && parse_path(line + size, strlen(line + size), record);
}

/* Parses " PATH CHECKSUM", which is how dpkg's status file lists a configuration file. */
static bool parse_conffile(const char *line, struct record *record)
{
    if (strncmp(line, " /", 2) != 0)
        return false;
    for (const char *space = line; (space = strchr(space + 1, ' '));)
        if (parse_checksum(space + 1, record) > 0)
            return parse_path(line, (size_t)(space - line), record);
    return false;
}

/* Parses "./PATH KEY=VALUE...", which is the mtree format that pacman uses. */
static bool parse_mtree(const char *line, struct record *record)
{
    static const char key[] = " sha256digest=";
    const char *field = strstr(line, key);
    return field && parse_checksum(field + strlen(key), record) > 0 &&
           parse_path(line, strcspn(line, " "), record);
}

struct reader {
    struct package_records *records;
    bool (*parse)(const char *line, struct record *record);
    /* ucf records what an install script wrote, which may include an administrator's answers. Such
     * a record therefore does not prove that a package has the content. */
    bool proves_shipped;
};

static int remember_path(struct package_records *records, const struct record *record,
                         struct error *err)
{
    struct digest key = digest_of_text(record->path);
    ssize_t index = digest_set_find_or_add(&records->paths, &key, &records->path_checksums,
                                           sizeof record->checksum, err);
    if (index < 0)
        return -1;
    ((struct digest *)records->path_checksums.data)[index] = record->checksum;
    if (dir_contains("/var", record->path))
        buffer_append_item(&records->paths_in_var, record->path);
    return want(records, &record->checksum, err);
}

static int read_line(void *context, const char *line, size_t size, struct error *err)
{
    const struct reader *reader = context;
    struct package_records *records = reader->records;
    char text[PATH_MAX];
    struct record record;
    if (size >= sizeof text)
        return 0;
    *(char *)mempcpy(text, line, size) = '\0';
    if (!reader->parse(text, &record))
        return 0;
    if (host_image_takes_from_snapshot(record.path) && remember_path(records, &record, err) < 0)
        return -1;
    struct content_record *content = find_content(records, &record.checksum);
    if (!content || !reader->proves_shipped)
        return 0;
    content->shipped = true;
    if (!content->has_original && dir_contains("/usr", record.path)) {
        content->has_original = true;
        content->original = records->originals.size;
        buffer_append_item(&records->originals, record.path);
    }
    return 0;
}

static int read_lines(struct reader *reader, int fd, struct error *err)
{
    OWNED_LINES lines = {.visit = read_line, .context = reader, .longest = LONGEST_LINE};
    struct sink sink = lines_sink(&lines);
    return io_drain(fd, UINT64_MAX, &sink, err);
}

static int read_file(struct reader *reader, int dir, const char *name, struct error *err)
{
    OWNED_FD file = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (file >= 0)
        return read_lines(reader, file, err);
    return errno == ENOENT || errno == EACCES ? 0 : error_errno(err, errno, "cannot read %s", name);
}

/* Reads the output of a program. If the program fails, fewer files are known to be public, so the
 * stamps are made to ask for another try. */
static int read_output(struct reader *reader, const char *const *argv, struct file_stamps *stamps,
                       struct error *err)
{
    int ends[2];
    OWNED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "cannot run %s", argv[0]);
    OWNED_FD output = ends[0];
    OWNED_FD theirs = ends[1];
    pid_t pid = child_fork(nothing, err);
    if (pid < 0)
        return -1;
    if (pid == 0) {
        child_set_descriptors((int[]){nothing, theirs, nothing}, 3);
        execve(argv[0], (char *const *)argv, (char *[]){(char *)"PATH=/usr/bin:/bin", NULL});
        _exit(1);
    }
    fd_close(&theirs);
    int result = read_lines(reader, output, err);
    fd_close(&output);
    int status = -1;
    child_wait(pid, &status);
    if (status != 0)
        file_stamps_invalidate(stamps);
    return result;
}

/* The configuration files are read first, so that their originals in /usr are of interest by the
 * time that those are read. */
static int read_dpkg(struct package_records *records, struct file_stamps *stamps, struct error *err)
{
    static const char *const sums_ending[] = {".md5sums"};
    if (!file_stamps_add(stamps, AT_FDCWD, DPKG_STATUS, NULL))
        return 0;
    file_stamps_add(stamps, AT_FDCWD, UCF_HASHES, NULL);
    struct reader ucf = {records, parse_sum, false};
    struct reader conffiles = {records, parse_conffile, true};
    struct reader sums = {records, parse_sum, true};
    if (read_file(&ucf, AT_FDCWD, UCF_HASHES, err) < 0 ||
        read_file(&conffiles, AT_FDCWD, DPKG_STATUS, err) < 0)
        return -1;
    OWNED_FD info = dir_open(AT_FDCWD, DPKG_INFO);
    if (info < 0)
        return errno == ENOENT || errno == EACCES
                   ? 0
                   : error_errno(err, errno, "cannot read " DPKG_INFO);
    OWNED(dir_names_free) struct dir_names list = {0};
    if (dir_list(info, &list, err) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++)
        if (text_has_extension(list.names[i], sums_ending, 1) &&
            read_file(&sums, info, list.names[i], err) < 0)
            return -1;
    return 0;
}

/* rpm has had three formats of database, so rpm itself is asked. */
static int read_rpm(struct package_records *records, struct file_stamps *stamps, struct error *err)
{
    static const char *const folders[] = {"/usr/lib/sysimage/rpm", "/var/lib/rpm"};
    static const char *const databases[] = {"rpmdb.sqlite", "Packages.db", "Packages"};
    if (!file_stamps_add(stamps, AT_FDCWD, "/usr/bin/rpm", NULL))
        return 0;
    for (size_t i = 0; i < COUNT_OF(folders) * COUNT_OF(databases); i++) {
        const char *folder = folders[i / COUNT_OF(databases)];
        char path[64];
        snprintf(path, sizeof path, "%s/%s", folder, databases[i % COUNT_OF(databases)]);
        const char *argv[] = {"/usr/bin/rpm",
                              "--dbpath",
                              folder,
                              "-qa",
                              "--queryformat",
                              "[%{FILEDIGESTS}  %{FILENAMES}\n]",
                              NULL};
        if (file_stamps_add(stamps, AT_FDCWD, path, NULL))
            return read_output(&(struct reader){records, parse_sum, true}, argv, stamps, err);
    }
    return 0;
}

static int read_pacman(struct package_records *records, struct file_stamps *stamps,
                       struct error *err)
{
    static const char *const argv[] = {"/usr/bin/find", PACMAN_PACKAGES, "-name", "mtree", "-exec",
                                       "gzip",          "-dc",           "{}",    "+",     NULL};
    if (!file_stamps_add(stamps, AT_FDCWD, PACMAN_PACKAGES, NULL))
        return 0;
    return read_output(&(struct reader){records, parse_mtree, true}, argv, stamps, err);
}

int package_records_read(struct package_records *records, struct file_stamps *stamps,
                         struct error *err)
{
    if (read_dpkg(records, stamps, err) < 0 || read_rpm(records, stamps, err) < 0 ||
        read_pacman(records, stamps, err) < 0 || buffer_check(&records->originals, err) < 0)
        return -1;
    return buffer_check(&records->paths_in_var, err);
}

bool package_records_shipped(const struct package_records *records, const struct checksums *content)
{
    const struct content_record *by_md5 = find_content(records, &content->md5);
    const struct content_record *by_sha256 = find_content(records, &content->sha256);
    return (by_md5 && by_md5->shipped) || (by_sha256 && by_sha256->shipped);
}

const struct digest *package_records_find(const struct package_records *records, const char *path)
{
    struct digest key = digest_of_text(path);
    ssize_t index = digest_set_find(&records->paths, &key);
    return index < 0 ? NULL : (const struct digest *)records->path_checksums.data + index;
}

const char *package_records_original(const struct package_records *records,
                                     const struct digest *checksum)
{
    const struct content_record *content = find_content(records, checksum);
    return content && content->has_original ? records->originals.data + content->original : NULL;
}
