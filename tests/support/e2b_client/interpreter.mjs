// Scenarios for @e2b/code-interpreter.
import assert from "node:assert/strict";
import { load, patient, perform } from "./setup.mjs";

const box = await load("@e2b/code-interpreter").Sandbox.create({ ...patient, timeoutMs: 600_000 });
const run = (code, options) => box.runCode(code, { ...patient, ...options });

async function cells() {
  const first = await run("import asyncio\nawait asyncio.sleep(0)\nx = 6\nprint('é' * 3)\nx * 7");
  assert.deepEqual([first.text, first.logs.stdout.join(""), first.executionCount], ["42", "ééé\n", 1]);
  const { error } = await run("x / 0");
  assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
  assert.match(error.traceback, /x \/ 0/);
  assert.equal((await run("!echo $PWD")).logs.stdout.join("").trim(), "/home/user");
}

async function richResults() {
  const plot = await run("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()");
  assert.deepEqual(plot.results.map((each) => atob(each.png).slice(1, 4)), ["PNG"]);
  const table = await run("import pandas\ndisplay('first')\npandas.DataFrame({'a': [1]})");
  assert.deepEqual(table.results.map((each) => each.isMainResult), [false, true]);
  assert.match(table.results[1].html, /<table/);
  const read = "import os; os.environ.get('ONCE')";
  assert.deepEqual([(await run(read, { envs: { ONCE: "1" } })).text, (await run(read)).text], ["'1'", undefined]);
  assert.equal((await run("%%bash\necho $((6 * 7))")).logs.stdout.join(""), "42\n");
}

async function contexts() {
  await run("y = 1");
  const context = await box.createCodeContext({ cwd: "/tmp" });
  assert.equal((await run("y", { context })).error.name, "NameError");
  assert.equal((await run("import os; y = 2; os.getcwd()", { context })).text, "'/tmp'");
  assert.ok((await box.listCodeContexts()).some((each) => each.id === context.id));
  await box.restartCodeContext(context);
  assert.equal((await run("y", { context })).error.name, "NameError");
  await box.removeCodeContext(context);
  assert.ok(!(await box.listCodeContexts()).some((each) => each.id === context.id));
  await assert.rejects(run("1", { language: "r" }), /only python/);

  await assert.rejects(run("import time; time.sleep(1000)", { timeoutMs: 1000 }), { name: "TimeoutError" });
  assert.equal((await run("y")).text, "1");
}

await perform({ cells, richResults, contexts });
