/* Tenants' shares of a disk whose room is a number that the tests set. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/common/files.h"
#include "mayfly/isolation/scratch_claims.h"
#include "mayfly/isolation/scratch_grants.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define AUTO_CLAIM(name) CLEANUP(scratch_claim_release) struct scratch_claim name = SCRATCH_NO_CLAIM
#define AUTO_FILE_CLAIM(name) CLEANUP(file_claim_release) struct file_claim name = FILE_NO_CLAIM

static struct places places;
static _Atomic uint64_t room;

int disk_space_read(int fd, struct disk_space *space)
{
    (void)fd;
    *space = (struct disk_space){.room = room};
    return 0;
}

static int set_up(void **unused __attribute__((unused)))
{
    strcpy(places.state.text, "/tmp/mayfly-claims-XXXXXX");
    room = 400 * MIB;
    return mkdtemp(places.state.text) ? 0 : -1;
}

static int tear_down(void **unused __attribute__((unused)))
{
    return remove_all(AT_FDCWD, places.state.text);
}

/* Claims and writes a megabyte at a time until that is refused, and returns how many it was. */
static uint64_t fill(struct scratch_claim *claim, const char *tenant)
{
    uint64_t count = 0;
    for (; scratch_claim_grow(claim, &places, tenant, (count + 1) * MIB) == 0; count++)
        room -= MIN(room, MIB);
    return count;
}

static bool could_claim(const char *tenant, uint64_t bytes)
{
    AUTO_CLAIM(claim);
    return scratch_claim_grow(&claim, &places, tenant, bytes) == 0;
}

/* Returns the total that is granted, or 0. */
static uint64_t ask(int socket, uint64_t wanted)
{
    uint64_t granted;
    assert_int_equal(write_all(socket, &wanted, sizeof wanted), 0);
    return read_exactly(socket, &granted, sizeof granted) == 0 ? granted : 0;
}

TEST(each_tenant_leaves_a_quarter_however_many_machines_it_has)
{
    AUTO_CLAIM(first);
    AUTO_CLAIM(second);
    AUTO_CLAIM(other);
    assert_int_equal(fill(&first, "greedy"), 300);
    assert_int_equal(fill(&second, "greedy"), 4);
    assert_int_equal(fill(&other, "other"), 72);
}

TEST(all_of_a_tenants_claims_count_until_they_are_released)
{
    struct scratch_claim claims[100];
    for (size_t i = 0; i < ARRAY_LENGTH(claims); i++) {
        claims[i] = SCRATCH_NO_CLAIM;
        assert_int_equal(scratch_claim_spent(&claims[i], &places, "a", 10 * MIB), 0);
    }
    assert_true(could_claim("a", 50 * MIB));
    assert_false(could_claim("a", 51 * MIB));
    for (size_t i = 0; i < ARRAY_LENGTH(claims); i++)
        scratch_claim_release(&claims[i]);
    assert_true(could_claim("a", 300 * MIB));
}

TEST(with_no_room_a_tenant_still_gets_a_little_but_only_once)
{
    room = 0;
    AUTO_CLAIM(first);
    AUTO_CLAIM(second);
    assert_int_equal(fill(&first, "a"), 4);
    assert_int_equal(fill(&second, "a"), 0);
    assert_true(could_claim("b", MIB));
}

TEST(a_claim_ends_with_a_killed_process)
{
    pid_t pid = fork();
    if (pid == 0) {
        scratch_claim_spent(&SCRATCH_NO_CLAIM, &places, "a", 256 * GIB);
        raise(SIGSTOP);
        _exit(0);
    }
    waitpid(pid, NULL, WUNTRACED);
    bool could = could_claim("a", 5 * MIB);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    assert_false(could);
    assert_true(could_claim("a", 300 * MIB));
}

TEST(two_tenants_files_are_not_promised_the_same_room)
{
    AUTO_FILE_CLAIM(first);
    AUTO_FILE_CLAIM(second);
    assert_int_equal(file_claim_take(&first, &places, "a", 250 * MIB), 0);
    assert_int_equal(file_claim_take(&second, &places, "b", 250 * MIB), -ENOSPC);
    file_claim_release(&first);
    file_claim_release(&second);
    assert_int_equal(file_claim_take(&second, &places, "b", 250 * MIB), 0);
}

TEST(a_monitor_is_granted_up_to_the_share_and_holds_it_until_it_ends)
{
    AUTO_CLOSE int socket = scratch_grants_start(&places, "a", 800 * MIB, &(struct error){0});
    assert_int_equal(ask(socket, 10 * MIB), 14 * MIB);
    assert_int_equal(ask(socket, 109 * MIB), 109 * MIB);
    assert_int_equal(ask(socket, 200 * MIB), 0);
    assert_false(could_claim("a", 100 * MIB));
    close_fd(&socket);
    while (!could_claim("a", 300 * MIB))
        usleep(1000);
}

TEST(a_monitor_that_asks_for_nonsense_is_not_answered)
{
    const uint64_t requests[] = {0, KIB, 2048 * GIB, INT64_MAX, UINT64_MAX};
    for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
        AUTO_CLOSE int socket = scratch_grants_start(&places, "a", 0, &(struct error){0});
        assert_true(ask(socket, 4 * KIB) >= 4 * KIB);
        assert_int_equal(ask(socket, requests[i]), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(each_tenant_leaves_a_quarter_however_many_machines_it_has),
        WITH_FIXTURE(all_of_a_tenants_claims_count_until_they_are_released),
        WITH_FIXTURE(with_no_room_a_tenant_still_gets_a_little_but_only_once),
        WITH_FIXTURE(a_claim_ends_with_a_killed_process),
        WITH_FIXTURE(two_tenants_files_are_not_promised_the_same_room),
        WITH_FIXTURE(a_monitor_is_granted_up_to_the_share_and_holds_it_until_it_ends),
        WITH_FIXTURE(a_monitor_that_asks_for_nonsense_is_not_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
