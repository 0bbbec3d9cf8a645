// Numbers, times and sentences as the page writes them.

/** @import { PartitionName } from "./types.js" */

const NUMBER = new Intl.NumberFormat("en");
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

/** @param {number} count */
export function number(count) {
  return NUMBER.format(count);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * The local time, with the day unless that is today.
 * @param {number} ms
 */
export function clock(ms) {
  const isToday = new Date(ms).toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(ms) : `${DAY.format(ms)} ${CLOCK.format(ms)}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${number(Math.round(seconds / 3600))} h`;
}

/**
 * Spares a text that begins with a partition's or a setting's name, which is more than letters.
 * @param {string} text
 */
export function capitalised(text) {
  return text.replace(/^[a-z](?=[a-z]*([ ,:]|\.?$))/, (letter) => letter.toUpperCase());
}

/** @param {string} text */
export function sentence(text) {
  return capitalised(text.endsWith(".") ? text : `${text}.`);
}

/** @param {PartitionName} name */
export function partitionName({ topic, partition }) {
  return `${topic}-${partition}`;
}

/**
 * The reverse of `partitionName`.
 * @param {string} text
 * @returns {PartitionName | null}
 */
export function partitionNamed(text) {
  const [, topic, partition] = text.match(/^(.+)-(\d{1,10})$/) ?? [];
  return topic ? { topic, partition: Number(partition) } : null;
}
