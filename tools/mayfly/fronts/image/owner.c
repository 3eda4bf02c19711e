#include "mayfly/fronts/image/owner.h"

#include "mayfly/audit/audit.h"
#include "mayfly/job/job.h"
#include "vmm/base/cleanup.h"

static int check(const struct image_owner *owner, struct error *error)
{
    if (owner->tenant && owner->is_shared)
        return fail(error, EINVAL, "a shared image is no tenant's: give --shared or --tenant");
    return 0;
}

static int set_tenant(void *whole, const char *text, struct error *error)
{
    struct image_owner *owner = whole;
    return set_name(&owner->tenant, text, error) ?: check(owner, error);
}

static int set_shared(void *whole, const char *text, struct error *error)
{
    struct image_owner *owner = whole;
    return set_flag(&owner->is_shared, text, error) ?: check(owner, error);
}

const struct setting image_owner_settings[] = {
    {"tenant", 0, NULL, "NAME", "whose images; no tenant sees another's", set_tenant, 0},
    {"shared", 0, NULL, NULL, "the images that every tenant can run", set_shared, 0},
    {0},
};

const char *owner_in_store(const struct image_owner *owner)
{
    return owner->is_shared ? store_shared : owner->tenant;
}

static struct audit_subject subject_of(const struct image_owner *owner, const struct places *places)
{
    return (struct audit_subject){.places = places, .tenant = owner->tenant ?: DEFAULT_TENANT};
}

static json_t *details_of(const struct image_owner *owner, const char *name,
                          const struct image *image)
{
    return json_pack("{ss ss* ss* so*}", "image", name, "image_hash", image->digest, "image_source",
                     image->source, "shared", owner->is_shared ? json_true() : NULL);
}

int owner_publish(const struct image_owner *owner, struct image_draft *draft, const char *action,
                  const struct image *image, struct error *error)
{
    const struct audit_subject subject = subject_of(owner, draft->places);
    TRY(audit_action(&subject, action, details_of(owner, draft->name, image), error));
    return draft_publish(draft, image, error);
}

int owner_remove(const struct image_owner *owner, const struct places *places, const char *name,
                 struct error *error)
{
    TRY(store_remove(places, owner_in_store(owner), name, error));
    const struct audit_subject subject = subject_of(owner, places);
    audit_removal(&subject, "image_rm", details_of(owner, name, &(struct image){0}));
    return 0;
}

void owner_free(struct image_owner *owner)
{
    free(owner->tenant);
}
