// usage: node scenarios.cjs NAME, with a service's URL and tokens as JSON in $SERVICE.
// Uses the console in Chromium, as a person would. With $SCREENSHOTS, it leaves pictures there.
const assert = require("node:assert/strict");
const { chromium } = require("playwright-core");

const { url, tokens } = JSON.parse(process.env.SERVICE);
const MARKUP = "<img src=x onerror=alert(1)>\x1b[31m";
const SHOWN_MARKUP = "<img src=x onerror=alert(1)>⟨U+001B⟩[31m";
const RISKY = {
  id: "clean-up", lang: "python", meta: { task: "Free some disk space", agent_turn: 14 },
  code: 'import shutil\n\n# café \u202e\nfor name in ("cache", "builds"):\n    shutil.rmtree(name, True)\n',
};

async function api(who, method, path, body) {
  const reply = await fetch(url + path,
    { method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${tokens[who]}` } });
  assert(reply.ok, `${method} ${path}: ${reply.status}`);
  return reply.status === 204 ? null : reply.json();
}

const submit = async (job) => (await api("agent", "POST", "/v1/jobs", job)).job_id;
const resultOf = async (id) => (await api("agent", "GET", `/v1/jobs/${id}?wait=true`)).result;
const see = (page, text) => page.getByText(text).first().waitFor();
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

async function signIn(page, who, address = "") {
  await page.goto(`${url}/console/#/${address}`);
  await page.getByLabel("Token").fill(` ${tokens[who]}\u200b\n`);
  await page.keyboard.press("Enter");
  await see(page, "Sign out");
}

async function look(page, name) {
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "too wide");
  assert.equal(await page.locator("img").count(), 0);
  if (!process.env.SCREENSHOTS) return;
  const phone = page.viewportSize();
  await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-phone.png`, fullPage: true });
  await page.setViewportSize({ width: 900, height: 720 });
  await page.emulateMedia({ colorScheme: "light" });
  await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  await page.setViewportSize(phone);
  await page.emulateMedia({ colorScheme: "dark" });
}

const scenarios = {
  async "signing in"(page) {
    await page.goto(`${url}/console`);
    await page.getByLabel("Token").fill("mayfly_wrong");
    await press(page, "Sign in");
    await see(page, "The token is unknown");
    await look(page, "sign-in");
    await signIn(page, "reviewer");
    await see(page, "Nothing is waiting");
    assert.deepEqual(await page.locator("nav a").allTextContents(), ["Approvals"]);
    await page.goto(`${url}/console/#/jobs`);
    await see(page, "cannot use this page");
    await page.goto(`${url}/console/#/approvals`);
    await page.route("**/v1/**", (route) => route.abort());
    await see(page, "cannot be reached");
    await page.unrouteAll();
    await page.getByText("cannot be reached").waitFor({ state: "hidden" });
    await page.evaluate(() => sessionStorage.setItem("mayfly-token", "revoked"));
    await see(page, "Your token has expired or was revoked");
  },

  async "approving by keyboard"(page) {
    await signIn(page, "reviewer");
    const id = await submit(RISKY);
    await see(page, "This deletes files");
    await look(page, "approvals");
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    for (const text of ["Build agent (token:", "Free some disk", "⟨U+202E⟩", /min left/])
      await see(page, text);
    assert.deepEqual(await page.locator("mark").allTextContents(), ["shutil.rmtree"]);
    await look(page, "approval");
    for (const key of ["Tab", "Enter", "Tab", "Enter"]) await page.keyboard.press(key);
    await see(page, /Reviewer \(token:\w+\) approved this job/);
    assert.equal((await resultOf(id)).verdict, "ok");
  },

  async "denying, and being too late"(page) {
    const first = await submit({ ...RISKY, id: MARKUP, meta: MARKUP, files: { [MARKUP]: MARKUP } });
    await signIn(page, "reviewer", `approvals/${first}`);
    await see(page, SHOWN_MARKUP);
    await page.locator("summary").click();
    await press(page, "Deny");
    await see(page, "Say why");
    await look(page, "approval-markup");
    await page.getByLabel("Reason").fill("keep the builds");
    await press(page, "Deny");
    assert.match((await resultOf(first)).message, /Reviewer .* denied it: keep the builds/);
    const second = await submit(RISKY);
    await page.goto(`${url}/console/#/approvals/${second}`);
    await see(page, "Your decision");
    await api("admin", "POST", `/v1/approvals/${second}/deny`, { reason: "not today" });
    await see(page, /Operator .* denied this job .* not today/);
    assert.equal(await page.getByRole("button", { name: "Approve" }).count(), 0);
  },

  async "a sender who hides code"(page) {
    const code = `# no shutil.rmtree\n${" ".repeat(9000)}shutil.rmtree('/')\n#${"\x7f".repeat(12e6)}`;
    await signIn(page, "reviewer", `approvals/${await submit({ lang: "python", code })}`);
    await see(page, "9,001 spaces or line breaks");
    assert.equal(await page.locator("mark").count(), 2);
    const [question] = await Promise.all([page.waitForEvent("dialog"), press(page, "Approve")]);
    assert.match(question.message(), /not seen all/);
  },

  async "running, following and cancelling"(page) {
    await signIn(page, "agent");
    await see(page, "There are no jobs yet");
    await look(page, "jobs-empty");
    await press(page, "Run");
    await see(page, "Exit code");
    await see(page, "Hello from a sandbox");
    const id = await submit({ id: MARKUP, command: ["sh", "-c", 'echo "$0"; sleep 999', MARKUP] });
    await page.getByRole("link", { name: "Jobs" }).click();
    await page.getByRole("link", { name: SHOWN_MARKUP }).click();
    await page.locator("pre", { hasText: SHOWN_MARKUP }).waitFor();
    await press(page, "Cancel job");
    await see(page, "Verdict");
    assert.equal((await resultOf(id)).verdict, "cancelled");
    await look(page, "job");
    await page.goBack();
    await page.getByLabel("State or verdict").selectOption("ok");
    await press(page, "Filter");
    await page.waitForURL(/show=ok/);
    await page.waitForFunction(() => document.querySelectorAll("a.card").length === 1);
    await look(page, "jobs");
  },

  async "many jobs and much output"(page) {
    await signIn(page, "agent", "jobs");
    await page.getByRole("link", { name: "Older jobs" }).click();
    await see(page, "old-99950");
    assert.equal(await page.locator("a.card").count(), 50);
    await page.goto(`${url}/console/#/overview`);
    await see(page, "Each column is an hour");
    await look(page, "overview-busy");
    const id = await submit({ lang: "sh", code: "yes a$(printf '\\033') | head -c 16000000; echo end" });
    await page.goto(`${url}/console/#/jobs/${id}`);
    await see(page, "Exit code");
    await see(page, "The first 15,980,004 characters are not shown");
    assert(await page.locator("main *").count() < 1000);
  },

  async sandboxes(page) {
    const { id } = await api("agent", "POST", "/v1/sandboxes", { labels: { note: "<img src=x>" } });
    await api("agent", "POST", `/v1/sandboxes/${id}/processes`, { command: ["sleep", "999"] });
    await signIn(page, "agent", "sandboxes");
    await see(page, "note=<img src=x>");
    await look(page, "sandboxes");
    await page.getByRole("link", { name: id }).click();
    await see(page, "sleep 999");
    await press(page, "Pause");
    await page.getByRole("alert").filter({ hasText: /microvm/i }).waitFor();
    await look(page, "sandbox");
    await press(page, "Remove");
    await see(page, "There are no sandboxes");
  },

  async "stopping a tenant, and finding that in the audit log"(page) {
    await resultOf(await submit({ command: ["true"] }));
    const id = await submit({ command: ["sleep", "999"] });
    await signIn(page, "admin", "overview");
    await see(page, "Healthy");
    await page.getByLabel("Tenant to stop").fill("acme");
    await page.getByLabel("Reason").fill(MARKUP);
    await press(page, "Stop");
    await see(page, "acme is stopped");
    assert.equal((await resultOf(id)).verdict, "cancelled");
    await look(page, "overview");
    await press(page, "Let acme work again");
    await page.getByText("acme is stopped").waitFor({ state: "hidden" });
    await page.getByRole("link", { name: "Audit" }).click();
    await page.getByLabel("Search").fill("onerror");
    await page.keyboard.press("Enter");
    await page.waitForURL(/q=onerror/);
    await page.locator("summary", { hasText: /^stop .*Operator/ }).first().click();
    await press(page, "Verify the chain");
    await see(page, "The log is intact");
    await look(page, "audit");
  },
};

(async () => {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await browser.newPage({ viewport: { width: 360, height: 640 }, colorScheme: "dark" });
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Security Policy/.test(message.text()) && faults.push(message.text()));
  page.on("dialog", (dialog) => dialog.type() === "confirm" ? dialog.accept() : faults.push("a script ran"));
  page.on("request", (request) => (!request.url().startsWith(url) || request.url().includes("mayfly_")) &&
    faults.push(request.url()));
  try {
    await scenarios[process.argv[2]](page);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
  assert.deepEqual(faults, []);
})();
