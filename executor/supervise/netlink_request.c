#include "executor/supervise/netlink_request.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/netlink.h>
#include <string.h>

void netlink_request_free(struct netlink_request *request)
{
    buffer_free(&request->bytes);
}

/* Appends bytes and their padding to the last message. */
static void append(struct netlink_request *request, const void *data, size_t size)
{
    struct buffer *bytes = &request->bytes;
    buffer_append(bytes, data, size);
    buffer_append(bytes, "\0\0\0", NLMSG_ALIGN(size) - size);
    uint32_t length = (uint32_t)(bytes->size - request->message);
    if (!bytes->failed)
        memcpy(bytes->data + request->message, &length, sizeof length);
}

void netlink_add_message(struct netlink_request *request, uint16_t type, uint16_t flags,
                         const void *header, size_t size)
{
    struct nlmsghdr message = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    request->message = request->bytes.size;
    append(request, &message, sizeof message);
    append(request, header, size);
}

void netlink_add(struct netlink_request *request, uint16_t type, const void *value, size_t size)
{
    struct nlattr attribute = {.nla_len = (uint16_t)(sizeof attribute + size), .nla_type = type};
    append(request, &attribute, sizeof attribute);
    append(request, value, size);
}

void netlink_add_text(struct netlink_request *request, uint16_t type, const char *text)
{
    netlink_add(request, type, text, strlen(text) + 1);
}

void netlink_add_number(struct netlink_request *request, uint16_t type, uint32_t number)
{
    netlink_add(request, type, &(uint32_t){htonl(number)}, sizeof number);
}

void netlink_begin_nested(struct netlink_request *request, uint16_t type)
{
    request->nested[request->depth++] = request->bytes.size;
    netlink_add(request, NLA_F_NESTED | type, "", 0);
}

void netlink_end_nested(struct netlink_request *request)
{
    size_t start = request->nested[--request->depth];
    uint16_t length = (uint16_t)(request->bytes.size - start);
    if (!request->bytes.failed)
        memcpy(request->bytes.data + start, &length, sizeof length);
}

bool netlink_send(const struct netlink_request *request, int socket)
{
    /* Without an explicit address, the kernel would also demand capabilities of the process that
     * made the socket. */
    static const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    const struct buffer *bytes = &request->bytes;
    if (bytes->failed || sendto(socket, bytes->data, bytes->size, MSG_DONTWAIT,
                                (const struct sockaddr *)&kernel, sizeof kernel) < 0)
        return false;
    /* The kernel has handled the messages by now, and replies only to those that failed. */
    struct nlmsghdr reply;
    return recv(socket, &reply, sizeof reply, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}
