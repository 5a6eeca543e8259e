#include "broker/cluster/cluster.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "artifacts/log/log.h"
#include "base/base64.h"
#include "base/text.h"
#include "broker/cluster/job.h"
#include "broker/cluster/pod_status.h"

enum {
    SWEEP_MS = 15000,
};

static int find_url(struct cluster *cluster, uint16_t port, bool tls, struct error *err)
{
    const char *given = cluster->settings.advertise;
    OWNED_BUFFER text = {0};
    struct url url;
    if (url_is_http(given)) {
        buffer_printf(&text, "%s", given);
    } else {
        struct address address;
        struct host host;
        if (address_parse(given, &address))
            host = host_of_address(&address, port);
        else if (host_parse(given, port, &host, err) < 0)
            return -1;
        buffer_printf(&text, "%s://%s", tls ? "https" : "http", host_format(&host).text);
    }
    if (buffer_check(&text, err) < 0 || url_parse_prefix(text.data, &url, err) < 0)
        return -1;
    if (tls && !url.tls)
        return error_set(err, ERROR_INVALID, "this server has TLS; write https://");
    if (url_is_insecure(&url) && !cluster->settings.insecure_http)
        return error_set(
            err, ERROR_REFUSED,
            "workers would get their secrets from %s in the clear; give --tls-cert and "
            "--tls-key, or --insecure-http",
            text.data);
    url_append_base(&cluster->url, &url);
    return buffer_check(&cluster->url, err);
}

/* Workers recognise the broker by its public key, so they need no certificate authority, and the
 * broker needs no host name. */
static int read_key_pin(const char *path, struct buffer *pin, struct error *err)
{
    OWNED_BUFFER text = {0};
    if (io_read_file(AT_FDCWD, path, MIB, &text, err) < 0)
        return -1;
    if (text_require_utf8(&text, err) < 0)
        return error_wrap(err, "%s", path);
    BIO *source = BIO_new_mem_buf(buffer_text(&text), (int)text.size);
    X509 *certificate = source ? PEM_read_bio_X509(source, NULL, NULL, NULL) : NULL;
    unsigned char *key = NULL;
    int size = certificate ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
    if (size > 0) {
        struct digest digest = digest_of(key, (size_t)size);
        buffer_printf(pin, "sha256//");
        base64_append(pin, &digest, sizeof digest);
    }
    OPENSSL_free(key);
    X509_free(certificate);
    BIO_free(source);
    return size > 0 ? buffer_check(pin, err)
                    : error_set(err, ERROR_INVALID, "%s has no certificate in PEM form", path);
}

/* Names the store that a Job belongs to, so that a broker can tell its own Jobs from those of a
 * broker on a copy of its store. A copy has the same origin, key and unfinished runs, so the name
 * comes from what copying does not keep:
 *
 *  - The inode number and birth time of store.db. A copy of the files gets new ones, while a volume
 *    keeps them when it is mounted in a new pod or on another node.
 *  - For a broker inside the cluster, the namespace and name of its pod, since a clone of a whole
 *    volume keeps the inodes. A StatefulSet gives its new pod the name of the old one. */
static int find_owner(struct cluster *cluster, struct error *err)
{
    struct store *store = cluster->broker->store;
    struct statx file;
    if (statx(store_dir(store), "store.db", 0, STATX_INO | STATX_BTIME, &file) < 0)
        return error_errno(err, errno, "cannot look at %s/store.db", store_path(store));
    struct statx_timestamp born =
        file.stx_mask & STATX_BTIME ? file.stx_btime : (struct statx_timestamp){0};
    OWNED_BUFFER identity = {0};
    buffer_printf(&identity, "%s %llu %lld.%u %s", store_origin(store), file.stx_ino, born.tv_sec,
                  born.tv_nsec, buffer_text(&cluster->kube.own_pod));
    if (buffer_check(&identity, err) < 0)
        return -1;
    struct digest digest = digest_of_text(identity.data);
    snprintf(cluster->owner, sizeof cluster->owner, "%.32s", digest_hex(&digest).text);
    return 0;
}

