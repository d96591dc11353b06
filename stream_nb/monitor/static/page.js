// Asks the monitor for the board once a second while the page is in sight, and shows it.

import { ask, byId } from "./common.js";
import { showFigures } from "./figures.js";
import { showNotices, withoutMonitor } from "./notices.js";
import "./views.js";

const REFRESH_MS = 1000;
const PATIENCE_MS = 10_000;

let state;
let answeredAt;

function show() {
  document.title = `${state.name} · stream-nb`;
  byId("name").textContent = state.name;
  showNotices(state);
  showFigures(state);
}

async function refresh() {
  try {
    if (!document.hidden || !state) {
      state = await ask("api/state?figures", { signal: AbortSignal.timeout(PATIENCE_MS) });
      answeredAt = Date.now();
      show();
    }
  } catch (error) {
    const left = withoutMonitor(state, error.message, (Date.now() - answeredAt) / 1000);
    showNotices(left);
    if (state) {
      [state, answeredAt] = [left, Date.now()];
      showFigures(state);
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

const redraw = () => state && showFigures(state);
for (const input of document.getElementsByName("window")) input.onchange = redraw;
addEventListener("resize", redraw);
refresh();
