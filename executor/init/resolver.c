#include "executor/init/resolver.h"

#include <errno.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/auto_cleanup.h"
#include "executor/init/dns_message.h"
#include "executor/init/host_table.h"
#include "executor/init/listeners.h"
#include "executor/init/network_requests.h"
#include "executor/init/relay.h"

enum {
    DNS_PORT = 53,
    MAX_UNRESOLVED = 64, /* Further names fail in the same way, and are not reported. */
};

static char unresolved[MAX_UNRESOLVED][DNS_NAME_BYTES + 1];
static size_t unresolved_count;

int resolver_open(const struct init_spec *spec)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OWNED_FD server = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool bound = bind(server, (struct sockaddr *)&address, sizeof address) == 0 ||
                 (errno == EACCES && !spec->gvisor_user && network_request_bind(server, DNS_PORT));
    return bound ? fd_take(&server) : -1;
}

static bool is_granted(const char *name)
{
    for (size_t i = 0; i < granted_host_count; i++)
        if (host_table_covers(&granted_hosts[i], name))
            return true;
    return false;
}

/* Programs ask for the container's own names when /etc/hosts lacks the kind of address that they
 * want. No grant is missing then. */
static bool is_own_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    struct utsname machine;
    return strcmp(dot ? dot + 1 : name, "localhost") == 0 ||
           (uname(&machine) == 0 && strcmp(name, machine.nodename) == 0);
}

static void note_unresolved(const struct dns_question *question)
{
    if ((question->type != DNS_TYPE_IPV4 && question->type != DNS_TYPE_IPV6) ||
        !question->name[0] || is_own_name(question->name) || unresolved_count == MAX_UNRESOLVED)
        return;
    for (size_t i = 0; i < unresolved_count; i++)
        if (strcmp(unresolved[i], question->name) == 0)
            return;
    memcpy(unresolved[unresolved_count++], question->name, sizeof *unresolved);
    relay_report_lookup(question->name);
}

static size_t answer(uint8_t message[static DNS_MESSAGE_BYTES], const struct dns_question *question)
{
    if (!is_granted(question->name)) {
        note_unresolved(question);
        return dns_message_reply(message, question, DNS_NO_SUCH_NAME, NULL);
    }
    if (question->type != DNS_TYPE_IPV4)
        return dns_message_reply(message, question, DNS_FOUND, NULL);
    bool is_new;
    struct assigned_name *assigned = host_table_assign(question->name, &is_new);
    if (is_new)
        assigned->listening = listeners_add_name(assigned->name, assigned->address);
    if (!assigned || !assigned->listening)
        return dns_message_reply(message, question, DNS_SERVER_FAILURE, NULL);
    return dns_message_reply(message, question, DNS_FOUND, &assigned->address);
}

void resolver_serve(int socket)
{
    uint8_t message[DNS_MESSAGE_BYTES];
    struct sockaddr_in client;
    socklen_t client_size = sizeof client;
    struct dns_question question = {0};
    ssize_t size =
        recvfrom(socket, message, sizeof message, 0, (struct sockaddr *)&client, &client_size);
    if (size > 0 && dns_message_read(message, (size_t)size, &question))
        sendto(socket, message, answer(message, &question), 0, (struct sockaddr *)&client,
               client_size);
}

void resolver_take_unresolved(char names[static INIT_UNRESOLVED_BYTES])
{
    size_t size = 0;
    for (size_t i = 0; i < unresolved_count; i++)
        if (size + strlen(unresolved[i]) + sizeof " " <= INIT_UNRESOLVED_BYTES)
            size +=
                (size_t)snprintf(names + size, INIT_UNRESOLVED_BYTES - size, "%s ", unresolved[i]);
    unresolved_count = 0;
}
