// The lasting sandboxes, and one of them with its processes.
import { showIn } from "./api.js";
import { badge, el, facts, faint, fill, form, line, loading, section, size, update, when } from "./dom.js";

/** @import { Json, Visit } from "./api.js" */

const PAGE = 50;

/** @param {Json} sandbox */
const labels = (sandbox) => Object.entries(sandbox.labels).map((pair) => pair.join("="));

/** @param {Json} process */
const processLine = (process) => el("div", {},
  line(el("span", {}, `Process ${process.pid}, since ${when(process.started)}`),
    badge(process.verdict ?? process.state)),
  el("pre", {}, process.command.join(" ").slice(0, 1000)));

/** @param {Visit} visit */
function oneSandbox(visit) {
  const path = `/v1/sandboxes/${visit.id}`, summary = loading(), actions = el("div");
  const processes = el("div");
  // Asking is a use of the sandbox, which would keep an idle one alive and wake a paused one.
  const listProcesses = async () => {
    const { processes: all } = await visit.get(`${path}/processes`);
    fill(processes, ...all.slice(-PAGE).map(processLine),
      !all.length && faint("It has no background process."));
  };
  const remove = async () => {
    await visit.call("DELETE", path);
    visit.go("sandboxes");
  };
  /** @param {Json} sandbox */
  const draw = (sandbox) => {
    const isPaused = sandbox.state === "paused";
    const toggle = async () => draw(await visit.call("POST", `${path}/${isPaused ? "resume" : "pause"}`));
    update(summary, sandbox, () => [el("section", {}, facts([
      ["State", badge(sandbox.state)], ["Labels", labels(sandbox).join("\n") || "none"],
      ["Image", sandbox.image], ["Isolation", sandbox.isolation],
      ["Memory", size(sandbox.memory_bytes)], ["Created", when(sandbox.created)],
      ["Ends by", !isPaused && when(sandbox.expires)]]))]);
    update(actions, isPaused, () => {
      if (!isPaused) listProcesses().catch(showIn(processes));
      return [form([], { label: isPaused ? "Resume" : "Pause", act: toggle },
        { label: "Remove", tone: "danger", act: remove,
          question: () => "Remove this sandbox? Its files and processes are lost for good." }),
      isPaused ? section("Processes", faint("Resume it to see them."))
        : section("Processes", processes, form([], { label: "Refresh", act: listProcesses }))];
    });
  };
  visit.repeat(3000, async () => draw(await visit.get(path)), (refusal) => {
    showIn(summary)(refusal);
    fill(actions);
  });
  return [el("h1", {}, "Sandbox ", el("code", {}, visit.id)), summary, actions];
}

/** @param {Visit} visit */
export function sandboxesPage(visit) {
  if (visit.id) return oneSandbox(visit);
  const list = loading(), skip = Number(visit.query.skip) || 0;
  /** @param {Json} sandbox */
  const card = (sandbox) => el("a",
    { class: "card", href: visit.link(`sandboxes/${sandbox.id}`, { tenant: sandbox.tenant }) },
    line(el("b", {}, sandbox.id), badge(sandbox.state)),
    faint([sandbox.image, when(sandbox.created), ...labels(sandbox)].join(" · ")));
  visit.repeat(3000, async () => {
    const rest = (await visit.get("/v1/sandboxes")).sandboxes.reverse().slice(skip);
    update(list, rest, () => [...rest.slice(0, PAGE).map(card),
      !rest.length && faint("There are no sandboxes. Programs create them to keep files between jobs."),
      rest.length > PAGE &&
        el("a", { href: visit.link("sandboxes", { skip: String(skip + PAGE) }) }, "Older sandboxes")]);
  }, showIn(list));
  return [el("h1", {}, "Sandboxes"), list];
}
