// The list of jobs, one job with its live output, and a form that runs a snippet.
import { Refusal, showIn } from "./api.js";
import { badge, count, duration, el, facts, faint, field, fill, form, line, loading, section, select,
  size, update, when } from "./dom.js";

/** @import { Json, Visit } from "./api.js" */

const STATES = ["pending_approval", "queued", "running", "done"];
const VERDICTS = ["ok", "failed", "wrong_answer", "compile_error", "timeout", "cpu_limit",
  "out_of_memory", "output_limit", "crashed", "denied", "invalid", "cancelled", "error"];
const LANGUAGES = ["python", "bash", "javascript", "c", "cpp", "java", "go", "rust"];
const KEPT_CHARACTERS = 20_000;
const REDRAW_MS = 200;

/** The end of a stream. More would freeze a phone. */
class Tail {
  element = el("div", {}, faint("Nothing yet."));
  #text = "";
  #length = 0;
  #timer = 0;

  /** @param {string} text */
  add(text) {
    this.#length += text.length;
    this.#text = (this.#text + text).slice(-KEPT_CHARACTERS);
    this.#timer ||= setTimeout(() => this.draw(), REDRAW_MS);
  }

  draw() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    const dropped = this.#length - this.#text.length;
    fill(this.element, dropped > 0 && faint(`The first ${count(dropped)} characters are not shown.`),
      this.#text ? el("pre", {}, this.#text) : faint("None."));
  }
}

/** @param {Json} event */
const textOf = (event) => event.text ?? new TextDecoder()
  .decode(Uint8Array.from(atob(event.base64), (byte) => byte.charCodeAt(0)));

/** @param {Json} result */
const outcome = (result) => section("Result", facts([
  ["Verdict", badge(result.verdict)], ["Why", result.message],
  ["Exit code", result.exit_code?.toString()], ["Signal", result.signal?.toString()],
  ["Cases passed", result.cases && `${result.passed} of ${result.cases.length}`],
  ["Time", result.start && duration(result.wall_ms)],
  ["Peak memory", result.peak_memory_bytes > 0 && size(result.peak_memory_bytes)],
  ["Isolation", result.isolation]]));

/** @param {Visit} visit */
function oneJob(visit) {
  const path = `/v1/jobs/${visit.id}`, summary = loading(), actions = el("div");
  const ending = el("div", { role: "status" }), output = el("div");
  const describe = async () => {
    const { jobs } = await visit.get("/v1/jobs", { id: visit.id });
    const job = jobs.find((/** @type {Json} */ each) => each.job_id === visit.id);
    if (!job) throw new Refusal(404, "There is no such job. It may have been erased.");
    update(summary, job, () => [el("section", {}, facts([
      ["State", badge(job.state === "done" ? "ended" : job.state)],
      ["Label", job.id !== job.job_id && job.id], ["Sender", job.submitter],
      ["Sent", when(job.created)],
      ["Sandbox", job.sandbox && el("a", { href: visit.link(`sandboxes/${job.sandbox}`) }, job.sandbox)],
    ]))]);
    update(actions, job.state === "done", () => [job.state !== "done" && form([],
      { label: "Cancel job", tone: "danger", act: () => visit.call("POST", `${path}/cancel`) })]);
    return job.state === "done";
  };
  // After a broken connection the service sends all the output again.
  const follow = async () => {
    const tails = new Map([["stdout", new Tail()], ["stderr", new Tail()]]);
    for await (const [name, event] of visit.events(`${path}/events`)) {
      if (!output.contains(tails.get("stdout")?.element ?? null))
        fill(output, section("Output", tails.get("stdout")?.element),
          section("Errors", tails.get("stderr")?.element));
      tails.get(name)?.add(textOf(event));
      if (name !== "result") continue;
      tails.forEach((tail) => tail.draw());
      fill(ending, outcome(event));
      await describe();
      return true;
    }
    return false;
  };
  visit.repeat(2000, describe, showIn(summary));
  visit.repeat(2000, follow, () => fill(output));
  return [el("h1", {}, "Job ", el("code", {}, visit.id)), summary, actions, ending, output];
}

/** @param {Visit} visit */
function snippet(visit) {
  const language = select(LANGUAGES);
  const source = el("textarea", { rows: "4", spellcheck: "false", autocapitalize: "none" },
    'print("Hello from a sandbox")');
  const run = async () => {
    const job = await visit.call("POST", "/v1/jobs", { lang: language.value, code: source.value });
    visit.go(`jobs/${job.job_id}`, { tenant: visit.me.tenant });
  };
  return el("details", { class: "card" }, el("summary", {}, "Run a snippet"),
    form([field("Code", source), field("Language", language)],
      { label: "Run", tone: "primary", act: run }));
}

/** @param {Visit} visit */
export function jobsPage(visit) {
  if (visit.id) return oneJob(visit);
  const { show, id, cursor } = visit.query, list = loading(), runner = snippet(visit);
  const kind = select(["", ...STATES, ...VERDICTS], show), label = el("input", { value: id ?? "" });
  const filter = { [STATES.includes(show) ? "state" : "verdict"]: show, id, cursor, limit: "50" };
  /** @param {Json} job */
  const card = (job) => el("a",
    { class: "card", href: visit.link(`jobs/${job.job_id}`, { tenant: job.tenant }) },
    line(el("b", {}, job.id), badge(job.verdict ?? job.state)),
    faint(`${when(job.created)} · ${job.submitter}`));
  visit.repeat(3000, async () => {
    const { jobs, next_cursor: older } = await visit.get("/v1/jobs", filter);
    update(list, jobs, () => {
      const isNewcomer = !jobs.length && !show && !id && !cursor;
      runner.open ||= isNewcomer;
      return [...jobs.map(card),
        !jobs.length && faint(isNewcomer ? "There are no jobs yet. Try the snippet above." : "No job matches."),
        older && el("a", { href: visit.link("jobs", { show, id, cursor: older }) }, "Older jobs")];
    });
  }, showIn(list));
  return [el("h1", {}, "Jobs"), runner, form([field("State or verdict", kind), field("Label or id", label)],
    { label: "Filter", act: () => visit.go("jobs", { show: kind.value, id: label.value.trim() }) }), list];
}
