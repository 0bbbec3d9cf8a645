// The brokers by rack: cards while they are few, and tiles when they are many.

import { byId, h, patch } from "./dom.js";
import { counted, number } from "./format.js";
import { mark } from "./marks.js";
import { linkTo } from "./selection.js";

/** @import { Tone } from "./marks.js" */
/** @import { Broker, Load } from "./roster.js" */

const MOST_CARDS = 9;
/** From here on a skew is set in bold. */
const NOTABLE_SKEW = 0.2;
const RACK_ORDER = new Intl.Collator("en", { numeric: true });

/** @param {Broker[]} brokers */
export function showBrokers(brokers) {
  const isDense = brokers.length > MOST_CARDS;
  const racks = [...Map.groupBy(brokers, (broker) => broker.rack)];
  racks.sort(
    ([one], [other]) =>
      Number(one === null) - Number(other === null) || RACK_ORDER.compare(one ?? "", other ?? ""),
  );
  const hasRacks = brokers.some((broker) => broker.rack !== null);
  const groups = racks.map(([name, members]) =>
    h(
      "div",
      {
        class: "rack",
        role: "group",
        "aria-label": name === null ? "No known rack" : `Rack ${name}`,
        "data-key": JSON.stringify(name),
      },
      hasRacks && rackHeading(name, members),
      h("ul", {}, members.map(isDense ? tile : card)),
    ),
  );
  patch(
    byId("brokers", HTMLElement),
    h("div", { class: isDense ? "racks dense" : "racks" }, groups),
  );
  patch(byId("brokers-legend", HTMLElement), isDense && legend());
}

/**
 * @param {string | null} rack
 * @param {Broker[]} members
 */
function rackHeading(rack, members) {
  const present = members.filter((broker) => !broker.isAbsent).length;
  const count = h("span", { class: "quiet" }, `${present} of ${members.length} up`);
  if (rack === null)
    return h("p", { class: "heading" }, h("span", { class: "quiet" }, "No known rack"), count);
  return h(
    "a",
    { ...linkTo({ rack }), class: "heading", title: `Rack ${rack}` },
    h("bdi", {}, rack),
    " ",
    count,
  );
}

/**
 * What sets it apart, the weightiest first.
 * @param {Broker} broker
 */
function badges(broker) {
  /** @type {[boolean, Tone, string][]} */
  const all = [
    [broker.isAbsent, "critical", broker.state === "stopped" ? "stopped" : "absent"],
    [broker.state === "frozen", "stalled", "frozen"],
    [broker.hang !== null, "stalled", broker.hang?.demoted ? "demoted" : "hangs"],
    [broker.isController, "controller", "controller"],
    [broker.isLeaving && !broker.isAbsent, "warning", "leaving"],
    [broker.isInMaintenance, "maintenance", "maintenance"],
    [broker.isDrained, "drained", "drained"],
  ];
  return all.filter(([applies]) => applies).map(([, tone, word]) => ({ tone, word }));
}

/** @param {Broker} broker */
export function badgesOf(broker) {
  return badges(broker).map(({ tone, word }) => h("span", { class: "badge" }, mark(tone), word));
}

/**
 * The same in a card and in a tile, where there is no room to show it.
 * @param {Broker} broker
 */
function description(broker) {
  /** @type {(load: Load, noun: string) => string} */
  const amount = (load, noun) =>
    load.count === null
      ? `${noun}s unknown`
      : counted(load.count, noun) + (broker.takesShare ? ` (${skewText(load)})` : "");
  const loads = broker.holdsReplicas
    ? [amount(broker.replicas, "replica"), amount(broker.leaders, "leader")]
    : ["holds no replicas"];
  const words = [nameOf(broker), ...badges(broker).map(({ word }) => word), ...loads];
  return [...words, roleOf(broker)].filter(Boolean).join(", ");
}

/** @param {Pick<Broker, "id" | "holdsReplicas">} broker */
function nameOf({ id, holdsReplicas }) {
  return `${holdsReplicas ? "Broker" : "Node"} ${id}`;
}

/** @param {Broker} broker */
function roleOf({ holdsReplicas, isCandidate }) {
  if (!holdsReplicas) return "controller only";
  if (isCandidate === null) return null;
  return isCandidate ? "candidate" : "broker only";
}

