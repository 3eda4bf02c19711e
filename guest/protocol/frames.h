/* What `mayfly` and the agent say to each other: the one definition, used by both.
 *
 * The host opens a stream for each conversation, and begins with HELLO. It then describes a process
 * (USER, WORKDIR, ARG, ENV), may copy files in (TIME, ENTRY, DATA), and ends with a request:
 *
 *   request    the agent's reply
 *   START      STARTED, output, EXIT, the entries of /job/out if asked for, DONE
 *   PREPARE    DONE, once the sandbox is fit to be frozen as a template
 *   FETCH      the entries at a path, DONE. FETCH_TARGET first follows the path, if it is a link
 *   SYNC       DONE, once all that was sent is on the disk
 *   PING       DONE, once all that was sent is in place. From version 2, with a frame_version
 *   HOLD       DONE, once the limits of a lasting sandbox are in force. From version 4, as PING
 *   KEEP       DONE, once it is this stream's turn at a context's interpreter. It comes before any
 *              description, and the host does wait for this reply. The stream's one START is then
 *              a call to that interpreter, and the turn lasts until the stream closes
 *   NETWORK    DONE, once the guest listens; the stream is then a tunnel (see frame_tunnel)
 *
 * lasting.h has the requests about the processes, files and contexts of a lasting sandbox, and
 * container.h those for an OCI container.
 *
 * The host does not wait between frames. After DONE the agent is ready for a further description
 * and request on the same stream, as the same user, and ignores input meant for the job that has
 * ended. FAILURE can take the place of any reply, and ends the stream. When the host closes the
 * stream, the agent kills the job that it started.
 *
 * A user's snapshot freezes an old agent, so numbers never change their meaning. A struct that is a
 * whole payload may grow at its end: a reader takes missing fields as 0 and ignores surplus ones.
 * Neither side sends a frame that the other's version lacks: HELLO and PING tell the versions.
 * Integers are little-endian. Texts are not terminated, and hold no NUL. */
#pragma once

#include <stdint.h>

#define PROTOCOL_VERSION 6 /* MOUNT and container.h came with 5 */

/* The first version with TIME and FETCH_TARGET. An older agent ignores the flags for writing over a
 * file, and replaces it. */
#define PROTOCOL_FAITHFUL_FILES 2

/* The first version with AUTHORITY, NAME_REFUSED and routes that have a `*`. */
#define PROTOCOL_NAME_SERVER 3
/* The first version with all that is in lasting.h, and with named contexts. */
#define PROTOCOL_PROCESSES 4
/* The first version with INPUT, NO_OUT and a job's peak RSS. */
#define PROTOCOL_JUDGING 6

/* Below 1024, so that no unprivileged job can listen on it in the agent's place. */
#define AGENT_PORT 52

#define HOST_NAME "mayfly"
#define HOST_ADDRESS "127.0.1.1"
#define JOB_FOLDER "/job"
#define JOB_OUT_FOLDER "/job/out"

/* Room for the longest argument that Linux takes. */
#define FRAME_MAX_PAYLOAD (128 * 1024)

/* The most STDIN bytes that may be unacknowledged. The agent can always take that much, so a KILL
 * never waits behind input that the job does not read. */
#define STDIN_WINDOW (512 * 1024)

#define ENTRY_MAX_PATH 4095

