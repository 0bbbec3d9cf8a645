// What the inspector shows, which is a part of the address.

import { changed, fields, go } from "./address.js";
import { h } from "./dom.js";
import { partitionName } from "./format.js";

/** @import { PartitionName } from "./types.js" */
/** @typedef {PartitionName | {broker: number} | {rack: string}} Selection */

const NOTHING = { topic: null, partition: null, broker: null, rack: null };

/** @returns {Selection | null} */
export function selected() {
  const present = fields();
  /** @type {(name: string) => number | null} */
  const whole = (name) =>
    /^\d{1,10}$/.test(present.get(name) ?? "") ? Number(present.get(name)) : null;
  const [topic, rack] = [present.get("topic"), present.get("rack")];
  const [partition, broker] = [whole("partition"), whole("broker")];
  if (topic !== null && partition !== null) return { topic, partition };
  if (broker !== null) return { broker };
  return rack === null ? null : { rack };
}

/**
 * The same for equal selections, whatever else the address holds.
 * @param {Selection | null} selection
 */
export function keyOf(selection) {
  const pairs = Object.entries(selection ?? {}).map(([name, value]) => [name, String(value)]);
  return `#${new URLSearchParams(pairs)}`;
}

/**
 * The changes to the address that select this.
 * @param {Selection | null} selection
 */
export function selecting(selection) {
  // A topic alone filters the map, and must go on doing so.
  return { ...NOTHING, filter: filterText() || null, ...selection };
}

/** What the map is filtered by. */
export function filterText() {
  const present = fields();
  return present.get("filter") ?? (present.has("partition") ? null : present.get("topic")) ?? "";
}

/** @param {Selection | null} selection */
export function select(selection) {
  go(selecting(selection));
}

/**
 * The attributes of a link that selects.
 * @param {Selection} selection
 */
export function linkTo(selection) {
  return {
    href: changed(selecting(selection)),
    "data-key": keyOf(selection),
    "aria-current": keyOf(selected()) === keyOf(selection) && "true",
  };
}

/** @param {PartitionName} name */
export function partitionLink({ topic, partition }) {
  return h(
    "a",
    { ...linkTo({ topic, partition }), class: "name" },
    partitionName({ topic, partition }),
  );
}
