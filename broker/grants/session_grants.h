/* Handles the grants of a session, which is a container that stays alive for many commands. A grant
 * is access that a run has only if it asks, and that its signed record lists. The session itself is
 * a grant, and so is each port that it publishes. Whoever uses a session can use all of its grants,
 * so the policy must allow them to that caller too. */
#pragma once

#include "broker/grants/grants.h"

/* What `session start` asks for beyond a run's settings, as the flags take it. */
struct session_request {
    const char *idle;
    const char *lifetime;
    struct buffer publish; /* a borrowed list of [HOST_PORT:]PORT */
};

struct published_port {
    uint16_t port;
    uint16_t host_port; /* or 0 for any free port */
};

enum {
    SESSION_MAX_PORTS = 32,
};

/* What a session has been allowed. Zeroed, this says that a run starts no session. */
struct session_terms {
    uint64_t idle_ms;
    uint64_t lifetime_ms;
    uint64_t most_sessions; /* that the caller may have at once */
    struct published_port ports[SESSION_MAX_PORTS];
    size_t port_count;
};

/* Parses [HOST_PORT:]PORT. */
int session_grants_parse_port(const char *text, struct published_port *port, struct error *err);
/* Checks the request against the policy, fills in zeroed terms, and adds the grants. */
int session_grants_add(struct grants *grants, const struct policy *policy,
                       const struct session_request *request, struct session_terms *terms,
                       struct error *err);
/* Reads the entry that started the session `id` into a zeroed `start`. Fails unless the policy
 * allows its caller each of that entry's grants, other than those that the server's operator gives
 * to every run. */
int session_grants_check(const struct broker *broker, const struct policy *policy,
                         const struct grant_request *of_operator, const char *id,
                         struct entry *start, struct error *err);
