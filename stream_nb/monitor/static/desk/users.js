// What each user has taught and what is held, with the orders that release or undo it.

import { byId, el, number } from "../common.js";
import { address, button, className, count, get, make, ruleItem, say, send, userLink, when } from "./parts.js";

const PERIODS = [["the last hour", 3600], ["the last day", 86_400], ["the last week", 7 * 86_400]];

const [form, content, output] = ["user-search", "user-content", "user-outcome"].map(byId);
let asked = {};

function table(names, rows) {
  const head = el("thead", el("tr", ...names.map((name) => el("th", name))));
  return el("table.listing", head, el("tbody", ...rows.map((cells) => el("tr", ...cells.map((cell) => el("td", ...[cell].flat()))))));
}

const heldNote = (user) => (user.held_altogether ? [" ", el("span.pill.unsure", "held altogether")] : []);

const nextPage = ({ next }, text) => (next == null ? [] : [el("p", make("a", { href: address("users", { ...asked, start: next }) }, text))]);

/** Sends an order, says what it did, and shows the view as it is afterwards. */
async function order(route, fields, wording) {
  say(output, "", "Sending…");
  try {
    const words = wording(await send(route, fields));
    await load();
    say(output, "good", words);
  } catch (error) {
    say(output, "bad", error.message);
  }
  output.focus();
}

function ruleParts({ rules, rule_count }, title) {
  const remove = (rule) => order("rule", { ...rule, label: null }, () => `The rule on ${rule.sender} is removed.`);
  const rest = rule_count > rules.length ? [el("p.faint", `These are the first of ${number(rule_count)}. "stream-nb rule list" shows all.`)] : [];
  return rules.length ? [el("h3", title), el("ul.rules", ...rules.map((rule) => ruleItem(rule, remove))), ...rest] : [];
}

function listParts(answer) {
  const rows = answer.users.map((user) => [[userLink(user.user), ...heldNote(user)], number(user.shared), number(user.held), user.last == null ? "never" : when(user.last)]);
  const nobody = asked.like ? "No user has such a name." : "No user has given a label yet. A label is a user's if it names one.";
  return [
    el("h2", count(answer.count, "user")),
    rows.length ? table(["User", "Taught", "Held", "Last label"], rows) : el("p.faint", nobody),
    ...nextPage(answer, "More users"),
    ...ruleParts(answer, "Rules for all"),
  ];
}

function undoForm(user) {
  const options = PERIODS.map(([text, seconds]) => new Option(text, user.now - seconds));
  if (user.held_since != null) options.unshift(new Option("the burst that was held", user.held_since));
  const period = el("select", ...options, new Option("all time", 0));
  const undoing = el("form.fields-in-a-row", el("label", "Labels of", period), el("button", "Undo"));
  undoing.onsubmit = (event) => {
    event.preventDefault();
    if (!confirm(`Take out the labels that ${user.user} has given in ${period.selectedOptions[0].text}? They cannot be put back.`)) return;
    order("undo", { user: user.user, since: Number(period.value) }, ({ labels, shared, remaining }) => {
      const rest = remaining ? ` Up to ${number(remaining)} are too old to take out.` : "";
      return `Took out ${count(labels, "label")}, of which ${number(shared)} changed the shared model.${rest}`;
    });
  };
  return undoing;
}

function releaseButton({ user }) {
  const wording = ({ labels, remaining, ended_hold }) =>
    `Released ${count(labels, "label")}.${remaining ? ` Still held: ${number(remaining)}.` : ""}${ended_hold ? " Their next labels count again." : ""}`;
  const release = () => confirm(`Teach the shared model the held labels of ${user}?`) && order("release", { user }, wording);
  return button("Release what is held", release, ".primary");
}

function labelRow({ time, label, shared, by_person, key, subject }) {
  const message = key ? make("a", { href: address("history", { open: key }) }, el("bdi", subject)) : el("span.faint", "not in the history");
  const state = label == null ? "" : shared ? "taught" : el("span.pill.unsure", "held");
  return [message, [label == null ? "withdrawn" : className(label), by_person ? "" : el("div.faint", "machine")], state, when(time)];
}

function userParts(user) {
  const held = user.held_altogether ? [" Since ", when(user.held_since), " none of their labels teaches it, because a burst of them contradicted it."] : [];
  return [
    el("div.bar", el("h2", el("bdi", user.user), ...heldNote(user)), make("a", { href: address("history", { user: user.user }) }, "Their mail")),
    el("p", `The shared model counts ${count(user.shared, "label")} of theirs. Held, and so for them alone: ${number(user.held)}.`, ...held),
    el("div.bar.orders", undoForm(user), ...(user.held || user.held_altogether ? [releaseButton(user)] : [])),
    ...ruleParts(user, "Rules"),
    el("h3", "Labels that can be undone"),
    user.labels.length ? table(["Message", "Label", "State", "Given"], user.labels.map(labelRow)) : el("p.faint", "None."),
    ...nextPage(user, "Earlier labels"),
  ];
}

async function load() {
  const mine = asked;
  const { name, like, start } = mine;
  let parts;
  try {
    parts = name ? userParts(await get("user", { name, start })) : listParts(await get("users", { name: like, start }));
  } catch (error) {
    parts = [el("p.bad", error.message)];
  }
  if (mine === asked) content.replaceChildren(...parts);
}

export function showUsers(fields) {
  asked = fields;
  form.elements.like.value = fields.like ?? "";
  say(output, "");
  content.replaceChildren(el("p.faint", "Reading the model…"));
  return load();
}

form.onsubmit = (event) => {
  event.preventDefault();
  location.hash = address("users", { like: form.elements.like.value });
};
