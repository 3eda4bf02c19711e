// Leads E2B's clients to a service's Unix socket, through a port of this network namespace.
// It needs E2B_CLIENTS, the folder of node_modules, and MAYFLY_SOCKET.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createRequire } from "node:module";
import net from "node:net";
import { networkInterfaces } from "node:os";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this under tests/support/offline");

const relay = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
  const service = net.connect(process.env.MAYFLY_SOCKET);
  client.pipe(service).pipe(client);
  for (const [one, other] of [[client, service], [service, client]])
    one.on("error", () => other.destroy());
}).listen(0, "127.0.0.1");
await once(relay, "listening");

export const url = `http://127.0.0.1:${relay.address().port}`;
process.env.E2B_API_URL = process.env.E2B_SANDBOX_URL = url;
export const load = createRequire(`${process.env.E2B_CLIENTS}/`);

// An emulated guest needs more than the SDK's 60 s now and then.
export const patient = { timeoutMs: 170_000, requestTimeoutMs: 170_000 };

export async function eventually(check) {
  while (!(await check())) await new Promise((resolve) => setTimeout(resolve, 50));
}

// Runs the scenarios that the command line names.
export async function perform(scenarios) {
  for (const name of process.argv.slice(2)) await scenarios[name]();
  process.exit(0);
}
