// The jobs that wait for a person, and all that one of them would do.
import { now, showIn } from "./api.js";
import { badge, code, count, duration, el, facts, faint, field, fill, form, hasHidden, line, loading,
  notice, section, size, update, when } from "./dom.js";

/** @import { Json, Visit } from "./api.js" */

const MAX_FILES = 200;
const MAX_MARKS = 500;
const SCREENFUL_BYTES = 400;
// These have places of their own. Every other key of a job shows under "Everything else".
const PLACED = ["code", "test", "command", "args", "stdin", "files", "env", "limits", "network",
  "allow", "mounts", "secrets", "lang", "image", "isolation", "user", "tenant", "operation"];

/** @type {Record<string, string>} */
const OPERATIONS = { run: "run a job", exec: "run a job in a sandbox", create: "create a sandbox",
  fork: "copy a sandbox", port: "open a port of a sandbox" };

/** @type {Record<string, string>} */
const ENDINGS = { expired: "Nobody decided in time, so it did not run.",
  withdrawn: "Its sender withdrew it, or its tenant was stopped, so it did not run.",
  changed: "It was approved, but had changed since, so it did not run." };

/** The service sends what is not UTF-8 as base64. Such bytes show as escapes.
 * @param {Json} value @returns {string} */
const textOf = (value) => typeof value?.base64 === "string"
  ? atob(value.base64).replace(/[\x80-\xff]/g, (byte) => `⟨${byte.charCodeAt(0).toString(16)}⟩`)
  : value ?? "";

/** @param {Json[] | undefined} list */
const lines = (list) => list?.map(textOf).join("\n");

/** @param {Json} held */
function timeLeft(held) {
  const seconds = Math.round((Date.parse(held.expires_at) - now()) / 1000);
  return seconds > 0 ? `${duration(seconds * 1000)} left` : "no time left";
}

/** @param {Json} rule */
const ruleLine = (rule) => el("p", {}, el("b", {}, rule.name), rule.message && `: ${rule.message}`);

/** @param {Json} rule */
function ruleDetails(rule) {
  const { match } = rule, isInSight = match?.in === "the code" && match.offset < SCREENFUL_BYTES;
  return el("div", {}, ruleLine(rule),
    faint(`${rule.action === "flag" ? "Only flagged" : "Held"} because ${rule.reason}.` +
      (match ? " That is the first match, and there may be others." : "")),
    match && !isInSight && el("pre", {}, match.before, el("mark", {}, match.text), match.after));
}

/** A part of the job. Whatever a rule matched is marked wherever it recurs, since the first match
 * may be a decoy in a comment.
 * @param {Json} held @param {Json} value */
function marked(held, value) {
  const text = textOf(value);
  /** @type {[number, number][]} */
  const marks = [];
  for (const words of held.rules.map((/** @type {Json} */ rule) => rule.match?.text).filter(Boolean))
    for (let at = 0; marks.length < MAX_MARKS && (at = text.indexOf(words, at)) >= 0;)
      marks.push([at, at += words.length]);
  return el("div", {}, hasHidden(text) && notice("This has hidden characters. They show in red."),
    code(text, marks));
}

/** @param {Json} held @param {Json[]} files */
function fileList(held, files) {
  const rest = files.slice(MAX_FILES);
  return section(`Files (${count(files.length)})`, ...files.slice(0, MAX_FILES).map((file) => {
    const entry = el("details", {}, el("summary", {}, `${textOf(file.path)} `,
      el("span", { class: "faint" }, file.type === "file" ? size(file.size_bytes) : file.type),
      file.content_not_shown && el("span", { class: "bad" }, " cannot be shown")));
    entry.addEventListener("toggle", () => entry.append(file.content_not_shown
      ? faint(`It is binary or too large to show. Its SHA-256 is ${file.digest}.`)
      : marked(held, file.content)), { once: true });
    return entry;
  }), rest.length > 0 && code(JSON.stringify(rest, null, 1)));
}

/** @param {Json} job */
function powers(job) {
  const { limits } = job;
  const secrets = job.secrets?.map((/** @type {Json} */ each) =>
    `${each.name}, for ${each.destinations.join(", ")}`);
  return section("What it may use", facts([
    ["Network", job.network ? lines(job.allow) ?? "yes" : "none"],
    ["Shared folders", lines(job.mounts) ?? "none"],
    ["Secrets", lines(secrets) ?? "none"],
    ["Open ports", lines(job.publish) ?? job.service_port?.toString()],
    ["In the sandbox", job.sandbox],
    ["Stays up for", job.lifetime_ms && duration(job.lifetime_ms)],
    [job.lifetime_ms ? "Time for each job" : "Time", limits.timeout_ms ? duration(limits.timeout_ms) : "no limit"],
    ["Processor time", limits.cpu_time_ms && duration(limits.cpu_time_ms)],
    ["Memory", size(limits.memory_bytes)],
    ["Processors", `${limits.cpus}, for up to ${count(limits.pids)} processes`],
    ["Disk", `${size(limits.disk_bytes)}${limits.read_only ? ", read-only" : ""}`],
    ["Runs as", `${textOf(job.user)}, in the image ${job.image}, isolated by ${job.isolation}`],
  ]));
}

