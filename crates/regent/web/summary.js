// The top of the page: the verdict, the figures, and how far they can be trusted.

import { byId, h, patch } from "./dom.js";
import { capitalised, clock, counted, number } from "./format.js";
import { mark } from "./marks.js";

/** @import { Content } from "./dom.js" */
/** @import { Tone } from "./marks.js" */
/** @import { Broker } from "./roster.js" */
/** @import { Overview, Status } from "./types.js" */
/** @typedef {{why: string, lastHeard: number | null}} Silence */

/**
 * @param {Overview | null} overview
 * @param {Silence | null} silence
 * @param {string | null} mishap What went wrong with the last button.
 */
export function showStanding(overview, silence, mishap) {
  const [tone, word, detail] = verdict(overview, silence);
  patch(
    byId("verdict", HTMLElement),
    mark(tone),
    h("div", {}, h("strong", {}, word), h("p", {}, detail)),
  );
  document.title = `${word} · Regent`;
  document.body.classList.toggle("lost", silence !== null);

  const stale = !silence && overview?.stale;
  patch(
    byId("alerts", HTMLElement),
    silence && banner("critical", ...contactLost(overview, silence)),
    stale &&
      banner(
        "warning",
        "This may be stale.",
        `It is what node ${overview.node} last heard: ${stale}.`,
      ),
    mishap && banner("serious", "That did not work.", mishap),
  );
  const cluster = overview?.status.cluster_id;
  patch(
    byId("source", HTMLElement),
    cluster && h("span", { class: "cluster" }, "Cluster ", h("bdi", { class: "name" }, cluster)),
    overview && h("span", {}, `${silence ? "Last seen" : "Live"} from node ${overview.node}`),
  );
}

/**
 * @param {Overview | null} overview
 * @param {Silence | null} silence
 * @returns {[Tone, string, string]}
 */
function verdict(overview, silence) {
  if (silence || !overview) return ["unknown", "Unknown", "No word from the node"];
  const { status } = overview;
  if (status.healthy && overview.stale) return ["unknown", "Unknown", "Healthy when last heard of"];
  if (status.healthy) return ["good", "Healthy", "Every partition is led and in sync"];
  const isGrave =
    status.controller === null || status.under_min_isr_partitions + status.stalled_partitions > 0;
  return [isGrave ? "critical" : "warning", "Unhealthy", capitalised(status.problems.join("; "))];
}

/**
 * @param {Overview | null} overview
 * @param {Silence} silence
 * @returns {[string, string]}
 */
function contactLost(overview, { why, lastHeard }) {
  if (!overview || lastHeard === null)
    return ["Nothing to show yet.", `${capitalised(why)}. Trying again.`];
  return [
    `Lost contact with node ${overview.node}.`,
    `All below is as of ${clock(lastHeard)}. Trying again; any other node's dashboard shows the same cluster.`,
  ];
}

/**
 * @param {Tone} tone
 * @param {string} lead
 * @param {string} rest
 */
function banner(tone, lead, rest) {
  return h(
    "p",
    { class: `banner ${tone}`, "data-key": tone },
    mark(tone),
    h("span", {}, h("strong", {}, lead), " ", rest),
  );
}

/**
 * @param {Status} status
 * @param {Broker[]} brokers
 */
export function showFigures(status, brokers) {
  const absent = brokers.filter((broker) => broker.isAbsent).length;
  const hung = brokers.filter((broker) => broker.hang).length;
  const troubles = [absent && `${number(absent)} absent`, hung && `${number(hung)} hanging`];
  const controller =
    status.controller === null ? [mark("critical"), "None"] : `Node ${status.controller}`;
  patch(
    byId("figures", HTMLElement),
    figure("Controller", controller, `epoch ${status.controller_epoch}`),
    figure(
      "Brokers",
      number(brokers.length - absent),
      troubles.filter(Boolean).join(", ") || "all present",
    ),
    figure("Partitions", number(status.partitions), counted(status.topics, "topic")),
    tally("Offline", status.offline_partitions, "critical", "no leader"),
    tally("Stalled", status.stalled_partitions, "stalled", "a replica hangs"),
    tally("Under min ISR", status.under_min_isr_partitions, "serious", "cannot commit"),
    tally("Under-replicated", status.under_replicated_partitions, "warning", "short of a copy"),
    tally("Moving", status.moving_partitions, "moving", "to other brokers"),
  );
}

/**
 * @param {string} label
 * @param {Content | Content[]} value
 * @param {string} [note]
 */
function figure(label, value, note) {
  return h(
    "div",
    { "data-key": label },
    h("dt", {}, label),
    h("dd", { class: "value" }, value),
    note && h("dd", {}, note),
  );
}

/**
 * A count that is best at zero, and stands out only when it is not.
 * @param {string} label
 * @param {number} count
 * @param {Tone} tone
 * @param {string} [note]
 */
export function tally(label, count, tone, note) {
  return figure(
    label,
    count > 0 ? [mark(tone), number(count)] : h("span", { class: "quiet" }, 0),
    note,
  );
}
