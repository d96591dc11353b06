// The bar that labels a message, and the list of who has labelled it.

import { el } from "../common.js";
import { button, className, make, say, shortcut, userLink, when } from "./parts.js";
import { likeliest } from "./reasons.js";

// Each button has a digit. With more classes, the likeliest have buttons, and a menu has all.
const [MOST_BUTTONS, LIKELIEST_BUTTONS] = matchMedia("(max-width: 600px)").matches ? [4, 2] : [9, 3];
// The second tap of a double tap must not label the message that has only just come up.
const SETTLE_MS = 350;
// A colleague's label counts as seen once it has been on the screen for this long.
const NOTICE_MS = 1000;
const TOOK_EFFECT = ["learned", "duplicate", "corrected", "withdrawn", "frozen"];
const OUTCOMES = { duplicate: "confirmed", frozen: "noted, but this stage does not learn" };
const STATUS = {
  aside: " The shared model does not count it.",
  frozen: " It was not learned: the model was frozen.",
  reported: " So the stage reported then; the model's ledger cannot confirm it.",
};

// Labels go out one at a time and in order, however fast they are given.
let outbox = Promise.resolve();
let unsent = 0;
addEventListener("beforeunload", (event) => unsent && event.preventDefault());

export const isSending = () => unsent > 0;

function inTurn(request) {
  unsent += 1;
  const answer = outbox.then(request).finally(() => (unsent -= 1));
  outbox = answer.catch(() => {});
  return answer;
}

/** Takes a message's labels as the monitor has them now. */
export function takeLabels(message, { labels, stamp, events }) {
  if (stamp !== message.stamp) message.before = { stamp: message.stamp, until: performance.now() + NOTICE_MS };
  Object.assign(message, { labels, stamp, events: events ?? message.events });
}

const seenStamp = ({ before, stamp }) => (before && performance.now() < before.until ? before.stamp : stamp);

/** The label without a user, which is the one that the bar changes. */
const commonLabel = ({ labels }) => labels.find(({ user }) => user == null);

function giver({ user, by }) {
  if (user != null) return [by === "machine" ? " by a machine, for " : " by ", userLink(user)];
  return by ? [` by a ${by}`] : [];
}

/** The labels that a message has, and those that it was given. */
export function labelParts({ labels, events = [] }) {
  const present = labels.map((each) =>
    el("li", className(each.label), ...giver(each), ...(each.time ? [", at ", when(each.time)] : []), `.${STATUS[each.status] ?? ""}`),
  );
  const past = events.toReversed().map((each) => {
    const what = each.label == null ? ["a withdrawal"] : [el("bdi", each.label)];
    const notes = `${each.came_with_message ? ", with the message" : ""}: ${each.outcome}${each.reason ? ` (${each.reason})` : ""}`;
    return el("li", when(each.time), " ", ...what, ...giver(each), notes);
  });
  return [el("ul.present", ...(present.length ? present : [el("li", "It has no label.")])), ...(past.length ? [el("ul.past.faint", ...past)] : [])];
}

export class LabelBar {
  /**
   * `request(message, label, seen)` sends a label. `listener.giving(message)` is called as one is given,
   * and `listener.settled(message, tookEffect)` once the stage has answered.
   */
  constructor(request, listener) {
    Object.assign(this, { request, listener, message: null, buttons: [] });
    this.output = el("output");
    this.choices = el("div.choices");
    this.withdrawal = button("Withdraw", (event) => this.give(null, event), ".withdraw");
    this.node = make("div.labelling", { role: "group", ariaLabel: "Label" }, this.output, el("div.bar", this.choices, this.withdrawal));
    addEventListener("keydown", (event) => this.onKey(event));
  }

  /** `offer` has `classes` and `takes_new_classes`. The buttons stay as they are for as long as the message does. */
  show(message, offer) {
    const isNew = message !== this.message;
    if (isNew) Object.assign(this, { message, shownAt: performance.now() });
    if (message && (isNew || !this.hasClasses)) this.offer(offer);
    this.mark();
  }

