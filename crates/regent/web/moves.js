// The moves under way, and the rebalance or drain that they may be part of.

import { byId, h, patch } from "./dom.js";
import { counted, number } from "./format.js";
import { mark } from "./marks.js";
import { partitionLink } from "./selection.js";

/** @import { Move, Overview, Plan } from "./types.js" */

/**
 * @param {Overview} overview
 * @param {Plan | null} plan
 */
export function showMoves({ moves, status }, plan) {
  const count = status.moving_partitions;
  const more = (count ?? 0) - moves.length;
  patch(
    byId("moves-count", HTMLElement),
    count === null ? "Unknown." : `${count === 0 ? "None" : number(count)} under way.`,
  );
  patch(
    byId("moves", HTMLElement),
    plan && progress(plan),
    moves.length > 0 && h("ul", { class: "pairs" }, moves.map(row)),
    more > 0 && h("p", { class: "quiet" }, `And ${number(more)} more.`),
  );
}

/** @param {number[]} ids */
function brokers(ids) {
  return `${ids.length === 1 ? "broker" : "brokers"} ${ids.join(", ")}`;
}

/** @param {Plan} plan */
function progress({ stage, drains, total, done, skipped, waits_for, is_braked, waits_for_space }) {
  const name = drains.length > 0 ? `Drain of ${brokers(drains)}` : "Rebalance";
  const isActive = stage === "running" || stage === "cancelling";
  const tally = `${number(done)} of ${counted(total, "move")}${skipped > 0 ? `, ${number(skipped)} skipped` : ""}`;
  const holdUps = [
    is_braked && "Held by the brake.",
    waits_for_space && "Waits for room in the store.",
    waits_for.length > 0 && `Waits for ${brokers(waits_for)}.`,
  ];
  return h(
    "div",
    { class: "plan" },
    h(
      "p",
      { class: "title" },
      h("strong", {}, name),
      h("span", { class: "quiet" }, `${stage}: ${tally}`),
    ),
    isActive && h("progress", { max: total, value: done + skipped, "aria-label": name }),
    isActive && holdUps.map((text) => text && h("p", { class: "subject" }, mark("warning"), text)),
  );
}

/** @param {Move} move */
function row({ from, to, behind, ...name }) {
  return h(
    "li",
    { "data-key": `${name.topic} ${name.partition}` },
    partitionLink(name),
    h(
      "span",
      {},
      `${from.join(", ")} → ${to.join(", ")}`,
      behind.length > 0 && h("span", { class: "quiet" }, ` · waits for ${behind.join(", ")}`),
    ),
  );
}
