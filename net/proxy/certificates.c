#include "net/proxy/certificates.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>

#include "base/env_var.h"
#include "base/io.h"
#include "base/units.h"

static struct buffer bundle;
static const char *folder;
static X509_STORE *trusted;

int certificates_read(struct buffer *paths, struct error *err)
{
    const curl_version_info_data *built = curl_version_info(CURLVERSION_NOW);
    if (!built->ssl_version || strncmp(built->ssl_version, "OpenSSL", strlen("OpenSSL")) != 0)
        return error_set(err, ERROR_REFUSED,
                         "this libcurl does not use OpenSSL; install one that does");
    folder = env_var_get("SSL_CERT_DIR") ?: built->capath;
    for (const char *at = folder ?: ""; *(at += strspn(at, ":")); at += strcspn(at, ":")) {
        buffer_append(paths, at, strcspn(at, ":"));
        buffer_append_item(paths, "");
    }

    const char *name = env_var_get("CURL_CA_BUNDLE") ? "CURL_CA_BUNDLE" : "SSL_CERT_FILE";
    const char *path = env_var_get(name) ?: built->cainfo;
    if (path && io_read_file(AT_FDCWD, path, 16 * MIB, &bundle, err) < 0 && env_var_get(name))
        return error_wrap(err, "$%s", name);
    return buffer_check(paths, err);
}

/* A certificate that fails to load is simply not trusted. */
static void parse(void)
{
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

bool certificates_attach(CURL *curl)
{
    static const CURLoption own[] = {CURLOPT_CAINFO, CURLOPT_CAPATH, CURLOPT_PROXY_CAINFO,
                                     CURLOPT_PROXY_CAPATH};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (curl_easy_setopt(curl, own[i], NULL) != CURLE_OK)
            return false;
    return curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, use_trusted) == CURLE_OK;
}
