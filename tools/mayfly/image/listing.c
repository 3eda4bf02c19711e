#include "mayfly/image/listing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define MAX_LINK_HOPS 40

static const struct inode plain_folder = {.mode = S_IFDIR | 0755};

static int compare_nodes(const void *one, const void *other)
{
    return strcmp(((const struct node *)one)->name, ((const struct node *)other)->name);
}

static struct node *find_child(const struct node *folder, const char *name)
{
    struct node **found = tfind(&(struct node){.name = name}, &folder->children, compare_nodes);
    return found ? *found : NULL;
}

struct visiting {
    int (*visit)(struct node *, void *);
    void *context;
    int status;
};

static void visit_in_order(const void *slot, VISIT when, void *closure)
{
    struct visiting *visiting = closure;
    if (visiting->status == 0 && (when == postorder || when == leaf))
        visiting->status = visiting->visit(*(struct node *const *)slot, visiting->context);
}

int node_visit_children(const struct node *node, int (*visit)(struct node *, void *), void *context)
{
    struct visiting visiting = {visit, context, 0};
    twalk_r(node->children, visit_in_order, &visiting);
    return visiting.status;
}

void node_path(const struct node *node, struct path *path)
{
    path->text[0] = '.';
    path->text[node->path_length] = '\0';
    for (; node->parent; node = node->parent) {
        char *slash = path->text + node->parent->path_length;
        *slash = '/';
        memcpy(slash + 1, node->name, strlen(node->name));
    }
}

struct content_name listing_content_name(const struct inode *inode)
{
    struct content_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64, inode->number);
    return name;
}

static struct inode *copy_inode(const struct inode *model)
{
    size_t target_size = model->target ? strlen(model->target) + 1 : 0;
    struct inode *inode = malloc(sizeof *inode + target_size + model->xattr_size);
    if (!inode)
        return NULL;
    *inode = *model;
    inode->links = 1;
    inode->target = model->target ? memcpy(inode + 1, model->target, target_size) : NULL;
    char *after_target = (char *)(inode + 1) + target_size;
    inode->xattrs =
        model->xattr_size ? memcpy(after_target, model->xattrs, model->xattr_size) : NULL;
    return inode;
}

static void release_inode(const struct listing *listing, struct inode *inode)
{
    if (--inode->links > 0)
        return;
    if (S_ISREG(inode->mode) && listing->content_fd >= 0)
        unlinkat(listing->content_fd, listing_content_name(inode).text, 0);
    free(inode);
}

static void keep(void *node)
{
    (void)node;
}

/* Frees a node that its parent no longer needs to find. */
static int discard(struct node *node, void *listing)
{
    node_visit_children(node, discard, listing);
    tdestroy(node->children, keep);
    release_inode(listing, node->inode);
    free(node);
    return 0;
}

static void remove_node(struct listing *listing, struct node *node)
{
    tdelete(node, &node->parent->children, compare_nodes);
    discard(node, listing);
}

static void mark_written(const struct listing *listing, struct node *node)
{
    for (; node && node->layer != listing->layer; node = node->parent)
        node->layer = listing->layer;
}

/* Takes over one link of `inode`, even if it fails. */
static int attach(struct listing *listing, struct node *folder, const char *name,
                  struct inode *inode, struct error *error)
{
    if (!inode)
        return fail(error, ENOMEM, "out of memory");
    struct node *old = find_child(folder, name);
    if (old)
        remove_node(listing, old);
    size_t size = strlen(name) + 1;
    bool fits = folder->path_length + size <= LISTING_MAX_PATH && folder->depth < LISTING_MAX_DEPTH;
    struct node *node = fits ? malloc(sizeof *node + size) : NULL;
    if (node)
        *node = (struct node){
            .name = memcpy(node + 1, name, size),
            .parent = folder,
            .inode = inode,
            .path_length = folder->path_length + size,
            .depth = folder->depth + 1,
        };
    if (!node || !tsearch(node, &folder->children, compare_nodes)) {
        free(node);
        release_inode(listing, inode);
        return fits
                   ? fail(error, ENOMEM, "out of memory")
                   : fail(error, ENAMETOOLONG, "the path passes the limit of %d bytes or %d levels",
                          LISTING_MAX_PATH, LISTING_MAX_DEPTH);
    }
    listing->nodes_made++;
    mark_written(listing, node);
    return 0;
}

