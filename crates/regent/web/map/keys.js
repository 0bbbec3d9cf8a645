// Where each key takes the map's cursor.

import { FIRST_TROUBLE } from "./partitions.js";

/** @import { Cell, Layout } from "./layout.js" */
/** @import { Partitions } from "./partitions.js" */

/**
 * @param {string} key
 * @param {Cell} from
 * @param {Layout} layout
 * @param {Partitions} partitions
 * @returns {Cell | null} Null for a key that does not move it.
 */
export function moveBy(key, from, { rows, cells }, partitions) {
  const at = cells.indexOf(from);
  /** @type {(row: Cell[] | undefined) => Cell} */
  const within = (row) => row?.[Math.min(from.column, row.length - 1)] ?? from;
  /** @type {(cell: Cell) => boolean} */
  const isInTrouble = (cell) => partitions.state(cell.worst) >= FIRST_TROUBLE;
  const others = [...cells.slice(at + 1), ...cells.slice(0, at)];
  switch (key) {
    case "ArrowLeft":
      return cells[at - 1] ?? from;
    case "ArrowRight":
      return cells[at + 1] ?? from;
    case "ArrowUp":
      return within(rows[from.row - 1]);
    case "ArrowDown":
      return within(rows[from.row + 1]);
    case "Home":
      return cells[0];
    case "End":
      return cells[cells.length - 1];
    case "n":
      return others.find(isInTrouble) ?? from;
    case "N":
      return others.findLast(isInTrouble) ?? from;
    default:
      return null;
  }
}
