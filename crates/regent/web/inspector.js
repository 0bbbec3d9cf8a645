// The panel that explains the selected partition, or forecasts the failure of a broker or a rack.

import { ask, describe } from "./api.js";
import { badgesOf, buttonsOf, loadsOf } from "./brokers.js";
import { byId, h, patch, prose } from "./dom.js";
import { explanation } from "./explanation.js";
import { forecast } from "./forecast.js";
import { counted, partitionName, sentence } from "./format.js";
import { Poll } from "./poll.js";
import { keyOf, select, selected } from "./selection.js";

/** @import { Content } from "./dom.js" */
/** @import { Broker } from "./roster.js" */
/** @import { Selection } from "./selection.js" */
/** @import { Overview } from "./types.js" */

const EXPLAIN_EVERY_MS = 1000;
/** A forecast costs the controller a pass over the partitions, so it also waits for a change. */
const FORECAST_EVERY_MS = 3000;
/** Some changes do not show in the overview, such as those of a topic's settings. */
const FORECAST_KEEPS_MS = 15_000;

export class Inspector {
  #panel = byId("inspector", HTMLElement);
  #body = byId("inspector-body", HTMLElement);
  /** @type {Selection | null} */
  #selection = null;
  /** @type {{overview: Overview, brokers: Broker[]} | null} */
  #cluster = null;
  /** @type {(() => Content[]) | null} */
  #answer = null;
  /** @type {Overview | null} How the cluster stood when the answer was asked for. */
  #answeredFor = null;
  #answeredAt = 0;
  /** @type {Poll | null} */
  #poll = null;
  /** @type {HTMLElement | null} Where the focus goes back to. */
  #opener = null;

  constructor() {
    byId("inspector-close", HTMLElement).addEventListener("click", () => select(null));
    document.addEventListener("keydown", (event) => {
      const isTyping = event.target instanceof HTMLInputElement && event.target.type === "search";
      if (event.key === "Escape" && this.#selection && !event.defaultPrevented && !isTyping)
        select(null);
    });
  }

  /** Turns to whatever the address now selects. */
  follow() {
    const selection = selected();
    if (keyOf(selection) === keyOf(this.#selection)) return;
    const hadFocus = this.#panel.contains(document.activeElement);
    this.#poll?.stop();
    [this.#selection, this.#answer, this.#answeredFor] = [selection, null, null];
    this.#panel.hidden = selection === null;
    if (selection === null) {
      if (hadFocus) this.#opener?.focus();
      return;
    }
    const pause = "topic" in selection ? EXPLAIN_EVERY_MS : FORECAST_EVERY_MS;
    this.#poll = new Poll(pause, () => this.#ask(selection));
    patch(byId("inspector-title", HTMLElement), title(selection));
    this.#show();
    this.#body.scrollTop = 0;
    this.#takeFocus(hadFocus);
  }

  /** @param {boolean} hadFocus */
  #takeFocus(hadFocus) {
    const { activeElement } = document;
    if (!hadFocus && activeElement instanceof HTMLElement) this.#opener = activeElement;
    // The map keeps the focus, so that one can go on to the next partition.
    if (activeElement?.id !== "map") this.#panel.focus({ preventScroll: true });
  }

  /**
   * @param {Overview} overview
   * @param {Broker[]} brokers
   */
  update(overview, brokers) {
    const wasHeldUp = this.#selection !== null && this.#obstacle(this.#selection) !== null;
    this.#cluster = { overview, brokers };
    if (wasHeldUp) this.#poll?.hurry();
    this.#show();
  }

  /**
   * Why there is no use in asking.
   * @param {Selection} selection
   */
  #obstacle(selection) {
    if (!this.#cluster) return "waiting for the node";
    if (!("topic" in selection)) {
      const members = this.#members(selection);
      const replicas = counted(
        members.reduce((sum, it) => sum + (it.replicas.count ?? 0), 0),
        "replica",
      );
      if (members.length === 0)
        return `the cluster has no such ${"rack" in selection ? "rack" : "broker"}`;
      if (members.every((it) => it.isAbsent))
        return `it is down already, with ${replicas} assigned to it`;
    }
    return this.#cluster.overview.status.controller === null
      ? "only a controller can tell, and there is none"
      : null;
  }

  /** @param {{broker: number} | {rack: string}} selection */
  #members(selection) {
    const brokers = this.#cluster?.brokers ?? [];
    return brokers.filter((it) =>
      "rack" in selection ? it.rack === selection.rack : it.id === selection.broker,
    );
  }

  /** @param {Selection} selection */
  async #ask(selection) {
    const overview = this.#cluster?.overview ?? null;
    if (this.#obstacle(selection) !== null) {
      this.#answer = null;
      this.#answeredFor = null;
      return;
    }
    const isRecent = performance.now() - this.#answeredAt < FORECAST_KEEPS_MS;
    if (!("topic" in selection) && overview === this.#answeredFor && isRecent) return;
    const { answer, isFinal } = await inquire(selection);
    if (selection !== this.#selection) return;
    if (this.#answer === null)
      patch(byId("announcer", HTMLElement), title(selection), ": ", answer()[0]);
    this.#answer = answer;
    this.#answeredFor = isFinal ? overview : null;
    this.#answeredAt = performance.now();
    this.#show();
  }

  #show() {
    const selection = this.#selection;
    if (selection === null) return;
    const [broker] = "broker" in selection ? this.#members(selection) : [];
    const obstacle = this.#obstacle(selection);
    patch(
      this.#body,
      broker &&
        h(
          "div",
          { class: "about" },
          h("p", { class: "title" }, whereabouts(broker), badgesOf(broker), buttonsOf(broker)),
          broker.hang && h("p", {}, `It ${broker.hang.text}.`),
          loadsOf(broker),
        ),
      obstacle === null ? (this.#answer?.() ?? notice("asking the controller")) : notice(obstacle),
    );
  }
}

/**
 * @param {Selection} selection
 * @returns {Promise<{answer: () => Content[], isFinal: boolean}>}
 */
async function inquire(selection) {
  try {
    if ("topic" in selection) {
      return { answer: explanation.bind(null, await ask("explain", selection)), isFinal: true };
    }
    return { answer: forecast.bind(null, await ask("what-if", selection)), isFinal: true };
  } catch (error) {
    return { answer: () => [notice(describe(error))], isFinal: false };
  }
}

/** @param {Selection} selection */
function title(selection) {
  if ("topic" in selection) return [h("span", { class: "name" }, partitionName(selection))];
  return "rack" in selection
    ? ["If rack ", h("bdi", {}, selection.rack), " failed"]
    : [`If broker ${selection.broker} failed`];
}

/** @param {Broker} broker */
function whereabouts({ address }) {
  return h("span", { class: "quiet name" }, address ?? "not registered");
}

/** @param {string} text */
function notice(text) {
  return h("p", { class: "notice" }, prose(sentence(text)));
}
