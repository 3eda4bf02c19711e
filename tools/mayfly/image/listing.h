/* A file system held in memory, but for the content of its files. Paths are resolved here, so no
 * name or link from an archive is ever looked up on the host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "mayfly/common/places.h"

#define LISTING_MAX_PATH 3072 /* leaves room within PATH_MAX for a folder to unpack it in */
#define LISTING_MAX_DEPTH 256

/* What the hard links to a file share. */
struct inode {
    uint32_t mode, uid, gid;
    uint32_t links;
    uint32_t serial; /* from 1, once the erofs is being written */
    uint32_t xattr_size;
    uint64_t offset; /* in the erofs */
    int64_t mtime;
    uint64_t size;   /* of a regular file */
    uint64_t number; /* names a regular file's content. For a device, its device number */
    char *target;    /* of a symbolic link; owned */
    char *xattrs;    /* as in xattrs.h; owned */
    const struct node *packed_as; /* its first name in the tar that is being written */
};

struct node {
    const char *name;
    struct node *parent;
    struct inode *inode;
    void *children;  /* a tsearch tree */
    uint32_t layer;  /* the last that wrote to it, or beneath it */
    uint32_t pruned; /* the last that removed what earlier layers had beneath it */
    uint16_t path_length, depth;
};

/* Starts as all zeros. */
struct listing {
    struct node *root;
    int content_fd; /* the folder that holds the content */
    uint32_t layer; /* the caller counts it up for each layer */
    uint64_t nodes_made, contents_made;
};

struct content_name {
    char text[24];
};

/* Makes its folder for content inside `work`. */
int listing_open(struct listing *listing, const char *work, struct error *error);

/* Leaves that folder. */
void listing_free(struct listing *listing);

/* Puts a copy of `inode` at `path`, in the place of whatever is there, though a folder keeps the
 * children of a folder. For a regular file, `*content_fd` is opened to receive its content. */
int listing_put(struct listing *listing, const char *path, const struct inode *inode,
                int *content_fd, struct error *error);

/* Makes whatever is missing of a folder's path. */
int listing_make_folder(struct listing *listing, const char *path, struct error *error);

/* Makes a hard link. */
int listing_link(struct listing *listing, const char *path, const char *target,
                 struct error *error);

/* Removes what earlier layers put at `name` in `folder`, or in all of `folder` if that is NULL. */
int listing_white_out(struct listing *listing, const char *folder, const char *name,
                      struct error *error);

/* Opens the content of a regular file, following links. -ENOENT for anything else. */
int listing_open_file(struct listing *listing, const char *path);

struct content_name listing_content_name(const struct inode *inode);

/* Writes the path from the root, which is "." or begins with "./". */
void node_path(const struct node *node, struct path *path);

/* Visits a folder's children in the order of their names, until a visit fails. */
int node_visit_children(const struct node *node, int (*visit)(struct node *, void *),
                        void *context);
