// The map of partitions: its filters, its zoom, and the cursor that pointer and keyboard share.

import { fields, go } from "../address.js";
import { byId, h, patch } from "../dom.js";
import { counted, number, partitionName, partitionNamed } from "../format.js";
import { mark } from "../marks.js";
import { filterText, selected, selecting } from "../selection.js";
import { moveBy } from "./keys.js";
import { cellAt, layOut } from "./layout.js";
import { MARGIN, paint } from "./paint.js";
import { Partitions, STATES } from "./partitions.js";

/** @import { Cell } from "./layout.js" */
/** @import { PartitionName, Run } from "../types.js" */

const NO_ZOOM = { from: null, to: null };

export class MapPanel {
  #frame = byId("map", HTMLElement);
  #canvas = byId("map-canvas", HTMLCanvasElement);
  #legend = byId("map-legend", HTMLElement);
  #filter = byId("map-filter", HTMLInputElement);
  #onlyTrouble = byId("map-trouble", HTMLInputElement);
  #back = byId("map-back", HTMLButtonElement);
  #partitions = new Partitions([]);
  #layout = layOut(this.#partitions, [], 0);
  /** @type {[PartitionName, PartitionName] | null} The first and the last that are zoomed in on. */
  #range = null;
  /** @type {PartitionName | null} By name, since cells and indices change with each refresh. */
  #cursor = null;
  #isPointedAt = false;

  constructor() {
    patch(
      this.#legend,
      STATES.map(({ tone, label }) => h("li", {}, mark(tone), label)),
    );
    this.#filter.addEventListener("input", () => {
      const changes = { ...selecting(selected()), ...NO_ZOOM, filter: this.#filter.value || null };
      // Back undoes a search, and not each of its letters.
      go(changes, filterText() !== "" && this.#range === null);
    });
    this.#onlyTrouble.addEventListener("input", () =>
      go({ ...NO_ZOOM, trouble: this.#onlyTrouble.checked ? "only" : null }),
    );
    this.#back.addEventListener("click", () => {
      this.#frame.focus();
      go(NO_ZOOM);
    });
    this.#frame.addEventListener("keydown", (event) => this.#press(event));
    this.#frame.addEventListener("focus", () => this.draw());
    this.#frame.addEventListener("blur", () => this.draw());
    this.#canvas.addEventListener("pointermove", (event) => this.#point(this.#under(event)));
    this.#canvas.addEventListener("pointerleave", () => this.#point(undefined));
    this.#canvas.addEventListener("click", (event) => this.#open(this.#under(event)));
    // Not the map's own box, which changes as it is arranged.
    window.addEventListener("resize", () => this.#arrange());
  }

  /** Takes the filters and the zoom from the address. */
  follow() {
    const present = fields();
    const [from, to] = ["from", "to"].map((end) => partitionNamed(present.get(end) ?? ""));
    this.#range = from && to && [from, to];
    // To set it would move the caret.
    if (this.#filter.value !== filterText()) this.#filter.value = filterText();
    this.#onlyTrouble.checked = present.has("trouble");
    this.#arrange();
  }

  /** @param {Run[]} runs */
  update(runs) {
    this.#partitions = new Partitions(runs);
    this.#arrange();
  }

  #arrange() {
    const filter = {
      text: this.#filter.value,
      onlyTrouble: this.#onlyTrouble.checked,
      range: this.#range,
    };
    const topics = this.#partitions.select(filter);
    this.#layout = layOut(this.#partitions, topics, this.#canvas.clientWidth);
    const [shown, all] = [
      topics.reduce((sum, topic) => sum + topic.length, 0),
      this.#partitions.length,
    ];
    const { perCell, pitch } = this.#layout;
    const scale =
      perCell > 1
        ? `Each cell shows the worst of ${number(perCell)}.`
        : pitch.showsLeader && "Each cell names its leader.";
    patch(
      byId("map-scale", HTMLElement),
      shown < all && `${number(shown)} of ${number(all)}. `,
      shown > 0 && scale,
    );
    this.#back.hidden = this.#range === null;
    this.draw();
  }

