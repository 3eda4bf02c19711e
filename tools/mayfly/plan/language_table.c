#include "mayfly/plan/language_table.h"

#include "vmm/base/cleanup.h"

/* A script's exit code stays that of the test's last command. */
#define SHELL_BEFORE_TEST "mayfly_mark=" WORD_MARK
#define SHELL_AFTER_TEST "mayfly_status=$?; : >\"$mayfly_mark\"; exit $mayfly_status"

#define PYTHON_BEFORE_TEST "__mayfly_mark__ = '" WORD_MARK "'"
#define JAVASCRIPT_BEFORE_TEST ";var __mayfly_mark__ = '" WORD_MARK "';"

/* javac needs the file to have its public class's name, so it gets a copy if it has another. */
static const char java_compile[] =
    "file=$0 classes=$1 name=$2.java; shift 2; mkdir \"$classes\" || exit; "
    "[ \"${file##*/}\" = \"$name\" ] || "
    "{ cp \"$file\" \"$classes/$name\"; file=$classes/$name; }; "
    "exec javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -J-XX:-UsePerfData -encoding UTF-8 "
    "-d \"$classes\" \"$file\" \"$@\"";
static const char java_run[] =
    "exec java -XX:+UseSerialGC -XX:MaxRAMPercentage=75 -XX:-UsePerfData -Xss256m "
    "-cp \"$0:${CLASSPATH:-.}\" \"$@\"";

/* rustc refuses a second edition, so the job's own must take the place of ours. */
static const char rust_compile[] =
    "case \" $* \" in *' --edition'*) ;; *) set -- --edition=2021 \"$@\" ;; esac; "
    "exec rustc \"$0\" \"$@\"";

static const struct language javascript_module = {
    .name = "javascript",
    .extensions = {"mjs"},
    .image = "node",
    .run = {"node", WORD_SOURCE},
    .before_test = JAVASCRIPT_BEFORE_TEST,
    .after_test = ";import __mayfly_fs__ from 'fs'; import __mayfly_process__ from 'process'; "
                  "__mayfly_process__.once('beforeExit', "
                  "() => __mayfly_fs__.writeFileSync(__mayfly_mark__, ''));",
};

/* `-x` keeps gcc from guessing by the extension, which may be anything. */
const struct language built_in_languages[] = {
    {
        .name = "python",
        .aliases = {"python3", "py", "py3"},
        .extensions = {"py", "pyw"},
        .image = "python",
        .run = {"python3", WORD_SOURCE},
        .before_test = PYTHON_BEFORE_TEST,
        .after_test = "__import__('os').close(__import__('os').open(__mayfly_mark__, 0o100))",
    },
    {
        .name = "sh",
        .aliases = {"shell", "dash", "ash"},
        .extensions = {"sh"},
        .image = "python",
        .run = {"sh", WORD_SOURCE},
        .before_test = SHELL_BEFORE_TEST,
        .after_test = SHELL_AFTER_TEST,
        .unix_lines = true,
    },
    {
        .name = "bash",
        .extensions = {"bash", "sh"},
        .image = "python",
        .run = {"bash", WORD_SOURCE},
        .before_test = SHELL_BEFORE_TEST,
        .after_test = SHELL_AFTER_TEST,
        .unix_lines = true,
    },
    {
        .name = "javascript",
        .aliases = {"js", "node", "nodejs", "node.js"},
        .extensions = {"js", "mjs", "cjs"},
        .image = "node",
        .run = {"node", WORD_SOURCE},
        .as_module = &javascript_module,
        .before_test = JAVASCRIPT_BEFORE_TEST,
        /* A test may go on in callbacks. This event follows the last, and never process.exit(). */
        .after_test = ";require('process').once('beforeExit', "
                      "() => require('fs').writeFileSync(__mayfly_mark__, ''));",
    },
    {
        .name = "c",
        .aliases = {"gcc", "c17"},
        .extensions = {"c"},
        .image = "gcc",
        .compile = {"gcc", "-O2", "-std=gnu17", "-o", WORD_PROGRAM, "-x", "c", WORD_SOURCE, "-x",
                    "none", WORD_COMPILE_ARGS, "-lm"},
        .run = {WORD_PROGRAM},
    },
    {
        /* The image's precompiled bits/stdc++.h is made with these flags: see rootfs/gcc. */
        .name = "cpp",
        .aliases = {"c++", "cxx", "cc", "g++", "c++20"},
        .extensions = {"cpp", "cc", "cxx", "c++"},
        .image = "gcc",
        .compile = {"g++", "-O2", "-std=c++20", "-o", WORD_PROGRAM, "-x", "c++", WORD_SOURCE, "-x",
                    "none", WORD_COMPILE_ARGS, "-lm"},
        .run = {WORD_PROGRAM},
    },
    {
        .name = "java",
        .extensions = {"java"},
        .image = "java",
        .program = "javac",
        .compile = {"sh", "-c", java_compile, WORD_SOURCE, WORD_PROGRAM, WORD_PUBLIC_CLASS,
                    WORD_COMPILE_ARGS},
        .run = {"sh", "-c", java_run, WORD_PROGRAM, WORD_MAIN_CLASS},
        .names_classes = true,
    },
    {
        .name = "go",
        .aliases = {"golang"},
        .extensions = {"go"},
        .image = "go",
        .compile = {"go", "build", "-o", WORD_PROGRAM, WORD_COMPILE_ARGS, WORD_SOURCE},
        .run = {WORD_PROGRAM},
        .needs_plain_name = true,
    },
    {
        .name = "rust",
        .aliases = {"rs", "rustc"},
        .extensions = {"rs"},
        .image = "rust",
        .compile = {"sh", "-c", rust_compile, WORD_SOURCE, "-Copt-level=2", "-Cstrip=debuginfo",
                    "--crate-name=main", "-o", WORD_PROGRAM, WORD_COMPILE_ARGS},
        .program = "rustc",
        .run = {WORD_PROGRAM},
    },
    {
        /* It comes after python, which so keeps its extension. */
        .name = "pytest",
        .aliases = {"py.test"},
        .extensions = {"py"},
        .image = "python",
        .program = "pytest",
        .run = {"python3", "-m", "pytest", WORD_SOURCE},
        .needs_plain_name = true,
        .stem = "test_main",
        .before_test = PYTHON_BEFORE_TEST,
        /* The tests run after the file has been read, and os._exit() skips this. */
        .after_test = "__import__('atexit').register(lambda os=__import__('os'): "
                      "os.close(os.open(__mayfly_mark__, 0o100)))",
    },
};

const size_t built_in_language_count = ARRAY_LENGTH(built_in_languages);
