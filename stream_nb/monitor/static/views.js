// Shows the view that the address names, such as #history?sender=example.org.

import { byId } from "./common.js";
import { showHistory } from "./desk/history.js";
import { showReview } from "./desk/review.js";
import "./desk/try.js";
import { showUsers } from "./desk/users.js";

const VIEWS = new Map([
  ["overview", () => dispatchEvent(new Event("resize"))], // The charts could not be measured while hidden.
  ["review", showReview],
  ["history", showHistory],
  ["users", showUsers],
  ["try", () => {}],
]);

function show() {
  const [, named, search] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const name = VIEWS.has(named) ? named : "overview";
  const wasShown = document.body.dataset.view === name;
  document.body.dataset.view = name;
  for (const each of VIEWS.keys()) byId(`${each}-view`).hidden = each !== name;
  for (const link of document.querySelectorAll("header nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  VIEWS.get(name)(Object.fromEntries(new URLSearchParams(search)), wasShown);
}

addEventListener("hashchange", show);
show();
