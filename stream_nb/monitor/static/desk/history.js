// The search of all predictions. Its address holds the search, the page and the open message.
// The list never moves by itself: newer predictions wait behind a button, and labels change in place.

import { byId, el, fill } from "../common.js";
import { Pane } from "./pane.js";
import { address, get, listItem, markOpen, say, shortcut, showNotes, subjectOf, tick, whileShown } from "./parts.js";

const FIELDS = ["words", "sender", "user", "id", "verdict", "unsure", "since", "until"];
const GONE = "No longer in the history.";
const TIMES = ["since", "until"];

const [view, form, list, notes] = ["history-view", "search", "found", "history-notes"].map(byId);
const [newer, older] = ["newer", "older"].map(byId);
const pane = new Pane(byId("history-pane"), {
  settled: showTick,
  refreshed: showTick,
  naming: (row) => (row === pane.row ? [] : [el("bdi", subjectOf(row)), ": "]),
});

let asked = {};
/** The search that the list shows, as an address, with its answer. */
let shown = { address: null, rows: [] };

const searchOf = ({ open, ...search }) => search;

function showTick(row) {
  const old = list.querySelector(`[data-key="${row.key}"] .tick`);
  if (old) fill(old, [...tick(row).childNodes]);
}

function fetchRows(before = asked.before) {
  const search = { ...searchOf(asked), before };
  // A time that cannot be read goes as it is, for the monitor to refuse.
  for (const name of TIMES) if (!Number.isNaN(Date.parse(search[name]))) search[name] = Date.parse(search[name]) / 1000;
  return get("history", search);
}

function localTime(text) {
  const moment = new Date(text);
  return Number.isNaN(moment.getTime()) ? "" : new Date(moment - 60_000 * moment.getTimezoneOffset()).toISOString().slice(0, 16);
}

function fillForm() {
  for (const name of FIELDS) {
    const [field, value] = [form.elements[name], asked[name] ?? ""];
    if (field.type === "checkbox") field.checked = Boolean(value);
    else field.value = TIMES.includes(name) ? localTime(value) : value;
  }
  if (FIELDS.slice(1).some((name) => asked[name])) form.querySelector("details").open = true;
}

function showRows(answer) {
  Object.assign(shown, answer);
  const items = answer.rows.map((row) => listItem(row, address("history", { ...searchOf(asked), open: row.key })));
  const nothing = Object.keys(searchOf(asked)).length ? "No prediction matches." : "No prediction yet.";
  list.replaceChildren(...(items.length ? items : [el("li.empty", answer.notes.length ? "Nothing so far." : nothing)]));
  older.hidden = !answer.more;
  older.href = address("history", { ...searchOf(asked), before: answer.rows.at(-1)?.key });
  offerNewer(Boolean(asked.before));
  byId("classes").replaceChildren(...answer.classes.map((label) => new Option(label)));
  showNotes(notes, answer.notes);
}

function offerNewer(thereAre) {
  newer.ariaDisabled = !thereAre;
  newer.classList.toggle("primary", thereAre && !asked.before);
}

async function load() {
  const mine = (shown = { address: address("history", searchOf(asked)), rows: [], isLoading: true });
  try {
    const answer = await fetchRows();
    if (mine === shown) showRows(answer);
  } catch (error) {
    if (mine === shown) showRows({ rows: [], more: false, classes: [], notes: [error.message] });
  }
  mine.isLoading = false;
  list.parentNode.scrollTop = 0;
}

async function openAsked() {
  const key = asked.open;
  view.classList.toggle("reading", Boolean(key));
  if (!key) list.querySelector("[aria-current]")?.focus(); // A narrow screen shows the list again, at its place.
  markOpen(list, key);
  if (key !== pane.row?.key) say(pane.bar.output, "");
  if (!key) return pane.close("Choose a prediction to see its message and why it was judged so.");
  const listed = shown.rows.find((row) => row.key === key);
  if (listed) return pane.open(listed, shown);
  if (key === pane.row?.key) return;
  try {
    const row = await get("prediction", { key });
    if (key === asked.open) pane.open(row, row);
  } catch (error) {
    if (key === asked.open) pane.close(error.message);
  }
}

export async function showHistory(fields, wasShown) {
  asked = fields;
  byId("back").href = address("history", searchOf(asked));
  if (!wasShown || shown.address !== address("history", searchOf(asked))) {
    fillForm();
    await load();
  }
  await openAsked();
}

/** A prediction that has expired, or whose user is forgotten, leaves a gap so that the others stay in place. */
function blank(row) {
  shown.rows.splice(shown.rows.indexOf(row), 1);
  list.querySelector(`[data-key="${row.key}"]`).replaceWith(el("li.gone.faint", GONE));
  if (row === pane.row) pane.close(GONE);
}

async function refresh() {
  const mine = shown;
  if (mine.isLoading) return;
  const changes = new Map(mine.rows.map((row) => [row.key, row.changes]));
  try {
    const answer = await fetchRows();
    if (mine !== shown) return;
    if (!mine.rows.length && (answer.rows.length || mine.notes.length)) showRows(answer);
    showNotes(notes, answer.notes);
    const latest = new Map(answer.rows.map((row) => [row.key, row]));
    offerNewer(Boolean(asked.before) || answer.rows.some(({ key }) => !mine.rows.some((row) => row.key === key)));
    // Newer predictions may have pushed these rows off the first page.
    if (mine.rows.some(({ key }) => !latest.has(key))) {
      const samePage = await fetchRows(BigInt(mine.rows[0].key) + 1n);
      if (mine !== shown) return;
      for (const row of samePage.rows) latest.set(row.key, row);
      const oldest = samePage.more ? BigInt(samePage.rows.at(-1).key) : 0n;
      if (!samePage.notes.length) mine.rows.filter(({ key }) => !latest.has(key) && BigInt(key) >= oldest).forEach(blank);
    }
    for (const row of mine.rows) {
      if (!latest.has(row.key) || row.isPending || row === pane.row || row.changes !== changes.get(row.key)) continue;
      Object.assign(row, { labels: latest.get(row.key).labels, stamp: latest.get(row.key).stamp });
      showTick(row);
    }
    if (asked.open && !pane.row) await openAsked();
  } catch (error) {
    if (mine === shown) showNotes(notes, [error.message]);
  }
}

function go(search) {
  if (address("history", search) === location.hash) load().then(openAsked);
  else {
    shown.address = null;
    location.hash = address("history", search);
  }
}

form.onsubmit = (event) => {
  event.preventDefault();
  const search = Object.fromEntries(new FormData(form));
  for (const name of TIMES) if (search[name]) search[name] = new Date(search[name]).toISOString().replace(".000", "");
  go(search);
};

newer.onclick = () => newer.ariaDisabled === "false" && go({ ...searchOf(asked), before: null });

addEventListener("keydown", (event) => {
  const key = shortcut(event, view);
  if (key === "/") {
    event.preventDefault();
    form.elements.words.focus();
  } else if (key === "j" || key === "k") {
    const next = shown.rows[shown.rows.findIndex((row) => row.key === asked.open) + (key === "j" ? 1 : -1)];
    if (next) location.replace(address("history", { ...asked, open: next.key }));
  }
});

whileShown(view, refresh);
