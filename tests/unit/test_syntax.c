#include <string.h>

#include "mayfly/plan/syntax.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"

static struct bytes source(const char *text)
{
    return (struct bytes){.data = (char *)text, .size = strlen(text)};
}

static void expect_module(const char *const *texts, size_t count, bool expected)
{
    for (size_t i = 0; i < count; i++) {
        const struct bytes code = source(texts[i]);
        if (javascript_needs_module(&code) != expected)
            fail_msg("%s", texts[i]);
    }
}

TEST(what_only_a_module_may_hold_is_found)
{
    static const char *const modules[] = {
        "import os from 'os'",
        "#!/usr/bin/env node\nimport {a} from 'a'",
        "const a = 1\nexport default a",
        "f(() => import.meta.url)",
        "console.log(await Promise.resolve(7))",
        "if (a) { try { await f() } finally {} }",
        "for await (const a of b) {}",
        "async function f() { await g() }\nawait f()",
        "const f = async x => await g(x)\nconsole.log(await f())",
        "f(async () => 1, await g())",
        "`${await f()}`",
        "console.log(...await f())",
        "await (async () => {})()",
        "if (a) { const b = await [1][0] }",
        "const quote = /['`]/, half = a / 2; await f()",
    };
    expect_module(modules, ARRAY_LENGTH(modules), true);
}

TEST(a_script_stays_a_script)
{
    static const char *const scripts[] = {
        "",
        "require('fs') // import a from 'a'\n/* export */",
        "'import a'; \"await b\"; `\nimport c ${`await d`}\nexport`; /await e/",
        "import('fs').then(f); a.import = {import: 1, export: 2}; exports.await = 1",
        "(async () => { if (a) { await f() } for await (b of c); })()",
        "class A { async f() { await g() } static async *h(a, b) { await a } }",
        "const f = async (a, b) =>\n  a ? {b} : await g(a)",
        "async function f({a}, b = () => {})\n{\n  g()\n  await a\n}",
        "const o = {async [f()]() { await a }, b: async function () { await c }}",
        "await(a); function await(b) {}",
        "const {async, await} = require('a'); const b = await(c)",
        "class A { await(a) {} }; a.await(b)",
        "var await = require('a'); await(b); for (await of c);",
    };
    expect_module(scripts, ARRAY_LENGTH(scripts), false);
}

TEST(javas_public_and_main_classes_are_found)
{
    static const char *const cases[][3] = {
        {"", "Main", "Main"},
        {"class A {} public final class B { public static void main(String[] a) {} }", "B", "B"},
        {"public class A { Object o = B.class; } class B { static void main(String... a) {} }", "A",
         "B"},
        {"class A { void main() {} } public record B<T>(T t) { void main() {} }", "B", "B"},
        {"package a . b; import c.*; @D(E.class) public enum F { G; void main() {} }", "F",
         "a.b.F"},
        {"public class A { static class B { static void main(String[] a) {} } }", "A", "A$B"},
        {"// public class X\nclass A { String s = \"\"\"\n} public class Y {\"\"\"; char c = '}'; "
         "public class Z {} void main() {} }",
         "A", "A"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const struct bytes code = source(cases[i][0]);
        struct java_classes classes;
        java_find_classes(&code, &classes);
        assert_string_equal(classes.public_class, cases[i][1]);
        assert_string_equal(classes.main_class, cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_only_a_module_may_hold_is_found),
        cmocka_unit_test(a_script_stays_a_script),
        cmocka_unit_test(javas_public_and_main_classes_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
