/* Stands between the tunnel and a server, for a connection whose HTTP is rewritten. Where it has
 * secrets it ends the job's TLS, and begins its own to the server. A connection that does not begin
 * with TLS passes unread, and so gets no secret. No call blocks. */
#pragma once

#include <poll.h>

#include "mayfly/network/intercept/rewriter.h"
#include "mayfly/network/intercept/signer.h"

struct interceptor;

/* Takes over the connected socket in `*fd`, and puts there the one for the tunnel to use. */
int interceptor_open(struct interceptor **interceptor, int *fd, const struct rewrite_rules *rules,
                     const struct signer *signer);

/* Fills in what to poll for, and returns when interceptor_serve is due anyway, or INT64_MAX. */
int64_t interceptor_watch(const struct interceptor *interceptor, struct pollfd watched[2]);

/* Takes what poll said of those. Returns false once there is nothing more to do. */
bool interceptor_serve(struct interceptor *interceptor, const struct pollfd watched[2]);

/* Why it refuses to go on, once, and otherwise NULL. `destination` is then set too. */
const char *interceptor_take_complaint(struct interceptor *interceptor,
                                       struct destination_text *destination);

/* How much more has passed on the server's side than on the job's, since the last call. A value can
 * be far longer than its placeholder, and the tunnel counts only the job's side. */
struct interceptor_surplus {
    uint64_t sent;
    uint64_t received;
};

struct interceptor_surplus interceptor_take_surplus(struct interceptor *interceptor);

/* Whether all that the job sent has left. */
bool interceptor_has_delivered(const struct interceptor *interceptor);

/* Does nothing if *interceptor is NULL, as it is afterwards. */
void interceptor_close(struct interceptor **interceptor);