  offer({ classes, takes_new_classes }) {
    this.hasClasses = classes.length > 0;
    const all = this.hasClasses ? classes : likeliest(this.message).sort(); // if the model cannot be read
    const likely = likeliest(this.message).filter((label) => all.includes(label));
    const quick = all.length <= MOST_BUTTONS ? all : likely.slice(0, LIKELIEST_BUTTONS);
    const naming = all.length < 2 && takes_new_classes;
    const offered = JSON.stringify([all, quick, naming]);
    if (offered === this.offered) return;
    this.offered = offered;
    this.buttons = quick.map((label, n) => {
      const choice = make("button", { type: "button", value: label, title: label, ariaKeyShortcuts: n + 1 }, make("kbd", { ariaHidden: true }, n + 1), el("bdi", label));
      choice.onclick = (event) => this.give(label, event);
      return choice;
    });
    this.field = null;
    if (naming) this.field = make("input", { ariaLabel: "A new class", placeholder: "A new class", required: true });
    if (all.length > MOST_BUTTONS) {
      this.field = make("select", { ariaLabel: "Class", title: "The key m opens this", ariaKeyShortcuts: "m", required: true }, new Option("Other class", ""), ...all.map((label) => new Option(label, label)));
    }
    const focused = [...this.choices.children].indexOf(document.activeElement);
    this.choices.replaceChildren(...this.buttons, ...(this.field ? [this.form()] : []));
    this.buttons[focused]?.focus();
  }

  /** Choosing in the menu teaches nothing. Only its button, or Enter, does. */
  form() {
    const { field } = this;
    const form = el("form", field, el("button", "Label"));
    field.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      form.requestSubmit();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      const label = field.tagName === "INPUT" ? field.value.trim() : field.value;
      form.reset();
      (this.buttons[0] ?? this.withdrawal).focus(); // In the field, a digit would be typed and not obeyed.
      this.give(label, event);
    };
    return form;
  }

  mark() {
    const common = this.message && commonLabel(this.message);
    // A disabled button would lose the focus.
    const isBusy = !this.message || Boolean(this.message.isPending);
    for (const choice of this.buttons) Object.assign(choice, { ariaPressed: choice.value === common?.label, ariaDisabled: isBusy });
    this.withdrawal.ariaDisabled = isBusy || !common;
    this.withdrawal.title = common || !this.message?.labels.length ? "" : "A user's label is undone under Users.";
  }

  onKey(event) {
    const key = shortcut(event, this.node);
    if (key == null || event.repeat || !this.message) return;
    if (/^[1-9]$/.test(key)) this.buttons[key - 1]?.click();
    if (key === "m" && this.field) {
      event.preventDefault();
      this.field.focus();
    }
  }

  async give(label, event) {
    const { message } = this;
    const isEarlyTap = event.detail > 0 && performance.now() - this.shownAt < SETTLE_MS;
    if (!message || message.isPending || isEarlyTap || (label == null && !commonLabel(message))) return;
    const seen = seenStamp(message);
    message.isPending = true;
    message.changes = (message.changes ?? 0) + 1;
    say(this.output, "", "Sending…");
    this.mark();
    this.listener.giving?.(message);
    let [tookEffect, words] = [false, ""];
    try {
      const result = await inTurn(() => this.request(message, label, seen));
      takeLabels(message, result);
      message.before = null;
      tookEffect = TOOK_EFFECT.includes(result.outcome);
      words = `${label == null ? "" : `${label} `}${OUTCOMES[result.outcome] ?? result.outcome}${result.reason ? `: ${result.reason}` : ""}`;
    } catch (error) {
      words = error.message;
    }
    message.isPending = false;
    say(this.output, tookEffect ? "good" : "bad", ...(this.listener.naming?.(message) ?? []), words);
    this.mark();
    this.listener.settled(message, tookEffect);
  }
}
