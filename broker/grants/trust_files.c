#include "broker/grants/trust_files.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <string.h>

#include "artifacts/tree/tree.h"
#include "base/base64.h"
#include "base/os/dir.h"
#include "base/units.h"
#include "executor/engine.h"
#include "executor/setup/standard_mounts.h"

_Static_assert(__builtin_strcmp(EGRESS_TRUST_PATH, STANDARD_TRUST_PATH) == 0,
               "the variables name the folder that the engines mount");

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define MAX_BUNDLE_BYTES (4 * MIB)

/* These are the bundles of Debian and Alpine, of Fedora, of SUSE and of Arch. */
static const char *const usual_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/var/lib/ca-certificates/ca-bundle.pem",
    "/etc/ca-certificates/extracted/tls-ca-bundle.pem",
};

/* A bundle that cannot be read is left out, so its authorities are not trusted. */
static void read_usual_bundle(struct store *store, const struct image *image, struct buffer *text)
{
    struct error ignored;
    struct tree_item file;
    for (size_t i = 0; image->has_tree && i < COUNT_OF(usual_bundles); i++)
        if (tree_lookup(store, &image->tree, usual_bundles[i] + 1, &file, &ignored) == 0 &&
            file.entry.type == NODE_FILE &&
            object_load(store, &file.entry.digest, MAX_BUNDLE_BYTES, text, &ignored) == 0)
            return;
    for (size_t i = 0; i < COUNT_OF(usual_bundles); i++)
        if (io_read_file(AT_FDCWD, usual_bundles[i], MAX_BUNDLE_BYTES, text, &ignored) == 0)
            return;
}

/* The certificates that are to be trusted, in the two forms that programs read. */
struct trusted {
    struct buffer pem;
    struct buffer java_entries;
    uint32_t count;
};

static void trusted_free(struct trusted *trusted)
{
    buffer_free(&trusted->pem);
    buffer_free(&trusted->java_entries);
}

static void append_java_string(struct buffer *to, const char *text)
{
    buffer_append_number(to, strlen(text), 2);
    buffer_append(to, text, strlen(text));
}

/* An entry of a Java key store has a kind, an alias, a time, a type and the certificate's DER. */
static void add_certificate(struct trusted *trusted, const char *begin, const char *end)
{
    OWNED_BUFFER digits = {0};
    OWNED_BUFFER der = {0};
    for (const char *at = begin + strlen(PEM_BEGIN); (at += strspn(at, " \t\r\n")) < end;) {
        size_t size = strcspn(at + 1, " \t\r\n-") + 1;
        buffer_append(&digits, at, size);
        at += size;
    }
    if (!base64_decode(buffer_text(&digits), &der) || der.size == 0)
        return;
    buffer_printf(&trusted->pem, "%.*s" PEM_END "\n", (int)(end - begin), begin);
    buffer_append_number(&trusted->java_entries, 2, 4);
    append_java_string(&trusted->java_entries, units_count(trusted->count++).text);
    buffer_append_number(&trusted->java_entries, 0, 8);
    append_java_string(&trusted->java_entries, "X.509");
    buffer_append_sized(&trusted->java_entries, &der);
}

/* Takes only certificates from the text, whatever else a bundle's file may hold. */
static void add_certificates(struct trusted *trusted, const char *text)
{
    for (const char *end; (text = strstr(text, PEM_BEGIN)) && (end = strstr(text, PEM_END));
         text = end)
        add_certificate(trusted, text, end);
}

/* Writes Java's JKS format, which ends in a checksum that covers the usual password in UTF-16. */
static void write_java_store(const struct trusted *trusted, struct buffer *to)
{
    static const char salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    uint8_t checksum[SHA_DIGEST_LENGTH];
    SHA_CTX hash;
    buffer_append_number(to, 0xfeedfeed, 4);
    buffer_append_number(to, 2, 4);
    buffer_append_number(to, trusted->count, 4);
    buffer_append(to, trusted->java_entries.data, trusted->java_entries.size);
    SHA1_Init(&hash);
    SHA1_Update(&hash, salt, sizeof salt - 1);
    SHA1_Update(&hash, buffer_text(to), to->size);
    SHA1_Final(checksum, &hash);
    buffer_append(to, checksum, sizeof checksum);
    to->failed |= trusted->java_entries.failed;
}

static int write_file(int dir, const char *name, const char *data, size_t size)
{
    OWNED_FD file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 || io_write(file, data, size) < 0 ? -1 : fchmod(file, 0644);
}

int trust_files_make_folder(int folder, struct error *err)
{
    OWNED_FD dir = dir_ensure(folder, WORKSPACE_TRUST, 0755);
    return dir < 0 || fchmod(dir, 0755) < 0
               ? error_errno(err, errno, "cannot make a folder for the run's certificates")
               : 0;
}

int trust_files_write(int folder, const struct buffer *authority,
                      const struct egress_rules *egress_rules, struct store *store,
                      const struct image *image, struct error *err)
{
    static const char apt[] = "Acquire::https::CAInfo \"" EGRESS_TRUST_BUNDLE "\";\n";
    static const char wget[] = "ca_certificate = " EGRESS_TRUST_BUNDLE "\n";
    OWNED(trusted_free) struct trusted trusted = {0};
    OWNED_BUFFER usual = {0};
    OWNED_BUFFER java = {0};
    if (egress_rules->hosts.size > 0)
        read_usual_bundle(store, image, &usual);
    add_certificates(&trusted, buffer_text(authority));
    add_certificates(&trusted, buffer_text(&usual));
    write_java_store(&trusted, &java);
    if (buffer_check(&trusted.pem, err) < 0 || buffer_check(&java, err) < 0)
        return -1;
    OWNED_FD dir = dir_open(folder, WORKSPACE_TRUST);
    if (dir < 0 || write_file(dir, "bundle.pem", trusted.pem.data, trusted.pem.size) < 0 ||
        write_file(dir, "java.jks", java.data, java.size) < 0 ||
        write_file(dir, "apt.conf", apt, strlen(apt)) < 0 ||
        write_file(dir, "wgetrc", wget, strlen(wget)) < 0)
        return error_errno(err, errno, "cannot write the run's certificates");
    return 0;
}
