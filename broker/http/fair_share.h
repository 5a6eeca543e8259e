/* Divides a server's resources among its callers, so that no caller can use up any of them.
 *
 * Each token has an account, which counts what the token's requests and runs hold of each resource.
 * One rule applies to every resource: an account may hold half of what the other accounts leave. A
 * lone caller thus gets half of the capacity, busy callers settle at equal shares, and some is left
 * for a newcomer. An account that holds none of a resource may take whatever amount is free.
 *
 * Any thread may call these functions. */
#pragma once

#include "broker/core/caller.h"

enum resource {
    RESOURCE_REQUESTS,    /* open requests, each of which has a connection and a thread */
    RESOURCE_BRIEF_TURNS, /* handles on the store, for requests that are soon answered */
    RESOURCE_WORK_TURNS,  /* handles for edits and checks, which never wait for a client */
    RESOURCE_DOWNLOADS,   /* handles that are held for as long as a client reads */
    RESOURCE_LARGE_TURNS, /* permissions to use memory that RESOURCE_ANSWER_MEMORY does not count */
    RESOURCE_RUNS,        /* runs that are queued or running */
    RESOURCE_QUEUE_MEMORY,  /* bytes that the requests of those runs occupy */
    RESOURCE_PARSE_MEMORY,  /* bytes of JSON bodies that are being read */
    RESOURCE_ANSWER_MEMORY, /* bytes of the folders and texts that answers are made from */
    RESOURCE_DISK,          /* bytes of temporary files, whose capacity is the disk: see spool.h */
    RESOURCE_COUNT,
};

enum {
    /* How often a thread that waits calls its interrupt, to learn whether it should give up. */
    WAIT_CHECK_MS = 250,
};

struct accounts;
struct account;

/* `runs` is how many runs a lone caller may have. Returns NULL if memory runs out. */
struct accounts *accounts_new(uint64_t runs);
void accounts_free(struct accounts *accounts);
/* The account of requests whose token has not been checked yet. It needs no release. */
struct account *accounts_anonymous(struct accounts *accounts);
bool accounts_have_tokens(struct accounts *accounts); /* whether any token's account is open */
/* Calls account_check_token for each open account, and returns whether any is revoked. */
bool accounts_check_tokens(struct accounts *accounts, struct store *store);

/* Finds the caller's account or makes it, and returns NULL if memory runs out. An account lasts
 * until each open and retain has been released, and its claims must be released before that. */
struct account *account_open(struct accounts *accounts, const struct caller *caller);
struct account *account_retain(struct account *account);
void account_release(struct account **account);

/* Reads the token again. If it was revoked or has expired, this fails and marks the account. */
int account_check_token(struct account *account, struct store *store, struct error *err);
/* These two only look for that mark, so they are cheap. `account` may be NULL. */
bool account_is_revoked(const struct account *account);
int account_check_not_revoked(const struct account *account, struct error *err);
uint64_t account_held(struct account *account, enum resource resource);

/* An amount of one resource that an account holds. A zeroed claim holds nothing. */
struct claim {
    struct account *account;
    enum resource resource;
    uint64_t amount;
};

/* Fills a zeroed claim if `wanted` is within its account's share, and returns whether it was. */
bool claim_try(struct claim *claim, struct claim wanted);
/* The same, but it waits until `wanted` is within the share, or until the interrupt fails. Of the
 * accounts that wait, the one that holds least goes first. */
int claim_wait(struct claim *claim, struct claim wanted, struct store_interrupt interrupt,
               struct error *err);
/* Records the amount that is really in use, even if that is over the share. */
void claim_resize(struct claim *claim, uint64_t amount);
void claim_release(struct claim *claim);
