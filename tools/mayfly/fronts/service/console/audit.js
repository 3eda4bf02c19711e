// Searches the audit log, and checks its chain.
import { showIn } from "./api.js";
import { count, el, facts, faint, field, fill, form, loading, notice, when } from "./dom.js";

/** @import { Json, Visit } from "./api.js" */

/** @param {Json} record */
function entry(record) {
  const what = record.action && record.event === "action" ? record.action
    : `${record.event}: ${record.verdict ?? record.decision ?? record.destination ?? "recorded"}`;
  const who = record.actor ?? record.by ?? record.submitter;
  return el("details", { class: "card" },
    el("summary", {}, el("b", {}, what), " ", el("span", { class: "faint" },
      [when(record.time), record.tenant, who, record.job_id].filter(Boolean).join(" · "))),
    facts(Object.entries(record).map(([key, value]) =>
      [key, typeof value === "string" ? value : value !== null && JSON.stringify(value)])));
}

/** @param {Json} check */
const verdict = (check) => check.intact
  ? el("p", { class: "good" }, "The log is intact.",
    check.head && ` It has ${count(check.records)} records, and its last hash is ${check.head}.`)
  : notice("The log is not whole: records were changed, removed or moved to an archive. ",
    check.damage ?? "Tell an admin.");

/** @param {Visit} visit */
export function auditPage(visit) {
  const { q, cursor } = visit.query, list = loading(), checked = el("div", { role: "status" });
  const words = el("input", { type: "search", value: q ?? "", placeholder: "a name, id or verdict" });
  visit.repeat(2000, async () => {
    const { records, next_cursor: older } = await visit.get("/v1/audit", { q, cursor, limit: "50" });
    fill(list, ...records.map(entry),
      !records.length && faint(q ? "No record matches." : "Nothing has been recorded yet."),
      older && el("a", { href: visit.link("audit", { q, cursor: older }) }, "Older records"));
    return true;
  }, showIn(list));
  return [el("h1", {}, "Audit"),
    form([field("Search", words)], { label: "Search", act: () => visit.go("audit", { q: words.value.trim() }) }),
    form([], { label: "Verify the chain",
      act: async () => fill(checked, verdict(await visit.get("/v1/audit/verify"))) }),
    checked, list];
}
