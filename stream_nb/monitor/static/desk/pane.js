// One prediction, opened: its verdict and labels, its message with the evidence, and a rule for its sender.

import { el, fill } from "../common.js";
import { LabelBar, labelParts, takeLabels } from "./labels.js";
import { address, className, get, make, ruleItem, say, send, subjectOf, userLink, verdictOf, when, whileShown } from "./parts.js";
import { answerParts, decision, evidenceTable, likeliest, messageParts } from "./reasons.js";

// Somebody who leafs through a list does not wait for each message to be fetched from Kafka.
const LEAFING_MS = 80;

const request = ({ id, digest }, label, seen) => send("label", { id, digest, label, seen });

function servedParts(row) {
  const personal = Object.entries(row.personal).map(([user, [label, by]]) =>
    el("li", "For ", userLink(user), ": ", label == null ? "no verdict" : className(label), ` by ${by === "user" ? "their own label" : `a ${by}`}.`),
  );
  const evidence = row.evidence.map(([feature, weight]) => ({ feature, weight }));
  const reason = row.decided_by !== "model" && evidence.length ? ` It was ${evidence[0].feature}.` : "";
  const renamed = row.label_now === row.label ? [] : row.label_now == null ? [" That class is retired."] : [" That class is now ", className(row.label_now), "."];
  const hasTable = evidence.length && row.decided_by === "model";
  return [
    el("p.said", verdictOf(row), el("span", ...decision(row), reason, ...renamed)),
    ...(personal.length ? [el("ul", ...personal)] : []),
    ...(hasTable ? [el("details", el("summary", "Its evidence at the time"), evidenceTable(evidence, likeliest(row)))] : []),
  ];
}

function aboutParts(row) {
  const users = row.users.flatMap((user, n) => [n ? ", " : " for ", userLink(user)]);
  const version = row.model_version == null ? "" : ` by version ${row.model_version.toLocaleString("en")}`;
  const link = make("a", { href: address("history", { id: row.id, open: row.key }) }, el("bdi", row.id));
  return ["Served at ", when(row.time), version, ...users, " · ", link];
}

function choice(name, text, options) {
  return el("label", text, make("select", { name, required: name === "label" }, ...options.map(([shown, value]) => new Option(shown, value))));
}

export class Pane {
  /** `listener` is the label bar's. Its `refreshed(row)` is called when the labels have been read again, and `gone(why)` if the row is. */
  constructor(node, listener) {
    Object.assign(this, { node, listener, row: null, offer: { classes: [] } });
    this.bar = new LabelBar(request, { ...listener, settled: (...outcome) => this.settled(...outcome) });
    this.heading = make("h2", { dir: "auto" });
    [this.about, this.served, this.labels, this.message, this.now, this.rules] = ["p.faint", "div", "div", "div", "div", "div"].map((spec) => el(spec));
    this.content = el(
      "div",
      el("div", this.heading, this.about),
      el("div.pair", el("div", el("h3", "Verdict"), this.served), el("div", el("h3", "Label"), this.labels)),
      this.message,
      this.now,
      this.rules,
    );
    this.empty = el("p.empty");
    this.scroller = make("div.scroller", { tabIndex: 0, role: "group", ariaLabel: "The open message" }, this.content, this.empty);
    node.append(this.scroller, this.bar.node);
    whileShown(node, () => this.refresh());
  }

  /** Shows these words in place of a message. */
  close(...words) {
    this.row = null;
    [this.content.hidden, this.empty.hidden] = [true, false];
    fill(this.empty, words.map((word) => (word instanceof Node ? word : new Text(word))));
    this.bar.show(null);
    this.node.classList.add("closed");
  }

  /** What the list knows shows at once, so that a label can be given before the rest has come. */
  open(row, offer) {
    if (row === this.row) return;
    Object.assign(this, { row, offer });
    [this.content.hidden, this.empty.hidden] = [false, true];
    this.node.classList.remove("closed");
    this.heading.replaceChildren(subjectOf(row));
    this.about.replaceChildren(...aboutParts(row));
    this.served.replaceChildren(...servedParts(row));
    this.message.replaceChildren(el("p.faint", "Reading the message…"));
    this.now.replaceChildren();
    this.rules.replaceChildren();
    this.scroller.scrollTop = 0;
    this.showLabels();
    setTimeout(() => row === this.row && Promise.all([this.refresh(), this.read(row)]), LEAFING_MS);
  }

  showLabels() {
    fill(this.labels, labelParts(this.row));
    this.bar.show(this.row, this.offer);
  }

  async settled(row, tookEffect) {
    if (row === this.row) this.showLabels();
    this.listener.settled(row, tookEffect);
    if (!tookEffect) await this.refresh();
  }

  async refresh() {
    const { row } = this;
    if (!row || row.isPending) return;
    const { changes } = row;
    const answer = await get("prediction", { key: row.key }).catch((error) => {
      if (error.status === 404 && row === this.row) this.listener.gone?.(error.message); // The list tells of other failures.
    });
    if (!answer || row !== this.row || changes !== row.changes) return;
    takeLabels(row, answer);
    this.offer = answer;
    this.showLabels();
    this.listener.refreshed?.(row);
    if (row === this.failed) await this.read(row);
  }

  /** One message is read at a time, and those that were passed meanwhile are not read at all. */
  read(row) {
    this.reading = Promise.resolve(this.reading).then(async () => {
      if (row !== this.row) return;
      this.failed = null;
      const answer = await get("message", { key: row.key }).catch((error) => {
        this.failed = row; // The next refresh asks again.
        return { unread: error.message };
      });
      if (row === this.row) this.showMessage(answer);
    });
    return this.reading;
  }

  showMessage({ unread, shown, now, unjudged, rules }) {
    if (unread) return this.message.replaceChildren(el("p.bad", unread));
    this.message.replaceChildren(...messageParts(shown, now?.rivals));
    this.now.replaceChildren(el("h3", "The model now"), ...(now ? answerParts(now) : [el("p.faint", `There is no evidence: ${unjudged}.`)]));
    if (shown.address) this.showRules(shown.address, rules);
  }

  showRules(sender, rules) {
    const { row } = this;
    const [list, output] = [el("ul.rules"), el("output")];
    const domain = sender.split("@").pop();
    const form = el(
      "form.fields-in-a-row",
      choice("sender", "Mail from", [[sender, sender], [`all of ${domain}`, domain]]),
      choice("label", "is", [["choose…", ""], ...this.offer.classes.map((label) => [label, label])]),
      choice("user", "for", [["all", ""], ...row.users.map((user) => [user, user])]),
      el("button", "Add the rule"),
    );
    const change = async (rule) => {
      say(output, "", "Sending…");
      try {
        await send("rule", rule);
      } catch (error) {
        return say(output, "bad", error.message);
      }
      rules = [...rules.filter(({ sender, user }) => sender !== rule.sender || user !== rule.user), ...(rule.label == null ? [] : [rule])];
      draw();
      form.querySelector("button").focus();
      say(output, "good", rule.label == null ? "The rule is removed." : "The rule holds for mail from now on. This mail's label stays as it is.");
    };
    const draw = () => list.replaceChildren(...rules.map((rule) => ruleItem(rule, () => change({ ...rule, label: null }))));
    form.onsubmit = (event) => {
      event.preventDefault();
      const rule = Object.fromEntries(new FormData(form));
      change({ ...rule, user: rule.user || null });
    };
    draw();
    const others = make("a", { href: address("history", { sender }) }, "All mail from this sender");
    this.rules.replaceChildren(el("div.bar", el("h3", "Rules for the sender"), others), list, form, output);
  }
}
