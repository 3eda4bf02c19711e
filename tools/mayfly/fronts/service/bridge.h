/* Joins a client whose connection has been upgraded to a stream into its sandbox. Bytes pass
 * unread, on a thread of their own, until either side or the service ends. */
#pragma once

#include "mayfly/fronts/service/request.h"

/* Makes the request's reply a 101, after which the bridge begins. It takes `*stream`, and `early`,
 * which is what has been read from that already. */
int bridge_reply(struct request *request, int *stream, struct bytes *early);

/* For the end of a request, whose bridge may never have begun. Takes NULL too. */
void bridge_free(struct bridge *bridge);
