#include <string.h>

#include "mayfly/job/job_json.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

struct parsed {
    struct job defaults;
    struct job job;
    struct job_label label;
    struct error error;
};

static void parsed_free(struct parsed *parsed)
{
    job_free(&parsed->job);
    job_label_free(&parsed->label);
}

#define PARSED CLEANUP(parsed_free) struct parsed

/* ' stands for ", to keep the tests readable. */
static int parse(struct parsed *parsed, const char *text)
{
    AUTO_FREE char *json = strdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return job_from_json(&parsed->job, &parsed->label, json, strlen(json), &parsed->defaults,
                         &parsed->error);
}

static const char *meta_of(const struct job_label *label)
{
    static char text[256];
    text[blob_read(&label->meta, 0, text, sizeof text - 1)] = '\0';
    return text;
}

TEST(a_label_keeps_its_text)
{
    PARSED parsed = {0};
    assert_int_equal(parse(&parsed, "{'id': 18446744073709551615 , 'command': 'true', 'meta':\n"
                                    "{'seed':18446744073709551615,\n'x':1.10,'é':'}'} }"),
                     0);
    assert_string_equal(parsed.label.id, "18446744073709551615");
    assert_string_equal(meta_of(&parsed.label),
                        "{\"seed\":18446744073709551615, \"x\":1.10,\"é\":\"}\"}");
    assert_string_equal(parsed.job.command.items[2], "true");
}

TEST(only_a_well_formed_huge_number_is_kept_in_a_label)
{
    PARSED good = {0};
    assert_int_equal(parse(&good, "{'command':'true','meta':[-1.5e999,NaN]}"), 0);
    assert_string_equal(meta_of(&good.label), "[-1.5e999,null]");
    static const char *const malformed[] = {".1e999", "+1e999",   "01e999",
                                            "1.e999", "0x1p9999", "inf"};
    for (size_t i = 0; i < ARRAY_LENGTH(malformed); i++) {
        PARSED bad = {0};
        char text[64];
        snprintf(text, sizeof text, "{'command':'true','meta':[%s]}", malformed[i]);
        assert_true(parse(&bad, text) < 0);
        assert_string_equal(meta_of(&bad.label), "");
    }
}

TEST(keys_and_values_are_read_as_meant)
{
    PARSED parsed = {.defaults.limits = {.pids = 7, .disk_bytes = GIB}};
    assert_int_equal(parse(&parsed,
                           "{'LANG':'sh','Code':'a\\u0000b','cpuTime':'1.5','timeout':0.25,"
                           "'memory':268435456,'cpus':2.0,'pids':null,'read_only':'TRUE',"
                           "'env':{'N':3},'files_base64':{'d/f':'AP8K'},'meta':7}"),
                     0);
    const struct job *job = &parsed.job;
    assert_memory_equal(job->code.data, "a\0b", 4);
    assert_int_equal(job->limits.cpu_time_ns, 1500 * NS_PER_MS);
    assert_int_equal(job->limits.timeout_ns, 250 * NS_PER_MS);
    assert_int_equal(job->limits.memory_bytes, 256 * MIB);
    assert_int_equal(job->limits.cpus, 2);
    assert_int_equal(job->limits.pids, 7);
    assert_true(job->limits.read_only);
    assert_string_equal(job->env.items[0], "N=3");
    assert_string_equal(job->inputs.items[0].path, "/job/d/f");
    assert_null(job->inputs.items[0].host_path);
    assert_int_equal(job->inputs.items[0].content.size, 3);
    assert_memory_equal(job->inputs.items[0].content.data, "\0\xff\n", 3);
    assert_string_equal(meta_of(&parsed.label), "7");
}

