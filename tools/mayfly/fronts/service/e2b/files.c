/* envd's filesystem.Filesystem but for its watches, and its /files. */
#include <microhttpd.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/service/e2b/connect.h"
#include "mayfly/fronts/service/file_replies.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/unpacked.h"
#include "mayfly/run/one_file.h"

#define PIECE_BYTES (64 << 10)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)

static json_t *describe(const struct file_info *info)
{
    const struct frame_file_info *stat = &info->stat;
    char permissions[] = "-rwxrwxrwx";
    permissions[0] = S_ISDIR(stat->mode) ? 'd' : S_ISLNK(stat->mode) ? 'L' : '-';
    for (int bit = 0; bit < 9; bit++)
        if (!(stat->mode & 0400 >> bit))
            permissions[1 + bit] = '-';
    /* The SDKs drop an entry of any other type from a list. */
    bool is_folder = S_ISDIR(stat->mode) || S_ISDIR(stat->target_mode);
    return json_pack(
        "{so so ss so si ss so so so so*}", "name", json_any_string(info->name), "path",
        json_any_string(info->path), "type", is_folder ? "FILE_TYPE_DIRECTORY" : "FILE_TYPE_FILE",
        "size", json_sprintf("%ju", (uintmax_t)stat->size), "mode", (int)(stat->mode & ACCESSPERMS),
        "permissions", permissions, "owner", json_any_string(info->owner), "group",
        json_any_string(info->group), "modifiedTime", json_time(MAX(stat->modified_ns, 0)),
        "symlinkTarget", S_ISLNK(stat->mode) ? json_any_string(info->target) : NULL);
}

static int act(struct request *request, enum file_action action)
{
    AUTO_SANDBOX_CALL(call, request);
    AUTO_FREE char *user = NULL;
    json_auto_t *message = NULL;
    struct path path, destination;
    TRY(sandbox_call_enter(&call) ?: connect_read(request, &message));
    TRY(connect_read_user(request, &user) ?: sandbox_call_act_as(&call, user));
    const char *named = e2b_text_at(message, action == FILE_MOVE ? "source" : "path");
    const char *new_name = action == FILE_MOVE ? e2b_text_at(message, "destination") : "";
    if ((!named && action >= FILE_MAKE) || !new_name)
        return refuse(request, PROBLEM_BAD_REQUEST, "a path is missing");
    TRY(e2b_path(&call, user, named ?: "", &path) ?: e2b_path(&call, user, new_name, &destination));

    json_int_t depth = json_integer_value(json_object_get(message, "depth"));
    const struct file_request asked = {action, path.text, destination.text,
                                       (unsigned)MIN(MAX(depth, 1), FILE_MAX_DEPTH), .mode = 0755};
    int status = reply_file_call(&call, asked, action == FILE_LIST ? "entries" : "entry", describe);
    bool is_gone_already = action == FILE_REMOVE && call.result.os_error == ENOENT;
    return is_gone_already ? reply_json(request, 200, json_object()) : status;
}

#define HANDLER(name, action)                \
    static int name(struct request *request) \
    {                                        \
        return act(request, action);         \
    }

HANDLER(stat_file, FILE_STAT)
HANDLER(list_folder, FILE_LIST)
HANDLER(make_folder, FILE_MAKE)
HANDLER(move_file, FILE_MOVE)
HANDLER(remove_file, FILE_REMOVE)

static const char *user_of(const struct request *request)
{
    const char *user = request_query(request, "username");
    return user && user[0] ? user : NULL;
}

static int download(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    struct path path;
    TRY(sandbox_call_enter(&call));
    TRY(e2b_path(&call, user_of(request), request_query(request, "path") ?: "", &path));
    return reply_file(request, path.text, user_of(request));
}

struct e2b_upload {
    struct unpacked unpacked;
    int status;
};

static void upload_free(struct e2b_upload *upload)
{
    unpacked_free(&upload->unpacked);
}

static int begin_file(struct e2b_upload *upload, const char *name)
{
    struct sandbox_call *call = upload->unpacked.call;
    struct path path;
    if (!name || !name[0])
        return refuse(call->request, PROBLEM_BAD_REQUEST, "a file needs ?path or a filename");
    return e2b_path(call, user_of(call->request), name, &path)
               ?: unpacked_add(&upload->unpacked, path.text, 0);
}

