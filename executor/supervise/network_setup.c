#include "executor/supervise/network_setup.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stddef.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>

#include "executor/supervise/netlink_request.h"

#define TABLE "outseal"
#define CHAIN "output"

enum {
    LOOPBACK_INDEX = 1,
    NAME_NETWORK_BYTES = 2,
    NAT_PRIORITY = -100,
};

/* The bytes of an address as they stand in a packet, or the first of those bytes. */
struct packet_address {
    uint8_t family;
    const void *bytes;
    uint32_t size;
};

static struct packet_address packet_address_of(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return (struct packet_address){AF_INET, &address->s6_addr32[3], sizeof(struct in_addr)};
    return (struct packet_address){AF_INET6, address, sizeof *address};
}

bool network_setup_bind(int socket, uint16_t port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    return bind(socket, (struct sockaddr *)&address, sizeof address) == 0;
}

static void add_address(struct netlink_request *request, struct in6_addr address)
{
    struct packet_address own = packet_address_of(&address);
    struct ifaddrmsg header = {.ifa_family = own.family,
                               .ifa_prefixlen = (uint8_t)(8 * own.size),
                               .ifa_flags = IFA_F_NODAD,
                               .ifa_scope = RT_SCOPE_HOST,
                               .ifa_index = LOOPBACK_INDEX};
    netlink_add_message(request, RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof header);
    netlink_add(request, IFA_LOCAL, own.bytes, own.size);
}

void network_setup_add_addresses(int socket, const struct container_spec *spec)
{
    OWNED_NETLINK_REQUEST request = {0};
    /* With AI_ADDRCONFIG, glibc looks for IPv4 addresses only if the machine has one besides
     * 127.0.0.1. */
    add_address(&request, init_map_address((struct in_addr){htonl(INIT_NAME_NETWORK)}));
    BUFFER_EACH (const struct init_host, host, &spec->hosts)
        if (host->has_address && !init_is_loopback(&host->address))
            add_address(&request, host->address);
    netlink_send(&request, socket);
}

/* An nftables rule is a list of expressions, which load a value into a register or use that
 * value. */

static void begin_expression(struct netlink_request *request, const char *name)
{
    netlink_begin_nested(request, NFTA_LIST_ELEM);
    netlink_add_text(request, NFTA_EXPR_NAME, name);
    netlink_begin_nested(request, NFTA_EXPR_DATA);
}

static void end_expression(struct netlink_request *request)
{
    netlink_end_nested(request);
    netlink_end_nested(request);
}

static void add_value(struct netlink_request *request, uint16_t type, const void *value,
                      size_t size)
{
    netlink_begin_nested(request, type);
    netlink_add(request, NFTA_DATA_VALUE, value, size);
    netlink_end_nested(request);
}

static void compare(struct netlink_request *request, enum nft_cmp_ops how, const void *value,
                    size_t size)
{
    begin_expression(request, "cmp");
    netlink_add_number(request, NFTA_CMP_SREG, NFT_REG_1);
    netlink_add_number(request, NFTA_CMP_OP, how);
    add_value(request, NFTA_CMP_DATA, value, size);
    end_expression(request);
}

static void match_property(struct netlink_request *request, enum nft_meta_keys key,
                           enum nft_cmp_ops how, const void *value, size_t size)
{
    begin_expression(request, "meta");
    netlink_add_number(request, NFTA_META_DREG, NFT_REG_1);
    netlink_add_number(request, NFTA_META_KEY, key);
    end_expression(request);
    compare(request, how, value, size);
}

static void match_bytes(struct netlink_request *request, enum nft_payload_bases header,
                        uint32_t offset, const void *value, uint32_t size)
{
    begin_expression(request, "payload");
    netlink_add_number(request, NFTA_PAYLOAD_DREG, NFT_REG_1);
    netlink_add_number(request, NFTA_PAYLOAD_BASE, header);
    netlink_add_number(request, NFTA_PAYLOAD_OFFSET, offset);
    netlink_add_number(request, NFTA_PAYLOAD_LEN, size);
    end_expression(request);
    compare(request, NFT_CMP_EQ, value, size);
}

