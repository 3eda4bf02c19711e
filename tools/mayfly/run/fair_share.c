#include "mayfly/run/fair_share.h"

/* Turns are even numbers, which leaves the odd ones for newcomers. */

struct share share_join(uint64_t turns)
{
    return (struct share){.last_turn = turns ? turns - 1 : 0};
}

void share_take_turn(struct share *share, uint64_t *turns)
{
    share->last_turn = *turns += 2;
}

bool share_precedes(const struct share *share, const struct share *other)
{
    return share->running != other->running ? share->running < other->running
                                            : share->last_turn < other->last_turn;
}
