#include "mayfly/fronts/cli/self_test.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "mayfly/common/program.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define ROUNDS 7
#define HOST_PYTHON "/usr/bin/python3"
#define ONE_LINER "print(6 * 7)"
#define ANSWER "42"

/* Each vCPU must wake from a timer, and take the process over from the other. */
static const char on_both_cpus[] =
    "import os, time\n"
    "for cpu in 1, 0, 1: os.sched_setaffinity(0, {cpu}); time.sleep(0.01)\n"
    "print(21 * os.cpu_count())";

/* Small, so that it boots soon and is below any likely ceiling. */
#define SHAPE "--isolation=microvm", "--memory=128M", "--disk=64M"
#define PYTHON "--lang=python", "-c"

struct self_test {
    struct path mayfly;
    const char *tenant;
    int cancel_fd;
    struct error line; /* the last that the latest command printed, or why it did not run */
    char sandbox[32], fork[32], snapshot[32]; /* empty until they exist */
};

/* Passes a cancellation on, as SIGTERM. */
static void await_end(pid_t pid, int cancel_fd)
{
    AUTO_CLOSE int pidfd = pidfd_open(pid, 0);
    struct pollfd fds[] = {{.fd = pidfd, .events = POLLIN}, {.fd = cancel_fd, .events = POLLIN}};
    if (pidfd >= 0 && TEMP_FAILURE_RETRY(poll(fds, ARRAY_LENGTH(fds), -1)) > 0 && !fds[0].revents)
        kill(pid, SIGTERM);
}

