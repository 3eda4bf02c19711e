#include "mayfly/plan/language_table.h"

#include "vmm/base/cleanup.h"

/* The code may have put aliases or functions in the place of what a test judges with. */
#define SHELL_BEFORE_TEST "\\unalias -a\nunset -f test '[' false exit; mayfly_began=1"
/* A script's exit code stays that of the test's last command. A trap can change that, but not undo
 * the lack of the mark. */
#define SHELL_AFTER_TEST                                                      \
    "mayfly_status=$?; case $mayfly_status$mayfly_began in 01) : >" WORD_MARK \
    ";; esac; exit $mayfly_status"

#define PYTHON_BEFORE_TEST "{mark} = None"
#define PYTHON_AFTER_TEST "del {mark}"
#define JAVASCRIPT_BEFORE_TEST ";var __mayfly_began__ = true;"
#define JAVASCRIPT_AFTER_TEST ";" WORD_MARK "(__mayfly_began__, console.assert);"

/* Only in a VM does a JVM find the job's limit by itself. */
#define JAVA_MEMORY "-XX:MaxRAM=$" MEMORY_VARIABLE
#define JAVA_RUN \
    "exec java -XX:+UseSerialGC " JAVA_MEMORY " -XX:MaxRAMPercentage=75 -XX:-UsePerfData "

/* javac needs the file to have its public class's name, so it gets a copy if it has another. */
static const char java_compile[] =
    "file=$0 classes=$1 name=$2.java; shift 2; mkdir \"$classes\" || exit; "
    "[ \"${file##*/}\" = \"$name\" ] || "
    "{ cp \"$file\" \"$classes/$name\"; file=$classes/$name; }; "
    "exec javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -J-XX:-UsePerfData "
    "-J" JAVA_MEMORY " -encoding UTF-8 "
    "-d \"$classes\" \"$file\" \"$@\"";
static const char java_run[] = JAVA_RUN "-Xss256m -cp \"$0:${CLASSPATH:-.}\" \"$@\"";
static const char java_run_in_fusion[] = JAVA_RUN "-ea -cp \"$0:.:*\" \"$@\"";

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
    .after_test = JAVASCRIPT_AFTER_TEST,
    .harness = HARNESS_JAVASCRIPT,
};

/* SandboxFusion does not optimize, and so Rust checks for overflow there. The flags for C++ are
 * also those of a precompiled header: see rootfs/gcc.recipe. */
static const struct language cpp_in_fusion = {
    .name = "cpp",
    .extensions = {"cpp"},
    .image = "gcc",
    .compile = {"g++", "-std=c++17", "-o", WORD_PROGRAM, WORD_SOURCE, WORD_COMPILE_ARGS,
                "-lpthread"},
    .run = {WORD_PROGRAM},
};

static const struct language rust_in_fusion = {
    .name = "rust",
    .extensions = {"rs"},
    .image = "rust",
    .compile = {"rustc", WORD_SOURCE, "-Cstrip=debuginfo", "--crate-name=main", "-o", WORD_PROGRAM,
                WORD_COMPILE_ARGS},
    .run = {WORD_PROGRAM},
};

static const struct language java_in_fusion = {
    .name = "java",
    .extensions = {"java"},
    .image = "java",
    .program = "javac",
    .compile = {"sh", "-c", java_compile, WORD_SOURCE, WORD_PROGRAM, WORD_PUBLIC_CLASS, "-cp",
                ".:*", WORD_COMPILE_ARGS},
    .run = {"sh", "-c", java_run_in_fusion, WORD_PROGRAM, WORD_MAIN_CLASS},
    .names_classes = true,
    .needs_memory_variable = true,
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
        .after_test = PYTHON_AFTER_TEST,
        .harness = HARNESS_PYTHON,
    },
    {
        .name = "sh",
        .aliases = {"shell", "dash", "ash"},
        .extensions = {"sh"},
        .image = "python",
        .run = {"sh", WORD_SOURCE},
        .crash_code = 2,
        .before_test = SHELL_BEFORE_TEST,
        .after_test = SHELL_AFTER_TEST,
        .unix_lines = true,
    },
    {
        .name = "bash",
        .extensions = {"bash", "sh"},
        .image = "python",
        .run = {"bash", WORD_SOURCE},
        .crash_code = 2,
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
        .after_test = JAVASCRIPT_AFTER_TEST,
        .harness = HARNESS_JAVASCRIPT,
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
        .in_fusion = &cpp_in_fusion,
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
        .needs_memory_variable = true,
        .in_fusion = &java_in_fusion,
        .crash_signs = {"\nException in thread \""},
    },
    {
        .name = "go",
        .aliases = {"golang"},
        .extensions = {"go"},
        .image = "go",
        .compile = {"go", "build", "-o", WORD_PROGRAM, WORD_COMPILE_ARGS, WORD_SOURCE},
        .run = {WORD_PROGRAM},
        .needs_plain_name = true,
        .crash_signs = {"\npanic: ", "\nfatal error: "},
    },
    {
        .name = "rust",
        .aliases = {"rs", "rustc"},
        .extensions = {"rs"},
        .image = "rust",
        .compile = {"sh", "-c", rust_compile, WORD_SOURCE, "-Copt-level=2", "-Cstrip=debuginfo",
                    "--crate-name=main", "-o", WORD_PROGRAM, WORD_COMPILE_ARGS},
        .program = "rustc",
        .in_fusion = &rust_in_fusion,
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
        .after_test = PYTHON_AFTER_TEST,
        .harness = HARNESS_PYTEST,
    },
};

const size_t built_in_language_count = ARRAY_LENGTH(built_in_languages);
