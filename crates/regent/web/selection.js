// What the inspector shows. It is kept in the address, so that it can be linked to and gone back from.

import { h } from "./dom.js";
import { partitionName } from "./format.js";

/** @import { PartitionName } from "./types.js" */
/** @typedef {PartitionName | {broker: number} | {rack: string}} Selection */

/** @returns {Selection | null} */
export function selected() {
  const fields = new URLSearchParams(location.hash.slice(1));
  /** @type {(name: string) => number | null} */
  const whole = (name) =>
    /^\d{1,10}$/.test(fields.get(name) ?? "") ? Number(fields.get(name)) : null;
  const [topic, rack] = [fields.get("topic"), fields.get("rack")];
  const [partition, broker] = [whole("partition"), whole("broker")];
  if (topic !== null && partition !== null) return { topic, partition };
  if (broker !== null) return { broker };
  return rack === null ? null : { rack };
}

/** @param {Selection} selection */
export function href(selection) {
  const pairs = Object.entries(selection).map(([name, value]) => [name, String(value)]);
  return `#${new URLSearchParams(pairs)}`;
}

/** @param {Selection | null} selection */
export function select(selection) {
  // An empty fragment would scroll to the top.
  location.hash = selection ? href(selection) : "#-";
}

/**
 * The attributes of a link that selects.
 * @param {Selection} selection
 */
export function linkTo(selection) {
  const [target, present] = [href(selection), selected()];
  return {
    href: target,
    "data-key": target,
    "aria-current": present && href(present) === target && "true",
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
