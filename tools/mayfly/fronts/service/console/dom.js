// Builds the page. Every text goes through here, so none becomes markup and none hides anything.

/** @typedef {Node | string | null | undefined | false} Child */

// All that is invisible, reorders text or passes for a space, except a space, a tab and a newline.
const HIDDEN = /((?:(?![ \t\n]|\r\n)[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]){1,1000})/u;
// Past this, escapes lose their colour, since a page with too many elements freezes.
const MAX_COLOURED = 500;
const PIECE = 20_000;
// So much white space can push what follows it out of sight.
const PADDING = /[ \t\r\n]{100,}|(?:[ \t\r]*\n){10,}/g;

/** @param {string} character */
const escape = (character) =>
  `⟨U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}⟩`;

/** @param {string} text */
export const hasHidden = (text) => HIDDEN.test(text);

/** @param {string} text */
export function visible(text) {
  const parts = text.split(HIDDEN)
    .map((part, index) => index % 2 ? Array.from(part, escape).join("") : part);
  const whole = document.createDocumentFragment();
  parts.slice(0, 2 * MAX_COLOURED).forEach((part, index) =>
    whole.append(index % 2 ? el("span", { class: "escape" }, new Text(part)) : part));
  whole.append(parts.slice(2 * MAX_COLOURED).join(""));
  return whole;
}

/** Replaces what an element holds.
 * @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) =>
    typeof child === "string" ? [visible(child)] : child ? [child] : []));
}

/** @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string>} attributes @param {...Child} children */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/** Draws again only if `data` has changed, and leaves the keyboard on the link that it was on.
 * @param {Element} parent @param {unknown} data @param {() => Child[]} draw */
export function update(parent, data, draw) {
  const key = JSON.stringify(data), focused = document.activeElement?.getAttribute("href");
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  const hadFocus = parent.contains(document.activeElement);
  fill(parent, ...draw());
  if (hadFocus)
    [...parent.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

/** @param {string} text */
export const faint = (text) => el("p", { class: "faint" }, text);
/** @param {...Child} children */
export const notice = (...children) => el("p", { class: "notice" }, ...children);
/** @param {...Child} children */
export const line = (...children) => el("div", { class: "line" }, ...children);
/** @param {string} title @param {...Child} children */
export const section = (title, ...children) => el("section", {}, el("h2", {}, title), ...children);
export const loading = () => el("div", {}, faint("Loading…"));

/** Rows with no value are left out.
 * @param {[string, Child][]} rows */
export const facts = (rows) => el("dl", {}, ...rows.flatMap(([name, value]) =>
  value ? [el("dt", {}, name), el("dd", {}, value)] : []));

/** @type {Record<string, string>} */
const TONES = { ok: "good", approved: "good", running: "plain", queued: "wait", paused: "wait",
  pending_approval: "wait", cancelled: "faint", ended: "faint" };

/** @param {string} state */
export const stateName = (state) =>
  state === "pending_approval" ? "held for approval" : state.replaceAll("_", " ");
/** @param {string} state */
export const badge = (state) => el("span", { class: `badge ${TONES[state] ?? "bad"}` }, stateName(state));

/** Text of any length, a piece at a time. `marks` are ranges to highlight.
 * @param {string} text @param {[number, number][]} marks */
export function code(text, marks = []) {
  const block = el("pre"), more = el("button", { type: "button", class: "more danger" });
  let shown = 0;
  const showPiece = () => {
    let end = Math.min(shown + PIECE, text.length);
    if (/[\r\ud800-\udbff]/.test(text[end - 1]) && end < text.length) end++;
    const inside = marks.flat().filter((edge) => edge > shown && edge < end);
    for (const edge of [...inside.sort((a, b) => a - b), end]) {
      const part = text.slice(shown, edge)
        .replace(PADDING, (run) => `\n⟨${count(run.length)} spaces or line breaks⟩\n`);
      const isMarked = marks.some(([from, to]) => from <= shown && shown < to);
      block.append(isMarked && part ? el("mark", {}, part) : visible(part));
      shown = edge;
    }
    more.hidden = shown === text.length;
    fill(more, `Show more: ${count(text.length - shown)} characters are not shown`);
  };
  more.addEventListener("click", showPiece);
  showPiece();
  return el("div", {}, block, more);
}

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => el("label", {}, label, control);

/** @param {string[]} values @param {string} chosen */
export function select(values, chosen = "") {
  const control = el("select", {}, ...values.map((value) =>
    el("option", { value }, value ? stateName(value) : "any")));
  control.value = chosen || values[0];
  return control;
}

/** @typedef {{label: string, act: () => unknown, tone?: string, question?: () => string}} Action */

/** A form with a button for each action. One acts at a time, and says why if it fails. Enter in a
 * field acts only if there is no choice.
 * @param {Child[]} fields @param {...Action} actions */
export function form(fields, ...actions) {
  const problem = el("p", { role: "alert" });
  const buttons = actions.map(({ label, act, tone = "", question }) => {
    const button = el("button", { class: tone, type: actions.length > 1 ? "button" : "submit" }, label);
    button.addEventListener("click", async (event) => {
      event.preventDefault();
      const doubt = question?.();
      if (buttons.some((each) => each.ariaBusy) || (doubt && !confirm(doubt))) return;
      button.ariaBusy = "true";
      fill(problem);
      try {
        await act();
      } catch (error) {
        fill(problem, /** @type {Error} */ (error).message);
      }
      button.ariaBusy = null;
    });
    return button;
  });
  const whole = el("form", {}, ...fields, ...buttons, problem);
  whole.addEventListener("submit", (event) => event.preventDefault());
  return whole;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {string} time */
export const when = (time) => new Date(time)
  .toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Math.round(ms / 100) / 10} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${count(Math.round(ms / 3_600_000))} h`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${Math.round(10 * bytes / 1024 ** power) / 10} ${["bytes", "KiB", "MiB", "GiB"][power]}`;
}