static void redirect_to(struct netlink_request *request, uint16_t port)
{
    begin_expression(request, "immediate");
    netlink_add_number(request, NFTA_IMMEDIATE_DREG, NFT_REG_1);
    add_value(request, NFTA_IMMEDIATE_DATA, &(uint16_t){htons(port)}, sizeof port);
    end_expression(request);
    begin_expression(request, "redir");
    netlink_add_number(request, NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1);
    end_expression(request);
}

static void add_change(struct netlink_request *request, enum nf_tables_msg_types type)
{
    struct nfgenmsg header = {.nfgen_family = NFPROTO_INET};
    netlink_add_message(request, (uint16_t)(NFNL_SUBSYS_NFTABLES << 8 | type), NLM_F_CREATE,
                        &header, sizeof header);
}

static void add_batch_mark(struct netlink_request *request, uint16_t type)
{
    struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    netlink_add_message(request, type, 0, &header, sizeof header);
}

static void add_chain(struct netlink_request *request)
{
    add_change(request, NFT_MSG_NEWTABLE);
    netlink_add_text(request, NFTA_TABLE_NAME, TABLE);
    add_change(request, NFT_MSG_NEWCHAIN);
    netlink_add_text(request, NFTA_CHAIN_TABLE, TABLE);
    netlink_add_text(request, NFTA_CHAIN_NAME, CHAIN);
    netlink_add_text(request, NFTA_CHAIN_TYPE, "nat");
    netlink_begin_nested(request, NFTA_CHAIN_HOOK);
    netlink_add_number(request, NFTA_HOOK_HOOKNUM, NF_INET_LOCAL_OUT);
    netlink_add_number(request, NFTA_HOOK_PRIORITY, (uint32_t)NAT_PRIORITY);
    netlink_end_nested(request);
}

/* Redirects the TCP connections to an address. If `port` is 0, that applies to every port. */
static void add_rule(struct netlink_request *request, struct packet_address address, uint16_t port,
                     uint16_t egress_port)
{
    add_change(request, NFT_MSG_NEWRULE);
    netlink_add_text(request, NFTA_RULE_TABLE, TABLE);
    netlink_add_text(request, NFTA_RULE_CHAIN, CHAIN);
    netlink_begin_nested(request, NFTA_RULE_EXPRESSIONS);
    match_property(request, NFT_META_NFPROTO, NFT_CMP_EQ, &address.family, 1);
    match_property(request, NFT_META_L4PROTO, NFT_CMP_EQ, &(uint8_t){IPPROTO_TCP}, 1);
    match_bytes(request, NFT_PAYLOAD_NETWORK_HEADER,
                address.family == AF_INET ? offsetof(struct ip, ip_dst)
                                          : offsetof(struct ip6_hdr, ip6_dst),
                address.bytes, address.size);
    if (port != 0)
        match_bytes(request, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_dport),
                    &(uint16_t){htons(port)}, sizeof port);
    match_property(request, NFT_META_PRIORITY, NFT_CMP_NEQ, &(uint32_t){INIT_UNREDIRECTED_PRIORITY},
                   sizeof(uint32_t));
    redirect_to(request, egress_port);
    netlink_end_nested(request);
}

bool network_setup_redirect(int socket, const struct container_spec *spec)
{
    OWNED_NETLINK_REQUEST request = {0};
    uint32_t names = htonl(INIT_NAME_NETWORK);
    add_batch_mark(&request, NFNL_MSG_BATCH_BEGIN);
    add_chain(&request);
    add_rule(&request, (struct packet_address){AF_INET, &names, NAME_NETWORK_BYTES}, 0,
             spec->egress_port);
    /* The other ports of a loopback address belong to the code's own servers. */
    BUFFER_EACH (const struct init_host, host, &spec->hosts)
        if (host->has_address)
            add_rule(&request, packet_address_of(&host->address),
                     init_is_loopback(&host->address) ? host->port : 0, spec->egress_port);
    add_batch_mark(&request, NFNL_MSG_BATCH_END);
    return netlink_send(&request, socket);
}