struct listing_walk {
    struct listing *listing;
    struct error *error;
    struct node *at;
    unsigned hops, links_open;
};

static int walk_path(struct listing_walk *walk, const char *path, size_t length, bool make);

/* A link leads where it would in a job: from the image's root if it is absolute, and never above
 * that root. */
static int follow_link(struct listing_walk *walk, const struct node *link, bool make)
{
    const char *target = link->inode->target;
    if (++walk->hops > MAX_LINK_HOPS)
        return fail(walk->error, ELOOP, "the path goes round a loop of links");
    if (target[0] == '/')
        walk->at = walk->listing->root;
    walk->links_open++;
    int status = walk_path(walk, target, strlen(target), make);
    walk->links_open--;
    return status;
}

static int walk_step(struct listing_walk *walk, const char *name, bool make)
{
    if (!S_ISDIR(walk->at->inode->mode))
        return fail(walk->error, ENOTDIR, "'%s' is not a folder", escaped(walk->at->name).text);
    if (!name[0] || strcmp(name, ".") == 0)
        return 0;
    if (strcmp(name, "..") == 0) {
        if (!walk->at->parent && !walk->links_open)
            return fail(walk->error, EXDEV, "the path leads outside the image, by '..'");
        walk->at = walk->at->parent ?: walk->at;
        return 0;
    }
    if (make && !find_child(walk->at, name))
        TRY(attach(walk->listing, walk->at, name, copy_inode(&plain_folder), walk->error));
    struct node *child = find_child(walk->at, name);
    if (!child)
        return fail(walk->error, ENOENT, "there is no '%s'", escaped(name).text);
    if (S_ISLNK(child->inode->mode))
        return follow_link(walk, child, make);
    walk->at = child;
    return 0;
}

static int copy_name(char name[static NAME_MAX + 1], const char *from, size_t length,
                     struct error *error)
{
    snprintf(name, NAME_MAX + 1, "%.*s", (int)length, from);
    if (length > NAME_MAX)
        return fail(error, ENAMETOOLONG, "a name passes the limit of %d bytes", NAME_MAX);
    return 0;
}

static int walk_path(struct listing_walk *walk, const char *path, size_t length, bool make)
{
    for (size_t start = 0, end; start < length; start = end + 1) {
        char name[NAME_MAX + 1];
        end = MIN(length, start + strcspn(path + start, "/"));
        TRY(copy_name(name, path + start, end - start, walk->error));
        TRY(walk_step(walk, name, make));
    }
    return 0;
}

/* Walks to the folder of the path's last name. That name is empty if the path is the folder's own.
 */
static int walk_to_parent(struct listing_walk *walk, const char *path, bool make,
                          char name[static NAME_MAX + 1])
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    TRY(copy_name(name, path + start, end - start, walk->error));
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        name[0] = '\0';
        start = end;
    }
    TRY(walk_path(walk, path, start, make));
    return walk_step(walk, ".", false);
}

