// Why a partition is as it is. The sentences are the controller's.

import { h, prose } from "./dom.js";
import { capitalised, clock, duration, sentence } from "./format.js";
import { mark } from "./marks.js";
import { linkTo } from "./selection.js";

/** @import { Tone } from "./marks.js" */
/** @import { Decision, Explanation, Pending } from "./types.js" */

/** @type {Record<string, Tone>} */
const HEALTH = {
  healthy: "good",
  under_replicated: "warning",
  unknown: "unknown",
  stalled: "stalled",
  under_min_isr: "serious",
  offline: "critical",
};
/** @type {Record<string, Tone>} */
const DECISIONS = { unclean_election: "critical", leaderless: "critical", isr_changed: "fine" };

/** @param {Explanation} it */
export function explanation(it) {
  const replicas = it.replicas.map(({ broker, text }) =>
    h("li", {}, h("a", linkTo({ broker }), `Broker ${broker}`), h("span", {}, capitalised(text))),
  );
  const facts = `Leader epoch ${it.leader_epoch ?? "none"} · ISR ${it.isr.join(", ") || "empty"} · min ISR ${it.min_isr}`;
  return [
    h("p", { class: "lead" }, mark(HEALTH[it.health] ?? "note"), h("span", {}, sentence(it.text))),
    ...it.pending.map((pending) => wait(pending, it.now_ms)),
    h("h3", {}, "Replicas"),
    h("ul", { class: "pairs" }, replicas),
    h("p", { class: "quiet" }, facts),
    it.placement_text && h("p", { class: "quiet" }, it.placement_text),
    h("h3", {}, `History since ${clock(it.history_since_ms)}`),
    h("ol", { class: "entries" }, it.decisions.map(decision)),
    h("p", { class: "quiet" }, sentence(it.history_text)),
  ];
}

/**
 * @param {Pending} pending
 * @param {number} now
 */
function wait({ text, remedy, since_ms, or_earlier, until_ms }, now) {
  const since = `Waiting for ${or_earlier ? "at least " : ""}${duration(now - since_ms)}`;
  const until = until_ms === null ? "" : `, and for ${duration(until_ms - now)} more`;
  return h(
    "div",
    { class: "wait" },
    h("strong", {}, since + until),
    h("p", {}, prose(sentence(text))),
    h("p", { class: "quiet" }, prose(sentence(remedy))),
  );
}

/** @param {Decision} decision */
function decision({ at_ms, kind, text, cause_text, rule, passed_over }) {
  return h(
    "li",
    {},
    h("time", {}, at_ms === null ? "earlier" : clock(at_ms)),
    mark(DECISIONS[kind] ?? "note"),
    h(
      "div",
      {},
      h("p", {}, h("strong", {}, capitalised(text)), cause_text && `, because ${cause_text}`),
      h("p", { class: "quiet" }, `Rule: ${rule}`),
      passed_over.map((it) => h("p", { class: "quiet" }, `Broker ${it.broker}: ${it.text}`)),
    ),
  );
}
