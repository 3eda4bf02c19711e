// Signs in, draws the header, and shows the page that the address names.
import { Refusal, Visit, session } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { auditPage } from "./audit.js";
import { el, faint, field, fill, form, loading, notice } from "./dom.js";
import { jobsPage } from "./jobs.js";
import { overviewPage } from "./overview.js";
import { sandboxesPage } from "./sandboxes.js";

const RUNNERS = ["user", "approver", "admin"];
const PAGES = [
  { name: "approvals", title: "Approvals", draw: approvalsPage,
    roles: ["reviewer", "approver", "admin"] },
  { name: "jobs", title: "Jobs", draw: jobsPage, roles: RUNNERS },
  { name: "sandboxes", title: "Sandboxes", draw: sandboxesPage, roles: RUNNERS },
  { name: "overview", title: "Overview", draw: overviewPage, roles: RUNNERS },
  { name: "audit", title: "Audit", draw: auditPage, roles: RUNNERS },
];

const header = /** @type {HTMLElement} */ (document.querySelector("header"));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let visit = new Visit("");

/** @param {string} why */
function showSignIn(why) {
  visit.end();
  visit = new Visit(location.hash);
  const token = el("input", { type: "password", autocomplete: "current-password" });
  const lasts = el("input", { type: "checkbox" });
  const signIn = async () => {
    // Pasting from a chat brings spaces, quotes and invisible characters along.
    const typed = token.value.replace(/^\W*Bearer\s/i, "").replace(/\W/g, "");
    if (!typed) throw new Refusal(401, "Paste your token first.");
    await visit.send("GET", "/v1/me", undefined, typed);
    session.begin(typed, lasts.checked);
    show();
  };
  document.title = "Sign in · Mayfly";
  fill(header, el("b", {}, "Mayfly"), el("nav", { "aria-hidden": "true" }, el("p")));
  fill(main, why && notice(why), el("section", {}, el("h1", {}, "Sign in"),
    el("p", {}, "Paste the token that you were given."),
    faint("Whoever runs this service can make you one with “mayfly token add”."),
    form([field("Token", token), el("label", {}, lasts, "Stay signed in on this device")],
      { label: "Sign in", tone: "primary", act: signIn })));
  token.focus();
}

/** An admin's lists of jobs and sandboxes are those of one tenant at a time.
 * @param {string} page */
function tenantChooser(page) {
  const name = el("input", { value: visit.tenant, autocapitalize: "none",
    placeholder: ["jobs", "sandboxes"].includes(page) ? visit.me.tenant : "all tenants" });
  return form([field("Tenant", name)],
    { label: "Switch", act: () => visit.go(page, { tenant: name.value.trim() }) });
}

function showPage() {
  const { me } = visit, allowed = PAGES.filter((each) => each.roles.includes(me.role));
  const page = visit.page ? PAGES.find((each) => each.name === visit.page) : allowed[0];
  const signOut = el("button", { type: "button" }, "Sign out");
  signOut.addEventListener("click", () => session.end("You have signed out."));
  document.title = `${page?.title ?? "No such page"} · Mayfly`;
  fill(header, el("b", {}, "Mayfly"),
    el("span", { class: "faint" }, `${me.name ?? me.actor}, ${me.role}`), signOut,
    el("nav", {}, ...allowed.map((each) => el("a",
      { href: visit.link(each.name), ...each === page && { "aria-current": "page" } }, each.title))));
  if (!page) return fill(main, notice("There is no such page. Choose one above."));
  if (!allowed.includes(page))
    return fill(main, notice(`A token with the role ${me.role} cannot use this page.`));
  fill(main,
    me.stop && notice(`The tenant ${me.tenant} is stopped, so nothing can run. `, me.stop.reason),
    ...page.draw(visit));
  if (me.role === "admin" && !visit.id) main.querySelector("h1")?.after(tenantChooser(page.name));
  main.focus({ preventScroll: true });
}

function show() {
  if (!session.token()) return showSignIn("");
  visit.end();
  const own = visit = new Visit(location.hash);
  fill(main, loading());
  scrollTo(0, 0);
  own.repeat(2000, async () => {
    own.me = await own.get("/v1/me");
    showPage();
    return true;
  }, (refusal) => fill(main, notice(refusal.message, " ", el("a", { href: "#/" }, "Go to the start"))));
}

addEventListener("hashchange", show);
addEventListener("signedout", (event) => showSignIn(/** @type {CustomEvent} */ (event).detail));
show();
