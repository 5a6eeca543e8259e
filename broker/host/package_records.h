/* Reads the checksums that the host's package manager keeps of the files that it installed, in
 * order to tell a file that came with a package, which a container may safely see, from one that
 * was written on this machine. It reads the records of dpkg, rpm and pacman.
 *
 * A host has hundreds of thousands of records. Only those for the folders that are filtered for
 * containers, such as /etc, are kept, along with those whose content the caller has asked about
 * beforehand. */
#pragma once

#include <openssl/md5.h>

#include "broker/host/file_stamps.h"

/* Computes both kinds of checksum that the records use. */
struct checksummer {
    MD5_CTX md5;
    struct hasher sha256;
};

struct checksums {
    struct digest md5; /* padded with zeros */
    struct digest sha256;
};

struct checksummer checksummer_new(void);
void checksummer_add(struct checksummer *checksummer, const void *data, size_t size);
/* Returns the checksums of what has been added so far. More may be added afterwards. */
struct checksums checksummer_peek(const struct checksummer *checksummer);
struct checksums checksums_of(const struct buffer *content);
bool checksums_include(const struct checksums *checksums, const struct digest *checksum);

/* A zeroed struct holds no records. */
struct package_records {
    struct buffer paths_in_var; /* a list of the files that packages installed in /var */

    struct digest_set contents;    /* the checksums that are of interest */
    struct buffer content_records; /* what is known about each of `contents` */
    struct digest_set paths;       /* the digests of the recorded paths in those folders */
    struct buffer path_checksums;  /* the checksum that is recorded for each of `paths` */
    struct buffer originals;       /* a list of paths in /usr */
};

void package_records_free(struct package_records *records);
/* Announces, before the records are read, that package_records_shipped will be asked about this
 * content. */
int package_records_want(struct package_records *records, const struct checksums *content,
                         struct error *err);
/* Reads the records, and adds to `stamps` the files that change when a package does. */
int package_records_read(struct package_records *records, struct file_stamps *stamps,
                         struct error *err);

/* Returns whether any package has a file with this content. */
bool package_records_shipped(const struct package_records *records,
                             const struct checksums *content);
/* Returns the checksum that the file at `path` had when it was installed, or NULL. */
const struct digest *package_records_find(const struct package_records *records, const char *path);
/* Returns the path of a file in /usr that was installed with this checksum, or NULL. */
const char *package_records_original(const struct package_records *records,
                                     const struct digest *checksum);
