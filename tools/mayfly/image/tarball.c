#include "mayfly/image/tarball.h"

#include <elf.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/text.h"
#include "mayfly/image/saved.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"

#define MAX_WRAPPING_DEPTH 16
#define ROOT_NAMES "@(bin|sbin|lib|usr|etc)"
#define ARCHIVE_NAMES "*.@(tar|tgz|tar.*|squashfs|qcow2|img|raw)"

/* Of an archive that has none of a root's usual folders. */
struct survey {
    struct listing *listing;
    struct path path;
    const struct node *saved, *root, *archive;
    unsigned saved_count;
    bool has_program;
};

static bool name_matches(const struct node *node, const char *pattern)
{
    return fnmatch(pattern, node->name, FNM_EXTMATCH) == 0;
}

static int stop_at_root_name(struct node *node, void *unused)
{
    (void)unused;
    return name_matches(node, ROOT_NAMES) && !S_ISREG(node->inode->mode);
}

static int look_at(struct node *node, void *context)
{
    struct survey *survey = context;
    uint32_t mode = node->inode->mode;
    if (S_ISREG(mode) && name_matches(node, ARCHIVE_NAMES))
        survey->archive = node;
    else if (S_ISREG(mode) && (mode & S_IXUSR))
        survey->has_program = true;
    if (!node->children || node->depth > MAX_WRAPPING_DEPTH)
        return 0;
    node_path(node, &survey->path);
    const struct bundle bundle = {.listing = survey->listing, .within = survey->path.text};
    if (saved_is_present(&bundle)) {
        survey->saved = node;
        survey->saved_count++;
        return 0;
    }
    /* Nix and Guix have no /bin, and keep shells far down. */
    if (node->depth == 1 && node_visit_children(node, stop_at_root_name, NULL) &&
        (bundle_has(&bundle, "etc/passwd") || bundle_has(&bundle, "bin/sh")))
        survey->root = node;
    return node_visit_children(node, look_at, survey);
}

/* A plain tar does not say what it is for, but its shell does. */
static int check_shell(struct listing *listing, struct error *error)
{
    Elf64_Ehdr header;
    AUTO_CLOSE int fd = listing_open_file(listing, "bin/sh");
    if (fd < 0 || read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine == ELF_ARCHITECTURE)
        return 0;
    return fail(error, ENOEXEC,
                "its /bin/sh is for another architecture: get the image for " OCI_ARCHITECTURE);
}

int tarball_identify(struct listing *listing, struct path *saved, struct error *error)
{
    node_path(listing->root, saved);
    if (saved_is_present(&(struct bundle){.listing = listing}))
        return 1;
    if (!listing->root->children)
        return fail(error, EBADMSG, "it is empty");
    if (node_visit_children(listing->root, stop_at_root_name, NULL))
        return check_shell(listing, error);
    struct survey survey = {.listing = listing};
    node_visit_children(listing->root, look_at, &survey);
    if (survey.saved_count > 1)
        return fail(error, EINVAL, "it holds %u saved images: unpack it, and import one's folder",
                    survey.saved_count);
    if (survey.saved) {
        node_path(survey.saved, saved);
        return 1;
    }
    if (survey.root)
        return fail(error, EINVAL,
                    "its root file system is inside the folder '%s': pack that folder's content, "
                    "as with `tar -C FOLDER -c .`",
                    escaped(survey.root->name).text);
    if (survey.archive && !survey.has_program)
        return fail(error, EINVAL, "it is no root file system, but holds '%s': unpack it first",
                    escaped(survey.archive->name).text);
    return 0;
}
