/* An interface's addresses and routes, as the netlink requests that would make them again. */
#pragma once

#include "mayfly/common/bytes.h"

/* `socket` is for rtnetlink. What any kernel makes by itself is left out. */
int card_requests_read(struct bytes *requests, int socket, unsigned index);
