// Each state's shape. Its colours are in `theme.css`, and never say anything that the shape does not.

import { h } from "./dom.js";

/** Strokes in a box of this size. */
export const MARK_SIZE = 12;
export const MARK_STROKE = 1.6;

export const SHAPES = {
  fine: "",
  good: "M3.2 6.3l2 2L8.8 4",
  note: "M5.4 6a.6 .6 0 1 0 1.2 0a.6 .6 0 1 0-1.2 0",
  moving: "M4.8 3.2L7.6 6 4.8 8.8",
  warning: "M6 3.4l2.9 5H3.1z",
  stalled: "M4.5 3.5v5M7.5 3.5v5",
  serious: "M6 3v3.3M6 8.9v.1",
  critical: "M3.7 3.7l4.6 4.6M8.3 3.7L3.7 8.3",
  unknown: "M4.4 4.4a1.6 1.6 0 1 1 2.4 1.4c-.5.3-.8.5-.8.9M6 9.2v.1",
  controller: "M3 4.4l1.6 1.8L6 3.6l1.4 2.6L9 4.4l-.5 4h-5z",
  maintenance: "M3.2 6h5.6",
  drained: "M6 3v5.6M3.7 6.5L6 8.8l2.3-2.3",
};

/** @typedef {keyof typeof SHAPES} Tone */

/**
 * A mark is silent, so words must stand beside it.
 * @param {Tone} tone
 */
export function mark(tone) {
  const box = `0 0 ${MARK_SIZE} ${MARK_SIZE}`;
  return h(
    "svg",
    { class: `mark ${tone}`, viewBox: box, "aria-hidden": "true" },
    h("path", { d: SHAPES[tone], "stroke-width": MARK_STROKE }),
  );
}