/* Fails unless the command exits with 0. */
static int execute(struct self_test *test, const char *const *argv)
{
    AUTO_CLOSE int fd = memfd_create("mayfly-self-test", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno(&test->line, "cannot run %s", argv[0]);
    pid_t pid;
    int status = program_start(argv, fd, -1, &pid);
    if (status < 0)
        return fail(&test->line, -status, "cannot run %s: %s", argv[0], strerror(-status));
    await_end(pid, test->cancel_fd);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(&test->line, "cannot wait for %s", argv[0]);
    CLEANUP(bytes_free) struct bytes output = {0};
    lseek(fd, 0, SEEK_SET);
    bytes_read(&output, fd, MIB);
    snprintf(test->line.text, sizeof test->line.text, "%s", text_last_line(&output));
    if (status != 0 && !test->line.text[0])
        return fail(&test->line, EIO, "`%s %s` ended with the wait status %#x", argv[0], argv[1],
                    status);
    return status == 0 ? 0 : -EIO;
}

#define MAYFLY(test, verb, ...)                                                           \
    execute(test, (const char *[]){(test)->mayfly.text, verb, "--tenant", (test)->tenant, \
                                   __VA_ARGS__, NULL})

static int expect_answer(struct self_test *test, int status)
{
    TRY(status);
    if (strcmp(test->line.text, ANSWER) == 0)
        return 0;
    return fail_within(&test->line, -EIO, "the job should have printed " ANSWER ", and printed");
}

static int cold_job(struct self_test *test)
{
    return expect_answer(test, MAYFLY(test, "run", SHAPE, "--cold", PYTHON, ONE_LINER));
}

static int warm_job(struct self_test *test)
{
    return expect_answer(test, MAYFLY(test, "run", SHAPE, PYTHON, ONE_LINER));
}

static int two_vcpus(struct self_test *test)
{
    return expect_answer(test, MAYFLY(test, "run", SHAPE, "--cpus=2", PYTHON, on_both_cpus));
}

static int start_sandbox(struct self_test *test)
{
    if (test->sandbox[0])
        return 0;
    /* It must end even if this process is killed. */
    TRY(MAYFLY(test, "create", SHAPE, "--cpus=2", "--idle-timeout=10m"));
    snprintf(test->sandbox, sizeof test->sandbox, "%s", test->line.text);
    return MAYFLY(test, "exec", test->sandbox, "--keep", PYTHON, "kept = 6 * 7");
}

static int snapshot(struct self_test *test)
{
    TRY(start_sandbox(test));
    char id[9];
    text_random_id(id, sizeof id - 1);
    snprintf(test->snapshot, sizeof test->snapshot, "self-test-%s", id);
    TRY(MAYFLY(test, "snapshot", test->sandbox, test->snapshot));
    return expect_answer(
        test, MAYFLY(test, "run", "--from", test->snapshot, "--keep", PYTHON, "print(kept)"));
}

static int fork_sandbox(struct self_test *test)
{
    TRY(start_sandbox(test));
    TRY(MAYFLY(test, "fork", test->sandbox));
    snprintf(test->fork, sizeof test->fork, "%s", test->line.text);
    return expect_answer(test, MAYFLY(test, "exec", test->fork, "--keep", PYTHON, "print(kept)"));
}

static void tidy(struct self_test *test)
{
    int cancel_fd = take_fd(&test->cancel_fd);
    if (test->fork[0])
        MAYFLY(test, "rm", test->fork);
    if (test->sandbox[0])
        MAYFLY(test, "rm", test->sandbox);
    if (test->snapshot[0])
        MAYFLY(test, "snapshots", "rm", test->snapshot);
    test->cancel_fd = cancel_fd;
}

static int plain_python(struct self_test *test)
{
    return expect_answer(test, execute(test, (const char *[]){HOST_PYTHON, "-c", ONE_LINER, NULL}));
}

typedef int test_step(struct self_test *test);

/* Returns how long it took. */
static int64_t time_step(struct self_test *test, test_step *step)
{
    if (poll(&(struct pollfd){.fd = test->cancel_fd, .events = POLLIN}, 1, 0) > 0)
        return fail(&test->line, ECANCELED, "interrupted");
    int64_t began_ns = monotonic_ns();
    TRY(step(test));
    return monotonic_ns() - began_ns;
}

static bool check(struct self_test *test, const char *name, test_step *step,
                  struct findings *findings)
{
    int64_t wall_ns = time_step(test, step);
    if (wall_ns < 0)
        return findings_add(findings, name, false, "%s", test->line.text);
    findings_add(findings, name, true, "passed in %.2f s", (double)wall_ns / NS_PER_SECOND);
    findings_set_time(findings, wall_ns);
    return true;
}

static int compare_times(const void *one, const void *other)
{
    int64_t first = *(const int64_t *)one, second = *(const int64_t *)other;
    return (first > second) - (first < second);
}

static int64_t median(int64_t times[ROUNDS])
{
    qsort(times, ROUNDS, sizeof *times, compare_times);
    return times[ROUNDS / 2];
}

/* The two take turns, so that a change in the host's load falls on both. */
static bool compare_speed(struct self_test *test, struct findings *findings)
{
    int64_t warm[ROUNDS], plain[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        if ((warm[i] = time_step(test, warm_job)) < 0)
            return findings_add(findings, "time: warm job", false, "%s", test->line.text);
        plain[i] = time_step(test, plain_python);
    }
    int64_t warm_ns = median(warm), plain_ns = median(plain);
    findings_add(findings, "time: warm job", true, "%.1f ms, the median of %d",
                 (double)warm_ns / NS_PER_MS, ROUNDS);
    findings_set_time(findings, warm_ns);
    if (plain_ns <= 0)
        return findings_add(findings, "time: plain Python", true, "not compared: %s",
                            test->line.text);
    findings_add(findings, "time: plain Python", true,
                 "%.1f ms, so a warm job takes %.2f times as long", (double)plain_ns / NS_PER_MS,
                 (double)warm_ns / (double)plain_ns);
    findings_set_time(findings, plain_ns);
    return true;
}

bool self_test_run(const struct places *places, const char *tenant, int cancel_fd,
                   struct findings *findings)
{
    struct self_test test = {.tenant = tenant, .cancel_fd = cancel_fd};
    if (path_format(&test.mayfly, &test.line, "%s/mayfly", places->programs.text) < 0)
        return findings_add(findings, "self-test", false, "%s", test.line.text);
    bool passed = check(&test, "test: cold job", cold_job, findings);
    bool is_warm = check(&test, "test: warm job", warm_job, findings);
    passed &= check(&test, "test: two vCPUs", two_vcpus, findings);
    passed &= check(&test, "test: snapshot", snapshot, findings);
    passed &= check(&test, "test: fork", fork_sandbox, findings);
    tidy(&test);
    return is_warm && compare_speed(&test, findings) && passed;
}
