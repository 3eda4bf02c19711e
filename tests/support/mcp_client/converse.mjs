// Talks to a server through an official client, and prints what it saw as JSON.
// Usage: node converse.mjs FOLDER_OF_NODE_MODULES handshake|stateless COMMAND [ARG...]
import { createRequire } from "node:module";

const [folder, era, command, ...args] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const stateless = era === "stateless";
const modules = stateless ? ["client", "client/stdio"] : ["sdk/client/index.js", "sdk/client/stdio.js"];
const [{ Client }, { StdioClientTransport }] =
  modules.map((name) => require(`@modelcontextprotocol/${name}`));

const client = new Client({ name: "test", version: "1" },
  stateless ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {});
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const patience = { timeout: 170000 };
const call = (name, values, options = patience) => stateless
  ? client.callTool({ name, arguments: values }, options)
  : client.callTool({ name, arguments: values }, undefined, options);

const seen = { server: client.getServerVersion().name };
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
const sandbox = (await call("create_sandbox", {})).content[0].text;
await call("write_file", { sandbox, path: "number", content: "21" });
await call("run_code", { sandbox, code: "n = int(open('number').read())" });

const abort = new AbortController();
const code = "touch began; sleep 1000";
const sleeper = call("run_code", { sandbox, lang: "sh", code }, { signal: abort.signal }).catch(() => "cancelled");
while ((await call("read_file", { sandbox, path: "began" })).isError);
abort.abort();
seen.sleeper = await sleeper;

// The clients check structured content against each tool's schema.
const { pid } = (await call("start_process", { sandbox, command: "read line; echo $line", open_stdin: true }))
  .structuredContent;
const onprogress = ({ message }) => {
  seen.slow ??= { progress: message };
  call("write_process", { sandbox, pid, text: "done\n" }).catch(() => {});
};
const slow = await call("read_process", { sandbox, pid, wait: 50 }, { ...patience, onprogress });
seen.slow.stdout = slow.structuredContent.stdout;

seen.result = await call("run_code", {
  sandbox, code: "open('out/a.gif', 'w').write('GIF89a'); 2 * n",
});
await client.close();
console.log(JSON.stringify(seen));
