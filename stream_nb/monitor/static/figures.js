// The overview: tiles, charts, classes, workers, counts and alerts.

import { draw } from "./chart.js";
import { showClasses, showThresholds } from "./classes.js";
import { ago, byId, chosen, colour, el, fill, number, own, percent, row } from "./common.js";
import { moment, showAlerts } from "./notices.js";

// With more classes than this, lines would hide each other, so their shares are stacked.
const MOST_LINES = 5;
// Under this share of labels, accuracy says more about what people chose to label than about the model.
const WELL_LABELLED = 0.5;
const MARKS = new Map([["model-replaced", "rollback or import"], ["labels-undone", "undo"]]);

const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const RATIO = { format: percent, tick: (share) => `${+(100 * share).toFixed(1)}%` };
const COUNT = { format: number, tick: compact };

function lagNote(lag) {
  if (!lag) return "not known";
  const parts = Object.entries(lag).filter(([, count]) => count);
  return parts.length ? `waiting: ${parts.map(([topic, count]) => `${number(count)} ${topic}`).join(", ")}` : "records waiting";
}

function tiles({ quality, quality_is_old, load, lag, now }, figures) {
  const sparse = figures.labelled > 0 && figures.labelled_share < WELL_LABELLED;
  // Each note names the window of its figure. Workers of the first release report no coverage.
  const { coverage } = figures;
  const covered = (field) =>
    coverage ? `${number(coverage[field])} of ${number(coverage.predictions)} predictions` : `of ${number(figures.predictions)} predictions`;
  const reported = [
    ["Predictions", number(quality.predictions), `in all; now ${number(load.rate)} a second`],
    ["Accuracy", percent(figures.accuracy), `of ${number(figures.labelled)} labels; ${sparse ? "most have none" : `log loss ${number(figures.log_loss, 3)}`}`],
    ["Corrections", number(figures.corrections_per_thousand, 1), `per 1,000: ${covered("errors")}`],
    ["Labelled", percent(figures.labelled_share), covered("labelled")],
    ["Unsure", percent(figures.unsure_share), `${number(figures.unsure)} of ${number(figures.predictions)} predictions`],
  ];
  const tile = (spec, name, value, note) => el(spec, el("dt", name), el("dd", value), el("dd.faint", note));
  const marked = ([name, value, note]) => {
    if (!quality.time) return tile("div.card.old", name, "–", "no report yet");
    return quality_is_old ? tile("div.card.old", name, value, `as of ${moment(quality.time, now)}`) : tile("div.card", name, value, note);
  };
  fill(byId("tiles"), [...reported.map(marked), tile(lag ? "div.card" : "div.card.old", "Lag", number(load.lag), lagNote(lag))]);
}

function charts({ history, alerts, now, old_since }) {
  const marks = alerts.filter(({ alert }) => MARKS.has(alert)).map(({ alert, time }) => ({ name: MARKS.get(alert), time }));
  const span = { points: history, marks, now, current: old_since == null };
  const series = (name, colour, value) => ({ name, colour, value });
  draw(byId("error-chart"), span, [
    series("recent", "c0", (point) => point.recent_error),
    series("overall", "grey", (point) => point.overall_error),
  ], { ...RATIO, least: 0.02 });
  draw(byId("load-chart"), span, [
    series("a second", "c0", (point) => point.load.rate),
    series("waiting", "c1", (point) => point.load.lag),
  ], { ...COUNT, least: 2 });
  draw(byId("latency-chart"), span, [["p50", "c0"], ["p95", "c3"], ["p99", "c1"]].map(
    ([name, colour]) => series(name, colour, (point) => point.load.latency_ms[name]),
  ), { ...COUNT, least: 10 });

  const last = history.findLast((point) => point.unsure != null);
  const classes = Object.keys(last?.shares ?? {}).sort();
  const share = (value) => (point) => (point.unsure == null ? null : value(point) ?? 0); // A class may be newer than a point.
  const stacked = classes.length > MOST_LINES;
  byId("share-chart").parentElement.classList.toggle("wide", stacked);
  draw(byId("share-chart"), span, [
    ...classes.map((name) => series(name, colour(name), share((point) => own(point.shares, name)))),
    ...(last?.other_share == null ? [] : [series("other classes", "grey", share((point) => point.other_share))]),
    series("unsure", "unsure", (point) => point.unsure),
  ], { ...RATIO, least: 0.1, stacked });
}

function workers({ workers, warnings, quality, now, old_since }) {
  const line = (worker) => {
    const state = old_since == null ? worker.state : "unknown";
    const tone = { running: "good", silent: "bad" }[state] ?? "unsure";
    const reports = state === "running" || state === "restoring";
    return row(
      "td", worker.worker, el("td", el(`span.pill.${tone}`, worker.leader && tone === "good" ? "leading" : state)),
      number(reports ? worker.rate : null), number(reports ? worker.latency_ms?.p99 : null),
      number(worker.model?.version), el("td", el("code", worker.model?.checksum?.slice(0, 8) ?? "–")),
    );
  };
  fill(byId("workers"), workers.length ? [row("th", "Worker", "State", "A second", "p99 ms", "Model", "Checksum"), ...workers.map(line)] : []);
  const age = (time) => (time == null ? "none yet" : ago(now - time));
  byId("ages").textContent = `Last label learned: ${age(quality.last_learned)}. Last snapshot: ${age(quality.last_snapshot)}.`;
  fill(byId("warnings"), warnings.map((warning) => el("li", warning)));
}

function counts(id, values) {
  const rows = Object.entries(values).map(([name, count]) => row("td", name, number(count)));
  fill(byId(id), rows.length ? rows : [row("td.faint", "None")]);
}

export function showFigures(state) {
  const { quality } = state;
  const figures = chosen("window") === "recent" ? quality.recent : quality;
  const asOf = state.quality_is_old && quality.time ? `as of ${moment(quality.time, state.now)}` : "";
  for (const note of document.getElementsByClassName("as-of")) note.textContent = asOf;
  tiles(state, figures);
  charts(state);
  showClasses(figures);
  showThresholds(quality);
  workers(state);
  counts("outcomes", figures.outcomes);
  counts("dead-letters", figures.dead_letters);
  showAlerts(state);
}