enum frame_type {
    /* From the host. */
    FRAME_HELLO = 1,   /* struct frame_hello */
    FRAME_USER = 2,    /* text: NAME or UID, then perhaps :GROUP or :GID. Owns what is copied in */
    FRAME_WORKDIR = 3, /* text: an absolute path, created if it is missing */
    FRAME_ARG = 4,     /* text: the next argument. The first is looked up in the job's PATH */
    FRAME_ENV = 5,     /* text: NAME=VALUE, each name once. HOME and HOSTNAME have defaults */
    FRAME_START = 6,   /* struct frame_start */
    FRAME_PREPARE = 7, /* text: the runner to start, or nothing. The ARGs are modules to preload */
    FRAME_FETCH = 8,   /* struct frame_fetch, then an absolute path */
    FRAME_SYNC = 9,    /* empty */
    FRAME_STDIN = 10,  /* bytes */
    FRAME_STDIN_END = 11,    /* empty */
    FRAME_KILL = 12,         /* empty: kill every process of the job, and report as usual */
    FRAME_RESIZE = 13,       /* struct frame_window */
    FRAME_HOLD = 14,         /* struct frame_hold */
    FRAME_PING = 15,         /* empty */
    FRAME_TEMPORARY = 16,    /* text: a file or folder to remove once the first process has ended */
    FRAME_FETCH_TARGET = 17, /* as FRAME_FETCH */
    FRAME_HANG_UP = 18,      /* struct frame_hang_up */
    FRAME_INPUT = 19,        /* struct frame_input */
    FRAME_KEEP = 20,         /* text: the context's name, or nothing for DEFAULT_CONTEXT */
    FRAME_PROCESSES = 21,    /* empty */
    FRAME_FOLLOW = 22,       /* struct frame_follow */
    FRAME_CONTROL = 23,      /* struct frame_control, then any input */
    FRAME_FILE = 24,      /* struct frame_file, then one or two absolute paths, each with a NUL */
    FRAME_CONTEXTS = 25,  /* struct frame_contexts, then any name */
    FRAME_MOUNT = 26,     /* struct frame_mount, then an absolute path. The reply is DONE */
    FRAME_SPEC = 27,      /* the next bytes of a JSON text */
    FRAME_CARD = 28,      /* struct frame_card, then netlink messages */
    FRAME_CONTAINER = 29, /* struct frame_container */
    FRAME_SIGNAL = 30,    /* struct frame_signal */
    FRAME_RESOLVER = 31,  /* empty */

    /* In both directions. */
    FRAME_ENTRY = 32, /* struct frame_entry, then a path */
    FRAME_DATA = 33,  /* the next bytes of the last entry, never empty */
    FRAME_TIME = 34,  /* struct frame_time, for the ENTRY that comes next */

    /* From the host too. */
    FRAME_NO_OUT = 48, /* empty: remove /job/out, so that the job may use that name */

    /* From the agent. */
    FRAME_STARTED = 64,   /* empty */
    FRAME_STDOUT = 65,    /* bytes, never empty */
    FRAME_STDERR = 66,    /* bytes, never empty */
    FRAME_STDIN_ACK = 67, /* struct frame_ack. Withheld once the job has closed its stdin */
    FRAME_EXIT = 68,      /* struct frame_exit or frame_job_exit, after the last output */
    FRAME_DONE = 69,      /* empty */
    FRAME_FAILURE = 70,   /* struct frame_failure, then one line of text */
    FRAME_PROCESS = 71,   /* struct frame_process, then its folder and arguments, each with a NUL */
    FRAME_SKIPPED = 72,   /* struct frame_skipped */
    FRAME_FILE_INFO = 73, /* struct frame_file_info, then four texts, each with a NUL */
    FRAME_FILE_EVENT = 74, /* struct frame_file_event, then a path beneath the watched folder */
    FRAME_CONTEXT = 75,    /* a context's name and its first folder, each with a NUL */
    FRAME_CELL = 76,       /* the next bytes of a cell's parts (see cell_part), before EXIT */

    /* The network, from the host. */
    FRAME_NETWORK = 96,          /* a struct frame_route for each destination */
    FRAME_TUNNEL_BEGIN = 97,     /* empty: the proxy has the stream now, and the agent may speak */
    FRAME_TUNNEL_FINISH = 98,    /* empty: the job is over. DONE follows the last that it sent */
    FRAME_TUNNEL_ANSWER = 99,    /* frame_tunnel with an enum tunnel_answer, then the reason */
    FRAME_TUNNEL_INCOMING = 100, /* frame_tunnel with a port of the guest's to connect to */
    FRAME_AUTHORITY = 101,       /* a certificate in PEM, for jobs to trust. It precedes NETWORK */

    /* The network, from the agent. */
    FRAME_TUNNEL_CONNECT = 104, /* frame_tunnel, then HOST:PORT */
    FRAME_NAME_REFUSED = 105,   /* text: a name that a job looked up, and that no route has */

    /* The network, in both directions. */
    FRAME_TUNNEL_DATA = 108,   /* frame_tunnel, then bytes, never empty */
    FRAME_TUNNEL_CREDIT = 109, /* frame_tunnel with a number of bytes that were passed on */
    FRAME_TUNNEL_END = 110,    /* frame_tunnel: no more DATA comes this way */
    FRAME_TUNNEL_CLOSE = 111,  /* frame_tunnel: no more frames do. Without END, it is a reset */
};

