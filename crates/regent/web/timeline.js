// The controller's decisions as they come. What a former controller told stays while the page does.

import { ask, describe } from "./api.js";
import { byId, h, patch, prose } from "./dom.js";
import { capitalised, clock } from "./format.js";
import { mark } from "./marks.js";
import { partitionLink } from "./selection.js";

/** @import { Tone } from "./marks.js" */
/** @import { Happening, Overview, Timeline } from "./types.js" */

const MOST_ENTRIES = 200;
/** @type {Record<string, Tone>} */
const TONES = { routine: "fine", notice: "note", warning: "serious", critical: "critical" };

export class TimelinePanel {
  #list = byId("timeline", HTMLElement);
  #routine = byId("timeline-routine", HTMLInputElement);
  /** @type {Happening[]} The oldest first. */
  #entries = [];
  /** @type {string | null} */
  #cursor = null;
  /** @type {string | null} */
  #cluster = null;
  /** @type {string | null} */
  #trouble = null;

  constructor() {
    this.#routine.addEventListener("change", () => this.show());
  }

  /** @param {Overview} overview */
  async catchUp({ status }) {
    if (status.cluster_id !== null && status.cluster_id !== this.#cluster) {
      [this.#cluster, this.#cursor, this.#entries] = [status.cluster_id, null, []];
    }
    const [cursor, trouble] = [this.#cursor, this.#trouble];
    this.#trouble =
      status.controller === null ? "there is no controller to ask" : await this.#fetch();
    if (cursor !== this.#cursor || trouble !== this.#trouble) this.show();
  }

  /** Gives what went wrong, if anything did. */
  async #fetch() {
    try {
      /** @type {Timeline} */
      const news = await ask("timeline", this.#cursor === null ? {} : { after: this.#cursor });
      this.#keep(news);
      return null;
    } catch (error) {
      return describe(error);
    }
  }

  /** @param {Timeline} news */
  #keep({ entries, has_gap, cursor }) {
    const [first] = entries;
    if (has_gap && first && this.#entries.length > 0) {
      const text = "some entries may be missing here";
      this.#entries.push({
        id: `before ${first.id}`,
        at_ms: first.at_ms,
        severity: "gap",
        text,
        plan: null,
        partitions: [],
      });
    }
    // An entry is written when its burst has ended, and bears the time at which that began.
    const all = foldPlans(this.#entries.concat(entries)).sort(
      (one, other) => one.at_ms - other.at_ms,
    );
    // Routine has room of its own, so that it never pushes out what matters.
    const latest = [...Map.groupBy(all, isRoutine).values()].flatMap((kind) =>
      kind.slice(-MOST_ENTRIES),
    );
    const kept = new Set(latest);
    this.#entries = all.filter((entry) => kept.has(entry));
    this.#cursor = cursor;
  }

  show() {
    const shown = this.#entries.filter((entry) => this.#routine.checked || !isRoutine(entry));
    patch(
      this.#list,
      this.#trouble && h("p", { class: "notice" }, `Paused: ${this.#trouble}.`),
      h("ol", { class: "entries" }, shown.reverse().map(row)),
    );
  }
}

/**
 * Leaves one entry for each plan: its latest words, at the time of its first.
 * @param {Happening[]} entries
 */
function foldPlans(entries) {
  const alike = Map.groupBy(entries, (entry) => entry.plan ?? entry.id);
  return [...alike.values()].map(([first, ...later]) => ({
    ...(later.at(-1) ?? first),
    id: first.id,
    at_ms: first.at_ms,
  }));
}

/** @param {Happening} entry */
function isRoutine({ severity }) {
  return severity === "routine";
}

/** @param {Happening} entry */
function row({ id, at_ms, severity, text, partitions }) {
  if (severity === "gap") return h("li", { class: "gap", "data-key": id }, capitalised(text));
  return h(
    "li",
    { class: severity === "routine" && "quiet", "data-key": id },
    h("time", { datetime: new Date(at_ms).toISOString() }, clock(at_ms)),
    mark(TONES[severity] ?? "note"),
    h(
      "div",
      {},
      h("span", { class: "unseen" }, `${severity}: `),
      prose(capitalised(text)),
      partitions.length > 0 && h("p", { class: "links" }, partitions.map(partitionLink)),
    ),
  );
}
