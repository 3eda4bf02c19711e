"""A script behaves under the warm runner as it does under `node script.js`.

A fresh Node is slow in the rig, so each script tries several things.
"""
import json
import time
from textwrap import dedent

import pytest

IS_WARM = "require('fs').readFileSync('/proc/self/maps').includes('mayfly-runner')"

# Each has a type for package.json, a script, its exit code, and text that it must print.
SCRIPTS = {
    "what_a_script_sees": ("commonjs", """
        const fs = require("fs"), read = (name) => fs.readFileSync(`/proc/self/${name}`, "latin1");
        console.log(fs.openSync(__filename), fs.readdirSync("/proc/self/fd"), process.umask());
        console.log(process.argv, process.argv0, process.execArgv, process.title, process.env);
        console.log(module, require.main === module, Object.keys(require.cache), process.cwd());
        console.log(Object.getOwnPropertyNames(globalThis), process.eventNames());
        console.log(Object.getOwnPropertyDescriptor(require("module"), "runMain"));
        console.log(["cmdline", "environ", "comm", "limits", "oom_score_adj"].map(read));
        console.log(read("status").match(/^(Uid|Gid|Groups|Sig[BIC]..|CapEff|Threads):.*/gm));
        console.log(require("v8").getHeapStatistics().heap_size_limit, Math.random.toString());
        console.log(JSON.stringify(fs.readFileSync(0, "utf8")), new Error().stack);
        setTimeout(() => console.log("timer"), 1);
        Promise.resolve().then(() => console.log("promise"));
        process.nextTick(() => console.log("tick"));
        process.on("exit", (code) => { console.log("exit", code); process.exitCode = 259; });
        """, 3, "tick\npromise\ntimer\nexit 0\n"),
    "a_module_that_throws": ("module", """
        import { createInterface } from "node:readline";
        for await (const line of createInterface({ input: process.stdin })) console.log(line);
        console.log(import.meta.url, process.argv);
        throw new RangeError("late");
        """, 1, "first\nsecond\nfile:///job/x.js"),
    "workers_and_children": ("commonjs", """
        const { Worker, isMainThread } = require("worker_threads");
        const tell = (who) => console.log(who, Object.keys(require.cache), process.execArgv,
          Math.abs(Date.now() - performance.timeOrigin - performance.now()) < 1000);
        if (!isMainThread) tell("worker");
        else if (process.send) tell("child " + process.env.ADDED);
        else new Worker(__filename).on("exit", () =>
          require("child_process").fork(__filename).on("exit", () => process.kill(process.pid)));
        """, 143, "worker [ '/job/x.js' ] [] true\nchild a=é"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_runner_matches_a_fresh_node(mayfly, tmp_path, name):
    kind, source, code, text = SCRIPTS[name]
    (tmp_path / "x.js").write_text(dedent(source))
    (tmp_path / "package.json").write_text(json.dumps({"type": kind}))
    options = ["--image", "node", "--timeout", "5m", "-e", "ADDED=a=é", "--in", "package.json"]
    warm, fresh = (
        mayfly.run(options, command, ["one", "", b"\xc3\xa9 \xff"], input=b"first\nsecond")
        for command in (["x.js"], ["--in", "x.js", "--", "node", "x.js"]))
    assert warm.stderr.decode() == fresh.stderr.decode()
    assert warm.stdout.decode() == fresh.stdout.decode()
    assert warm.returncode == fresh.returncode == code
    assert text in (warm.stdout + warm.stderr).decode()


def test_each_clone_has_random_numbers_of_its_own_and_knows_the_time(mayfly, tmp_path):
    (tmp_path / "x.js").write_text(f"""
        const crypto = require("crypto");
        console.log(JSON.stringify([{IS_WARM}, performance.timeOrigin + performance.now(),
          Math.random(), require("vm").runInNewContext("Math.random()"), crypto.randomUUID(),
          crypto.randomBytes(8).toString("hex"), String(crypto.generatePrimeSync(64,
          {{ bigint: true }}))]));
        """)
    seen = []
    for _ in range(2):
        started = time.time()
        is_warm, now_ms, *numbers = json.loads(mayfly.output("--timeout", "5m", "x.js"))
        assert is_warm and started - 1 < now_ms / 1000 < time.time() + 1
        seen += numbers
    assert len(set(seen)) == len(seen) == 10


def test_what_node_reads_as_it_starts_takes_effect_in_a_fresh_one(mayfly, tmp_path):
    (tmp_path / "x.js").write_text(f"""console.log({IS_WARM}, process.title,
        require("fs").readdirSync("/dev").filter((name) => name.startsWith(".")))""")
    assert mayfly.output("--timeout", "5m", "-e", "NODE_OPTIONS=--title=mine", "x.js") == \
        "false mine []\n"
