// How each class fares: as a matrix where that fits a phone, and else as two lists. No name is cut short.

import { byId, colour, el, fill, number, own, percent, row, sum } from "./common.js";

const MATRIX_CLASSES = 4;
const MATRIX_LETTERS = 24;
const LISTED_CONFUSIONS = 12;

const name = (label) => el("th.name", el("bdi", label));
const labelled = ({ confusion }, label) => sum(Object.values(own(confusion, label) ?? {}));

function matrix(figures, classes) {
  const { confusion, precision, recall } = figures;
  const cell = (truth, said) => {
    const count = own(own(confusion, truth), said) ?? 0;
    const node = el(count ? (truth === said ? "td.right" : "td.wrong") : "td.faint", number(count));
    node.style.setProperty("--depth", Math.sqrt(count / (labelled(figures, truth) || 1)).toFixed(2));
    return node;
  };
  const score = (scores, label) => el("td.faint", percent(own(scores, label)));
  return el(
    "table.matrix",
    el("caption", "Rows are labels, columns are verdicts."),
    row("th", el("td"), ...classes.map(name), "recall"),
    ...classes.map((truth) => row("th", name(truth), ...classes.map((said) => cell(truth, said)), score(recall, truth))),
    row("th", "precision", ...classes.map((label) => score(precision, label))),
  );
}

function byClass(figures, classes) {
  const scores = (label) => [figures.precision, figures.recall].map((of) => percent(own(of, label)));
  const dotted = (label) => el(`th.name.dot.${colour(label)}`, el("bdi", label));
  return el(
    "table.by-class",
    row("th", "Class", "Labels", "Precision", "Recall"),
    ...classes.map((label) => row("td", dotted(label), number(labelled(figures, label)), ...scores(label))),
  );
}

function confusions({ confusion }) {
  const cells = Object.entries(confusion).flatMap(([truth, counts]) => Object.entries(counts).map((cell) => [truth, ...cell]));
  const wrong = cells.filter(([truth, said]) => truth !== said).sort((a, b) => b[2] - a[2]);
  if (!wrong.length) return el("p.faint", "No label contradicts its verdict.");
  const shown = wrong.slice(0, LISTED_CONFUSIONS);
  return el(
    "table.confusions",
    el("caption", wrong.length > shown.length ? `The ${shown.length} commonest of ${number(wrong.length)} confusions.` : "All confusions, the commonest first."),
    row("th", "Label", el("th.name", "Verdict"), "Times"),
    ...shown.map(([truth, said, count]) => row("td", el("td.name", el("bdi", truth)), el("td.name", el("bdi", said)), number(count))),
  );
}

function tables(figures) {
  const classes = Object.keys(figures.recall).sort();
  if (!classes.length) return [el("p.faint", "No prediction has a label yet.")];
  const fits = classes.length <= MATRIX_CLASSES && classes.join("").length <= MATRIX_LETTERS;
  return fits ? [matrix(figures, classes)] : [confusions(figures), byClass(figures, classes)];
}

export function showClasses(figures) {
  fill(byId("confusion"), tables(figures));
}

export function showThresholds({ positive, thresholds }) {
  byId("thresholds").parentElement.hidden = !thresholds.length;
  byId("positive").textContent = positive;
  fill(byId("thresholds"), [
    el("caption", "Over all labels. Give a row's cost to --cost to choose it."),
    row("th", "From", "Cost", "Given", "Precision", "Recall"),
    ...thresholds.map(({ threshold, cost, given, precision, recall }) =>
      row("td", percent(threshold), `${cost}`, number(given), percent(precision), percent(recall))),
  ]);
}
