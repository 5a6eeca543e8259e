#include "broker/http/held_sessions.h"

#include "base/mutex.h"
#include "broker/service/run_request_json.h"
#include "broker/session/holder_thread.h"
#include "broker/session/session_control.h"

struct held_session {
    LIST_ENTRY(held_session) link;
    struct parsed_request parsed;
    struct account *account;
    struct holder_thread *thread;
};

static void held_session_free(struct held_session **held)
{
    struct held_session *session = TAKE(*held);
    if (!session)
        return;
    holder_thread_join(&session->thread);
    parsed_request_free(&session->parsed);
    account_release(&session->account);
    free(session);
}

int held_sessions_start(struct held_sessions *all, const struct broker *broker,
                        struct account *account, json_t *document, const struct run_request *terms,
                        int cancel_fd, json_t **description, struct error *err)
{
    OWNED(held_session_free) struct held_session *session = calloc(1, sizeof *session);
    if (!session)
        return error_memory(err);
    session->account = account_retain(account);
    if (parsed_request_read(&session->parsed, document, terms, err) < 0)
        return -1;
    session->parsed.request.cancel_fd = cancel_fd;
    if (holder_thread_start(broker, &session->parsed.request, broker->caller->local,
                            &session->thread, description, err) < 0)
        return -1;
    MUTEX_GUARD(&all->mutex);
    LIST_INSERT_HEAD(&all->sessions, session, link);
    session = NULL;
    return 0;
}

void tunnel_free(struct tunnel **held)
{
    struct tunnel *tunnel = TAKE(*held);
    if (!tunnel)
        return;
    struct account *account = tunnel->request.account;
    fd_close(&tunnel->relay);
    fd_close(&tunnel->sent_all);
    if (tunnel->close)
        tunnel->close(tunnel->connection);
    live_session_free(&tunnel->session);
    claim_release(&tunnel->request);
    account_release(&account);
    free(tunnel);
}

static bool has_ended(const struct tunnel *tunnel)
{
    return tunnel->relay < 0 ||
           (io_is_ready(tunnel->relay) && (tunnel->sent_all < 0 || io_is_ready(tunnel->sent_all)));
}

/* The caller holds the mutex. */
static size_t sweep_tunnels(struct held_sessions *all, bool ends_all)
{
    size_t count = 0;
    for (struct tunnel *next, *each = LIST_FIRST(&all->tunnels); each; each = next) {
        next = LIST_NEXT(each, link);
        if (ends_all || has_ended(each) || account_is_revoked(each->request.account)) {
            LIST_REMOVE(each, link);
            tunnel_free(&each);
        } else {
            count++;
        }
    }
    return count;
}

void held_sessions_add_tunnel(struct held_sessions *all, const struct broker *owner,
                              struct tunnel *tunnel, int socket)
{
    tunnel->relay =
        session_connect(owner, &tunnel->session, tunnel->port, socket, true, &(struct error){0});
    MUTEX_GUARD(&all->mutex);
    /* Short connections in quick succession would otherwise use up the caller's requests. */
    sweep_tunnels(all, false);
    LIST_INSERT_HEAD(&all->tunnels, tunnel, link);
}

size_t held_sessions_sweep(struct held_sessions *all, bool ends_all)
{
    MUTEX_GUARD(&all->mutex);
    size_t count = sweep_tunnels(all, ends_all);
    for (struct held_session *next, *each = LIST_FIRST(&all->sessions); each; each = next) {
        next = LIST_NEXT(each, link);
        if (holder_thread_has_ended(each->thread)) {
            LIST_REMOVE(each, link);
            held_session_free(&each);
            continue;
        }
        if (ends_all || account_is_revoked(each->account))
            holder_thread_cancel(each->thread);
        count++;
    }
    return count;
}