struct frame_header {
    uint32_t type;
    uint32_t size; /* of the payload that follows */
};

/* In a VM, the agent sets the wall clock and reseeds the kernel with this before all else. */
struct frame_hello {
    uint32_t version; /* the host's; an older agent serves what it knows of it */
    uint32_t flags;
    int64_t realtime_ns;
    uint8_t seed[32];
};

struct frame_version {
    uint32_t version; /* the agent's */
};

/* What may leave the guest as files. What is past a limit is sent as ENTRY_PAST_LIMIT, and after
 * the first entry past `entries`, nothing more is. The host counts for itself too. */
struct frame_fetch {
    uint64_t bytes;
    uint32_t entries; /* of every kind */
    uint32_t depth;   /* the most names in a path */
};

struct frame_window {
    uint16_t rows;
    uint16_t columns;
};

enum start_flag {
    START_USE_RUNNER =
        1 << 0,               /* the ARGs are INTERPRETER SCRIPT...: a warm runner may serve them */
    START_READ_ONLY = 1 << 1, /* only /job and /tmp can be written */
    START_TERMINAL = 1 << 2,  /* on a terminal, all of whose output is STDOUT */
    START_SEND_OUT = 1 << 3,  /* send the entries of /job/out after EXIT */
    START_NO_STDIN = 1 << 4,  /* stdin is at its end from the start */
    START_LARGE_STACK = 1 << 5, /* the stack may grow as large as the memory limit */

    /* Unless the job is killed, what its first process leaves runs on, with its output discarded,
     * as long as the stream brings no other job. Only what it changed in /job/out is sent. */
    START_LASTING = 1 << 6,
    /* With LASTING: EXIT, with 0 and the `pid`, comes as soon as the command is running. */
    START_DETACHED = 1 << 7,
    /* What runs on is killed once it and the job together have used up the job's CPU time. */
    START_BOUNDS_LEFTOVERS = 1 << 8,
    START_OPEN_STDIN = 1 << 9,       /* with DETACHED: CONTROL can write to its stdin */
    START_AWAITS_FOLLOWER = 1 << 10, /* with DETACHED: as if it were followed from its start */
    START_SEND_CELL = 1 << 11,       /* for a call to a context's interpreter */
    START_FED_STDIN = 1 << 12,       /* with DETACHED: PROCESS_FEED can write to its stdin */
};

/* Limits for all later jobs together. */
struct frame_hold {
    uint64_t memory_bytes;
    uint32_t pids;
    uint32_t reserved;
};

/* A limit of 0 is none. Limits cover the job's whole process tree. When the first process ends, the
 * agent kills the others. */
struct frame_start {
    uint32_t flags;
    uint32_t pids;
    uint64_t memory_bytes;
    int64_t cpu_time_ns;
    struct frame_fetch out;
    struct frame_window window;
    uint32_t reserved;
    int64_t detached_ns; /* how long a detached job may run */
};

struct frame_ack {
    uint32_t bytes;
};

/* A command that is missing or cannot run has EXITED with 127 or 126, and one line on STDERR. */
enum exit_cause {
    EXIT_EXITED = 1,        /* `code` is the first process's exit code */
    EXIT_SIGNALED = 2,      /* `code` is a signal that the agent did not send */
    EXIT_KILLED = 3,        /* by FRAME_KILL */
    EXIT_OUT_OF_MEMORY = 4, /* the kernel killed the job at its limit */
    EXIT_CPU_LIMIT = 5,
    EXIT_TIMEOUT = 6, /* only of a detached job */
};

/* A limit that was hit made a call of the job's fail, without ending it. */
enum exit_flag {
    EXIT_HIT_PIDS = 1 << 0,
    EXIT_HIT_DISK = 1 << 1,
    EXIT_STILL_KEPT = 1 << 2, /* the kept interpreter has outlived the call */
};

struct frame_exit {
    uint32_t cause;
    uint32_t code;
    int64_t wall_ns;
    int64_t cpu_ns;
    uint64_t peak_memory_bytes;
    uint32_t flags;
    uint32_t pid; /* of a detached job, or 0 */
};

struct frame_job_exit {
    struct frame_exit exit;
    uint64_t peak_rss_bytes; /* of its largest process that was waited for, or 0 */
};

/* DATA frames follow, with the content of the regular file that is the next job's stdin. */
struct frame_input {
    uint64_t size;
};

