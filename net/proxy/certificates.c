#include "net/proxy/certificates.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

#include "base/env_var.h"
#include "base/io.h"
#include "base/units.h"

#define MAX_BUNDLE_BYTES (16 * MIB)

static struct buffer bundle;
static bool has_own_bundle;
static const char *folder;
static X509_STORE *trusted;

int certificates_read(struct buffer *paths, struct error *err)
{
    folder = env_var_get("SSL_CERT_DIR");
    for (const char *at = folder ?: ""; *(at += strspn(at, ":")); at += strcspn(at, ":")) {
        buffer_append(paths, at, strcspn(at, ":"));
        buffer_append_item(paths, "");
    }

    const char *name = env_var_get("CURL_CA_BUNDLE") ? "CURL_CA_BUNDLE" : "SSL_CERT_FILE";
    has_own_bundle = env_var_get(name);
    if (has_own_bundle &&
        io_read_file(AT_FDCWD, env_var_get(name), MAX_BUNDLE_BYTES, &bundle, err) < 0)
        return error_wrap(err, "$%s", name);
    return buffer_check(paths, err);
}

/* A certificate that fails to load is simply not trusted. */
static void parse(void)
{
    const curl_version_info_data *built = libcurl.version_info(CURLVERSION_NOW);
    folder = folder ?: built->capath;
    if (!has_own_bundle && built->cainfo)
        io_read_file(AT_FDCWD, built->cainfo, MAX_BUNDLE_BYTES, &bundle, &(struct error){0});
    trusted = X509_STORE_new();
    if (!trusted)
        return;
    X509_STORE_set_flags(trusted, X509_V_FLAG_PARTIAL_CHAIN); /* curl sets this flag too. */
    if (folder)
        X509_STORE_load_locations(trusted, NULL, folder);
    BIO *text = BIO_new_mem_buf(buffer_text(&bundle), (int)bundle.size);
    for (X509 *one; text && (one = PEM_read_bio_X509_AUX(text, NULL, NULL, NULL)); X509_free(one))
        X509_STORE_add_cert(trusted, one);
    BIO_free(text);
    ERR_clear_error();
}

static CURLcode use_trusted(CURL *curl, void *context, void *unused)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, parse);
    if (!trusted)
        return CURLE_OUT_OF_MEMORY;
    SSL_CTX_set1_cert_store(context, trusted);
    return CURLE_OK;
}

int certificates_check_libcurl(struct error *err)
{
    const char *library = libcurl.version_info(CURLVERSION_NOW)->ssl_version ?: "";
    if (strncmp(library, "OpenSSL", strlen("OpenSSL")) == 0)
        return 0;
    return error_set(err, ERROR_REFUSED,
                     "this libcurl does not use OpenSSL; install one that does");
}

bool certificates_attach(CURL *curl)
{
    static const CURLoption own[] = {CURLOPT_CAINFO, CURLOPT_CAPATH, CURLOPT_PROXY_CAINFO,
                                     CURLOPT_PROXY_CAPATH};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (libcurl.easy_setopt(curl, own[i], NULL) != CURLE_OK)
            return false;
    return libcurl.easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, use_trusted) == CURLE_OK;
}
