/* Which templates the cache keeps, with a builder that only fills its file. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "mayfly/common/files.h"
#include "mayfly/isolation/template_cache.h"
#include "mayfly/isolation/template_eviction.h"
#include "tests/unit/unit.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define UNIT (64 * KIB)
#define HOUR 3600L

static struct places places;
static int folder;
static unsigned builds, units;
static time_t clock_seconds;

static void set_cache_size(unsigned count)
{
    setenv("MAYFLY_TEMPLATE_CACHE", format_size(count * UNIT).text, 1);
}

static int set_up(void **unused __attribute__((unused)))
{
    strcpy(places.state.text, "/tmp/mayfly-templates-XXXXXX");
    assert_non_null(mkdtemp(places.state.text));
    folder = places_open_state(&places, TEMPLATE_FOLDER, &(struct error){0});
    builds = 0;
    units = 1;
    clock_seconds = time(NULL) - HOUR / 2;
    set_cache_size(8);
    return 0;
}

static int tear_down(void **unused __attribute__((unused)))
{
    close(folder);
    return remove_all(AT_FDCWD, places.state.text);
}

static struct template_key key_of(const char *tenant, unsigned number)
{
    struct template_key key;
    snprintf(key.text, sizeof key.text, "%032x%s%s", number, tenant[0] ? "." : "", tenant);
    return key;
}

static int fill(int fd, const struct sandbox_spec *spec, struct result *result)
{
    (void)spec, (void)result;
    static const char content[UNIT] = "template";
    builds++;
    for (unsigned i = 0; i < units; i++)
        TRY(write_all(fd, content, sizeof content));
    return 0;
}

static int open_template(const struct template_key *key)
{
    const struct sandbox_spec spec = {.places = &places, .cancel_fd = -1};
    return template_open(key, &spec, fill, &(struct result){0});
}

static void set_last_use(const char *tenant, unsigned number, time_t seconds)
{
    struct template_key key = key_of(tenant, number);
    utimensat(folder, template_file(&key, TEMPLATE_FINISHED).text,
              (struct timespec[]){{.tv_sec = seconds}, {.tv_nsec = UTIME_OMIT}}, 0);
}

/* As if a second after the use before, and half an hour ago. */
static void use(const char *tenant, unsigned number)
{
    struct template_key key = key_of(tenant, number);
    AUTO_CLOSE int fd = open_template(&key);
    char content[9];
    assert_int_equal(read_exactly(fd, content, sizeof content), 0);
    assert_string_equal(content, "template");
    set_last_use(tenant, number, clock_seconds++);
}

static void use_many(const char *tenant, unsigned count)
{
    for (unsigned number = 0; number < count; number++)
        use(tenant, number);
}

/* A bit for each number that the tenant has. */
static unsigned kept(const char *tenant)
{
    unsigned bits = 0;
    for (unsigned number = 0; number < 32; number++) {
        struct template_key key = key_of(tenant, number);
        if (faccessat(folder, template_file(&key, TEMPLATE_FINISHED).text, F_OK, 0) == 0)
            bits |= 1U << number;
    }
    return bits;
}

static unsigned count_files(const char *extension)
{
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    unsigned count = 0;
    for (const char *name; (name = folder_next(listing));)
        count += strcmp(strrchr(name, '.'), extension) == 0;
    return count;
}

