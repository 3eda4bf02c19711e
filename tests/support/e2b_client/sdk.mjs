// Scenarios for the package e2b.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { eventually, load, patient, perform, url } from "./setup.mjs";

const { Sandbox, Template } = load("e2b");
const create = (options) => Sandbox.create({ ...patient, timeoutMs: 600_000, ...options });
const sh = async (box, line, options) => (await box.commands.run(line, { ...patient, ...options })).stdout;
const ids = async (query) => (await Sandbox.list({ query }).nextItems()).map((each) => each.sandboxId);

let shared;
const box = async () => (shared ??= await create({ envs: { WHO: "é all" } }));

async function commands() {
  const { commands, sandboxId } = await box();
  const seen = [];
  const done = await commands.run("echo $WHO $ONE $PWD $(whoami) $USER; echo no >&2", {
    ...patient, envs: { ONE: "1" }, onStdout: (piece) => seen.push(piece) });
  assert.deepEqual([done.stdout, done.stderr, done.exitCode], ["é all 1 /home/user user user\n", "no\n", 0]);
  assert.equal(seen.join(""), done.stdout);
  assert.equal(await sh(shared, "pwd; id -u", { cwd: "/tmp", user: "root" }), "/tmp\n0\n");
  await assert.rejects(commands.run("echo why >&2; exit 3"), { exitCode: 3, stderr: "why\n" });
  await assert.rejects(commands.run("true", { cwd: "/absent" }), /absent/);

  const cat = await commands.run("cat", { ...patient, background: true, stdin: true });
  await cat.disconnect();
  const again = await Sandbox.connect(sandboxId);
  assert.deepEqual((await again.commands.list()).map((each) => [each.pid, each.args.at(-1)]),
                   [[cat.pid, "cat"]]);
  const found = await again.commands.connect(cat.pid, patient);
  await again.commands.sendStdin(cat.pid, "typed");
  await again.commands.closeStdin(cat.pid);
  assert.equal((await found.wait()).stdout, "typed");

  const sleeper = await commands.run("sleep 1000", { ...patient, background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: -1 });
  assert.equal(await commands.kill(sleeper.pid), false);
}

async function limits() {
  const { commands } = await box();
  assert.equal((await commands.run("head -c 5000000 /dev/zero | tr '\\0' x")).stdout.length, 5e6);
  await assert.rejects(commands.run("sleep 1000", { timeoutMs: 500 }), { name: "TimeoutError" });
  await eventually(async () => (await commands.list()).length === 0);
  await assert.rejects(commands.run("true", { user: "nobody-here" }), /nobody-here/);
  const all = await Promise.all([...Array(30).keys()].map((n) => sh(shared, `echo ${n}`)));
  assert.deepEqual(all.map(Number), [...Array(30).keys()]);
}

async function terminal() {
  const { pty } = await box();
  let screen = "";
  const shell = await pty.create({
    ...patient, cols: 80, rows: 24, onData: (data) => void (screen += Buffer.from(data)) });
  await pty.resize(shell.pid, { cols: 100, rows: 30 });
  await pty.sendInput(shell.pid, Buffer.from("stty size; exit 4\n"));
  await assert.rejects(shell.wait(), { exitCode: 4 });
  assert.match(screen, /30 100\r\n/);
}

async function files() {
  const { files } = await box();
  const bytes = randomBytes(300_000);
  assert.equal((await files.write("a b/é.txt", "text")).path, "/home/user/a b/é.txt");
  await files.write([{ path: "~/d/one", data: new Blob([bytes]) }, { path: "d/e/empty", data: "" }]);
  await files.write("d/zipped", "small ".repeat(1000), { gzip: true });
  assert.equal(await files.read("a b/é.txt"), "text");
  assert.deepEqual(Buffer.from(await files.read("d/one", { format: "bytes" })), bytes);
  assert.equal(await files.read("d/zipped"), "small ".repeat(1000));
  assert.deepEqual((await files.list("d", { depth: 2 })).map((each) => [each.name, each.type]),
                   [["e", "dir"], ["empty", "file"], ["one", "file"], ["zipped", "file"]]);
  const info = await files.getInfo("d/one");
  assert.deepEqual([info.size, info.owner, info.mode], [bytes.length, "user", 0o644]);
  assert.deepEqual([await files.makeDir("m/n"), await files.makeDir("m/n")], [true, false]);
  assert.equal((await files.rename("d", "m/n/d")).path, "/home/user/m/n/d");

  const changes = [];
  const watch = await files.watchDir("m", (each) => changes.push(`${each.type} ${each.name}`),
                                     { ...patient, recursive: true });
  await files.remove("m/n/d/one");
  await eventually(() => changes.includes("remove n/d/one"));
  await watch.stop();
  await files.remove("m");
  assert.equal(await files.exists("m"), false);
  await assert.rejects(files.read("m"), { name: "FileNotFoundError" });
  await assert.rejects(files.write("/etc/mine", "x", { user: "user" }), /Permission denied/);
  await files.write("/etc/mine", "x", { user: "root" });
}

