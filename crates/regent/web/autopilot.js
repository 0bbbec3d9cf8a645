// What repair and balancing do or wait for, and on demand what they would move.

import { ask, describe } from "./api.js";
import { byId, h, patch, prose } from "./dom.js";
import { clock, counted, number, sentence } from "./format.js";
import { mark } from "./marks.js";
import { partitionLink } from "./selection.js";

/** @import { Tone } from "./marks.js" */
/** @import { Absence, Autopilot, Preview } from "./types.js" */

const MOST_PREVIEWED = 20;

export class AutopilotPanel {
  #button = byId("autopilot-preview", HTMLButtonElement);
  #preview = byId("preview", HTMLElement);
  #isOpen = false;

  constructor() {
    this.#button.addEventListener("click", () => this.#togglePreview());
  }

  /**
   * @param {Autopilot | null} status Null while no controller says.
   * @param {boolean} hasSwitches
   */
  show(status, hasSwitches) {
    patch(
      byId("autopilot", HTMLElement),
      status
        ? [
            chore(status, "repair", hasSwitches),
            ...status.absent.map((it) => absence(it, status.now_ms)),
            chore(status, "balance", hasSwitches),
          ]
        : h("p", { class: "quiet" }, "Unknown."),
    );
  }

  async #togglePreview() {
    this.#isOpen = !this.#isOpen;
    this.#button.setAttribute("aria-expanded", String(this.#isOpen));
    this.#preview.hidden = !this.#isOpen;
    if (!this.#isOpen) return;
    patch(this.#preview, h("p", { class: "quiet" }, "Planning…"));
    const content = await ask("autopilot/preview", {}).then(preview, (error) =>
      h("p", { class: "notice" }, sentence(describe(error))),
    );
    patch(this.#preview, content);
  }
}

/**
 * @param {Autopilot} status
 * @param {"repair" | "balance"} name
 * @param {boolean} hasSwitch
 */
function chore(status, name, hasSwitch) {
  const { enabled, text } = status[name];
  const next = enabled ? "off" : "on";
  const attributes = {
    type: "button",
    "data-key": `switch ${name}`,
    "data-post": `autopilot/${name}/${next}`,
    "aria-label": `Switch ${next} ${name === "repair" ? "repair" : "balancing"}`,
  };
  return h(
    "div",
    { class: "chore", "data-key": name },
    mark(toneOf(status, name)),
    h("p", {}, prose(text)),
    hasSwitch && h("button", attributes, `Switch ${next}`),
  );
}

/**
 * @param {Autopilot} status
 * @param {"repair" | "balance"} name
 * @returns {Tone}
 */
function toneOf(status, name) {
  const { enabled, queued, in_flight } = status[name];
  if (!enabled) return "stalled";
  if (name === "repair" && status.stranded + status.leaderless > 0) return "warning";
  return queued + in_flight > 0 ? "moving" : "good";
}

/**
 * @param {Absence} absence
 * @param {number} now
 */
function absence({ broker, lost_at_ms }, now) {
  if (lost_at_ms === null) return null;
  const when = `${lost_at_ms > now ? "from" : "since"} ${clock(lost_at_ms)}`;
  return h("p", { class: "quiet" }, `Broker ${broker} counts as lost ${when}.`);
}

/** @param {Preview} it */
function preview({ total, copies, stranded, leaderless, moves }) {
  const shown = moves.slice(0, MOST_PREVIEWED);
  const stuck = stranded + leaderless;
  const rows = shown.map(({ from, to, text, ...name }) =>
    h(
      "li",
      {},
      partitionLink(name),
      h("span", {}, `${from.join(", ")} → ${to.join(", ")}, as ${text}`),
    ),
  );
  const outcome =
    total === 0
      ? "nothing would move"
      : `${counted(total, "partition")} would move, with ${counted(copies, "replica")} to copy`;
  return [
    h("p", {}, `As of ${clock(Date.now())}, ${outcome}.`),
    stuck > 0 && h("p", {}, `${counted(stuck, "partition")} could not be repaired.`),
    rows.length > 0 && h("ul", { class: "pairs" }, rows),
    total > shown.length && h("p", { class: "quiet" }, `And ${number(total - shown.length)} more.`),
  ];
}
