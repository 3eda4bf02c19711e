// The warm Node runner. Node loads this file before its script, as NODE_OPTIONS tells it to, and
// waits here until the job comes. The job's script then starts in the usual way.
"use strict";
const Module = require("module");

const LIBRARY = "/proc/self/fd/63"; // RUNNER_LIBRARY in handover.h
// Not `assert`, which opens stderr as it loads.
const COMMON_MODULES = ["child_process", "fs/promises", "net", "os", "perf_hooks",
  "readline", "stream", "tty", "util", "vm"];

// V8 compiles a function at its first call. The standard streams stay as they are, because Node
// makes a pipe non-blocking when it is first used.
function warmUp() {
  COMMON_MODULES.forEach((name) => require(name));
  const sink = { write() {} };
  const quiet = new console.Console({ stdout: sink, ignoreErrors: false, colorMode: false });
  quiet.log("%s", "", 0, [{ key: "" }]);
}

// The wall clock has jumped since Node started, and the monotonic one has not.
function moveTimeOrigin() {
  const origin = Date.now() - performance.now();
  let owner = performance;
  while (!Object.hasOwn(owner, "timeOrigin")) owner = Object.getPrototypeOf(owner);
  const { get } = Object.getOwnPropertyDescriptor(owner, "timeOrigin");
  Object.defineProperty(owner, "timeOrigin", get ? { get: () => origin } : { value: origin });
}

// Node may have read the script's name already. A bound function adds no frame to a stack trace.
function redirectMain(script) {
  const usual = Object.getOwnPropertyDescriptor(Module, "runMain");
  Object.defineProperty(Module, "runMain", {
    get: () => Object.defineProperty(Module, "runMain", usual).runMain.bind(Module, script),
  });
}

delete require.cache[__filename];
// Each worker thread loads this file again.
if (require("worker_threads").isMainThread) {
  // Had it started there, Node would remember that the working folder has no package.json.
  process.chdir(process.argv[2]);
  const addon = { exports: {} };
  process.dlopen(addon, LIBRARY);
  warmUp();
  moveTimeOrigin();
  const [script, ...rest] = addon.exports().split("\0").slice(1, -1);
  process.argv = [process.execPath, require("path").resolve(script)].concat(rest);
  redirectMain(process.argv[1]);
}
moveTimeOrigin();
