// Why a verdict was given, and the message with its evidence marked. A mail's text only ever becomes text nodes.

import { colour, el, number, own, percent } from "../common.js";
import { className, count, make, verdictOf } from "./parts.js";

const FIRST_HEADERS = ["from", "to", "cc", "date", "subject"];
const DECIDERS = { rule: "A rule decided.", user: "The user's own earlier label decided." };

const ranked = (probabilities) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);

/** The classes from the most probable down. */
export const likeliest = ({ probabilities }) => ranked(probabilities).map(([label]) => label);

/** What decided a prediction, in words. */
export function decision(prediction) {
  const { label, probabilities, decided_by, unsure, actionable } = prediction;
  if (label == null) return ["The model had learned nothing yet."];
  if (own(DECIDERS, decided_by)) return [DECIDERS[decided_by]];
  if (decided_by == null) return [];
  const classes = ranked(probabilities);
  const shares = classes.slice(0, 3).flatMap(([name, share], n) => [n ? ", " : "", el("bdi", name), ` ${percent(share)}`]);
  const byCosts = own(probabilities, label) < classes[0][1];
  const doubt = unsure ? " It is unsure." : actionable === false ? " That is too doubtful to move or refuse the mail." : "";
  return [byCosts ? "The stage's costs decided, as the model gave " : "The model decided: ", ...shares, `.${doubt}`];
}

const tone = (weight, rivals) => colour(rivals[weight > 0 ? 0 : 1]);

function evidenceRow({ feature, weight }, rivals, strongest) {
  const bar = el(`span.weight.${tone(weight, rivals)}`);
  bar.style.width = `${(100 * Math.abs(weight)) / strongest}%`;
  return el("tr", el("td", el("code", feature)), el("td", bar), el("td", number(weight, 2)));
}

export function evidenceTable(evidence, rivals) {
  const strongest = Math.max(...evidence.map(({ weight }) => Math.abs(weight))) || 1;
  const caption = el("caption.faint", "A positive weight speaks for ", el("bdi", rivals[0]), ", a negative one for ", el("bdi", rivals[1]), ".");
  return el("table.evidence", caption, ...evidence.map((each) => evidenceRow(each, rivals, strongest)));
}

/** The live model's answer, with its evidence. */
export function answerParts(answer, ...opening) {
  const { evidence, rivals, decided_by, warning } = answer;
  const isRuled = decided_by !== "model";
  return [
    el("p.said", ...opening, verdictOf(answer), el("span", ...decision(answer), isRuled ? ` It is ${evidence[0].feature}.` : "")),
    ...(warning ? [el("p.bad", warning)] : []),
    ...(evidence.length && !isRuled ? [evidenceTable(evidence, rivals)] : []),
  ];
}

function markedNodes(pieces, rivals) {
  return pieces.map(([text, weight]) => {
    if (!weight) return text;
    const title = `${number(Math.abs(weight), 2)} for ${rivals[weight > 0 ? 0 : 1]}`;
    const mark = make(`mark.${tone(weight, rivals)}.${weight > 0 ? "for" : "against"}`, { title }, text);
    mark.style.setProperty("--depth", Math.min(1, Math.abs(weight) / 2));
    return mark;
  });
}

function fieldList(fields, rivals) {
  return el("dl.fields", ...fields.flatMap(([name, value]) => [el("dt", name), el("dd", el("bdi", ...markedNodes(value, rivals)))]));
}

/** A message's headers and text. */
export function messageParts({ is_mail, fields, text, is_cut, hosts }, rivals = []) {
  const first = is_mail ? FIRST_HEADERS.flatMap((wanted) => fields.filter(([name]) => name === wanted)) : fields;
  const others = fields.filter((field) => !first.includes(field));
  const isMarked = [text, ...fields.map(([, value]) => value)].some((pieces) => pieces.some(([, weight]) => weight));
  const key = (side, label) => el(`mark.${side}.${colour(label)}`, "for ", el("bdi", label));
  return [
    ...(first.length ? [fieldList(first, rivals)] : []),
    ...(others.length ? [el("details", el("summary", count(others.length, "more header")), fieldList(others, rivals))] : []),
    ...(text.length ? [make("div.text", { dir: "auto" }, ...markedNodes(text, rivals))] : []),
    ...(is_cut ? [el("p.faint", "The message is longer than what is shown.")] : []),
    ...(hosts.length ? [el("p.faint", "Its links lead to ", el("bdi", hosts.join(", ")), ".")] : []),
    ...(isMarked ? [el("p.faint.key", "The model's strongest evidence now: ", key("for", rivals[0]), " ", key("against", rivals[1]))] : []),
  ];
}
