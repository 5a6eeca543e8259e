/* One request and its answer. Who is asking, and whether they may, is settled from the head alone,
 * before a byte of the body is taken. */
#pragma once

#include "broker/core/idempotency.h"
#include "broker/http/permit.h"
#include "broker/http/reply.h"
#include "broker/http/routes.h"
#include "broker/http/server_private.h"

struct exchange {
    struct server *server;
    uint64_t began_ms;
    uint64_t served_ms;      /* when its head, and then its body, had all come */
    struct watched *watched; /* its connection */
    int socket;
    int cancel_fd; /* see exchange_cancel_fd */
    bool over_unix;
    char peer[64];
    bool from_owner; /* over a unix socket, as the server's own user or as root */

    bool counted;  /* among the server's requests */
    bool unlogged; /* it is routine */

    char method[16];
    struct buffer target; /* as it was sent */
    struct buffer head;   /* a list of lines */
    struct match match;
    struct caller caller;
    struct account *account;         /* the caller's, once that is known */
    struct worker_slot *worker_slot; /* in place of those, for a worker */

    struct blob body;   /* in `small` if it has no file */
    struct spool spool; /* owns that file */
    struct buffer small;
    struct hasher body_hasher;

    struct reply reply;
    unsigned failure_status; /* for a handler's error, if not that of its kind */
    struct entry_link made;  /* for the log: the id of the entry that it made */
    struct error cause;      /* and why it failed, if that was the server's fault */
    const struct sink *out;  /* for a route that streams, once it has begun its reply */

    /* What it holds of its account. */
    struct claim place;        /* among the open requests */
    struct claim parse_memory; /* a handler releases it before any long wait */
    struct claim turn;
    struct claim large_turn;
    struct loan loan;
    enum resource kind_of_turn;

    /* Whichever thread calls its interrupt shares these. */
    atomic_bool answering; /* its reply has begun to be sent */
    atomic_bool hung_up;   /* the interrupt has failed because the client is gone */
};

/* For microhttpd.c, in this order. If it is not admitted, or has been served, it has its reply. */
void exchange_open(struct exchange *exchange, struct server *server, const char *target);
bool exchange_admit(struct exchange *exchange, const char *method);
bool exchange_take(struct exchange *exchange, const char *data, size_t size); /* false: hang up */
void exchange_serve(struct exchange *exchange);
ssize_t exchange_read_reply(struct exchange *exchange, char *to, size_t room); /* as reply_read */
void exchange_close(struct exchange *exchange, bool delivered);

/* The rest is for handlers, as is turn.h. These three give NULL or false for what is absent. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_query(const struct exchange *exchange, const char *name);
bool exchange_switch(const struct exchange *exchange, const char *name);

int exchange_fail(struct exchange *exchange, unsigned status); /* with that, and yields -1 */

int exchange_read_body(struct exchange *exchange, struct buffer *to, struct error *err);
int exchange_read_json(struct exchange *exchange, int (*check)(const json_t *, struct error *),
                       json_t **document, struct error *err);
struct reserved_id exchange_reserved_id(struct exchange *exchange, const struct broker *broker);
int exchange_reply_entry(struct exchange *exchange, const struct broker *broker,
                         const struct entry *entry, struct error *err);
