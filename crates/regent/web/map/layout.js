// Fits any number of partitions into one view. A cell never gets too small for its shape: where
// there is no room, it stands for several partitions and shows the worst of them.

/** @import { Partitions } from "./partitions.js" */

/**
 * @typedef {object} Cell
 * @property {number} row
 * @property {number} column
 * @property {number[]} members The indices of its partitions, rising.
 * @property {number} worst The first of them in the worst state.
 */

/** @typedef {{width: number, height: number, showsLeader: boolean}} Pitch */

/**
 * @typedef {object} Layout
 * @property {Pitch} pitch
 * @property {number} perCell The most partitions that a cell stands for.
 * @property {number} gutter The room for labels.
 * @property {{topic: string, others: number}[]} labels One for each row.
 * @property {Cell[][]} rows
 * @property {Cell[]} cells
 */

const MOST_HEIGHT = 286;
/** @type {Pitch[]} */
const PITCHES = [
  { width: 58, height: 38, showsLeader: true },
  { width: 44, height: 26, showsLeader: true },
  { width: 20, height: 20, showsLeader: false },
  { width: 16, height: 16, showsLeader: false },
  { width: 13, height: 13, showsLeader: false },
];
/** Topics get rows of their own if that leaves some to spare for the large ones. */
const MOST_TOPICS_WITH_OWN_ROWS = 16;

/**
 * @param {Partitions} partitions
 * @param {number[][]} topics The indices to show, in a list for each topic.
 * @param {number} width
 * @returns {Layout}
 */
export function layOut(partitions, topics, width) {
  const longest = topics.reduce(
    (most, [index]) => Math.max(most, partitions.topic(index).length),
    0,
  );
  const groups = topics.length <= MOST_TOPICS_WITH_OWN_ROWS ? topics : [topics.flat()];
  const letters = longest + (groups === topics ? 0 : " +9999".length);
  const gutter = Math.round(Math.min(14 + 6.5 * letters, 190, width / 4));
  /** @type {(pitch: Pitch) => number} */
  const columnsAt = (pitch) => Math.max(1, Math.floor((width - gutter) / pitch.width));
  /** @type {(pitch: Pitch, perCell: number) => boolean} */
  const fits = (pitch, perCell) => {
    const rows = groups.reduce(
      (sum, group) => sum + Math.ceil(group.length / (perCell * columnsAt(pitch))),
      0,
    );
    return rows * pitch.height <= MOST_HEIGHT;
  };
  const usable = PITCHES.filter((pitch) => partitions.hasLeaders || !pitch.showsLeader);
  const pitch = usable.find((it) => fits(it, 1)) ?? PITCHES[PITCHES.length - 1];
  let perCell = 1;
  while (!fits(pitch, perCell)) perCell = rounder(perCell);

  const lines = groups.flatMap((group) => chunks(chunks(group, perCell), columnsAt(pitch)));
  const rows = lines.map((line, row) =>
    line.map((members, column) => {
      const worst = members.reduce((one, other) =>
        partitions.state(other) > partitions.state(one) ? other : one,
      );
      return { row, column, members, worst };
    }),
  );
  const labels = lines.map((line) => {
    const [topic, ...others] = new Set(line.flat().map((index) => partitions.topic(index)));
    return { topic, others: others.length };
  });
  return { pitch, perCell, gutter, labels, rows, cells: rows.flat() };
}

/**
 * The next of 1, 2, … 10, 20, … 100, 200, …
 * @param {number} count
 */
function rounder(count) {
  return count + 10 ** (String(count).length - 1);
}

/**
 * @template T
 * @param {T[]} items
 * @param {number} size
 */
function chunks(items, size) {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) =>
    items.slice(at * size, (at + 1) * size),
  );
}

/**
 * @param {Layout} layout
 * @param {number} x
 * @param {number} y
 * @returns {Cell | undefined}
 */
export function cellAt({ pitch, gutter, rows }, x, y) {
  return rows[Math.floor(y / pitch.height)]?.[Math.floor((x - gutter) / pitch.width)];
}
