// The parts of the page that only show: tiles, charts, the matrix, workers and alerts.

import { draw } from "./chart.js";
import { ago, byId, chosen, clock, colour, el, fill, number, own, percent, sum, titled } from "./common.js";

const MATRIX_CLASSES = 20;
// Under this share of labels, accuracy says more about what people chose to label than about the model.
const WELL_LABELLED = 0.5;

const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const RATIO = { format: percent, tick: (share) => `${+(100 * share).toFixed(1)}%` };
const COUNT = { format: number, tick: compact };

const row = (cell, ...values) => el("tr", ...values.map((value) => (value instanceof Node ? value : el(cell, value))));

function tiles({ quality, load }, figures) {
  const sparse = figures.labelled > 0 && figures.labelled_share < WELL_LABELLED;
  const shown = [
    ["Predictions", number(quality.predictions), `${number(load.rate)} a second`],
    ["Accuracy", percent(figures.accuracy), sparse ? "of the few with a label" : `log loss ${number(figures.log_loss, 3)}`],
    ["Corrections", number(figures.corrections_per_thousand, 1), "per 1,000 predictions"],
    ["Labelled", percent(figures.labelled_share), `${number(figures.labelled)} labels scored`],
    ["Unsure", percent(figures.unsure_share), `${number(figures.unsure)} of ${number(figures.predictions)}`],
    ["Lag", number(load.lag), "records waiting"],
  ];
  fill(byId("tiles"), shown.map(([name, value, note]) => el("div.card", el("dt", name), el("dd", value), el("dd.faint", note))));
}

function charts({ history }) {
  const line = (name, colour, value) => ({ name, colour, value });
  const classes = Object.keys(history.at(-1)?.shares ?? {});
  draw(byId("error-chart"), history, [
    line("recent", "c0", (point) => point.recent_error),
    line("overall", "grey", (point) => point.overall_error),
  ], { ...RATIO, least: 0.02 });
  draw(byId("share-chart"), history, [
    ...classes.map((name) => line(name, colour(name), (point) => own(point.shares, name))),
    line("unsure", "unsure", (point) => point.unsure),
  ], { ...RATIO, least: 0.1 });
  draw(byId("load-chart"), history, [
    line("a second", "c0", (point) => point.load.rate),
    line("waiting", "c1", (point) => point.load.lag),
  ], { ...COUNT, least: 2 });
  draw(byId("latency-chart"), history, [["p50", "c0"], ["p95", "c3"], ["p99", "c1"]].map(
    ([name, colour]) => line(name, colour, (point) => point.load.latency_ms[name]),
  ), { ...COUNT, least: 10 });
}

function matrix({ confusion, precision, recall }) {
  const size = (label) => sum(Object.values(own(confusion, label) ?? {}));
  const all = Object.keys(recall).sort((a, b) => size(b) - size(a));
  const classes = all.slice(0, MATRIX_CLASSES).sort();
  const cell = (truth, said) => {
    const count = own(own(confusion, truth), said) ?? 0;
    const node = el(count ? (truth === said ? "td.right" : "td.wrong") : "td.faint", number(count));
    node.style.setProperty("--depth", Math.sqrt(count / (size(truth) || 1)).toFixed(2));
    return node;
  };
  const score = (scores, label) => el("td.faint", percent(scores[label]));
  fill(byId("confusion"), classes.length ? [
    row("th", el("td"), ...classes.map((label) => titled("th", label)), "recall"),
    ...classes.map((truth) => row("th", titled("th", truth), ...classes.map((said) => cell(truth, said)), score(recall, truth))),
    row("th", "precision", ...classes.map((label) => score(precision, label))),
  ] : []);
  const more = all.length > classes.length ? ` The ${classes.length} largest of ${all.length} classes.` : "";
  byId("confusion-note").textContent = all.length ? `Rows are labels, columns are verdicts.${more}` : "No prediction has a label yet.";
}

function workers({ workers, quality, now }) {
  const state = (worker) => {
    const kind = { running: "good", silent: "bad" }[worker.state] ?? "unsure";
    return el("td", el(`span.pill.${kind}`, worker.leader && kind === "good" ? "leading" : worker.state));
  };
  fill(byId("workers"), workers.length ? [
    row("th", "Worker", "State", "Model", "Checksum", "A second", "Lag", "p99 ms"),
    ...workers.map((worker) => row(
      "td", worker.worker, state(worker), number(worker.model?.version),
      el("td", el("code", worker.model?.checksum?.slice(0, 8) ?? "–")),
      number(worker.rate), number(sum(Object.values(worker.lag))), number(worker.latency_ms?.p99),
    )),
  ] : []);
  const age = (time) => (time == null ? "none yet" : ago(now - time));
  byId("ages").textContent = `Last label learned: ${age(quality.last_learned)}. Last snapshot: ${age(quality.last_snapshot)}.`;
}

function counts(id, values) {
  const rows = Object.entries(values).map(([name, count]) => row("td", name, number(count)));
  fill(byId(id), rows.length ? rows : [row("td.faint", "None")]);
}

function alerts({ alerts, now }) {
  const items = alerts.map(({ alert, message, time }) =>
    el("li", el("b", alert), " ", el("span.faint", now - time < 3600 ? clock(time) : ago(now - time)), el("p", message)));
  fill(byId("alerts"), items.length ? items : [el("li.faint", "None")]);
}

export function showFigures(state) {
  const figures = chosen("window") === "recent" ? state.quality.recent : state.quality;
  tiles(state, figures);
  charts(state);
  matrix(figures);
  workers(state);
  counts("outcomes", figures.outcomes);
  counts("dead-letters", figures.dead_letters);
  alerts(state);
}