  draw() {
    const selection = selected();
    const chosen = selection && "topic" in selection ? this.#cellOf(selection) : undefined;
    const isInUse = this.#isPointedAt || document.activeElement === this.#frame;
    const cursor = isInUse ? this.#cursorCell() : undefined;
    const rings = [...new Set([chosen, cursor])].flatMap((cell) =>
      cell ? [{ cell, isDashed: cell !== chosen }] : [],
    );
    paint(this.#canvas, this.#legend, this.#partitions, this.#layout, rings);
    patch(
      byId("map-readout", HTMLElement),
      cursor ? this.#describe(cursor) : h("span", { class: "quiet" }, this.#hint()),
    );
  }

  #hint() {
    if (this.#layout.cells.length > 0) return "Choose a partition to have it explained.";
    return this.#partitions.length > 0
      ? "No partition passes the filters."
      : "There are no partitions.";
  }

  /** @param {Cell} cell */
  #describe({ members, worst }) {
    const partitions = this.#partitions;
    const { tone, label } = STATES[partitions.state(worst)];
    /** @type {(index: number) => Element} */
    const name = (index) => h("span", { class: "name" }, partitionName(partitions.name(index)));
    if (members.length === 1) {
      const leader = partitions.leader(worst);
      return [
        mark(tone),
        name(worst),
        `: ${label.replace(/^./, (it) => it.toLowerCase())}`,
        leader !== null && `, led by ${leader}`,
      ];
    }
    const alike = members.filter(
      (index) => partitions.state(index) === partitions.state(worst),
    ).length;
    const count = `${label}: ${number(alike)} of ${counted(members.length, "partition")}, `;
    return [mark(tone), count, name(members[0]), " to ", name(members[members.length - 1])];
  }

  /** @param {PartitionName} name */
  #cellOf(name) {
    const index = this.#partitions.locate(name);
    const exists =
      index < this.#partitions.length &&
      partitionName(this.#partitions.name(index)) === partitionName(name);
    const cell = this.#cellFrom(index);
    return exists && cell?.members.includes(index) ? cell : undefined;
  }

  /**
   * The first cell that reaches this index.
   * @param {number} index
   */
  #cellFrom(index) {
    return this.#layout.cells.find(({ members }) => members[members.length - 1] >= index);
  }

  #cursorCell() {
    const index = this.#cursor ? this.#partitions.locate(this.#cursor) : 0;
    return this.#cellFrom(index) ?? this.#layout.cells.at(-1);
  }

  /** @param {MouseEvent} event */
  #under({ offsetX, offsetY }) {
    return cellAt(this.#layout, offsetX, offsetY - MARGIN);
  }

  /** @param {Cell | undefined} cell */
  #point(cell) {
    if (this.#isPointedAt ? cell === this.#cursorCell() : cell === undefined) return;
    this.#isPointedAt = cell !== undefined;
    this.#canvas.classList.toggle("pointing", this.#isPointedAt);
    if (cell) this.#cursor = this.#partitions.name(cell.worst);
    this.draw();
  }

  /**
   * Explains the worst of its partitions, and zooms in if there are several.
   * @param {Cell | undefined} cell
   */
  #open(cell) {
    if (!cell) return;
    const { members, worst } = cell;
    this.#cursor = this.#partitions.name(worst);
    const [from, to] = [members[0], members[members.length - 1]].map((index) =>
      partitionName(this.#partitions.name(index)),
    );
    go({ ...selecting(this.#cursor), ...(members.length > 1 && { from, to }) });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const from = this.#cursorCell();
    const to = from && moveBy(event.key, from, this.#layout, this.#partitions);
    if (to) {
      this.#cursor = this.#partitions.name(to.worst);
      this.draw();
    } else if (event.key === "Enter" || event.key === " ") this.#open(from);
    else if (event.key === "Escape" && this.#range) go(NO_ZOOM);
    else return;
    event.preventDefault();
  }
}
