// Building elements, wording figures and asking the monitor. Text only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

/** `el("td.faint", "text", child)`: a tag with its classes, and its children. */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

/** A table's row. A value that is no element yet goes into a `cell`. */
export const row = (cell, ...values) => el("tr", ...values.map((value) => (value instanceof Node ? value : el(cell, value))));

/** For text that may be cut short: the pointer shows it whole. */
export const titled = (spec, text) => Object.assign(el(spec, text), { title: text });

/** Replaces a node's children only if they differ, so that a selection in it survives. */
export function fill(node, children) {
  const same = node.childNodes.length === children.length;
  if (!same || children.some((child, n) => !child.isEqualNode(node.childNodes[n]))) node.replaceChildren(...children);
}

export const chosen = (name) => document.querySelector(`input[name=${name}]:checked`).value;

/** A class may be called "constructor", which every object inherits. */
export const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const number = (value, digits = 0) =>
  value == null ? "–" : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const percent = (share) => (share == null ? "–" : `${number(100 * share, 1)}%`);

export const clock = (time) => new Date(1000 * time).toLocaleTimeString("en-GB");

export function ago(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit} ago`;
}

const COLOURS = 24;
const colours = new Map([["ham", 0], ["spam", 1]]);

/** The CSS class that gives a label its colour, the same all over the page. No colour is given twice. */
export function colour(label) {
  if (!colours.has(label) && colours.size < COLOURS) colours.set(label, colours.size);
  return colours.has(label) ? `c${colours.get(label)}` : "grey";
}

export function badge({ label, unsure }, probability) {
  if (label == null) return el("span.badge.unsure", "no verdict");
  const kind = unsure ? "unsure" : colour(label);
  return el(`span.badge.${kind}`, titled("bdi", unsure ? `${label}?` : label), " ", el("small", percent(probability)));
}

export async function ask(path, options = {}) {
  // fetch() refuses an address with a password in it, which the page's own may be.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, options).catch(() => {
    throw new Error("The monitor does not answer.");
  });
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

export const post = (path, type, body) => ask(path, { method: "POST", headers: { "Content-Type": type }, body });
