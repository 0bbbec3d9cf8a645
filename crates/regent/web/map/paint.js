// Draws a layout. The colours are those that the style sheet gives the legend.

import { MARK_SIZE, MARK_STROKE, SHAPES } from "../marks.js";
import { STATES } from "./partitions.js";

/** @import { Cell, Layout } from "./layout.js" */
/** @import { Partitions } from "./partitions.js" */

const GAP = 2;
/** Room around the cells for a ring. */
export const MARGIN = 3;
const PATHS = STATES.map(({ tone }) => new Path2D(SHAPES[tone]));

/**
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} legend
 * @param {Partitions} partitions
 * @param {Layout} layout
 * @param {{cell: Cell, isDashed: boolean}[]} rings
 */
export function paint(canvas, legend, partitions, layout, rings) {
  const height = layout.rows.length * layout.pitch.height + 2 * MARGIN;
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(0, MARGIN);
  Object.assign(pen, { lineCap: "round", lineJoin: "round", textBaseline: "middle" });

  const { color: ink, fontFamily } = getComputedStyle(canvas);
  pen.font = `${layout.pitch.height < 20 ? 11 : 12}px ${fontFamily}`;
  pen.fillStyle = getComputedStyle(legend).color;
  paintTopics(pen, layout);

  const styles = [...legend.querySelectorAll(".mark")].map((it) => getComputedStyle(it));
  const colours = styles.map((style) => ({ back: style.backgroundColor, fore: style.color }));
  pen.font = `600 12px ${fontFamily}`;
  pen.textAlign = "center";
  for (const cell of layout.cells) {
    const state = partitions.state(cell.worst);
    const leader = layout.pitch.showsLeader ? partitions.leader(cell.worst) : null;
    paintCell(pen, boxOf(layout, cell), colours[state], state, leader);
  }

  pen.strokeStyle = ink;
  pen.lineWidth = 2;
  for (const { cell, isDashed } of rings) {
    const { x, y, width, height } = boxOf(layout, cell);
    pen.setLineDash(isDashed ? [2, 4] : []);
    pen.beginPath();
    pen.roundRect(x - 1, y - 1, width + 2, height + 2, 3);
    pen.stroke();
  }
}

/**
 * @param {Layout} layout
 * @param {Cell} cell
 */
function boxOf({ pitch, gutter }, { row, column }) {
  const gap = pitch.showsLeader ? 2 * GAP : GAP;
  return {
    x: gutter + column * pitch.width,
    y: row * pitch.height,
    width: pitch.width - gap,
    height: pitch.height - gap,
  };
}

/**
 * Names the topic that each row begins with, and counts the others in it.
 * @param {CanvasRenderingContext2D} pen
 * @param {Layout} layout
 */
function paintTopics(pen, layout) {
  layout.labels.forEach(({ topic, others }, row) => {
    if (others === 0 && topic === layout.labels[row - 1]?.topic) return;
    const suffix = others > 0 ? ` +${others}` : "";
    let label = topic + suffix;
    // Names tend to differ at either end, so the middle goes.
    for (let kept = 24; kept > 0 && pen.measureText(label).width > layout.gutter - 6; kept--) {
      if (2 * kept < topic.length) label = `${topic.slice(0, kept)}…${topic.slice(-kept)}${suffix}`;
    }
    const { y, height } = boxOf(layout, layout.rows[row][0]);
    pen.fillText(label, 0, y + height / 2 + 0.5);
  });
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {{x: number, y: number, width: number, height: number}} box
 * @param {{back: string, fore: string}} colours
 * @param {number} state
 * @param {number | null} leader
 */
function paintCell(pen, { x, y, width, height }, { back, fore }, state, leader) {
  pen.fillStyle = back;
  pen.beginPath();
  pen.roundRect(x, y, width, height, height > 20 ? 4 : 2);
  pen.fill();

  const size = state === 0 ? 0 : Math.min(height, 14);
  const text = String(leader ?? "");
  const textWidth = text ? Math.min(pen.measureText(text).width + 3, width - size) : 0;
  const left = x + (width - size - textWidth) / 2;
  pen.fillStyle = fore;
  if (text) pen.fillText(text, left + size + textWidth / 2, y + height / 2 + 0.5, textWidth);
  if (size === 0) return;
  pen.save();
  pen.translate(left, y + (height - size) / 2);
  pen.scale(size / MARK_SIZE, size / MARK_SIZE);
  pen.strokeStyle = fore;
  pen.lineWidth = MARK_STROKE;
  pen.stroke(PATHS[state]);
  pen.restore();
}