/* Deletes the Jobs of this store's runs that have ended. A Job whose run is not in the log is left
 * alone even if it has this owner's name, because a snapshot of a whole machine keeps that name.
 * The sweeper has its own thread, and so needs its own connection to the store. */
static int sweep(const struct cluster *cluster, struct http *http, struct error *err)
{
    OWNED_BUFFER ids = {0};
    if (job_list(cluster, http, &ids, err) < 0)
        return -1;
    OWNED_BROKER reader = {0};
    if (ids.size > 0 && store_open(store_path(cluster->broker->store), &reader.store, err) < 0)
        return -1;
    for (const char *id = NULL; (id = buffer_next_item(&ids, id));) {
        int ended = log_find_id(reader.store, id, &(struct digest){0}, err);
        if (ended < 0 || (ended && job_delete_unchecked(cluster, http, id, true, err) < 0))
            return -1;
    }
    return 0;
}

static void *sweep_periodically(void *context)
{
    const struct cluster *cluster = context;
    while (!io_await(cluster->stop, SWEEP_MS)) {
        struct error err;
        OWNED_HTTP *http = NULL;
        if (http_open(&http, &err) == 0 && sweep(cluster, http, &err) == 0)
            continue;
        error_record_context(&err, "cannot sweep Jobs");
        cluster->complain(err.message);
    }
    return NULL;
}

/* Makes each kind of request that a run cannot do without, and changes nothing. */
static int check_permissions(const struct cluster *cluster, struct http *http, struct error *err)
{
    struct job_spec spec = {.limits = limits_default(), .token = "", .dry = true};
    entry_new_id(&spec.run);
    if (job_create(cluster, http, &spec, err) < 0) {
        if (err->kind != ERROR_BUSY)
            return -1;
        cluster->complain(err->message);
    }
    if (job_delete_unchecked(cluster, http, spec.run.id, true, err) < 0)
        return -1;
    return pod_find(cluster, http, spec.run.id, NULL, &(struct pod){0}, err) < 0 ? -1 : 0;
}

int cluster_start(struct cluster *cluster, const struct broker *broker, uint16_t port,
                  const char *certificate, void (*complain)(const char *message), struct error *err)
{
    OWNED_HTTP *http = NULL;
    cluster->broker = broker;
    cluster->complain = complain;
    pthread_mutex_init(&cluster->worker_slots.mutex, NULL);
    if ((cluster->stop = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_errno(err, errno, "cannot watch a cluster");
    if (find_url(cluster, port, certificate, err) < 0)
        return error_wrap(err, "--advertise");
    if (certificate && read_key_pin(certificate, &cluster->pin, err) < 0)
        return error_wrap(err, "--tls-cert");
    if (kube_check_name(cluster->settings.template, err) < 0)
        return error_wrap(err, "--pod-template");
    if (kube_open(&cluster->kube, &cluster->settings.kube, err) < 0 ||
        find_owner(cluster, err) < 0 || http_open(&http, err) < 0 ||
        sweep(cluster, http, err) < 0 || check_permissions(cluster, http, err) < 0)
        return -1;
    int failure = thread_start(&cluster->sweeper, sweep_periodically, cluster);
    return failure ? error_errno(err, failure, "cannot start a thread") : 0;
}

void cluster_stop_sweeping(struct cluster *cluster)
{
    if (!cluster || !cluster->sweeper.running)
        return;
    eventfd_write(cluster->stop, 1);
    thread_join(&cluster->sweeper);
}

void cluster_stop(struct cluster *cluster)
{
    if (!cluster || !cluster->broker)
        return;
    cluster_stop_sweeping(cluster);
    fd_close(&cluster->stop);
    kube_close(&cluster->kube);
    buffer_free(&cluster->url);
    buffer_free(&cluster->pin);
}
