#include "guest/init/dns.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <resolv.h>
#include <string.h>

#define REVERSE_DOMAIN ".in-addr.arpa"
#define TTL_SECONDS 60

/* Two bytes that stand for the name in the question. */
#define QUESTIONS_NAME (NS_CMPRSFLGS << 8 | NS_HFIXEDSZ)

_Static_assert(NS_HFIXEDSZ + NS_QFIXEDSZ + NS_INT16SZ + NS_RRFIXEDSZ + 2 * (NS_MAXCDNAME + 1) <=
                   DNS_MAX_MESSAGE,
               "the longest question and the longest record fit");

bool dns_read_query(struct dns_message *message)
{
    HEADER header;
    if (message->size < sizeof header)
        return false;
    memcpy(&header, message->bytes, sizeof header);
    const uint8_t *at = message->bytes + sizeof header, *end = message->bytes + message->size;
    int length = dn_expand(message->bytes, end, at, message->name, sizeof message->name);
    if (header.qr || header.opcode != ns_o_query || ntohs(header.qdcount) != 1 || length < 0 ||
        end - at < length + NS_QFIXEDSZ)
        return false;
    for (char *letter = message->name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    message->type = (uint16_t)(at[length] << 8 | at[length + 1]);
    message->size = sizeof header + (size_t)length + NS_QFIXEDSZ;
    return true;
}

bool dns_asks_for_name(const struct dns_message *message, uint32_t *address)
{
    const char *domain = strstr(message->name, REVERSE_DOMAIN);
    char digits[INET_ADDRSTRLEN] = "";
    struct in_addr reversed;
    if (!domain || strcmp(domain, REVERSE_DOMAIN) != 0 ||
        (size_t)(domain - message->name) >= sizeof digits)
        return false;
    memcpy(digits, message->name, (size_t)(domain - message->name));
    if (inet_pton(AF_INET, digits, &reversed) != 1)
        return false;
    *address = __builtin_bswap32(ntohl(reversed.s_addr));
    return true;
}

void dns_make_reply(struct dns_message *message, ns_rcode code)
{
    HEADER query;
    memcpy(&query, message->bytes, sizeof query);
    const HEADER reply = {.id = query.id,
                          .qr = 1,
                          .aa = 1,
                          .rd = query.rd,
                          .ra = 1,
                          .rcode = code,
                          .qdcount = query.qdcount};
    memcpy(message->bytes, &reply, sizeof reply);
}

static void add_record(struct dns_message *message, const void *data, size_t size)
{
    const uint16_t head[] = {htons(QUESTIONS_NAME), htons(message->type), htons(ns_c_in), 0,
                             htons(TTL_SECONDS),    htons((uint16_t)size)};
    memcpy(mempcpy(message->bytes + message->size, head, sizeof head), data, size);
    message->size += sizeof head + size;
    HEADER header;
    memcpy(&header, message->bytes, sizeof header);
    header.ancount = htons(1);
    memcpy(message->bytes, &header, sizeof header);
}

void dns_add_address(struct dns_message *message, uint32_t address)
{
    add_record(message, &(uint32_t){htonl(address)}, sizeof address);
}

void dns_add_name(struct dns_message *message, const char *name)
{
    uint8_t labels[NS_MAXCDNAME];
    int size = dn_comp(name, labels, sizeof labels, NULL, NULL);
    if (size > 0)
        add_record(message, labels, (size_t)size);
}
