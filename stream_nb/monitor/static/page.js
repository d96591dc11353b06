// Asks the monitor for the board once a second while the page is in sight, and shows it.

import { ask, byId, clock, el, fill } from "./common.js";
import { showFigures } from "./figures.js";
import "./views.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 10_000;
// An alert colours the status for as long as the charts show its cause.
const ALERT_SECONDS = 600;

let state;

function showStatus(problems, alerts = []) {
  const [kind, words] = problems.length ? ["bad", "Needs attention"] : alerts.length ? ["unsure", "Recent alert"] : ["good", "Healthy"];
  byId("status").className = `pill ${kind}`;
  fill(byId("status"), [new Text(words)]);
  fill(byId("problems"), [
    ...problems.map((problem) => el("li.bad", problem)),
    ...alerts.slice(0, 1).map(({ time, message }) => el("li.unsure", `${clock(time)} ${message}`)),
  ]);
}

function show() {
  document.title = `${state.name} · stream-nb`;
  byId("name").textContent = state.name;
  showStatus(state.problems, state.alerts.filter((alert) => state.now - alert.time < ALERT_SECONDS));
  showFigures(state);
}

async function refresh() {
  try {
    if (!document.hidden || !state) {
      state = await ask("api/state?figures", { signal: AbortSignal.timeout(PATIENCE_MS) });
      show();
    }
  } catch (error) {
    showStatus([`${error.message} The figures below are out of date.`]);
  }
  setTimeout(refresh, REFRESH_MS);
}

const redraw = () => state && showFigures(state);
for (const input of document.getElementsByName("window")) input.onchange = redraw;
addEventListener("resize", redraw);
refresh();
