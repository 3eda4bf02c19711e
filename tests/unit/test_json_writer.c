/* Blobs, and JSON that is written from them, against jansson's own. */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/json_writer.h"
#include "mayfly/common/text.h"
#include "mayfly/job/comparison.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static struct places places;
static uint64_t taken, max_taken;

static int take(void *unused __attribute__((unused)), uint64_t bytes)
{
    if (taken + bytes > max_taken)
        return -ENOSPC;
    taken += bytes;
    return 0;
}

static void give_back(void *unused __attribute__((unused)), uint64_t bytes)
{
    taken -= bytes;
}

static const struct blob_room room = {&places, take, give_back, NULL};

static int set_up(void **unused __attribute__((unused)))
{
    strcpy(places.state.text, "/tmp/mayfly-blob-XXXXXX");
    max_taken = 2 * MIB;
    return mkdtemp(places.state.text) ? 0 : -1;
}

static int tear_down(void **unused __attribute__((unused)))
{
    assert_int_equal(taken, 0);
    struct path scratch;
    path_format(&scratch, &(struct error){0}, "%s/" SCRATCH_FOLDER, places.state.text);
    remove(scratch.text);
    return rmdir(places.state.text);
}

static void expect_as_jansson(const struct bytes *data)
{
    CLEANUP(blob_free) struct blob blob = {0};
    CLEANUP(bytes_free) struct bytes got = {0}, wanted = {0};
    assert_int_equal(blob_append(&blob, &room, data->data, data->size), 0);
    json_auto_t *value = json_pack("{so s[o{}]}", "a\n\"", json_text(data->data, data->size), "b",
                                   json_base64(data->data, data->size));
    assert_int_equal(json_append(&wanted, value), 0);

    struct json_writer writer;
    json_writer_start(&writer, sink_to_bytes(&got));
    json_write_open(&writer, NULL, '{');
    assert_int_equal(json_write_text(&writer, "a\n\"", &blob),
                     text_is_utf8(data->data, data->size));
    json_write_open(&writer, "b", '[');
    json_write_base64(&writer, NULL, &blob);
    json_write(&writer, NULL, json_object());
    json_write_close(&writer, ']');
    json_write_close(&writer, '}');
    assert_int_equal(json_writer_finish(&writer), 0);
    assert_int_equal(got.size, wanted.size);
    assert_memory_equal(got.data, wanted.data, got.size);
}

TEST(every_byte_is_spelled_as_jansson_spells_it)
{
    CLEANUP(bytes_free) struct bytes data = {0};
    expect_as_jansson(&data);
    for (int i = 0; i < 256; i++) {
        bytes_append(&data, &(char){(char)i}, 1);
        expect_as_jansson(&data);
    }
}

TEST(it_makes_no_difference_where_a_piece_ends)
{
    static const char *const patterns[] = {"\xf0\x9f\x98\x80\xe2\x82\xac\xc3\xa9\x01z",
                                           "\xf0\x9f\x98\xe2\x82\xed\xa0\x80\xf4\x90\xc3"};
    for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++) {
        for (size_t shift = 0; shift < strlen(patterns[i]); shift++) {
            CLEANUP(bytes_free) struct bytes data = {0};
            bytes_append_text(&data, patterns[i] + (i ? shift : 0));
            bytes_append(&data, "            ", i ? 0 : shift);
            while (data.size < 100000)
                bytes_append_text(&data, patterns[i]);
            expect_as_jansson(&data);
        }
    }
}

TEST(disk_is_counted_before_it_is_written_and_until_the_last_share_goes)
{
    static const char piece[MIB];
    struct blob blob = {0};
    assert_int_equal(blob_append(&blob, &room, piece, MAX_BLOB_IN_MEMORY), 0);
    assert_int_equal(taken, 0);
    assert_int_equal(blob_append(&blob, &room, piece, sizeof piece), 0);
    assert_int_equal(blob_append(&blob, &room, piece, sizeof piece), -ENOSPC);
    CLEANUP(blob_free) struct blob share = blob_share(&blob);
    blob_free(&blob);
    assert_int_equal(taken, 2 * MIB);
    char end[2];
    assert_int_equal(blob_read(&share, MAX_BLOB_IN_MEMORY + MIB - 1, end, sizeof end), 1);
}

TEST(what_is_set_aside_reads_and_compares_the_same)
{
    CLEANUP(blob_free) struct blob aside = {0}, output = {0};
    CLEANUP(bytes_free) struct bytes small = {0}, none = {0}, lines = {0};
    bytes_append_text(&small, "small");
    for (int i = 0; i < 50000; i++) {
        bytes_append_text(&lines, "1 2.50\n");
        const char *line = i == 49998 ? "1 2.6 \n" : "1 2.50  \n";
        blob_append(&output, &room, line, strlen(line));
    }
    assert_int_equal(blob_set_aside(&aside, &room, (struct bytes *[]){&small, &none, &lines}, 3),
                     0);
    assert_non_null(lines.mapping);
    bytes_evict(&lines);
    assert_string_equal(small.data, "small");
    assert_null(none.data);
    assert_int_equal(strlen(lines.data), lines.size);
    const ssize_t differences[] = {[COMPARE_LINES] = 49999,
                                   [COMPARE_EXACT] = 1,
                                   [COMPARE_TOKENS] = 49999,
                                   [COMPARE_FLOAT] = 0};
    for (enum comparison_kind kind = 0; kind <= COMPARE_FLOAT; kind++)
        assert_int_equal(
            comparison_find_difference(&(struct comparison){kind, 0.1}, &output, &lines),
            differences[kind]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(every_byte_is_spelled_as_jansson_spells_it),
        WITH_FIXTURE(it_makes_no_difference_where_a_piece_ends),
        WITH_FIXTURE(disk_is_counted_before_it_is_written_and_until_the_last_share_goes),
        WITH_FIXTURE(what_is_set_aside_reads_and_compares_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
