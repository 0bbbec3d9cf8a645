// All partitions in one row, by topic and number, so that an index names each.

import { partitionNamed } from "../format.js";

/** @import { Tone } from "../marks.js" */
/** @import { PartitionName, Run } from "../types.js" */

/**
 * From the best to the worst. A partition's state is an index into this.
 * @type {{letter: string, tone: Tone, label: string}[]}
 */
export const STATES = [
  { letter: ".", tone: "fine", label: "In sync" },
  { letter: "p", tone: "note", label: "Not on its preferred leader" },
  { letter: "m", tone: "moving", label: "Moving" },
  { letter: "u", tone: "warning", label: "Under-replicated" },
  { letter: "?", tone: "unknown", label: "Unknown" },
  { letter: "s", tone: "stalled", label: "Stalled" },
  { letter: "i", tone: "serious", label: "Under min ISR" },
  { letter: "x", tone: "critical", label: "Offline" },
];
const LETTERS = STATES.map((state) => state.letter).join("");
/** This state and those after it make a cluster unhealthy. */
export const FIRST_TROUBLE = LETTERS.indexOf("u");

export class Partitions {
  /** @type {(Run & {start: number})[]} */
  #runs = [];
  #runAt;
  #states;

  /** @param {Run[]} runs */
  constructor(runs) {
    this.length = runs.reduce((sum, run) => sum + run.states.length, 0);
    this.hasLeaders = runs.every((run) => run.leaders);
    this.#runAt = new Int32Array(this.length);
    this.#states = new Uint8Array(this.length);
    let index = 0;
    for (const run of runs) {
      this.#runAt.fill(this.#runs.length, index, index + run.states.length);
      this.#runs.push({ ...run, start: index });
      for (const letter of run.states) this.#states[index++] = Math.max(0, LETTERS.indexOf(letter));
    }
  }

  /** @param {number} index */
  state(index) {
    return this.#states[index];
  }

  /** @param {number} index */
  topic(index) {
    return this.#runs[this.#runAt[index]].topic;
  }

  /**
   * @param {number} index
   * @returns {PartitionName}
   */
  name(index) {
    const { topic, first, start } = this.#runs[this.#runAt[index]];
    return { topic, partition: first + index - start };
  }

  /** @param {number} index */
  leader(index) {
    const { leaders, start } = this.#runs[this.#runAt[index]];
    return leaders?.[index - start] ?? null;
  }

  /**
   * The index of this partition, or of the one that would follow it.
   * @param {PartitionName} name
   */
  locate({ topic, partition }) {
    let [low, high] = [0, this.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const it = this.name(middle);
      if (it.topic < topic || (it.topic === topic && it.partition < partition)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /**
   * The indices that pass, in a list for each topic. The text is a part of a topic's name, or the
   * whole of a partition's.
   * @param {{text: string, onlyTrouble: boolean, range: [PartitionName, PartitionName] | null}} filter
   */
  select({ text, onlyTrouble, range }) {
    const from = range ? this.locate(range[0]) : 0;
    const to = range
      ? this.locate({ ...range[1], partition: range[1].partition + 1 })
      : this.length;
    const [wanted, least] = [text.trim().toLowerCase(), onlyTrouble ? FIRST_TROUBLE : 0];
    const one = partitionNamed(wanted);
    const groups = this.#runs.map(({ topic, first, start, states }) => {
      let [low, high] = [Math.max(start, from), Math.min(start + states.length, to)];
      if (!topic.toLowerCase().includes(wanted)) {
        if (one === null || topic.toLowerCase() !== one.topic) return [];
        const index = start + one.partition - first;
        [low, high] = [Math.max(low, index), Math.min(high, index + 1)];
      }
      const indices = [];
      for (let index = low; index < high; index++) {
        if (this.#states[index] >= least) indices.push(index);
      }
      return indices;
    });
    return groups.filter((indices) => indices.length > 0);
  }
}
