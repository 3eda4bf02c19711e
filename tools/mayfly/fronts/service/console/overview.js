// Health, the queue, verdicts and usage, and an admin's stop button.
import { Refusal, now, showIn } from "./api.js";
import { count, duration, el, faint, field, form, line, loading, section, stateName, update, when }
  from "./dom.js";
import { bar, columns } from "./plots.js";

/** @import { Json, Visit } from "./api.js" */

const USAGE_DAYS = 30;
const MAX_TENANTS = 50;
const FAULTS = ["error", "crashed"];
const KINDS = [
  { tone: "good", name: "ok", has: (/** @type {string} */ verdict) => verdict === "ok" },
  { tone: "wait", name: "did not succeed",
    has: (/** @type {string} */ verdict) => verdict !== "ok" && !FAULTS.includes(verdict) },
  { tone: "bad", name: "error or crashed",
    has: (/** @type {string} */ verdict) => FAULTS.includes(verdict) },
];

/** @param {number} jobs */
const jobCount = (jobs) => `${count(jobs)} ${jobs === 1 ? "job" : "jobs"}`;

/** @param {string} name @param {string} value @param {string} tone */
const figure = (name, value, tone = "") =>
  el("div", { class: "card" }, el("b", { class: tone }, value), name);

/** @param {Json[]} hours */
function verdictPlot(hours) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  const stacks = hours.map((hour) => {
    const counts = /** @type {[string, number][]} */ (Object.entries(hour.verdicts));
    for (const [verdict, jobs] of counts) totals.set(verdict, (totals.get(verdict) ?? 0) + jobs);
    return KINDS.map(({ tone, name, has }) => {
      const value = counts.reduce((sum, [verdict, jobs]) => sum + (has(verdict) ? jobs : 0), 0);
      return { value, tone, title: `${when(hour.start)}: ${count(value)} ${name}` };
    });
  });
  if (!totals.size) return [faint("No job has ended in that time.")];
  const most = Math.max(...stacks.map((stack) => stack.reduce((sum, part) => sum + part.value, 0)));
  return [faint(`Each column is an hour. The tallest is ${jobCount(most)}.`),
    columns("Jobs that ended in each hour", stacks), line(faint("24 hours ago"), faint("now")),
    el("p", {}, ...KINDS.map(({ tone, name }) => el("span", { class: tone }, `■ ${name} `))),
    faint([...totals].sort((a, b) => b[1] - a[1])
      .map(([verdict, jobs]) => `${count(jobs)} ${stateName(verdict)}`).join(" · "))];
}

/** @param {Visit} visit @param {Json[]} usage */
function usagePlot(visit, usage) {
  const sorted = usage.toSorted((a, b) => b.sandbox_seconds - a.sandbox_seconds);
  return [!sorted.length && faint("Nothing has run in that time."),
    ...sorted.slice(0, MAX_TENANTS).flatMap((each) => [
      line(el("a", { href: visit.link("jobs", { tenant: each.tenant }) }, each.tenant),
        el("span", { class: "faint" }, `${duration(each.sandbox_seconds * 1000)} in sandboxes · ` +
          `${duration(each.cpu_seconds * 1000)} of CPU · ${jobCount(each.jobs)}`)),
      bar(each.sandbox_seconds / sorted[0].sandbox_seconds || 0)]),
    sorted.length > MAX_TENANTS && faint(`${count(sorted.length - MAX_TENANTS)} more used less.`)];
}

/** @param {Visit} visit @param {Set<string>} known the tenants that have run something */
function stopButton(visit, known) {
  const tenant = el("input", { value: visit.tenant, autocapitalize: "none" }), reason = el("input");
  const list = loading();
  /** @param {string} method @param {string} name @param {Json} [body] */
  const change = async (method, name, body) => {
    if (!name) throw new Error("Name the tenant to stop.");
    await visit.call(method, `/v1/stops/${encodeURIComponent(name)}`, body);
    await refresh();
  };
  const refresh = async () => {
    const { stops } = await visit.get("/v1/stops");
    update(list, stops, () => stops.map((/** @type {Json} */ stop) => el("div", { class: "notice" },
      el("b", {}, `${stop.tenant} is stopped. `),
      stop.time && `${stop.by} did so on ${when(stop.time)}. `, stop.reason,
      form([], { label: `Let ${stop.tenant} work again`, act: () => change("DELETE", stop.tenant) }))));
  };
  const question = () => {
    const name = tenant.value.trim();
    return name && `Stop ${name}? ` + (known.has(name) ? "What its running sandboxes hold is lost for good."
      : "No tenant of exactly that name is in the usage above, so check the spelling.");
  };
  visit.repeat(5000, refresh, showIn(list));
  return section("Stop a tenant", list,
    faint("This cancels its jobs, removes its running sandboxes, and refuses new ones."),
    form([field("Tenant to stop", tenant), field("Reason", reason)], { label: "Stop", tone: "danger",
      question,
      act: () => change("PUT", tenant.value.trim(), { reason: reason.value.trim() || undefined }) }));
}

/** @param {Visit} visit */
export function overviewPage(visit) {
  const figures = el("div", { class: "figures" }), trouble = el("div");
  const verdicts = loading(), usage = loading(), known = new Set();
  const findFault = () => visit.get("/healthz").then(() => "", (error) => {
    if (error instanceof Refusal && error.status === 503) return error.message;
    throw error;
  });
  visit.repeat(10_000, async () => {
    const from = new Date(now() - USAGE_DAYS * 86_400_000).toISOString().slice(0, 10);
    const [fault, { queue, hours }, used] =
      await Promise.all([findFault(), visit.get("/v1/overview"), visit.get("/v1/usage", { from })]);
    update(trouble, fault, () => [fault && el("p", { class: "notice" }, fault)]);
    update(figures, [fault, queue], () => [
      figure("The service", fault ? "Unwell" : "Healthy", fault ? "bad" : "good"),
      figure("Held for approval", count(queue.pending_approval)),
      figure("Queued", count(queue.queued)), figure("Running", count(queue.running))]);
    update(verdicts, hours, () => verdictPlot(hours));
    for (const each of used.usage) known.add(each.tenant);
    update(usage, used, () => usagePlot(visit, used.usage));
  }, showIn(verdicts));
  return [el("h1", {}, "Overview"), trouble, figures, section("Verdicts in the last day", verdicts),
    section(`Usage in the last ${USAGE_DAYS} days`, usage),
    visit.me.role === "admin" && stopButton(visit, known)];
}
