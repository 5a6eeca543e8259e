#include "artifacts/pack/pack_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "artifacts/pack/pack.h"
#include "artifacts/tar/blob.h"
#include "base/os/disk.h"
#include "base/os/temporary_file.h"
#include "base/units.h"

#define ALWAYS_UNPACKED GIB

enum {
    MAX_EXPANSION = 100,
};

int pack_not_a_bundle(struct error *err)
{
    return error_set(err, ERROR_DAMAGED, "it is not a bundle; 'outseal export' makes one");
}

/* A named pipe is opened without waiting, so that a pipe with no writer reads as empty. */
static int open_given(const char *path)
{
    if (strcmp(path, "-") == 0)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
}

/* Replaces `file` with a temporary file that holds all that came through it. */
static int save_stream(int *file, struct error *err)
{
    OWNED_FD copy = temporary_file_open(err);
    struct sink sink = disk_sink(&copy);
    if (copy < 0 || io_drain(*file, UINT64_MAX, &sink, err) < 0)
        return -1;
    fd_close(file);
    *file = fd_take(&copy);
    return 0;
}

static int unpack_to(struct unpacker *unpacker, int *copy, struct error *err)
{
    struct sink sink = disk_sink(copy);
    struct piece first;
    /* A tar begins with the name of its first member, so most other files are refused at once. */
    struct pack_name name = pack_name(PACK_FORMAT, "");
    int more = unpacker_next(unpacker, &first, err);
    if (more < 0)
        return -1;
    if (more == 0 || strncmp(first.data, name.text, first.size) != 0)
        return pack_not_a_bundle(err);
    return sink_write(&sink, first.data, first.size, err) < 0
               ? -1
               : unpacker_drain(unpacker, &sink, err);
}

/* If `file` is compressed, replaces it with a temporary file that holds its content. */
static int decompress(int *file, struct error *err)
{
    off_t end = lseek(*file, 0, SEEK_END);
    if (end < 0)
        return error_errno(err, errno, "cannot read it");
    struct blob whole = {.fd = *file, .size = (uint64_t)end};
    uint64_t by_ratio = whole.size * MAX_EXPANSION;
    struct unpack_limit unpack_limit = {.most = by_ratio > ALWAYS_UNPACKED ? by_ratio
                                                                           : ALWAYS_UNPACKED};
    OWNED_UNPACKER unpacker = {0};
    if (unpacker_open(&unpacker, &whole, &unpack_limit, err) < 0)
        return -1;
    if (!unpacker.compressed)
        return 0;

    OWNED_FD copy = temporary_file_open(err);
    if (copy < 0 || unpack_to(&unpacker, &copy, err) < 0)
        return unpack_limit.streamed <= unpack_limit.most
                   ? -1
                   : error_set(
                         err, ERROR_REFUSED,
                         "it unpacks to more than %s, as a decompression bomb would; if it is "
                         "meant to, decompress it first",
                         units_size(unpack_limit.most).text);
    fd_close(file);
    *file = fd_take(&copy);
    return 0;
}

int pack_open_tar(const char *path, struct error *err)
{
    struct stat status;
    OWNED_FD file = open_given(path);
    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(err, errno, "cannot read it");
    bool is_stream = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    if (!is_stream && !S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID, "it is not a plain file; %s",
                         S_ISDIR(status.st_mode) ? "give the tar, without unpacking it"
                                                 : "give the bundle as a file or through a pipe");
    if ((is_stream && save_stream(&file, err) < 0) || decompress(&file, err) < 0)
        return -1;
    return lseek(file, 0, SEEK_SET) < 0 ? error_errno(err, errno, "cannot read it")
                                        : fd_take(&file);
}
