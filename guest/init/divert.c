#include "guest/init/divert.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>

#include "guest/init/stand_ins.h"
#include "guest/protocol/netlink.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define TABLE "mayfly"
#define CHAIN "divert"
#define BEFORE_CONNTRACK ((uint32_t)-250)

/* An expression is an element of a list, with its name and then its own attributes. */
struct expression {
    size_t element;
    size_t attributes;
};

static struct expression open_expression(struct netlink *batch, const char *name)
{
    size_t element = netlink_open_nest(batch, NFTA_LIST_ELEM);
    netlink_put_text(batch, NFTA_EXPR_NAME, name);
    return (struct expression){element, netlink_open_nest(batch, NFTA_EXPR_DATA)};
}

static void close_expression(struct netlink *batch, struct expression expression)
{
    netlink_close_nest(batch, expression.attributes);
    netlink_close_nest(batch, expression.element);
}

static void put_value(struct netlink *batch, uint16_t type, const void *data, size_t size)
{
    size_t value = netlink_open_nest(batch, type);
    netlink_put(batch, NFTA_DATA_VALUE, data, size);
    netlink_close_nest(batch, value);
}

/* Ends the rule for a packet unless what was last loaded compares so with `data`. */
static void compare(struct netlink *batch, enum nft_cmp_ops how, const void *data, size_t size)
{
    struct expression cmp = open_expression(batch, "cmp");
    netlink_put_be32(batch, NFTA_CMP_SREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_CMP_OP, how);
    put_value(batch, NFTA_CMP_DATA, data, size);
    close_expression(batch, cmp);
}

static void match_meta(struct netlink *batch, enum nft_meta_keys key, uint8_t value)
{
    struct expression meta = open_expression(batch, "meta");
    netlink_put_be32(batch, NFTA_META_DREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_META_KEY, key);
    close_expression(batch, meta);
    compare(batch, NFT_CMP_EQ, &value, sizeof value);
}

static void load_header(struct netlink *batch, enum nft_payload_bases base, size_t offset,
                        size_t size)
{
    struct expression payload = open_expression(batch, "payload");
    netlink_put_be32(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_PAYLOAD_BASE, base);
    netlink_put_be32(batch, NFTA_PAYLOAD_OFFSET, (uint32_t)offset);
    netlink_put_be32(batch, NFTA_PAYLOAD_LEN, (uint32_t)size);
    close_expression(batch, payload);
}

static bool is_ipv4(const union address *address)
{
    return address->any.sa_family == AF_INET;
}

/* The packet's destination begins with `size` bytes of the address. */
static void match_destination(struct netlink *batch, const union address *address, size_t size)
{
    size_t offset =
        is_ipv4(address) ? offsetof(struct iphdr, daddr) : offsetof(struct ip6_hdr, ip6_dst);
    load_header(batch, NFT_PAYLOAD_NETWORK_HEADER, offset, size);
    compare(batch, NFT_CMP_EQ, address_bytes(address), size);
}

/* Whatever it loads, it ends the rule if no socket would take the packet. */
static void match_socket(struct netlink *batch)
{
    struct expression socket = open_expression(batch, "socket");
    netlink_put_be32(batch, NFTA_SOCKET_KEY, NFT_SOCKET_TRANSPARENT);
    netlink_put_be32(batch, NFTA_SOCKET_DREG, NFT_REG_1);
    close_expression(batch, socket);
}

static void set_register(struct netlink *batch, enum nft_registers to, const void *data,
                         size_t size)
{
    struct expression immediate = open_expression(batch, "immediate");
    netlink_put_be32(batch, NFTA_IMMEDIATE_DREG, to);
    put_value(batch, NFTA_IMMEDIATE_DATA, data, size);
    close_expression(batch, immediate);
}

static void begin_message(struct netlink *batch, enum nf_tables_msg_types type)
{
    const struct nfgenmsg head = {.nfgen_family = NFPROTO_INET};
    netlink_begin(batch, NFNL_SUBSYS_NFTABLES << 8 | type,
                  NLM_F_CREATE | (type == NFT_MSG_NEWRULE ? NLM_F_APPEND : 0), &head, sizeof head);
}

/* For TCP in the family of the address. Returns what the functions that end a rule take. */
static size_t begin_rule(struct netlink *batch, const union address *address)
{
    begin_message(batch, NFT_MSG_NEWRULE);
    netlink_put_text(batch, NFTA_RULE_TABLE, TABLE);
    netlink_put_text(batch, NFTA_RULE_CHAIN, CHAIN);
    size_t rule = netlink_open_nest(batch, NFTA_RULE_EXPRESSIONS);
    match_meta(batch, NFT_META_NFPROTO, is_ipv4(address) ? NFPROTO_IPV4 : NFPROTO_IPV6);
    match_meta(batch, NFT_META_L4PROTO, IPPROTO_TCP);
    return rule;
}

