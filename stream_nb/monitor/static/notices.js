// The stage's status, the notices at the top of the page, and the list of alerts.

import { byId, clock, el, fill } from "./common.js";

const MOST_NOTICES = 5;
const DATED_AFTER_SECONDS = 12 * 3600;

/** A time of day, with its date if that is in doubt. */
export function moment(time, now) {
  const date = new Date(1000 * time).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return Math.abs(now - time) < DATED_AFTER_SECONDS ? clock(time) : `${date} ${clock(time)}`;
}

function period({ time, ended, event }, now) {
  if (event) return moment(time, now);
  return ended == null ? `since ${moment(time, now)}` : `${moment(time, now)} to ${moment(ended, now)}, over`;
}

const commands = (alert) => alert.commands.map((line) => el("code.command", line));

const users = (alert) => alert.users.map((name) =>
  Object.assign(el("a.user", "Labels of ", el("bdi", name)), { href: `#users?${new URLSearchParams({ name })}` }));

function status({ problems, notices, old_since }) {
  if (problems.length) return ["bad", "Needs attention"];
  if (old_since != null) return ["unsure", "Out of date"];
  if (notices.some((alert) => alert.ended == null)) return ["unsure", "Warning"];
  return notices.length ? ["unsure", "Recent alert"] : ["good", "Healthy"];
}

export function showNotices(state) {
  const { problems, notices, old_since, now } = state;
  const [tone, words] = status(state);
  byId("status").className = `pill ${tone}`;
  fill(byId("status"), [new Text(words)]);
  const more = notices.length - MOST_NOTICES;
  fill(byId("problems"), [
    ...problems.map((problem) => el("li.bad", problem)),
    ...(old_since == null ? [] : [el("li.unsure", `The figures are out of date: they are from ${moment(old_since, now)}.`)]),
    ...notices.slice(0, MOST_NOTICES).map((alert) => el("li.unsure", el("b", period(alert, now)), " ", alert.message, ...commands(alert))),
    ...(more > 0 ? [el("li.unsure", `${more} more are under Alerts.`)] : []),
  ]);
}

export function showAlerts({ alerts, now }) {
  const items = alerts.map((alert) => el(
    alert.ended == null ? "li.lasting" : "li",
    el("b", alert.alert), " ", el("span.faint", period(alert, now)), el("p", alert.message), ...commands(alert), ...users(alert),
  ));
  fill(byId("alerts"), items.length ? items : [el("li.faint", "None")]);
}

/** What is left of the last state, `seconds` after it came, when the monitor no longer answers. */
export function withoutMonitor(state, cause, seconds) {
  if (!state) return { problems: [cause], notices: [] };
  const old = { old_since: state.old_since ?? state.now, quality_is_old: true, load: { latency_ms: {} }, lag: null };
  return { ...state, ...old, now: state.now + seconds, problems: [cause], warnings: [] };
}
