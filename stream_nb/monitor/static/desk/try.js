// Takes a pasted message or a file, shows the stage's own verdict on it, and lets it be labelled.

import { byId, el } from "../common.js";
import { LabelBar, labelParts, takeLabels } from "./labels.js";
import { say, upload } from "./parts.js";
import { answerParts, messageParts } from "./reasons.js";

const [form, pasted, file, verdict] = ["paste", "pasted", "tried-file", "verdict"].map(byId);
const labels = el("div");
const bar = new LabelBar(({ body }, label, seen) => upload("teach", { label, seen }, body), { settled });
let tries = 0;

async function settled(message, tookEffect) {
  if (!tookEffect) await upload("classify", {}, message.body).then((answer) => takeLabels(message, answer), () => {});
  if (message !== bar.message) return;
  labels.replaceChildren(...labelParts(message));
  bar.mark();
}

function forget() {
  tries += 1;
  bar.show(null);
  verdict.replaceChildren();
}

async function classify() {
  forget();
  const mine = tries;
  verdict.replaceChildren(el("p.faint", "Asking the live model…"));
  try {
    // A file goes as its bytes. As text, a mail that is not in UTF-8 would be changed.
    const body = file.files.length ? await file.files[0].arrayBuffer() : pasted.value;
    const answer = await upload("classify", {}, body);
    if (mine !== tries) return;
    const message = { ...answer, body };
    labels.replaceChildren(...labelParts(message));
    say(bar.output, "", "A label teaches the stage this message.");
    bar.show(message, answer);
    verdict.replaceChildren(...answerParts(answer), el("h3", "Label"), labels, bar.node, el("h3", "As it was read"), ...messageParts(answer.shown, answer.rivals));
  } catch (error) {
    if (mine === tries) verdict.replaceChildren(el("p.bad", error.message));
  }
}

// The verdict goes when its message does, so that a label is always for what the box shows.
pasted.oninput = () => {
  file.value = "";
  forget();
};
file.onchange = () => {
  pasted.value = "";
  if (file.files.length) classify();
  else forget();
};
form.onsubmit = (event) => {
  event.preventDefault();
  classify();
};
