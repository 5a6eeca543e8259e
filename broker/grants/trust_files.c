#include "broker/grants/trust_files.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "artifacts/tree/tree_layer.h"
#include "base/base64.h"
#include "base/os/dir.h"
#include "base/units.h"
#include "broker/grants/environment.h"
#include "executor/setup/standard_mounts.h"

_Static_assert(__builtin_strcmp(EGRESS_TRUST_PATH, STANDARD_TRUST_PATH) == 0,
               "the variables name the folder that the engines mount");

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define MAX_BUNDLE_BYTES (4 * MIB)
#define MAX_LINKS 40

/* These are the bundles of Debian and Alpine, of Fedora, of SUSE and of Arch. */
static const char *const usual_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/var/lib/ca-certificates/ca-bundle.pem",
    "/etc/ca-certificates/extracted/tls-ca-bundle.pem",
};

/* Finds a file of the image as the container would, and so follows links, but only within the
 * image. */
static bool find_file(const struct trust_sources *from, const char *path, struct tree_item *item)
{
    char found[PATH_MAX] = ""; /* This is the part that has been resolved, without links. */
    char rest[PATH_MAX];
    if (!from->image->has_tree || snprintf(rest, sizeof rest, "%s", path) >= PATH_MAX)
        return false;
    item->entry.type = NODE_FOLDER;
    int links = 0;
    for (const char *at = rest; *(at += strspn(at, "/"));) {
        const char *name = at;
        int size = (int)strcspn(name, "/");
        size_t parent = strlen(found);
        at += size;
        if (size <= 2 && strncmp(name, "..", (size_t)size) == 0) {
            if (size == 2)
                *(strrchr(found, '/') ?: found) = '\0';
            continue;
        }
        if (parent + (size_t)size + 1 >= PATH_MAX)
            return false;
        snprintf(found + parent, sizeof found - parent, "/%.*s", size, name);
        if (tree_layer_find(from->store, &from->image->tree, from->root, found + 1, item,
                            &(struct error){0}) <= 0)
            return false;
        if (item->entry.type != NODE_LINK)
            continue;
        char joined[PATH_MAX];
        if (++links > MAX_LINKS ||
            snprintf(joined, sizeof joined, "%s%s", item->target, at) >= PATH_MAX)
            return false;
        found[item->target[0] == '/' ? 0 : parent] = '\0';
        at = memcpy(rest, joined, strlen(joined) + 1);
    }
    return item->entry.type == NODE_FILE;
}

static bool read_image_file(const struct trust_sources *from, const char *path, struct buffer *text)
{
    struct tree_item file;
    if (from->engine->read_image_file)
        return from->engine->read_image_file(from->plan, path, MAX_BUNDLE_BYTES, text);
    return find_file(from, path, &file) &&
           object_load(from->store, &file.entry.digest, MAX_BUNDLE_BYTES, text,
                       &(struct error){0}) == 0;
}

/* The certificates that are to be trusted, in the two forms that programs read. */
struct trusted {
    struct buffer pem;
    struct buffer java_entries;
    uint32_t count;
    struct buffer paths; /* These files of the image have been tried. */
};

static void trusted_free(struct trusted *trusted)
{
    buffer_free(&trusted->pem);
    buffer_free(&trusted->java_entries);
    buffer_free(&trusted->paths);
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

/* Returns whether the image's file added any certificate. A bundle that cannot be read is left out,
 * so its authorities are not trusted. */
static bool add_image_bundle(struct trusted *trusted, const struct trust_sources *from,
                             const char *path)
{
    OWNED_BUFFER text = {0};
    uint32_t before = trusted->count;
    if (buffer_has_item(&trusted->paths, path))
        return false;
    buffer_append_item(&trusted->paths, path);
    if (read_image_file(from, path, &text))
        add_certificates(trusted, buffer_text(&text));
    return trusted->count > before;
}

static void add_usual_bundle(struct trusted *trusted, const struct trust_sources *from)
{
    for (size_t i = 0; i < COUNT_OF(usual_bundles); i++)
        if (add_image_bundle(trusted, from, usual_bundles[i]))
            return;
    for (size_t i = 0; i < COUNT_OF(usual_bundles); i++) {
        OWNED_BUFFER text = {0};
        if (io_read_file(AT_FDCWD, usual_bundles[i], MAX_BUNDLE_BYTES, &text, &(struct error){0}) ==
            0) {
            add_certificates(trusted, buffer_text(&text));
            return;
        }
    }
}

/* The run's variables replace the image's, such as SSL_CERT_FILE, so the bundles that the image's
 * variables name are added to the run's. */
static void add_named_bundles(struct trusted *trusted, const struct trust_sources *from)
{
    OWNED_BUFFER variables = {0};
    egress_rules_variables(from->egress_rules, &variables);
    trusted->pem.failed |= variables.failed;
    for (const char *item = NULL; (item = buffer_next_item(&variables, item));) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(item, "="), item);
        const char *path = environment_find(&from->image->environment, name);
        if (path && strcmp(strchr(item, '=') + 1, EGRESS_TRUST_BUNDLE) == 0)
            add_image_bundle(trusted, from, path);
    }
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

int trust_files_write(int folder, const struct trust_sources *from, struct error *err)
{
    static const char apt[] = "Acquire::https::CAInfo \"" EGRESS_TRUST_BUNDLE "\";\n";
    static const char wget[] = "ca_certificate = " EGRESS_TRUST_BUNDLE "\n";
    OWNED(trusted_free) struct trusted trusted = {0};
    OWNED_BUFFER java = {0};
    add_certificates(&trusted, buffer_text(from->authority));
    if (from->egress_rules->hosts.size > 0) {
        add_usual_bundle(&trusted, from);
        add_named_bundles(&trusted, from);
    }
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
