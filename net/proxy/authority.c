#include "net/proxy/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <string.h>

#include "base/auto_cleanup.h"

enum {
    DAYS_BEFORE = 1,  /* A client's clock may be behind. */
    DAYS_AFTER = 365, /* Some clients refuse a certificate that lasts much longer. */
    SERIAL_BITS = 127,
};

static EVP_PKEY *authority_key;
static X509 *authority;
/* These two are made for the first connection, so that a run that makes none starts sooner. */
static EVP_PKEY *server_key;
static SSL_CTX *server_context;

struct extension {
    int kind;
    const char *value;
};

static bool add_extensions(X509 *certificate, const struct extension *extensions)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, authority ?: certificate, certificate, NULL, NULL, 0);
    for (; extensions->value; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->kind, extensions->value);
        bool added = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
        if (!added)
            return false;
    }
    return true;
}

static bool set_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool set = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return set;
}

/* The first certificate is the authority's own. A subject has no common name, because some clients
 * would hold that against the authority's limits. */
static X509 *issue(const char *organisation, EVP_PKEY *key, const struct extension *extensions)
{
    X509 *made = X509_new();
    if (made && key && X509_set_version(made, X509_VERSION_3) && set_serial(made) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "O", MBSTRING_ASC,
                                   (const uint8_t *)organisation, -1, -1, 0) &&
        X509_set_issuer_name(made, X509_get_subject_name(authority ?: made)) &&
        X509_time_adj_ex(X509_getm_notBefore(made), -DAYS_BEFORE, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(made), DAYS_AFTER, 0, NULL) &&
        X509_set_pubkey(made, key) && add_extensions(made, extensions) &&
        X509_sign(made, authority_key, EVP_sha256()))
        return made;
    X509_free(made);
    return NULL;
}

/* A kind of name that the constraints do not mention would be unlimited. So where there are no
 * hosts of one kind, only a name or an address that no server can have is permitted. */
static void list_constraints(const struct buffer *hosts, struct buffer *to)
{
    bool has_name = false;
    bool has_address = false;
    buffer_printf(to, "critical");
    BUFFER_EACH (const struct host, host, hosts) {
        buffer_printf(to, ",permitted;%s:%s%s", host->literal ? "IP" : "DNS", host->name,
                      !host->literal            ? ""
                      : strchr(host->name, ':') ? "/ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
                                                : "/255.255.255.255");
        *(host->literal ? &has_address : &has_name) = true;
    }
    buffer_printf(to, "%s%s", has_name ? "" : ",permitted;DNS:outseal.invalid",
                  has_address ? "" : ",permitted;IP:0.0.0.0/255.255.255.255");
}

int authority_create(const struct egress_rules *egress_rules, struct buffer *certificate,
                     struct error *err)
{
    OWNED_BUFFER constraints = {0};
    list_constraints(&egress_rules->decrypted_hosts, &constraints);
    if (buffer_check(&constraints, err) < 0)
        return -1;
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {NID_name_constraints, constraints.data},
        {0},
    };
    authority_key = EVP_EC_gen(SN_X9_62_prime256v1);
    authority = issue("Outseal authority for one run", authority_key, extensions);
    BIO *text = BIO_new(BIO_s_mem());
    char *data = NULL;
    long size = authority && text && PEM_write_bio_X509(text, authority)
                    ? BIO_get_mem_data(text, &data)
                    : 0;
    if (size > 0)
        buffer_append(certificate, data, (size_t)size);
    BIO_free(text);
    return size > 0 ? buffer_check(certificate, err)
                    : error_set(err, ERROR_SYSTEM, "OpenSSL cannot make a certificate authority");
}

static int choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *chosen_size,
                           const uint8_t *offered, unsigned offered_size, void *unused)
{
    static const uint8_t spoken[] = "\x08http/1.1\x08http/1.0";
    return SSL_select_next_proto((uint8_t **)chosen, chosen_size, spoken, sizeof spoken - 1,
                                 offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* No session is resumed, so the code cannot make the proxy keep any. */
static void prepare_server(void)
{
    server_key = EVP_EC_gen(SN_X9_62_prime256v1);
    server_context = SSL_CTX_new(TLS_server_method());
    if (!server_context)
        return;
    SSL_CTX_set_min_proto_version(server_context, TLS1_2_VERSION);
    SSL_CTX_set_options(server_context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                            SSL_OP_CIPHER_SERVER_PREFERENCE);
    /* The first of these is the quickest, and the connection never leaves the machine. */
    SSL_CTX_set_ciphersuites(
        server_context,
        "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_session_cache_mode(server_context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(server_context, 0);
    SSL_CTX_set_alpn_select_cb(server_context, choose_protocol, NULL);
}

SSL *authority_new_connection(const struct host *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_server);
    char name[sizeof "DNS:" + sizeof host->name];
    snprintf(name, sizeof name, "%s:%s", host->literal ? "IP" : "DNS", host->name);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, name},
        {0},
    };
    X509 *certificate = issue("Outseal proxy", server_key, extensions);
    SSL *tls = certificate && server_context ? SSL_new(server_context) : NULL;
    if (tls && !SSL_use_cert_and_key(tls, certificate, server_key, NULL, true))
        SSL_free(TAKE(tls));
    X509_free(certificate);
    return tls;
}
