// What a failure would do. The sentences are the controller's.

import { h } from "./dom.js";
import { number, sentence } from "./format.js";
import { mark } from "./marks.js";
import { partitionLink } from "./selection.js";
import { tally } from "./summary.js";

/** @import { Tone } from "./marks.js" */
/** @import { Forecast } from "./types.js" */

const MOST_OF_A_FATE = 20;
/** @type {Record<string, Tone>} */
const FATES = {
  unclean: "critical",
  offline: "critical",
  under_min_isr: "serious",
  stalled: "stalled",
  moved: "moving",
};

/** @param {Forecast} it */
export function forecast({ text, notes, toll, outlook, partitions, unlisted }) {
  const byFate = Map.groupBy(partitions, ({ fate }) => fate);
  const listed = [...byFate.values()].flatMap((alike) => alike.slice(0, MOST_OF_A_FATE));
  const more = partitions.length - listed.length + unlisted;
  const rows = listed.map((it) =>
    h(
      "li",
      {},
      h("span", { class: "subject" }, mark(FATES[it.fate] ?? "note"), partitionLink(it)),
      h("span", {}, it.text),
    ),
  );
  const then = outlook?.after;
  const stalled = then?.stalled === 0 && then.maybe_stalled > 0 ? null : then?.stalled;
  return [
    h("p", { class: "lead" }, mark(toneOf(toll, outlook)), h("span", {}, sentence(text))),
    h("h3", {}, "The cluster then"),
    h(
      "dl",
      { class: "figures toll" },
      tally("Offline", then?.offline ?? null, "critical"),
      tally("Stalled", stalled ?? null, "stalled"),
      tally("Under min ISR", then?.under_min_isr ?? null, "serious"),
      tally("Under-replicated", then?.under_replicated ?? null, "warning"),
      tally("New leader", toll.moved, "moving"),
      tally("Unclean", toll.unclean, "critical"),
    ),
    h("ul", { class: "pairs" }, rows),
    more > 0 &&
      h(
        "p",
        { class: "quiet" },
        `And ${number(more)} more; `,
        h("code", {}, "regent what-if"),
        " lists further.",
      ),
    ...notes.map((note) => h("p", { class: "quiet" }, sentence(note))),
  ];
}

/**
 * @param {Forecast["toll"]} toll
 * @param {Forecast["outlook"]} outlook
 * @returns {Tone}
 */
function toneOf(toll, outlook) {
  if (!outlook) return "unknown";
  if (!outlook.safe) return "critical";
  return toll.under_replicated > 0 ? "warning" : "good";
}
