// The review queue. A label takes its mail off the list at once and opens the next, while it goes out behind.

import { byId, el, number } from "../common.js";
import { isSending } from "./labels.js";
import { Pane } from "./pane.js";
import { address, button, get, listItem, make, markOpen, shortcut, showNotes, subjectOf, whileShown } from "./parts.js";

// More are fetched when fewer than this many follow the open one.
const AHEAD = 15;

const [view, list, notes] = ["review-view", "queue", "review-notes"].map(byId);
const linkTo = (row) => make("a", { href: address("history", { id: row.id, open: row.key }) }, el("bdi", subjectOf(row)));
const pane = new Pane(byId("review-pane"), { giving: makeWay, settled, gone, naming: (row) => [linkTo(row), ": "] });

/** One stay in this view. `known` has every row that it has listed, so that a labelled one does not come back. */
let visit;

const place = () => visit.rows.indexOf(pane.row);
const runsLow = () => visit.rows.length - place() < AHEAD;

function open(row) {
  if (row) pane.open(row, visit.offer);
  else pane.close(!visit.offer ? "Reading the queue…" : visit.offer.notes.length ? "Nothing so far." : "Nothing is left to review.");
  markOpen(list, row?.key);
  topUp();
}

/** Opens the first mail if none is open, and fetches more before they are needed. */
function topUp() {
  if (!pane.row && visit.rows.length) open(visit.rows[0]);
  else if (visit.more && runsLow()) fetchMore();
}

function showCount() {
  byId("queue-count").textContent = visit.offer ? `${number(Math.max(visit.count, visit.rows.length))} to review` : "The review queue";
  byId("more-queue").hidden = !visit.more;
}

function append(row) {
  const item = listItem(row, "#review");
  item.firstChild.onclick = (event) => {
    event.preventDefault();
    open(row);
  };
  visit.known.add(row.key);
  visit.rows.push(row);
  list.append(item);
}

function makeWay(row) {
  const at = visit.rows.indexOf(row);
  const hadFocus = list.contains(document.activeElement);
  visit.rows.splice(at, 1);
  list.children[at].remove();
  visit.count -= 1;
  visit.changes += 1;
  open(visit.rows[at] ?? visit.rows[0]);
  if (hadFocus) (list.querySelector("[aria-current]") ?? pane.scroller).focus();
  showCount();
}

/** A mail whose label failed comes back. It is named in a note, since later labels overwrite the bar's words. */
function settled(row, tookEffect) {
  visit.changes += 1;
  byId("unlabelled").querySelector(`[data-key="${row.key}"]`)?.remove();
  if (tookEffect && row.labels.length) return;
  if (!tookEffect) {
    const note = el("li", "Not labelled: ", ...[...pane.bar.output.childNodes].map((node) => node.cloneNode(true)));
    note.dataset.key = row.key;
    byId("unlabelled").append(note);
  }
  if (!visit.rows.some(({ key }) => key === row.key)) append(row);
  topUp();
  showCount();
}

/** From the top, it brings the count and the mail that has arrived. Rows are only ever added at the end. */
async function fetchRows(after) {
  const [mine, { changes }] = [visit, visit];
  try {
    const answer = await get("queue", { after });
    if (mine !== visit) return;
    visit.offer = answer;
    if (changes === visit.changes && !isSending()) visit.count = answer.count;
    showNotes(notes, answer.notes);
    const fresh = answer.rows.filter(({ key }) => !visit.known.has(key));
    if (after || (runsLow() && (fresh.length || answer.count > visit.rows.length))) {
      fresh.forEach(append);
      Object.assign(visit, { more: answer.more, last: answer.rows.at(-1)?.key });
    }
    showCount();
    return true;
  } catch (error) {
    showNotes(notes, [error.message]);
  }
}

async function fetchMore() {
  const mine = visit;
  if (mine.isFetching) return;
  mine.isFetching = true;
  const hasCome = await fetchRows(mine.last);
  mine.isFetching = false;
  if (hasCome) topUp();
}

async function refresh() {
  if (visit.isPaused || !(await fetchRows())) return;
  if (pane.row) topUp();
  else open(visit.rows[0]);
}

function clear() {
  visit = { rows: [], known: new Set(), count: 0, changes: 0, more: false, offer: null };
  list.replaceChildren();
  open(null);
  showCount();
}

/** Other mails may have gone with the open one. None opens by itself, or it might get the label that was meant for this. */
function gone(why) {
  clear();
  visit.isPaused = true;
  const resume = button("Go on", showReview);
  pane.close(`${why} `, resume);
  resume.focus();
}

export function showReview() {
  byId("unlabelled").replaceChildren();
  clear();
  return refresh();
}

function move(step) {
  if (visit.rows.length) open(visit.rows.at((place() + step) % visit.rows.length));
}

byId("previous").onclick = () => move(-1);
byId("skip").onclick = () => move(1);
byId("more-queue").onclick = fetchMore;
addEventListener("keydown", (event) => {
  const key = shortcut(event, view);
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
});
whileShown(view, refresh);
