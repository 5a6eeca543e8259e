#include "broker/http/concurrency_permit.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "broker/core/lock.h"
#include "broker/http/deadlines.h"
#include "broker/http/exchange.h"

enum {
    /* Over TCP, a client that has only finished sending looks like one that has gone. So a request
     * is served for this long before the end of the client's stream counts as a hang-up. */
    HALF_CLOSE_GRACE_MS = 1000,
    TREE_RETRY_MS = 20,
};

static int check_connection(struct exchange *exchange, bool may_half_close, struct error *err)
{
    if (account_check_not_revoked(exchange->account, err) < 0)
        return -1;
    may_half_close |= exchange->over_unix || clock_ms() < exchange->served_ms + HALF_CLOSE_GRACE_MS;
    struct pollfd client = {.fd = exchange->socket, .events = may_half_close ? 0 : POLLRDHUP};
    if (poll(&client, 1, 0) <= 0)
        return 0;
    exchange->hung_up = true;
    return error_set(err, ERROR_BUSY,
                     "the client closed the connection; keep it open until the answer has come");
}

static int check_while_waiting(void *exchange, struct error *err)
{
    return check_connection(exchange, false, err);
}

/* Once an answer is being sent, a failed write tells for certain that the client has gone. */
static int check_while_working(void *context, struct error *err)
{
    struct exchange *exchange = context;
    return check_connection(exchange, exchange->answering, err);
}

struct store_interrupt exchange_interrupt(struct exchange *exchange)
{
    return (struct store_interrupt){.check = check_while_waiting, .context = exchange};
}

int exchange_cancel_fd(struct exchange *exchange, struct error *err)
{
    if (exchange->cancel_fd < 0 &&
        (exchange->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_errno(err, errno, "cannot watch the client");
    deadline_notify(exchange->deadline, exchange_interrupt(exchange), exchange->cancel_fd);
    return exchange->cancel_fd;
}

int exchange_sleep(struct exchange *exchange, int ms, struct error *err)
{
    poll(NULL, 0, ms);
    return check_while_waiting(exchange, err);
}

static struct claim one_of(const struct exchange *exchange, enum resource resource)
{
    return (struct claim){
        .account = exchange->account ?: accounts_anonymous(exchange->server->accounts),
        .resource = resource,
        .amount = 1,
    };
}

/* A request that has no room for a node may already hold other nodes, so waiting only for memory
 * could deadlock. It takes a large permit if one becomes free first, and then never waits again. */
static int load_tree(void *context, const struct digest *digest, struct object_reader *reader,
                     struct tree *tree, struct error *err)
{
    struct exchange *exchange = context;
    while (!exchange->large_permit.account) {
        int result = tree_memory_load(&exchange->server->trees, exchange->permit.account, digest,
                                      reader, tree, err);
        if (result < 0 || result == SHARED_TREE_LOADED)
            return result < 0 ? -1 : 0;
        if (result == SHARED_TREE_NO_ROOM &&
            claim_try(&exchange->large_permit, one_of(exchange, RESOURCE_LARGE_PERMITS)))
            break;
        if (exchange_sleep(exchange, TREE_RETRY_MS, err) < 0)
            return -1;
    }
    return tree_read(reader, tree, err);
}

static int take_permit(struct exchange *exchange, struct error *err)
{
    struct claim wanted = one_of(exchange, exchange->permit_kind);
    if (wanted.resource != RESOURCE_DOWNLOAD_PERMITS)
        return claim_wait(&exchange->permit, wanted, exchange_interrupt(exchange), err);
    if (claim_try(&exchange->permit, wanted))
        return 0;
    return error_set(err, ERROR_BUSY,
                     "this caller has its share of the server's downloads under way already; try "
                     "again in a moment");
}

const struct broker *exchange_broker(struct exchange *exchange, struct error *err)
{
    struct pooled_broker *pooled = &exchange->pooled;
    if (pooled->from)
        return &pooled->broker;
    if (take_permit(exchange, err) < 0 ||
        store_pool_acquire(exchange->server->service.handles, &exchange->caller, pooled, err) < 0) {
        exchange_release_permit(exchange);
        return NULL;
    }
    store_set_interrupt(pooled->broker.store, (struct store_interrupt){.check = check_while_working,
                                                                       .context = exchange});
    /* There are so few work permits that each may use whatever memory its work needs. */
    if (exchange->permit_kind != RESOURCE_WORK_PERMITS)
        tree_set_loader((struct tree_loader){.load = load_tree, .context = exchange});
    return &pooled->broker;
}

void exchange_release_permit(struct exchange *exchange)
{
    tree_set_loader((struct tree_loader){0});
    store_pool_release(&exchange->pooled);
    claim_release(&exchange->large_permit);
    claim_release(&exchange->permit);
}

const struct broker *exchange_change_permit(struct exchange *exchange, enum resource resource,
                                            struct error *err)
{
    exchange_release_permit(exchange);
    exchange->permit_kind = resource;
    return exchange_broker(exchange, err);
}

int exchange_take_large_permit(struct exchange *exchange, struct error *err)
{
    if (exchange->large_permit.account)
        return 0;
    return claim_wait(&exchange->large_permit, one_of(exchange, RESOURCE_LARGE_PERMITS),
                      exchange_interrupt(exchange), err);
}

void locked_channel_release(struct locked_channel *locked)
{
    fd_close(&locked->lock);
    name_lock_release(&locked->name_lock);
}

const struct broker *exchange_wait_for_channel(struct exchange *exchange, const char *channel,
                                               struct locked_channel *locked, struct error *err)
{
    const struct broker *broker = exchange_broker(exchange, err);
    if (!broker || caller_check_channel(broker, channel, err) < 0)
        return NULL;
    exchange_release_permit(exchange);
    if (name_lock_take(&locked->name_lock, &exchange->server->names, channel,
                       exchange_interrupt(exchange), err) < 0 ||
        exchange_cancel_fd(exchange, err) < 0 ||
        (locked->lock = lock_channel(exchange->server->owner, channel, &exchange->cancel_fd, err)) <
            0 ||
        !(broker = exchange_broker(exchange, err)))
        return NULL;
    bool wanted = account_check_token(exchange->account, broker->store, err) == 0 &&
                  check_while_waiting(exchange, err) == 0;
    return wanted ? broker : NULL;
}

const struct broker *exchange_pause(struct exchange *exchange, struct error *err)
{
    enum {
        PAUSE_MS = 50
    };
    exchange_release_permit(exchange);
    return exchange_sleep(exchange, PAUSE_MS, err) < 0 ? NULL : exchange_broker(exchange, err);
}
