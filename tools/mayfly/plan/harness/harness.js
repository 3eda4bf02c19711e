// Runs a job's JavaScript source, whose path is the first argument. plan/harness.c appends a call
// of main(), with the settings that plan/harness.h describes.
"use strict";
const { readFileSync, unlinkSync, writeFileSync } = require("fs");

// JSON.stringify would make null of NaN, refuse a BigInt, and lose what a Map or a Set holds.
function encode(value) {
  if (Number.isInteger(value)) return String(BigInt(value));
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  if (value === null || typeof value !== "object") return JSON.stringify(value) ?? "null";
  if (typeof value.toJSON === "function") return encode(value.toJSON());
  if (!(value instanceof Map) && Symbol.iterator in value) return `[${Array.from(value, encode)}]`;
  const members = value instanceof Map ? [...value] : Object.entries(value);
  return `{${members.filter(([, each]) => each !== undefined)
    .map(([key, each]) => `${JSON.stringify(String(key))}:${encode(each)}`)}}`;
}

async function call(found, { function: name, mark }) {
  const [first, method] = name.split(".");
  let owner, callee = found ?? process.mainModule.exports[first];
  if (callee === undefined) throw new ReferenceError(`${first} is not defined`);
  if (method) {
    owner = typeof callee === "function" && !callee[method] ? new callee() : callee;
    callee = owner[method];
  }
  if (typeof callee !== "function") throw new TypeError(`${name} is not a function`);
  const given = require("vm").runInThisContext(`(${readFileSync(`${mark}.args`, "utf8")})`);
  writeFileSync(mark, encode(await callee.apply(owner, given)));
  process.exit(0);
}

// Every event passes here first, so no handler of the source's can hide a failure.
function watch({ role, mark, crash_code: crashCode }) {
  const state = { failed: false, idle: false, ended: false };
  const emit = process.emit;
  process.emit = function (event, ...rest) {
    state.failed ||= event === "uncaughtExceptionMonitor" || event === "unhandledRejection";
    state.idle ||= event === "beforeExit";
    if (event !== "exit") return emit.call(this, event, ...rest);
    // One at a time, since a handler may undo the exit code that came before it.
    for (const handler of [() => {}, ...process.rawListeners("exit")]) {
      handler.apply(this, rest);
      state.failed ||= role === "test" && Boolean(process.exitCode);
    }
    if (state.failed && (role === "test" ? !process.exitCode : process.exitCode === 1))
      process.exitCode = crashCode;
    if (role === "test" && state.ended && state.idle && !state.failed) writeFileSync(mark, "");
    return true;
  };
  return state;
}

function main(settings) {
  unlinkSync(process.argv.splice(1, 1)[0]);
  process.argv[1] = require("path").resolve(process.argv[1]);
  const state = watch(settings), assert = console.assert;
  const checkedAssert = (value, ...message) => {
    state.failed ||= !value;
    assert(value, ...message);
  };
  if (settings.role === "test") console.assert = checkedAssert;
  Object.defineProperty(globalThis, settings.hook, {
    value: settings.role === "function" ? (found) => call(found, settings)
      : (began, seenAssert) => { state.ended = began === true && seenAssert === checkedAssert; },
  });
  require("module").runMain(process.argv[1]);
}