/* Up to this size that file takes none of the job's disk. */
#define INPUT_IN_MEMORY ((size_t)8 << 20)

/* Into the guest, a path is absolute, and missing parents are created. Out of it, a path is
 * relative to /job/out, or for FETCH begins with the last name of the path asked for. A folder
 * comes before what it holds. Only files and folders leave the guest: the other kinds name what is
 * left out. */
enum entry_kind {
    ENTRY_FILE = 1, /* followed by exactly `size` bytes of DATA */
    ENTRY_FOLDER = 2,
    ENTRY_LINK = 3,    /* into the guest, followed by its target as one DATA of `size` bytes */
    ENTRY_SPECIAL = 4, /* a device, FIFO or socket, or something that cannot be read */
    ENTRY_PAST_LIMIT = 5,
};

/* In the mode of an entry that goes into the guest. */
enum entry_flag {
    /* Fail if a folder on its path is a link, or if a link that is written to leaves its folder. */
    ENTRY_THROUGH_NO_LINK = 1 << 16,
    /* A file that is there keeps its owner and mode, and a link that is there leads to the file. */
    ENTRY_WRITES_OVER = 1 << 17,
    /* With WRITES_OVER: that file gets the entry's mode. */
    ENTRY_SETS_MODE = 1 << 18,
    /* The folder that holds the entry came with it, and keeps the time that it was given. */
    ENTRY_KEEPS_FOLDER_TIME = 1 << 19,
    /* It is written with the user's permissions, and not with the agent's. From version 4. */
    ENTRY_AS_USER = 1 << 20,
};

struct frame_time {
    int64_t modified_ns; /* since 1970 */
};

struct frame_entry {
    uint32_t kind;
    uint32_t mode; /* permission bits */
    uint64_t size;
};

enum failure_fault {
    FAULT_REQUEST = 1, /* an unknown user, input that does not fit the disk, no such path... */
    FAULT_AGENT = 2,
};

struct frame_failure {
    uint32_t fault;
    uint32_t code; /* a positive errno */
};

/* The HTTP proxy and the name server in the guest. The proxy's port is above those that Linux hands
 * out. */
#define GUEST_PROXY_ADDRESS "127.77.0.1"
#define GUEST_PROXY_PORT 61080

/* What AUTHORITY makes: that certificate, and the same followed by those that the image trusts.
 * This folder can be written at every level, even with a read-only root or a full disk. */
#define GUEST_AUTHORITY_FILE "/dev/shm/mayfly-authority.pem"
#define GUEST_TRUST_FILE "/dev/shm/mayfly-trust.pem"
#define GUEST_WGETRC_FILE "/dev/shm/mayfly-wgetrc" /* wget has no variable to name those */

#define TUNNEL_GUEST_IDS 128 /* the agent picks ids below this, and the host the others */
#define TUNNEL_IDS 256
#define TUNNEL_WINDOW ((size_t)256 * 1024)
#define TUNNEL_MAX_ROUTES 256
#define TUNNEL_MAX_DESTINATION 272 /* these two count a terminator */
#define TUNNEL_MAX_REASON 768

struct frame_route {
    uint16_t port;  /* 0 for any */
    char host[254]; /* a name, *.DOMAIN, *, or an address without brackets; terminated */
};

/* A connection is open after INCOMING, or after CONNECT and ANSWER_CONNECTED, with nothing about it
 * between those two. Each side may then send TUNNEL_WINDOW bytes more than it has had CREDIT for.
 * The id is free again after any other answer, or once both sides have sent CLOSE. */
struct frame_tunnel {
    uint32_t id;
    uint32_t value;
};

enum tunnel_answer {
    ANSWER_CONNECTED = 1,
    ANSWER_REFUSED = 2,     /* by the allowlist, the address rules or a cap */
    ANSWER_UNREACHABLE = 3, /* allowed, but it has no address or does not answer */
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are copied as they are");
_Static_assert(sizeof(struct frame_hello) == 48, "no padding");
_Static_assert(sizeof(struct frame_start) == 56, "no padding");
_Static_assert(sizeof(struct frame_exit) == 40, "no padding");
_Static_assert(sizeof(struct frame_entry) == 16, "no padding");

/* The file server's folder of that name, in decimal, is to appear at the path. */
struct frame_mount {
    uint32_t number;
    uint32_t is_writable;
};