static enum MHD_Result take_part(void *context, enum MHD_ValueKind kind, const char *key,
                                 const char *filename, const char *type, const char *encoding,
                                 const char *data, uint64_t offset, size_t size)
{
    (void)kind, (void)type, (void)encoding;
    struct e2b_upload *upload = context;
    if (!key || strcmp(key, "file") != 0)
        return MHD_YES;
    /* A signature covers only ?path, so that wins. */
    const char *named = request_query(upload->unpacked.call->request, "path");
    if (offset == 0 || upload->unpacked.files.count == 0)
        upload->status = begin_file(upload, named && named[0] ? named : filename);
    upload->status = upload->status ?: unpacked_append(&upload->unpacked, data, size);
    return upload->status == 0 ? MHD_YES : MHD_NO;
}

static int unpack_form(struct e2b_upload *upload, struct request *request)
{
    struct MHD_PostProcessor *parser =
        MHD_create_post_processor(request->connection, PIECE_BYTES, take_part, upload);
    bool is_sound = parser && MHD_post_process(parser, request->body.data, request->body.size);
    is_sound &= parser && MHD_destroy_post_processor(parser);
    TRY(upload->status);
    return is_sound ? 0 : refuse(request, PROBLEM_BAD_REQUEST, "the body is not a whole form");
}

static void inflater_end(z_stream *stream)
{
    inflateEnd(stream);
}

static int unpack_gzip(struct e2b_upload *upload, struct request *request)
{
    CLEANUP(inflater_end) z_stream stream = {.next_in = (Bytef *)request->body.data};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (status == Z_OK) {
        Bytef piece[PIECE_BYTES];
        stream.avail_in = (uInt)MIN(request->body.size - stream.total_in, PIECE_BYTES);
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        status = inflate(&stream, Z_NO_FLUSH);
        TRY(unpacked_append(&upload->unpacked, piece, sizeof piece - stream.avail_out));
    }
    if (status != Z_STREAM_END || stream.total_in != request->body.size)
        return refuse(request, PROBLEM_BAD_REQUEST, "the body is not one whole gzip stream");
    return 0;
}

static int write_files(struct e2b_upload *upload, struct sandbox_call *call)
{
    struct request *request = call->request;
    const char *encoding = request_header(request, "Content-Encoding") ?: "identity";
    bool is_gzip = strcasecmp(encoding, "gzip") == 0;
    bool is_form = strncasecmp(request_header(request, "Content-Type") ?: "", "multipart/",
                               strlen("multipart/")) == 0;
    if (strcasecmp(encoding, "identity") != 0 && (is_form || !is_gzip))
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "only a raw body may be encoded, and only as gzip");
    TRY(request_make_room(request));
    if (is_form)
        return unpack_form(upload, request) ?: unpacked_put(&upload->unpacked);
    TRY(begin_file(upload, request_query(request, "path")));
    if (is_gzip)
        return unpack_gzip(upload, request) ?: unpacked_put(&upload->unpacked);
    struct path path;
    TRY(e2b_path(call, user_of(request), request_query(request, "path"), &path));
    return sandbox_call_blame(call,
                              one_file_write(&call->job, path.text, &request->body,
                                             (struct file_mode){0}, &call->front, &call->result));
}

static int take_upload(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    CLEANUP(upload_free) struct e2b_upload files = {.unpacked.call = &call};
    TRY(sandbox_call_enter(&call) ?: sandbox_call_act_as(&call, user_of(request)));
    TRY(write_files(&files, &call));
    json_auto_t *written = json_array();
    for (size_t i = 0; i < files.unpacked.files.count; i++) {
        const char *path = files.unpacked.files.items[i].path;
        TRY(json_array_append_new(
            written, json_pack("{so ss so}", "name", json_any_string(strrchr(path, '/') + 1),
                               "type", "file", "path", json_any_string(path))));
    }
    return reply_json(request, 200, json_incref(written));
}

const struct route e2b_file_routes[] = {
    {"POST", "/filesystem.Filesystem/Stat", stat_file, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/ListDir", list_folder, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/MakeDir", make_folder, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/Move", move_file, ACCESS_E2B_SANDBOX, 0},
    {"POST", "/filesystem.Filesystem/Remove", remove_file, ACCESS_E2B_SANDBOX, 0},
    {"GET", "/files", download, ACCESS_E2B_FILES, 0},
    {"POST", "/files", take_upload, ACCESS_E2B_FILES, BODY_FITS_DISK},
    {0},
};
