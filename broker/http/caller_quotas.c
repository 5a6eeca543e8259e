#include "broker/http/caller_quotas.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/units.h"

/* The limit on requests is below that on connections, so a new connection can always be
 * answered. */
static const uint64_t default_capacities[RESOURCE_COUNT] = {
    [RESOURCE_REQUESTS] = 960,           [RESOURCE_QUICK_PERMITS] = 16,
    [RESOURCE_WORK_PERMITS] = 8,         [RESOURCE_DOWNLOAD_PERMITS] = 128,
    [RESOURCE_LARGE_PERMITS] = 8,        [RESOURCE_QUEUE_MEMORY] = 256 * MIB,
    [RESOURCE_PARSE_MEMORY] = 256 * MIB, [RESOURCE_ANSWER_MEMORY] = 256 * MIB,
};

struct account {
    LIST_ENTRY(account) link;
    struct accounts *all;
    struct caller caller;
    atomic_bool revoked;

    /* The mutex guards the remaining fields. */
    unsigned references;
    uint64_t held[RESOURCE_COUNT];
    /* This is the resource's `grants` at this account's last grant. */
    uint64_t last_served[RESOURCE_COUNT];
};

/* Represents a thread that is waiting in claim_wait. */
struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct claim wanted;
    pthread_cond_t changed;
    bool granted;
};

struct resource_state {
    uint64_t capacity;
    uint64_t held;
    uint64_t grants;
    TAILQ_HEAD(, waiter) waiters;
};

struct accounts {
    pthread_mutex_t mutex;
    LIST_HEAD(, account) open;
    struct account anonymous;
    struct resource_state resources[RESOURCE_COUNT];
};

struct accounts *accounts_new(uint64_t runs)
{
    struct accounts *all = malloc(sizeof *all);
    if (!all)
        return NULL;
    *all = (struct accounts){.mutex = PTHREAD_MUTEX_INITIALIZER, .anonymous.all = all};
    for (size_t i = 0; i < RESOURCE_COUNT; i++) {
        all->resources[i].capacity = i == RESOURCE_RUNS ? 2 * runs : default_capacities[i];
        TAILQ_INIT(&all->resources[i].waiters);
    }
    return all;
}

void accounts_free(struct accounts *accounts)
{
    free(accounts);
}

struct account *accounts_anonymous(struct accounts *accounts)
{
    return &accounts->anonymous;
}

/* A token that is made under the name of a revoked one is another token. */
static bool is_same_token(const struct token *a, const struct token *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->created.text, b->created.text) == 0;
}

struct account *account_open(struct accounts *accounts, const struct caller *caller)
{
    MUTEX_GUARD(&accounts->mutex);
    struct account *account = LIST_FIRST(&accounts->open);
    while (account && !is_same_token(&account->caller.token, &caller->token))
        account = LIST_NEXT(account, link);
    if (!account) {
        if (!(account = malloc(sizeof *account)))
            return NULL;
        *account = (struct account){.all = accounts, .caller = *caller};
        LIST_INSERT_HEAD(&accounts->open, account, link);
    }
    account->references++;
    return account;
}

struct account *account_retain(struct account *account)
{
    MUTEX_GUARD(&account->all->mutex);
    account->references++;
    return account;
}

void account_release(struct account **account)
{
    struct account *released = TAKE(*account);
    if (!released)
        return;
    MUTEX_GUARD(&released->all->mutex);
    if (--released->references > 0)
        return;
    LIST_REMOVE(released, link);
    free(released);
}

bool account_is_revoked(const struct account *account)
{
    return account && account->revoked;
}

int account_check_not_revoked(const struct account *account, struct error *err)
{
    if (!account_is_revoked(account))
        return 0;
    return error_set(err, ERROR_DENIED, "the token %s; the server's operator can make a new one",
                     token_has_expired(&account->caller.token) ? "has expired"
                                                               : "has been revoked");
}

int account_check_token(struct account *account, struct store *store, struct error *err)
{
    const struct token *presented = &account->caller.token;
    struct token stored;
    if (!account->caller.presented)
        return 0;
    int found = token_get(store, presented->name, &stored, err);
    if (found < 0)
        return -1;
    if (!found || !is_same_token(&stored, presented) || token_has_expired(presented))
        account->revoked = true;
    return account_check_not_revoked(account, err);
}

/* Retains and returns the token's account that follows `after`, or the first one for NULL. */
static struct account *next_token_account(struct accounts *accounts, struct account *after)
{
    MUTEX_GUARD(&accounts->mutex);
    struct account *next = after ? LIST_NEXT(after, link) : LIST_FIRST(&accounts->open);
    while (next && !next->caller.presented)
        next = LIST_NEXT(next, link);
    if (next)
        next->references++;
    return next;
}