TEST(each_mistake_is_named)
{
    static const char *const mistakes[][2] = {
        {"{'timout': 1}", "nearest is \"timeout\""},
        {"{'language': 'c'}", "nearest is \"lang\""},
        {"{'in': '/etc'}", "unknown key"},
        {"{'code': ''}", "needs \"lang\""},
        {"{}", "needs \"lang\" with \"code\""},
        {"{'lang': 'c', 'code': '', 'command': ['x']}", "not both"},
        {"{'timeout': 1, 'Timeout': 2}", "twice"},
        {"{'memory': 256}", "did you mean 256M"},
        {"{'args': ['a\\u0000']}", "NUL"},
        {"{'command\\u0000x': 'true'}", "NUL"},
        {"{'args': [12345678901234567890]}", "as a string"},
        {"{'files_base64': {'a': '!'}}", "not base64"},
        {"{'cases': [{'stdin': ''}]}", "case 1: it needs"},
        {"{'cases': []}", "1 to"},
        {"{'compare': 'loose'}", "\"tokens\""},
        {"{'command': 'x',}", "byte 17"},
        {"{'command': 'x'} {}", "nothing more"},
        {"{'command': 'x'", "it ends"},
        {"[1]", "an object"},
        {"", "it ends"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(mistakes); i++) {
        PARSED parsed = {0};
        if (parse(&parsed, mistakes[i][0]) == 0 || !strstr(parsed.error.text, mistakes[i][1]))
            fail_msg("%s gave: %s", mistakes[i][0], parsed.error.text);
    }
}

TEST(an_invalid_job_keeps_a_label_that_comes_after_the_mistake)
{
    PARSED parsed = {0};
    assert_int_equal(parse(&parsed, "{'oops': 1, 'id': 'a', 'meta': [1]}"), -EINVAL);
    assert_string_equal(parsed.label.id, "a");
    assert_string_equal(meta_of(&parsed.label), "[1]");
}

TEST(absurd_nesting_is_refused)
{
    for (size_t depth = 5000; depth <= 5000000; depth *= 1000) {
        PARSED parsed = {0};
        CLEANUP(bytes_free) struct bytes text = {0};
        bytes_append_text(&text, "{'command': 'x', 'meta': ");
        for (size_t i = 0; i < 2 * depth; i++)
            bytes_append_text(&text, i < depth ? "[" : "]");
        bytes_append_text(&text, "}");
        assert_int_equal(parse(&parsed, text.data), -EINVAL);
    }
}

TEST(outputs_are_compared_by_each_rule)
{
    static const struct {
        enum comparison_kind kind;
        const char *output, *expected;
        size_t line;
    } pairs[] = {
        {COMPARE_LINES, "a \r\nb\n\n", "a\nb", 0},
        {COMPARE_LINES, " a", "a", 1},
        {COMPARE_LINES, "a\n\nb", "a\nb", 2},
        {COMPARE_LINES, "a\n", "a\nb", 2},
        {COMPARE_LINES, "", "\n", 0},
        {COMPARE_EXACT, "a", "a\n", 1},
        {COMPARE_EXACT, "a\n\n", "a\n", 2},
        {COMPARE_EXACT, "a\nb", "a\nb", 0},
        {COMPARE_TOKENS, " 1\n2 ", "1 2", 0},
        {COMPARE_TOKENS, "1\n2.0", "1 2", 2},
        {COMPARE_TOKENS, "1 2 3", "1 2", 1},
        {COMPARE_FLOAT, "x 1000000.5 1e-7", "x 1e6 0", 0},
        {COMPARE_FLOAT, "1.00001", "1", 1},
        {COMPARE_FLOAT, "nan", "1", 1},
        {COMPARE_FLOAT, "0x1", "1", 1},
        {COMPARE_FLOAT, "", "0", 1},
        {COMPARE_FLOAT, "5", "1e999", 1},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
        CLEANUP(blob_free) struct blob output = {0};
        CLEANUP(bytes_free) struct bytes expected = {0};
        blob_append(&output, NULL, pairs[i].output, strlen(pairs[i].output));
        bytes_append_text(&expected, pairs[i].expected);
        struct comparison comparison = {pairs[i].kind, 1e-6};
        size_t line = (size_t)comparison_find_difference(&comparison, &output, &expected);
        if (line != pairs[i].line)
            fail_msg("pair %zu differs at line %zu", i, line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_keeps_its_text),
        cmocka_unit_test(only_a_well_formed_huge_number_is_kept_in_a_label),
        cmocka_unit_test(keys_and_values_are_read_as_meant),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(an_invalid_job_keeps_a_label_that_comes_after_the_mistake),
        cmocka_unit_test(absurd_nesting_is_refused),
        cmocka_unit_test(outputs_are_compared_by_each_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
