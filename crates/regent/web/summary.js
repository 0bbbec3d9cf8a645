// The top of the page: the verdict, the figures, and how far they can be trusted.

import { byId, h, patch, prose } from "./dom.js";
import { capitalised, clock, counted, number } from "./format.js";
import { mark } from "./marks.js";

/** @import { Content } from "./dom.js" */
/** @import { Tone } from "./marks.js" */
/** @import { Broker } from "./roster.js" */
/** @import { Overview, Status } from "./types.js" */
/** @typedef {{why: string, lastHeard: number | null, wantsToken: boolean}} Silence */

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
    h("div", {}, h("strong", {}, word), h("p", {}, prose(detail))),
  );
  document.title = `${word} · Regent`;
  document.body.classList.toggle("lost", silence !== null);

  const stale = !silence && overview?.stale;
  const dismiss = h("button", { type: "button", "data-dismiss": "mishap" }, "Dismiss");
  patch(
    byId("alerts", HTMLElement),
    silence && banner("critical", ...contactLost(overview, silence)),
    stale &&
      banner(
        "warning",
        "This may be stale.",
        `It is what node ${overview.node} last heard: ${stale}.`,
      ),
    mishap && banner("serious", "That did not work.", mishap, dismiss),
  );
  const cluster = overview?.status.cluster_id;
  patch(
    byId("source", HTMLElement),
    cluster && h("span", { class: "cluster" }, "Cluster ", h("bdi", { class: "name" }, cluster)),
    overview &&
      h("span", {}, `${silence || stale ? "Last seen" : "Live"} from node ${overview.node}`),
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
    status.store_takes_writes === false ||
    status.under_min_isr_partitions !== 0 ||
    (status.stalled_partitions ?? 0) > 0;
  return [isGrave ? "critical" : "warning", "Unhealthy", capitalised(status.problems.join("; "))];
}

/**
 * @param {Overview | null} overview
 * @param {Silence} silence
 * @returns {[string, string]}
 */
function contactLost(overview, { why, lastHeard, wantsToken }) {
  if (wantsToken) return ["The node wants another token.", "Give it below to go on."];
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
 * @param {Element} [button]
 */
function banner(tone, lead, rest, button) {
  return h(
    "p",
    { class: `banner ${tone}`, "data-key": tone },
    mark(tone),
    h("span", {}, h("strong", {}, lead), " ", prose(rest)),
    button,
  );
}

/**
 * @param {Status} status
 * @param {Broker[]} nodes
 */
export function showFigures(status, nodes) {
  const brokers = nodes.filter((node) => node.holdsReplicas);
  const absent = brokers.filter((broker) => broker.isAbsent).length;
  const hung = brokers.filter((broker) => broker.hang).length;
  const troubles = [absent && `${number(absent)} absent`, hung && `${number(hung)} hanging`];
  const controller =
    status.controller === null ? [mark("critical"), "None"] : `Node ${status.controller}`;
  const candidates = nodes.filter((node) => node.isCandidate);
  const standing = candidates.filter((node) => !node.isAbsent).length;
  patch(
    byId("figures", HTMLElement),
    figure("Controller", controller, `epoch ${status.controller_epoch ?? "unknown"}`),
    figure("Candidates", number(standing), `of ${number(candidates.length)} seen`),
    figure(
      "Brokers",
      number(brokers.length - absent),
      troubles.filter(Boolean).join(", ") || "all present",
    ),
    status.topics === null || status.partitions === null
      ? figure("Partitions", unknown())
      : figure("Partitions", number(status.partitions), counted(status.topics, "topic")),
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

function unknown() {
  return [mark("unknown"), h("span", { class: "quiet unknown-count" }, "unknown")];
}

/**
 * A count that is best at zero, and stands out only when it is not.
 * @param {string} label
 * @param {number | null} count
 * @param {Tone} tone
 * @param {string} [note]
 */
export function tally(label, count, tone, note) {
  if (count === null) return figure(label, unknown(), note);
  return figure(
    label,
    count > 0 ? [mark(tone), number(count)] : h("span", { class: "quiet" }, 0),
    note,
  );
}