/** @param {Broker} broker */
function card(broker) {
  return h(
    "li",
    { class: broker.isAbsent ? "broker absent" : "broker", "data-key": broker.id },
    h(
      "a",
      { ...linkTo({ broker: broker.id }), "aria-label": description(broker) },
      h(
        "span",
        { class: "title" },
        h("strong", {}, nameOf(broker), " ", h("span", { class: "role quiet" }, roleOf(broker))),
        badgesOf(broker),
      ),
      loadsOf(broker),
      h("span", { class: "address quiet name" }, broker.address ?? "not registered"),
    ),
    buttonsOf(broker),
  );
}

/** @param {Broker} broker */
export function loadsOf(broker) {
  if (!broker.holdsReplicas) return h("span", { class: "loads quiet" }, "Holds no replicas");
  /** @type {(label: string, load: Load, kind: string) => Element[]} */
  const row = (label, load, kind) => [
    h("span", { class: "quiet" }, label),
    bar(load, kind),
    h("span", { class: "count" }, load.count === null ? "unknown" : number(load.count)),
    broker.takesShare && load.count !== null ? skew(load) : h("span", {}),
  ];
  return h(
    "span",
    { class: "loads" },
    row("Replicas", broker.replicas, "replicas"),
    row("Leaders", broker.leaders, "leaders"),
  );
}

/** @param {Broker} broker */
export function buttonsOf({ id, state }) {
  if (state === null) return null;
  /** @type {(key: string, label: string) => Element} */
  const button = (key, label) => {
    const attributes = {
      type: "button",
      "data-key": `${key} ${id}`,
      "data-post": `nodes/${id}/${label.toLowerCase()}`,
      "aria-label": `${label} node ${id}`,
    };
    return h("button", attributes, label);
  };
  return h(
    "span",
    { class: "buttons", "data-key": `buttons ${id}` },
    state !== "stopped" && button("freeze", state === "frozen" ? "Thaw" : "Freeze"),
    button("button", state === "stopped" ? "Start" : "Stop"),
  );
}

/** @param {Broker} broker */
function tile(broker) {
  const [badge] = badges(broker);
  const text = description(broker);
  return h(
    "li",
    { class: broker.isAbsent ? "broker absent" : "broker", "data-key": broker.id },
    h(
      "a",
      { ...linkTo({ broker: broker.id }), "aria-label": text, title: text },
      h("span", { class: "title" }, h("strong", {}, broker.id), badge && mark(badge.tone)),
      broker.holdsReplicas && [bar(broker.replicas, "replicas"), bar(broker.leaders, "leaders")],
      broker.takesShare && broker.replicas.skew !== 0 && skew(broker.replicas),
    ),
  );
}

/**
 * An even share reaches the notch in the middle.
 * @param {Pick<Load, "count" | "even">} load
 * @param {string} kind
 */
function bar({ count, even }, kind) {
  const percent = count ? Math.min(100, (50 * count) / even) : 0;
  return h(
    "svg",
    { class: `bar ${kind}`, "aria-hidden": "true" },
    h("rect", { class: "fill", width: `${percent.toFixed(1)}%`, height: "100%" }),
    h("rect", { class: "notch", x: "50%", width: 1, height: "100%" }),
  );
}

/** @param {Load} load */
function skewText({ skew }) {
  const percent = Math.round(Math.abs(skew) * 100);
  return percent === 0 ? "even" : `${skew > 0 ? "+" : "−"}${percent}%`;
}

/** @param {Load} load */
function skew(load) {
  return h(
    "span",
    { class: Math.abs(load.skew) >= NOTABLE_SKEW ? "skew notable" : "skew" },
    skewText(load),
  );
}

function legend() {
  const even = { count: 1, even: 1 };
  return [
    h("li", {}, mark("controller"), "Controller"),
    h("li", {}, mark("critical"), "Absent"),
    h("li", {}, mark("stalled"), "Hangs"),
    h("li", {}, mark("warning"), "Leaving"),
    h("li", {}, mark("maintenance"), "Maintenance"),
    h("li", {}, mark("drained"), "Drained"),
    h(
      "li",
      {},
      h("span", { class: "bars" }, bar(even, "replicas"), bar(even, "leaders")),
      "Replicas above, leaders below; the notch is an even share",
    ),
    h("li", {}, h("span", { class: "skew notable" }, "±%"), "Skew in replicas"),
  ];
}
