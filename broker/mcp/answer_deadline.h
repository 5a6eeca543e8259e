/* Makes sure that a call which runs code is answered before the client gives up. The official
 * TypeScript SDK does so after 60 seconds, which is also a run's default timeout, so the model
 * would get nothing from a command that hangs.
 *
 * Unless the operator has chosen a timeout, a run therefore gets a little less. A call can also
 * lose time before its code starts, as when it waits for earlier calls, so its run is ended at a
 * fixed time after the call arrived. */
#pragma once

#include "broker/mcp/call.h"

enum {
    ANSWER_DEADLINE_MS = 55 * 1000, /* This leaves time to seal the run. */
};

/* `limits` are the operator's, with their defaults filled in. */
bool answer_deadline_applies(const struct mcp_call *call, const struct limits *limits);
/* Returns how long the code of a call may run. */
uint64_t answer_deadline_timeout(const struct mcp_call *call, const struct limits *limits);
uint64_t answer_deadline_ms_left(const struct mcp_call *call);

struct answer_deadline {
    int timer;
    int either; /* becomes readable when the call is cancelled, or at the deadline */
};

#define OWNED_ANSWER_DEADLINE OWNED(answer_deadline_close) struct answer_deadline

/* If the deadline does not apply, the timer never fires. */
int answer_deadline_open(struct answer_deadline *deadline, const struct mcp_call *call,
                         const struct limits *limits, struct error *err);
void answer_deadline_close(struct answer_deadline *deadline);