int listing_put(struct listing *listing, const char *path, const struct inode *inode,
                int *content_fd, struct error *error)
{
    char name[NAME_MAX + 1];
    struct listing_walk walk = {.listing = listing, .error = error, .at = listing->root};
    TRY(walk_to_parent(&walk, path, true, name));
    struct node *old = name[0] ? find_child(walk.at, name) : walk.at;
    if (old && S_ISDIR(old->inode->mode) && S_ISDIR(inode->mode)) {
        struct inode *copy = copy_inode(inode);
        if (!copy)
            return fail(error, ENOMEM, "out of memory");
        release_inode(listing, old->inode);
        old->inode = copy;
        mark_written(listing, old);
        return 0;
    }
    if (!name[0])
        return fail(error, EISDIR, "only a folder can have this path");
    struct inode numbered = *inode;
    if (S_ISREG(inode->mode)) {
        numbered.number = ++listing->contents_made;
        *content_fd = openat(listing->content_fd, listing_content_name(&numbered).text,
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (*content_fd < 0)
            return fail_errno(error, "cannot write to the state folder");
    }
    return attach(listing, walk.at, name, copy_inode(&numbered), error);
}

int listing_make_folder(struct listing *listing, const char *path, struct error *error)
{
    struct listing_walk walk = {.listing = listing, .error = error, .at = listing->root};
    return walk_path(&walk, path, strlen(path), true);
}

int listing_link(struct listing *listing, const char *path, const char *target, struct error *error)
{
    char name[NAME_MAX + 1];
    struct listing_walk from = {.listing = listing, .error = error, .at = listing->root}, to = from;
    int status = walk_to_parent(&from, target, false, name);
    struct node *original = status < 0 ? NULL : find_child(from.at, name);
    if (!original || S_ISDIR(original->inode->mode))
        return fail(error, EXDEV, "it is a hard link to %s, which is no file inside the image",
                    escaped(target).text);
    TRY(walk_to_parent(&to, path, true, name));
    if (!name[0])
        return fail(error, EISDIR, "only a folder can have this path");
    original->inode->links++;
    return attach(listing, to.at, name, original->inode, error);
}

static int prune(struct listing *listing, struct node *folder);

static int keep_if_written(struct node *node, void *context)
{
    struct listing *listing = context;
    if (node->layer != listing->layer)
        return discard(node, listing);
    return tsearch(node, &node->parent->children, compare_nodes) ? prune(listing, node) : -ENOMEM;
}

/* A whiteout spares its own layer's files, whichever comes first in the tar. */
static int prune(struct listing *listing, struct node *folder)
{
    if (folder->pruned == listing->layer)
        return 0;
    folder->pruned = listing->layer;
    struct node before = {.children = TAKE(folder->children)};
    int status = node_visit_children(&before, keep_if_written, listing);
    tdestroy(before.children, keep);
    return status;
}

int listing_white_out(struct listing *listing, const char *folder, const char *name,
                      struct error *error)
{
    struct listing_walk walk = {.listing = listing, .error = error, .at = listing->root};
    int status = walk_path(&walk, folder, strlen(folder), false);
    if (status < 0)
        return status == -ENOENT || status == -ENOTDIR ? 0 : status;
    struct node *node = name ? find_child(walk.at, name) : walk.at;
    if (node && name && node->layer != listing->layer)
        remove_node(listing, node);
    else if (node && prune(listing, node) < 0)
        return fail(error, ENOMEM, "out of memory");
    return 0;
}

int listing_open_file(struct listing *listing, const char *path)
{
    struct error unused;
    struct listing_walk walk = {.listing = listing, .error = &unused, .at = listing->root};
    if (walk_path(&walk, path, strlen(path), false) < 0 || !S_ISREG(walk.at->inode->mode))
        return -ENOENT;
    int fd = openat(listing->content_fd, listing_content_name(walk.at->inode).text,
                    O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int listing_open(struct listing *listing, const char *work, struct error *error)
{
    struct path folder;
    TRY(path_format(&folder, error, "%s/content-XXXXXX", work));
    AUTO_CLOSE int fd = mkdtemp(folder.text) ? open(folder.text, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return fail_errno(error, "cannot make a folder in %s", work);
    AUTO_FREE struct inode *inode = copy_inode(&plain_folder);
    listing->root = inode ? malloc(sizeof *listing->root) : NULL;
    if (!listing->root)
        return fail(error, ENOMEM, "out of memory");
    *listing->root = (struct node){.name = ".", .inode = TAKE(inode), .path_length = 1};
    listing->content_fd = take_fd(&fd);
    return 0;
}

void listing_free(struct listing *listing)
{
    if (!listing->root)
        return;
    close_fd(&listing->content_fd);
    discard(TAKE(listing->root), listing);
}
