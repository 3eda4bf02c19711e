/* What `mayfly` and mayfly-file-server say to each other. They come from one build.
 *
 * That program runs virtiofsd for one microVM. Its stdin is a SOCK_SEQPACKET socket. The one
 * message to it is a config, with the memory, kick and call of a struct file_link, and for a
 * container the namespace of its view. It sends a text only as it ends, which says why. When the
 * socket ends, however its owner did, so does the server.
 */
#pragma once

#include "mayfly/sharing/folders.h"

#define FILE_SERVER_PROGRAM "mayfly-file-server"

struct file_server_config {
    struct path virtiofsd;
    struct path cgroup; /* to join, or empty */
    bool serves_container;
    struct shared_folders folders; /* or else each of these, under its number */
};
