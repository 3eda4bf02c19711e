// For each line of input, prints the seconds that E2B's SDK takes for a sandbox and one command.
import { createInterface } from "node:readline";
import { load, patient } from "../../tests/support/e2b_client/setup.mjs";

const { Sandbox } = load("e2b");
for await (const _ of createInterface({ input: process.stdin })) {
  const start = performance.now();
  const box = await Sandbox.create("python", patient);
  await box.commands.run("true", patient);
  const seconds = (performance.now() - start) / 1000;
  await box.kill();
  console.log(seconds);
}
process.exit(0);