async function signedUrls() {
  await (await box()).files.write("signed", "content");
  const address = await shared.downloadUrl("signed", { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(address)).text(), "content");
  assert.equal((await fetch(address.replace("path=signed", "path=other"))).status, 401);
  assert.equal((await fetch(address, { method: "POST", body: "x" })).status, 401);
  assert.equal((await fetch(await shared.downloadUrl("signed", { useSignatureExpiration: -9 }))).status, 401);
  const body = new FormData();
  body.append("file", new Blob(["sent"]), "ignored");
  assert.equal((await fetch(await shared.uploadUrl("up"), { method: "POST", body })).status, 200);
  assert.equal(await shared.files.read("up"), "sent");
}

async function ports() {
  await (await box()).files.write("site/v1/jobs", "the guest's");
  await shared.commands.run("python3 -m http.server -d site 8000", { background: true, timeoutMs: 0 });
  const get = async (headers) => {
    const request = http.get(`${url}/v1/jobs`, { headers: { host: shared.getHost(8000), ...headers } });
    const [reply] = await once(request, "response");
    return `${reply.statusCode} ${await text(reply)}`;
  };
  const token = { "e2b-traffic-access-token": shared.trafficAccessToken };
  await eventually(async () => (await get(token)) === "200 the guest's");
  assert.match(await get({ "x-api-key": process.env.E2B_API_KEY }), /^401/);
}

async function lifecycle() {
  const metadata = { "a key": "x=1&y=%20 é" };
  const [first, second] = [await create({ metadata }), await create()];
  assert.deepEqual(await ids({ metadata }), [first.sandboxId]);
  const pages = Sandbox.list({ limit: 1 }), paged = [];
  while (pages.hasNext) paged.push(...(await pages.nextItems()).map((each) => each.sandboxId));
  assert.deepEqual(paged, await ids());
  await first.setTimeout(3_600_000);
  const info = await first.getInfo();
  assert.deepEqual([info.state, info.templateId, info.metadata], ["running", "base", metadata]);
  assert.ok(info.endAt - info.startedAt > 3_590_000);

  await second.setTimeout(1000);
  await eventually(async () => !(await second.isRunning()));
  await first.kill();
  assert.equal(await Sandbox.kill(first.sandboxId), false);
  await assert.rejects(Sandbox.connect(first.sandboxId), { name: "SandboxNotFoundError" });
}

async function refusals() {
  await assert.rejects(Sandbox.create("absent"), /no template 'absent'/);
  await assert.rejects(create({ apiKey: `e2b_${"0".repeat(40)}` }), { name: "AuthenticationError" });
  await assert.rejects(create({ network: { denyOut: ["8.8.8.8"] } }), /denyOut/);
  await assert.rejects(create({ network: { allowOut: ["a.test"] } }), /a\.test/);
  await assert.rejects(create({ volumeMounts: { "/data": "mine" } }), /volumeMounts/);
  await assert.rejects((await box()).getMetrics(), /does not offer metrics/);
  await assert.rejects(Template.build(Template().fromBaseImage(), "mine"), /template builds/);
  await assert.rejects(shared.pause(), /microvm/);
}

async function sudo() {
  assert.equal(await sh(await box(), "sudo id -u"), "0\n");
}

// With a small image, since a rig must copy it for each pause.
async function pauseForkSnapshot() {
  const first = await Sandbox.create("python", { ...patient, timeoutMs: 600_000 });
  const { sandboxId } = first;
  const cat = await first.commands.run("cat", { background: true, stdin: true, timeoutMs: 0 });
  await cat.disconnect();
  await first.files.write("kept", "file");
  assert.deepEqual([await first.pause(patient), await first.pause()], [true, false]);
  assert.deepEqual(await ids({ state: ["paused"] }), [sandboxId]);
  assert.equal(await first.isRunning(), false);
  const resumed = await Sandbox.connect(sandboxId, patient);
  assert.deepEqual((await resumed.commands.list()).map((each) => each.pid), [cat.pid]);

  const [fork] = await resumed.fork(patient);
  assert.equal(await fork.files.read("kept"), "file");
  await fork.kill();
  const { snapshotId } = await resumed.createSnapshot(patient);
  assert.deepEqual((await Sandbox.listSnapshots().nextItems()).map((each) => each.snapshotId), [snapshotId]);
  const copy = await Sandbox.create(snapshotId, patient);
  assert.equal(await sh(copy, "cat kept"), "file");
  await copy.kill();
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
}

await perform({ commands, limits, terminal, files, signedUrls, ports, lifecycle, refusals, sudo, pauseForkSnapshot });
