/* The part of DNS's wire format that the agent's name server needs: one question, and at most one
 * record in reply. */
#pragma once

#include <arpa/nameser.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DNS_MAX_MESSAGE 1232

struct dns_message {
    uint8_t bytes[DNS_MAX_MESSAGE];
    size_t size;

    /* What dns_read_query found. */
    char name[NS_MAXDNAME]; /* in lower case, with no last dot, and with odd bytes escaped */
    uint16_t type;
};

/* False for anything but a query with one question. It leaves only that question in the message. */
bool dns_read_query(struct dns_message *message);

/* Whether the query asks for the name of an IPv4 address. If so, that is in the host's order. */
bool dns_asks_for_name(const struct dns_message *message, uint32_t *address);

/* Turns the query into a reply with no record. At most one of the other two follows. */
void dns_make_reply(struct dns_message *message, ns_rcode code);
void dns_add_address(struct dns_message *message, uint32_t address);
void dns_add_name(struct dns_message *message, const char *name);