bool accounts_have_tokens(struct accounts *accounts)
{
    OWNED(account_release) struct account *first = next_token_account(accounts, NULL);
    return first != NULL;
}

bool accounts_check_tokens(struct accounts *accounts, struct store *store)
{
    bool any_revoked = false;
    for (struct account *each = next_token_account(accounts, NULL), *next; each; each = next) {
        account_check_token(each, store, &(struct error){0});
        any_revoked |= each->revoked;
        next = next_token_account(accounts, each);
        account_release(&each);
    }
    return any_revoked;
}

uint64_t account_held(struct account *account, enum resource resource)
{
    MUTEX_GUARD(&account->all->mutex);
    return account->held[resource];
}

static struct resource_state *state_of(const struct claim *claim)
{
    return &claim->account->all->resources[claim->resource];
}

static bool is_within_share(const struct claim *wanted)
{
    const struct resource_state *state = state_of(wanted);
    uint64_t own = wanted->account->held[wanted->resource];
    if (state->held + wanted->amount > state->capacity)
        return false;
    uint64_t left_by_others = state->capacity - (state->held - own);
    return own == 0 || own + wanted->amount <= (left_by_others + 1) / 2;
}

static void grant(const struct claim *wanted)
{
    struct resource_state *state = state_of(wanted);
    state->held += wanted->amount;
    wanted->account->held[wanted->resource] += wanted->amount;
    wanted->account->last_served[wanted->resource] = ++state->grants;
}

static bool goes_before(const struct claim *a, const struct claim *b)
{
    enum resource resource = a->resource;
    if (a->account->held[resource] != b->account->held[resource])
        return a->account->held[resource] < b->account->held[resource];
    return a->account->last_served[resource] < b->account->last_served[resource];
}

/* Grants to waiters until none of those left is within its share. */
static void serve_waiters(struct resource_state *state)
{
    for (;;) {
        struct waiter *next = NULL;
        struct waiter *each;
        TAILQ_FOREACH (each, &state->waiters, link)
            if (is_within_share(&each->wanted) &&
                (!next || goes_before(&each->wanted, &next->wanted)))
                next = each;
        if (!next)
            return;
        grant(&next->wanted);
        TAILQ_REMOVE(&state->waiters, next, link);
        next->granted = true;
        pthread_cond_signal(&next->changed);
    }
}

bool claim_try(struct claim *claim, struct claim wanted)
{
    MUTEX_GUARD(&wanted.account->all->mutex);
    if (!is_within_share(&wanted))
        return false;
    grant(&wanted);
    *claim = wanted;
    return true;
}

int wait_unless_interrupted(pthread_cond_t *changed, pthread_mutex_t *mutex,
                            struct store_interrupt interrupt, struct error *err)
{
    if (interrupt.check(interrupt.context, err) < 0)
        return -1;
    struct timespec until = clock_after_ms(WAIT_CHECK_MS);
    pthread_cond_clockwait(changed, mutex, CLOCK_MONOTONIC, &until);
    return 0;
}

int claim_wait(struct claim *claim, struct claim wanted, struct store_interrupt interrupt,
               struct error *err)
{
    pthread_mutex_t *mutex = &wanted.account->all->mutex;
    struct resource_state *state = state_of(&wanted);
    struct waiter waiter = {.wanted = wanted, .changed = PTHREAD_COND_INITIALIZER};
    MUTEX_GUARD(mutex);
    TAILQ_INSERT_TAIL(&state->waiters, &waiter, link);
    serve_waiters(state);
    while (!waiter.granted)
        if (wait_unless_interrupted(&waiter.changed, mutex, interrupt, err) < 0)
            break;
    pthread_cond_destroy(&waiter.changed);
    if (!waiter.granted) {
        TAILQ_REMOVE(&state->waiters, &waiter, link);
        return -1;
    }
    *claim = wanted;
    return 0;
}

void claim_resize(struct claim *claim, uint64_t amount)
{
    if (!claim->account)
        return;
    struct resource_state *state = state_of(claim);
    uint64_t *own = &claim->account->held[claim->resource];
    MUTEX_GUARD(&claim->account->all->mutex);
    state->held = state->held - claim->amount + amount;
    *own = *own - claim->amount + amount;
    claim->amount = amount;
    serve_waiters(state);
}

void claim_release(struct claim *claim)
{
    claim_resize(claim, 0);
    *claim = (struct claim){0};
}
