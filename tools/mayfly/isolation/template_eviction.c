#include "mayfly/isolation/template_eviction.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define IDLE_NS (3600 * NS_PER_SECOND)

struct cached_template {
    struct template_key key;
    uint64_t bytes;
    int64_t used_ns;
    bool is_draft;
    bool is_victim; /* and so no longer counted */
};

struct template_list {
    struct cached_template *items; /* by tenant, and then least recently used first */
    size_t count;
    uint64_t bytes;
};

/* What one tenant has. */
struct template_holding {
    uint64_t bytes;
    size_t finished;
    struct cached_template *oldest; /* of those that are finished */
};

static void list_free(struct template_list *list)
{
    free(list->items);
}

static int compare_tenants(const struct template_key *one, const struct template_key *other)
{
    return strcmp(template_tenant(one), template_tenant(other));
}

static int compare_templates(const void *left, const void *right)
{
    const struct cached_template *one = left, *other = right;
    return compare_tenants(&one->key, &other->key)
               ?: (one->used_ns > other->used_ns) - (one->used_ns < other->used_ns);
}

static bool examine(int folder, const char *name, const struct template_demand *demand,
                    struct cached_template *found)
{
    const char *extension = template_parse_name(name, &found->key);
    struct stat status;
    if (!extension || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    found->bytes = (uint64_t)status.st_blocks * S_BLKSIZE;
    found->used_ns = status.st_atim.tv_sec * NS_PER_SECOND + status.st_atim.tv_nsec;
    found->is_draft = strcmp(extension, TEMPLATE_DRAFT) == 0;
    if (!found->is_draft)
        return strcmp(extension, TEMPLATE_FINISHED) == 0;
    if (!demand || demand->is_built || strcmp(found->key.text, demand->key->text) == 0)
        return false;
    found->bytes = MAX(found->bytes, demand->bytes);
    return true;
}

static int list_read(struct template_list *list, int folder, const struct template_demand *demand)
{
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    if (!listing)
        return -errno;
    CLEANUP(bytes_free) struct bytes items = {0};
    for (const char *name; (name = folder_next(listing));) {
        struct cached_template found = {0};
        if (!examine(folder, name, demand, &found))
            continue;
        TRY(bytes_append(&items, &found, sizeof found));
        list->bytes += found.bytes;
    }
    list->count = items.size / sizeof *list->items;
    list->items = (struct cached_template *)TAKE(items.data);
    if (list->count > 0)
        qsort(list->items, list->count, sizeof *list->items, compare_templates);
    return 0;
}

/* Sums up the tenant whose templates start at `*next`, and moves that past them. */
static struct template_holding next_holding(const struct template_list *list, size_t *next)
{
    struct template_holding holding = {0};
    const struct template_key *first = &list->items[*next].key;
    for (; *next < list->count && compare_tenants(first, &list->items[*next].key) == 0; ++*next) {
        struct cached_template *each = &list->items[*next];
        holding.bytes += each->is_victim ? 0 : each->bytes;
        if (!each->is_victim && !each->is_draft && holding.finished++ == 0)
            holding.oldest = each;
    }
    return holding;
}

/* The templates that are first in line to go. */
struct template_candidates {
    struct template_holding own;     /* the demanding tenant's */
    struct template_holding largest; /* of the others that have several templates */
    struct cached_template *last;    /* the least recently used that is another's only one */
    bool is_shared;
};

static struct template_candidates find_candidates(const struct template_list *list,
                                                  const struct template_key *own)
{
    struct template_candidates found = {0};
    for (size_t next = 0; next < list->count;) {
        bool is_own = own && compare_tenants(own, &list->items[next].key) == 0;
        struct template_holding holding = next_holding(list, &next);
        found.is_shared |= !is_own && holding.oldest;
        if (is_own)
            found.own = holding;
        else if (holding.finished > 1 && holding.bytes >= found.largest.bytes)
            found.largest = holding;
        else if (holding.finished == 1 &&
                 (!found.last || holding.oldest->used_ns < found.last->used_ns))
            found.last = holding.oldest;
    }
    return found;
}

static void condemn(struct template_list *list, struct cached_template *victim)
{
    victim->is_victim = true;
    list->bytes -= victim->bytes;
}

static unsigned remove_victims(const struct template_list *list, int folder)
{
    unsigned removed = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].is_victim)
            removed += unlinkat(folder, template_file(&list->items[i].key, TEMPLATE_FINISHED).text,
                                0) == 0;
    return removed;
}

unsigned templates_shrink(int folder_fd, uint64_t max_bytes)
{
    CLEANUP(list_free) struct template_list list = {0};
    if (list_read(&list, folder_fd, NULL) < 0)
        return 0;
    while (list.bytes > max_bytes) {
        struct template_candidates found = find_candidates(&list, NULL);
        condemn(&list, found.largest.oldest ?: found.last);
    }
    return remove_victims(&list, folder_fd);
}

/* NULL if the template fits in `max_bytes` already, or nothing more may go. */
static struct cached_template *choose_victim(const struct template_list *list, uint64_t max_bytes,
                                             uint64_t share_bytes,
                                             const struct template_demand *demand)
{
    struct template_candidates found = find_candidates(list, demand->key);
    uint64_t own_bytes = found.own.bytes + demand->bytes;
    bool is_past_share = found.is_shared && own_bytes > share_bytes;
    if (is_past_share && found.own.oldest)
        return found.own.oldest;
    if (list->bytes + demand->bytes <= max_bytes)
        return NULL;
    if (found.own.oldest && own_bytes >= found.largest.bytes)
        return found.own.oldest;
    if (found.largest.oldest && (!is_past_share || found.largest.bytes > share_bytes))
        return found.largest.oldest;
    return found.last && realtime_ns() - found.last->used_ns >= IDLE_NS ? found.last : NULL;
}

static bool plan_room(struct template_list *list, uint64_t max_bytes, uint64_t share_bytes,
                      const struct template_demand *demand)
{
    for (struct cached_template *victim;
         (victim = choose_victim(list, max_bytes, share_bytes, demand));)
        condemn(list, victim);
    return list->bytes + demand->bytes <= max_bytes;
}

bool templates_make_room(int folder_fd, uint64_t max_bytes, const struct template_demand *demand)
{
    CLEANUP(list_free) struct template_list list = {0};
    if (list_read(&list, folder_fd, demand) < 0)
        return false;
    uint64_t held_bytes = list.bytes, share_bytes = max_bytes / 2;
    if (!plan_room(&list, max_bytes, share_bytes, demand))
        return false;
    if (demand->disk_bytes < demand->bytes)
        plan_room(&list, held_bytes + demand->disk_bytes, share_bytes, demand);
    remove_victims(&list, folder_fd);
    return true;
}
