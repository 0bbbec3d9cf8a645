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
  moved: "moving",
};

/** @param {Forecast} it */
export function forecast({ text, notes, toll, partitions, unlisted }) {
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
  const tone =
    toll.offline + toll.unclean > 0 ? "critical" : toll.under_min_isr > 0 ? "serious" : "good";
  return [
    h("p", { class: "lead" }, mark(tone), h("span", {}, sentence(text))),
    h(
      "dl",
      { class: "figures toll" },
      tally("New leader", toll.moved, "moving"),
      tally("Under min ISR", toll.under_min_isr, "serious"),
      tally("Offline", toll.offline, "critical"),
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