/** @param {Json} job */
const hasUnshowable = (job) => job.streamed_stdin || job.cases_from ||
  JSON.stringify(job).includes('"content_not_shown":true');

/** @param {Json} held */
function description(held) {
  const { job } = held, words = job.command ?? job.args;
  const rest = Object.fromEntries(Object.entries(job).filter(([key]) => !PLACED.includes(key)));
  const meta = typeof held.meta === "string" ? held.meta : JSON.stringify(held.meta, null, 1);
  const quoted = words?.map(textOf).map((/** @type {string} */ word) =>
    /^[^\s'"]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  return [
    hasUnshowable(job) && notice("Some of its input or files cannot be shown here."),
    section("Who asks", facts([
      ["Sender", held.submitter], ["Tenant", held.tenant], ["Its label", held.label],
      ["Wants to", OPERATIONS[job.operation] ?? "copy files into a sandbox"],
      ["Since", when(held.held_at)]])),
    section("Why it is held", ...held.rules.map(ruleDetails)),
    job.code && section(`Code, in ${job.lang}`, marked(held, job.code)),
    words && section(job.command ? "Command" : "Arguments", marked(held, quoted)),
    job.test && section("Test", marked(held, job.test)),
    job.stdin && section("Input", marked(held, job.stdin)),
    ...["checker", "interactor"].map((kind) =>
      job[kind] && section(`Its ${kind}, in ${job[kind].lang}`, marked(held, job[kind].code))),
    job.files && fileList(held, job.files),
    meta && section("The sender's own notes (meta)", faint("Nobody has checked these."), code(meta)),
    powers(job),
    job.env && section("Variables", marked(held,
      job.env.map((/** @type {Json} */ each) => textOf(each).replaceAll("\n", "⟨newline⟩")).join("\n"))),
    section("Everything else", marked(held, JSON.stringify(rest, null, 1))),
  ];
}

/** @param {Json} outcome */
const ending = (outcome) => notice(badge(outcome.state), " ",
  ENDINGS[outcome.state] ?? `${outcome.by} ${outcome.state} this job on ${when(outcome.time)}.`,
  outcome.reason && ` The reason: ${outcome.reason}`);

/** @param {Visit} visit */
function oneApproval(visit) {
  const path = `/v1/approvals/${visit.id}`, reason = el("input", { maxlength: "500" });
  const status = el("div", { role: "status" }), clock = el("span"), body = loading();
  const decision = el("div");
  let isDrawn = false, isDecided = false;

  const refresh = async () => {
    const held = await visit.get(path, { brief: String(isDrawn) });
    if (isDecided) return true;
    isDecided = held.state !== "pending";
    fill(clock, !isDecided && el("span", { class: "badge wait" }, timeLeft(held)));
    if (isDecided) {
      fill(status, ending(held));
      fill(decision, isDrawn && ending(held));
      if (!isDrawn) fill(body);
    } else if (!isDrawn) {
      const question = () => hasUnshowable(held.job) ||
        body.querySelector(".more:not([hidden]), details:not([open])")
        ? "You have not seen all of this job. Approve it anyway?" : "";
      fill(body, ...description(held));
      fill(decision, section("Your decision", form([field("Reason, which a denial needs", reason)],
        { label: "Approve", tone: "primary", question, act: () => decide("approve") },
        { label: "Deny", tone: "danger", act: () => decide("deny") })));
    }
    isDrawn = true;
    return isDecided;
  };
  /** @param {string} verb */
  const decide = async (verb) => {
    const why = reason.value.trim();
    if (verb === "deny" && !why) throw new Error("Say why, so that the sender can do better.");
    try {
      await visit.call("POST", `${path}/${verb}`, why ? { reason: why } : {});
    } finally {
      await refresh(); // someone else may have been quicker
    }
  };
  visit.repeat(2000, refresh, showIn(body));
  return [line(el("h1", {}, "Held job ", el("code", {}, visit.id)), clock), status, body, decision,
    el("a", { href: visit.link("approvals") }, "All held jobs")];
}

/** @param {Visit} visit */
export function approvalsPage(visit) {
  if (visit.id) return oneApproval(visit);
  const list = loading();
  /** @param {Json} held */
  const card = (held) => el("a", { class: "card", href: visit.link(`approvals/${held.id}`) },
    line(el("b", {}, held.submitter), el("span", { class: "badge wait" }, timeLeft(held))),
    ...held.rules.filter((/** @type {Json} */ rule) => rule.action === "approve").map(ruleLine),
    faint(`${held.tenant} · ${held.label ?? held.id}`));
  visit.repeat(2000, async () => {
    const { approvals, next_cursor: cursor } =
      await visit.get("/v1/approvals", { brief: "true", cursor: visit.query.cursor });
    document.title = `${approvals.length ? `(${approvals.length}${cursor ? "+" : ""}) ` : ""}Approvals · Mayfly`;
    update(list, [approvals, approvals.map(timeLeft)], () => approvals.length
      ? [...approvals.map(card), cursor && el("a", { href: visit.link("approvals", { cursor }) }, "Newer")]
      : [faint("Nothing is waiting for you. A job that is held appears here by itself.")]);
  }, showIn(list));
  return [el("h1", {}, "Approvals"), list];
}
