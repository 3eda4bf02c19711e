// Scenarios for programs that are built on E2B's SDK.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { load, perform } from "./setup.mjs";

async function cli() {
  const program = `${process.env.E2B_CLIENTS}/node_modules/@e2b/cli/dist/index.js`;
  const e2b = async (words, input) => {
    const running = promisify(execFile)(process.execPath, [program, "sandbox", ...words]);
    running.child.stdin.end(input);
    return (await running).stdout;
  };
  const listed = async () => JSON.parse(await e2b(["list", "--format", "json"])).map((each) => each.sandboxId);
  const [id] = (await e2b(["create", "--detach", "base"])).match(/\b[0-9a-f]{12}\b/);
  assert.deepEqual(await listed(), [id]);
  assert.equal(await e2b(["exec", id, "--", "tr", "a-z", "A-Z"], "piped"), "PIPED");
  await assert.rejects(e2b(["exec", id, "exit 3"]), { code: 3 });
  assert.match(await e2b(["info", id]), /running/);
  await e2b(["kill", id]);
  assert.deepEqual(await listed(), []);
}

async function agents() {
  const { Manifest } = load("@openai/agents/sandbox");
  const { E2BSandboxClient } = load("@openai/agents-extensions/sandbox/e2b");
  const client = new E2BSandboxClient({ metadata: { task: "7" }, env: { WHO: "agent" } });
  const manifest = new Manifest({ entries: { "notes/a.txt": { type: "file", content: "hello\n" } } });
  const session = await client.create({ manifest });
  assert.match(await session.execCommand({ cmd: "cat notes/a.txt; echo $WHO >b" }), /hello/);
  assert.equal(Buffer.from(await session.readFile({ path: "b" })).toString(), "agent\n");
  assert.match(await session.execCommand({ cmd: "tty", tty: true }), /\/dev\/pts/);

  const saved = await session.persistWorkspace();
  const resumed = await client.resume(await client.deserializeSessionState(
    await client.serializeSessionState(session.state)));
  assert.match(await resumed.execCommand({ cmd: "cat b" }), /agent/);
  const other = await client.create();
  await other.hydrateWorkspace(saved);
  assert.match(await other.execCommand({ cmd: "cat notes/a.txt" }), /hello/);
  await Promise.all([resumed.close(), other.close()]);
  assert.deepEqual(await load("e2b").Sandbox.list().nextItems(), []);
}

await perform({ cli, agents });
