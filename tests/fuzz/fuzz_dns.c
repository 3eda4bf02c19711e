/* Any bytes as a query to the agent's name server. Whatever it answers parses as a reply. */
#include <assert.h>
#include <string.h>

#include "guest/init/dns.h"
#include "tests/fuzz/target.h"
#include "vmm/base/cleanup.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_message message = {.size = MIN(size, sizeof message.bytes)};
    memcpy(message.bytes, data, message.size);
    if (!dns_read_query(&message))
        return 0;
    uint32_t address;
    dns_asks_for_name(&message, &address);
    dns_make_reply(&message, ns_r_noerror);
    if (message.type == ns_t_ptr)
        dns_add_name(&message, message.name);
    else
        dns_add_address(&message, 1);
    ns_msg reply;
    assert(ns_initparse(message.bytes, (int)message.size, &reply) == 0);
    assert(ns_msg_getflag(reply, ns_f_qr) && memcmp(message.bytes, data, NS_INT16SZ) == 0);
    return 0;
}
