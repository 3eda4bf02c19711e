// Plots in SVG, whose sizes are attributes: the content security policy allows no inline style.

/** @param {string} tag @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** Stacked columns. The tallest fills the height.
 * @param {string} label @param {{value: number, tone: string, title: string}[][]} stacks */
export function columns(label, stacks) {
  const top = Math.max(1, ...stacks.map((stack) => stack.reduce((sum, part) => sum + part.value, 0)));
  return shape("svg", { class: "columns", role: "img", "aria-label": label,
    viewBox: `0 0 ${stacks.length} 1`, preserveAspectRatio: "none" },
  ...stacks.flatMap((stack, x) => {
    let y = 1;
    return stack.map(({ value, tone, title }) => shape("rect",
      { class: tone, x: x + 0.1, y: y -= value / top, width: 0.8, height: value / top },
      shape("title", {}, title)));
  }));
}

/** Its figure stands beside it in words.
 * @param {number} fraction */
export const bar = (fraction) => shape("svg", { class: "bar plain", "aria-hidden": "true" },
  shape("rect", { width: `${Math.max(100 * fraction, 0.5)}%`, height: "100%", rx: 2 }));