static void end_with_accept(struct netlink *batch, size_t rule)
{
    struct expression immediate = open_expression(batch, "immediate");
    netlink_put_be32(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    size_t data = netlink_open_nest(batch, NFTA_IMMEDIATE_DATA);
    size_t verdict = netlink_open_nest(batch, NFTA_DATA_VERDICT);
    netlink_put_be32(batch, NFTA_VERDICT_CODE, NF_ACCEPT);
    netlink_close_nest(batch, verdict);
    netlink_close_nest(batch, data);
    close_expression(batch, immediate);
    netlink_close_nest(batch, rule);
}

static void end_with_tproxy(struct netlink *batch, size_t rule, const union address *listener)
{
    set_register(batch, NFT_REG_1, address_bytes(listener), address_length(listener));
    set_register(batch, NFT_REG_2, &listener->v4.sin_port, sizeof listener->v4.sin_port);
    struct expression tproxy = open_expression(batch, "tproxy");
    netlink_put_be32(batch, NFTA_TPROXY_FAMILY, is_ipv4(listener) ? NFPROTO_IPV4 : NFPROTO_IPV6);
    netlink_put_be32(batch, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
    netlink_put_be32(batch, NFTA_TPROXY_REG_PORT, NFT_REG_2);
    close_expression(batch, tproxy);
    end_with_accept(batch, rule);
}

static void add_chain(struct netlink *batch)
{
    begin_message(batch, NFT_MSG_NEWTABLE);
    netlink_put_text(batch, NFTA_TABLE_NAME, TABLE);
    netlink_put_be32(batch, NFTA_TABLE_FLAGS, NFT_TABLE_F_OWNER);
    begin_message(batch, NFT_MSG_NEWCHAIN);
    netlink_put_text(batch, NFTA_CHAIN_TABLE, TABLE);
    netlink_put_text(batch, NFTA_CHAIN_NAME, CHAIN);
    netlink_put_text(batch, NFTA_CHAIN_TYPE, "filter");
    size_t hook = netlink_open_nest(batch, NFTA_CHAIN_HOOK);
    netlink_put_be32(batch, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    netlink_put_be32(batch, NFTA_HOOK_PRIORITY, BEFORE_CONNTRACK);
    netlink_close_nest(batch, hook);
}

static size_t begin_exact_rule(struct netlink *batch, const union address *address)
{
    size_t rule = begin_rule(batch, address);
    match_destination(batch, address, address_length(address));
    load_header(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, dest),
                sizeof address->v4.sin_port);
    compare(batch, NFT_CMP_EQ, &address->v4.sin_port, sizeof address->v4.sin_port);
    return rule;
}

static void add_exact(struct netlink *batch, const union address *address,
                      const union address *listener)
{
    if (address_is_loopback(address)) {
        size_t rule = begin_exact_rule(batch, address);
        match_socket(batch);
        end_with_accept(batch, rule);
    }
    end_with_tproxy(batch, begin_exact_rule(batch, address), listener);
}

static void add_any(struct netlink *batch, const struct diversion *diversion)
{
    union address source;
    address_parse(OUTBOUND_ADDRESS, 0, &source);
    size_t rule = begin_rule(batch, &diversion->ipv4);
    load_header(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr),
                address_length(&source));
    compare(batch, NFT_CMP_EQ, address_bytes(&source), address_length(&source));
    end_with_tproxy(batch, rule, &diversion->ipv4);
    if (!diversion->ipv6.any.sa_family)
        return;
    /* 2000::/3 */
    rule = begin_rule(batch, &diversion->ipv6);
    load_header(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip6_hdr, ip6_dst), 1);
    compare(batch, NFT_CMP_GTE, &(uint8_t){0x20}, 1);
    compare(batch, NFT_CMP_LTE, &(uint8_t){0x3f}, 1);
    end_with_tproxy(batch, rule, &diversion->ipv6);
}

static void add_rules(struct netlink *batch, const struct diversion *diversion)
{
    const union address stand_ins = address_from_number(STAND_IN_NETWORK, 0);
    size_t rule = begin_rule(batch, &stand_ins);
    match_destination(batch, &stand_ins, STAND_IN_PREFIX_BITS / 8);
    end_with_tproxy(batch, rule, &diversion->ipv4);
    for (size_t i = 0; i < diversion->exact_count; i++) {
        const union address *address = &diversion->exact[i];
        if (is_ipv4(address) || diversion->ipv6.any.sa_family)
            add_exact(batch, address, is_ipv4(address) ? &diversion->ipv4 : &diversion->ipv6);
    }
    if (diversion->has_any)
        add_any(batch, diversion);
}

int divert_open(const struct diversion *diversion)
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0)
        return -errno;
    const struct nfgenmsg bound = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    struct netlink batch = {0};
    netlink_begin(&batch, NFNL_MSG_BATCH_BEGIN, 0, &bound, sizeof bound);
    add_chain(&batch);
    add_rules(&batch, diversion);
    netlink_begin(&batch, NFNL_MSG_BATCH_END, 0, &bound, sizeof bound);
    /* A batch is one message, and the longest allowlist makes it larger than the default. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){(int)batch.size}, sizeof(int));
    TRY(netlink_send(&batch, fd));
    return take_fd(&fd);
}
