// Small parts that the desk's views share: addresses, requests, and the wording of verdicts and labels.

import { ask, badge, colour, el, fill, own, post } from "../common.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 60_000;
// A class with a longer name needs a wider badge.
const SHORT_NAME = 5;

/** `make("a.faint", { href }, "text")`: like `el`, with properties. */
export const make = (spec, properties, ...children) => Object.assign(el(spec, ...children), properties);

export const button = (text, onclick, kind = "") => make(`button${kind}`, { type: "button", onclick }, text);

function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** The address of a view: `address("history", { sender: "example.org" })`. */
export const address = (view, fields = {}) => `#${view}${query(fields)}`;

export const get = (route, fields = {}) => ask(`api/${route}${query(fields)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
export const send = (route, fields) => post(`api/${route}`, "application/json", JSON.stringify(fields));
export const upload = (route, fields, body) => post(`api/${route}${query(fields)}`, "application/octet-stream", body);

/** Calls `refresh` every few seconds while `node` is in sight, and never twice at once. */
export function whileShown(node, refresh) {
  async function turn() {
    try {
      if (!document.hidden && !node.closest("[hidden]")) await refresh();
    } finally {
      setTimeout(turn, REFRESH_MS);
    }
  }
  setTimeout(turn, REFRESH_MS);
}

/** The key of a shortcut, or null if the event belongs to a field, to the browser, or to a view out of sight. */
export function shortcut(event, view) {
  const typing = event.target.matches("input, select, textarea");
  return typing || event.ctrlKey || event.metaKey || event.altKey || view.closest("[hidden]") ? null : event.key;
}

export const showNotes = (node, notes) => fill(node, notes.map((note) => el("li", note)));

export function when(time) {
  const moment = new Date(1000 * time);
  const isToday = moment.toDateString() === new Date().toDateString();
  const text = isToday ? moment.toLocaleTimeString("en-GB") : moment.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
  return make("time", { dateTime: moment.toISOString(), title: moment.toString() }, text);
}

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export const subjectOf = (row) => row.subject || (row.unread ? row.id : "(no subject)");

export const verdictOf = (prediction) => badge(prediction, own(prediction.probabilities, prediction.label));

export const className = (label) => el(`bdi.class.${colour(label)}`, label);

export const userLink = (name) => make("a", { href: address("users", { name }) }, el("bdi", name));

/** The label that a verdict is judged by. A user has the last word on their own mail. */
function truthOf({ labels, users }) {
  return labels.find(({ user }) => users.length === 1 && user === users[0]) ?? labels[0];
}

/** A row's present label and whose it is, in few words. */
export function tick(row) {
  const truth = truthOf(row);
  if (!truth) return el("span.tick");
  const isMistake = row.label_now != null && truth.label !== row.label_now;
  const mark = el(`bdi.${isMistake ? "bad" : "good"}`, `${isMistake ? "✗" : "✓"} ${truth.label}`);
  const others = row.labels.length > 1 ? ` +${row.labels.length - 1}` : "";
  return el("span.tick", mark, el("bdi.faint", `${truth.user ?? truth.by ?? "reported"}${others}`));
}

/** One prediction in a list. It only opens the message, so a tap that misses can teach nothing. */
export function listItem(row, href) {
  const sender = el("span.faint", when(row.time), " ", el("bdi", row.sender), row.is_copy ? " · like an earlier one" : "");
  const item = el("li", make("a", { href }, verdictOf(row), el("span.about", el("bdi.subject", subjectOf(row)), sender), tick(row)));
  item.dataset.key = row.key;
  item.classList.toggle("long", Object.keys(row.probabilities).some((label) => label.length > SHORT_NAME));
  return item;
}

export function markOpen(list, key) {
  for (const item of list.children) {
    const isOpen = item.dataset.key === key;
    if (item.dataset.key) item.firstChild.ariaCurrent = isOpen ? "true" : null;
    if (isOpen) item.scrollIntoView({ block: "nearest" });
  }
}

export function ruleItem(rule, remove) {
  const whom = rule.user == null ? ["all"] : [userLink(rule.user)];
  const removal = button("Remove", () => remove(rule));
  removal.ariaLabel = `Remove the rule on ${rule.sender}`;
  return el("li.bar", el("span", el("bdi", rule.sender), " is ", className(rule.label), " for ", ...whom), removal);
}

export function say(output, kind, ...words) {
  output.className = kind;
  output.replaceChildren(...words);
}