static void plant(const struct template_key *key, const char *extension)
{
    AUTO_CLOSE int fd =
        openat(folder, template_file(key, extension).text, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(fill(fd, NULL, NULL), 0);
}

TEST(a_tenant_alone_fills_the_cache_and_loses_the_least_recently_used)
{
    use_many("a.b", 8);
    struct template_key first = key_of("a.b", 0);
    close(open_template(&first));
    assert_int_equal(builds, 8);
    use("a.b", 8);
    use("a.b", 9);
    assert_int_equal(kept("a.b"), 0x3f9);
}

TEST(a_flood_stays_within_half_and_takes_nothing_from_smaller_tenants)
{
    use_many("quiet", 3);
    use_many("flood", 20);
    assert_int_equal(kept("quiet"), 0x7);
    assert_int_equal(kept("flood"), 0xf0000);
}

TEST(newcomers_take_from_the_tenant_that_has_most)
{
    use_many("first", 8);
    use_many("second", 2);
    use_many("third", 20);
    assert_int_equal(kept("first"), 0xe0);
    assert_int_equal(kept("second"), 0x3);
    assert_int_equal(kept("third"), 0xe0000);
}

TEST(a_large_template_pushes_out_nobodys_last_and_serves_its_job_unkept)
{
    use("one", 0);
    use_many("two", 2);
    units = 6;
    use_many("large", 2);
    assert_int_equal(kept("one"), 0x1);
    assert_int_equal(kept("two"), 0x3);
    assert_int_equal(kept("large"), 0);
    assert_int_equal(count_files(TEMPLATE_DRAFT) + count_files(TEMPLATE_LOCK), 0);
}

TEST(an_idle_last_template_goes_only_to_a_tenant_that_has_none)
{
    set_cache_size(2);
    use("idle", 0);
    set_last_use("idle", 0, time(NULL) - 2 * HOUR);
    use_many("busy", 3);
    assert_int_equal(kept("idle"), 0x1);
    use("new", 0);
    use("late", 0);
    assert_int_equal(kept("idle") | kept("late"), 0);
    assert_int_equal(kept("busy"), 0x4);
    assert_int_equal(kept("new"), 0x1);
}

TEST(one_that_could_never_fit_evicts_nothing)
{
    use_many("a", 2);
    units = 9;
    use("a", 2);
    assert_int_equal(kept("a"), 0x3);
}

TEST(a_smaller_size_holds_from_the_next_build_or_collection)
{
    use("b", 0);
    use_many("a", 4);
    set_cache_size(2);
    assert_int_equal(template_collect_garbage(&places), 3);
    assert_int_equal(kept("a"), 0x8);
    assert_int_equal(kept("b"), 0x1);
    set_cache_size(0);
    use("c", 0);
    assert_int_equal(count_files(TEMPLATE_FINISHED), 0);
}

TEST(room_is_made_before_a_build_for_it_and_for_other_drafts)
{
    use_many("a", 8);
    struct template_key other = key_of("a", 8), key = key_of("a", 9);
    plant(&other, TEMPLATE_DRAFT);
    const struct template_demand demand = {&key, 2 * UNIT, .disk_bytes = UINT64_MAX};
    assert_true(templates_make_room(folder, 8 * UNIT, &demand));
    assert_int_equal(kept("a"), 0xf0);
}

TEST(on_a_full_disk_the_cache_does_not_grow_except_by_a_tenants_first)
{
    use_many("a", 3);
    use("b", 0);
    struct template_key key = key_of("a", 3);
    assert_true(templates_make_room(folder, GIB, &(struct template_demand){&key, UNIT}));
    assert_int_equal(kept("a"), 0x6);
    key = key_of("c", 0);
    assert_true(templates_make_room(folder, GIB, &(struct template_demand){&key, 4 * UNIT}));
    assert_true(kept("a") && kept("b"));
}

TEST(a_build_removes_what_the_last_release_left_unless_it_is_being_written)
{
    struct template_key old = key_of("", 0), killed = key_of("", 1), busy = key_of("", 2);
    plant(&old, TEMPLATE_FINISHED);
    plant(&killed, TEMPLATE_DRAFT);
    plant(&busy, TEMPLATE_DRAFT);
    AUTO_CLOSE int lock = lock_file_try(folder, template_file(&busy, TEMPLATE_LOCK).text);
    use("a", 0);
    assert_int_equal(kept(""), 0);
    assert_int_equal(count_files(TEMPLATE_DRAFT), 1);
}

static pid_t start_flood(unsigned index)
{
    pid_t pid = fork();
    assert_true(pid >= 0);
    for (unsigned number = index; pid == 0; number += 3) {
        struct template_key key = key_of(index % 2 ? "odd" : "even", number % 32);
        AUTO_CLOSE int fd = open_template(&key);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0 || status.st_size != UNIT)
            _exit(1);
    }
    return pid;
}

TEST(processes_that_race_and_are_killed_keep_the_bound_and_every_tenant)
{
    use("quiet", 0);
    for (unsigned round = 0; round < 20; round++) {
        pid_t pids[4];
        for (unsigned i = 0; i < ARRAY_LENGTH(pids); i++)
            pids[i] = start_flood(i);
        usleep(round * 4000);
        for (unsigned i = 0; i < ARRAY_LENGTH(pids); i++) {
            int ending;
            kill(pids[i], SIGKILL);
            assert_true(waitpid(pids[i], &ending, 0) > 0 && WIFSIGNALED(ending));
        }
        assert_in_range(count_files(TEMPLATE_FINISHED), 1, 8);
        assert_int_equal(kept("quiet"), 0x1);
    }
    template_collect_garbage(&places);
    assert_int_equal(count_files(TEMPLATE_DRAFT) + count_files(TEMPLATE_LOCK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_tenant_alone_fills_the_cache_and_loses_the_least_recently_used),
        WITH_FIXTURE(a_flood_stays_within_half_and_takes_nothing_from_smaller_tenants),
        WITH_FIXTURE(newcomers_take_from_the_tenant_that_has_most),
        WITH_FIXTURE(a_large_template_pushes_out_nobodys_last_and_serves_its_job_unkept),
        WITH_FIXTURE(an_idle_last_template_goes_only_to_a_tenant_that_has_none),
        WITH_FIXTURE(one_that_could_never_fit_evicts_nothing),
        WITH_FIXTURE(a_smaller_size_holds_from_the_next_build_or_collection),
        WITH_FIXTURE(room_is_made_before_a_build_for_it_and_for_other_drafts),
        WITH_FIXTURE(on_a_full_disk_the_cache_does_not_grow_except_by_a_tenants_first),
        WITH_FIXTURE(a_build_removes_what_the_last_release_left_unless_it_is_being_written),
        WITH_FIXTURE(processes_that_race_and_are_killed_keep_the_bound_and_every_tenant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
