/* Divides a server's resources among its callers, so that no caller can use up any of them.
 *
 * An account counts how much of each resource one token's requests and runs hold. One rule applies
 * to every resource: an account may hold half of what the other accounts leave. A lone caller thus
 * gets half of the capacity, busy callers settle at equal shares, and some is left for a newcomer.
 * An account that holds none of a resource may take whatever amount is free.
 *
 * Any thread may call these functions. concurrency_permit.h explains the kinds of permit. */
#pragma once

#include <pthread.h>

#include "broker/core/caller_scope.h"

enum resource {
    RESOURCE_REQUESTS, /* Each open request has a connection and a thread. */
    RESOURCE_QUICK_PERMITS,
    RESOURCE_WORK_PERMITS,
    RESOURCE_DOWNLOAD_PERMITS,
    RESOURCE_LARGE_PERMITS,
    RESOURCE_RUNS,          /* This counts the runs that are queued or running. */
    RESOURCE_QUEUE_MEMORY,  /* This counts the bytes of those runs' requests. */
    RESOURCE_PARSE_MEMORY,  /* This counts the bytes needed to parse JSON bodies. */
    RESOURCE_ANSWER_MEMORY, /* This counts the bytes of tree nodes and unsent replies. */
    RESOURCE_DISK,          /* This counts the bytes of temporary files. See spool.h. */
    RESOURCE_COUNT,
};

enum {
    /* A waiting thread calls its interrupt this often, to learn whether it should give up. */
    WAIT_CHECK_MS = 250,
};

/* Makes one round of such a wait, with `mutex` held. Fails if the interrupt does, and otherwise
 * waits for `changed` for at most WAIT_CHECK_MS. */
int wait_unless_interrupted(pthread_cond_t *changed, pthread_mutex_t *mutex,
                            struct store_interrupt interrupt, struct error *err);

struct accounts;
struct account;

/* `runs` is how many runs a lone caller may have. Returns NULL if memory runs out. */
struct accounts *accounts_new(uint64_t runs);
void accounts_free(struct accounts *accounts);
/* Returns the account for requests whose token has not been checked. It needs no release. */
struct account *accounts_anonymous(struct accounts *accounts);
/* Returns whether any token has an open account. */
bool accounts_have_tokens(struct accounts *accounts);
/* Calls account_check_token for each open account, and returns whether any is revoked. */
bool accounts_check_tokens(struct accounts *accounts, struct store *store);

/* Finds the caller's account or makes it, and returns NULL if memory runs out. An account lasts
 * until each open and retain has been released, and its claims must be released before that. */
struct account *account_open(struct accounts *accounts, const struct caller *caller);
struct account *account_retain(struct account *account);
void account_release(struct account **account);

/* Reads the token again. If it was revoked or has expired, this fails and marks the account. */
int account_check_token(struct account *account, struct store *store, struct error *err);
/* Both functions only look for that mark, so they are cheap. `account` may be NULL. */
bool account_is_revoked(const struct account *account);
int account_check_not_revoked(const struct account *account, struct error *err);
uint64_t account_held(struct account *account, enum resource resource);

/* A claim is an amount of one resource that an account holds. A zeroed claim holds nothing. */
struct claim {
    struct account *account;
    enum resource resource;
    uint64_t amount;
};

/* Fills a zeroed claim if `wanted` is within its account's share, and returns whether it was. */
bool claim_try(struct claim *claim, struct claim wanted);
/* Works like claim_try, but waits until `wanted` is within the share or the interrupt fails. Among
 * the waiting accounts, the one that holds least goes first. */
int claim_wait(struct claim *claim, struct claim wanted, struct store_interrupt interrupt,
               struct error *err);
/* Records the amount that is really in use, even if that is over the share. */
void claim_resize(struct claim *claim, uint64_t amount);
void claim_release(struct claim *claim);
