#include "broker/host/public_content.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

enum {
    MAX_FILE_BYTES = 64 * 1024 * 1024,
};

int public_content_read(const char *path, struct buffer *content, struct error *err)
{
    struct stat status;
    buffer_truncate(content, 0);
    OWNED_FD file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 && (errno == ENOENT || errno == EACCES || errno == EPERM || errno == ELOOP))
        return 0;
    if (file < 0 || fstat(file, &status) < 0)
        return error_errno(err, errno, "cannot read %s", path);
    /* An ACL can deny some users what the mode allows. */
    if (!S_ISREG(status.st_mode) || !(status.st_mode & S_IROTH) ||
        status.st_size > MAX_FILE_BYTES || fgetxattr(file, "system.posix_acl_access", NULL, 0) > 0)
        return 0;
    struct sink sink = sink_to_buffer(content);
    return io_drain(file, MAX_FILE_BYTES, &sink, err) < 0 ? error_wrap(err, "%s", path) : 1;
}

/* Reads a file, and keeps as many of its first lines as have the checksum. An edit often only adds
 * lines to the end. Returns 0 if no number of lines has the checksum. */
static int read_matching_lines(const char *path, const struct digest *checksum,
                               struct buffer *content, struct error *err)
{
    int found = public_content_read(path, content, err);
    struct checksummer checksummer = checksummer_new();
    for (size_t size = 0; found > 0;) {
        struct checksums so_far = checksummer_peek(&checksummer);
        if (checksums_include(&so_far, checksum)) {
            buffer_truncate(content, size);
            return 1;
        }
        if (size == content->size)
            return 0;
        const char *line = content->data + size;
        const char *end = memchr(line, '\n', content->size - size);
        size_t length = end ? (size_t)(end + 1 - line) : content->size - size;
        checksummer_add(&checksummer, line, length);
        size += length;
    }
    return found;
}

/* Looks for the content that a package gave to `path`. A package manager that finds a file edited
 * leaves the new version beside it. */
static int read_packaged(const struct package_records *records, const char *path,
                         const struct host_rule *rule, struct buffer *content, struct error *err)
{
    static const char *const endings[] = {"", ".dpkg-dist", ".rpmnew", ".pacnew"};
    const struct digest *checksum = package_records_find(records, path);
    if (!checksum)
        return 0;
    const char *original = package_records_original(records, checksum);
    int found = original ? read_matching_lines(original, checksum, content, err) : 0;
    for (size_t i = 0; found == 0 && i < COUNT_OF(endings); i++) {
        char other[PATH_MAX + 16];
        snprintf(other, sizeof other, "%s%s", path, endings[i]);
        found = read_matching_lines(other, checksum, content, err);
    }
    if (found <= 0 || rule->kind == HOST_ESSENTIAL)
        return found;
    /* The checksum may be that of what an install script wrote. */
    struct checksums checksums = checksums_of(content);
    return package_records_shipped(records, &checksums);
}

static bool is_public(const struct package_records *records, const struct host_rule *rule,
                      const struct buffer *content)
{
    if (rule->kind == HOST_CERTIFICATES && file_form_has_certificates(content))
        return true;
    /* Some package always has an empty file, which says nothing about this file's name. */
    struct checksums checksums = checksums_of(content);
    return content->size > 0 && package_records_shipped(records, &checksums);
}

static int read_in_form(const char *path, const struct file_form *form, struct buffer *content,
                        struct error *err)
{
    int found = form ? public_content_read(path, content, err) : 0;
    return found > 0 ? file_form_apply(form, content, err) : found;
}

int public_content_find(const struct package_records *records, const char *path,
                        const struct host_rule *rule, struct buffer *content, struct error *err)
{
    int found = public_content_read(path, content, err);
    if (found > 0 && !is_public(records, rule, content))
        found = rule->kind == HOST_GENERATED ? read_in_form(path, rule->form, content, err) : 0;
    if (found == 0)
        found = read_packaged(records, path, rule, content, err);
    if (found == 0 && rule->kind == HOST_ESSENTIAL && package_records_find(records, path))
        found = read_in_form(path, rule->form, content, err);
    return found > 0 ? !file_form_has_private_key(content) : found;
}
