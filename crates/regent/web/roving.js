// Makes the links and buttons of a panel one stop for Tab, with the arrow keys to go among them.

import { keyOf } from "./dom.js";

/** @param {HTMLElement} panel */
export function rove(panel) {
  /** @type {string | null} */
  let key = null;
  /** @type {HTMLElement | undefined} */
  let current;
  const stops = () =>
    [...panel.querySelectorAll("a, button")].filter((it) => it instanceof HTMLElement);
  const settle = () => {
    const all = stops();
    current = all.find((it) => it === current) ?? all.find((it) => keyOf(it) === key) ?? all[0];
    for (const stop of all) stop.tabIndex = stop === current ? 0 : -1;
  };
  new MutationObserver(settle).observe(panel, { childList: true, subtree: true });
  panel.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement) || target === panel) return;
    [current, key] = [target, keyOf(target)];
    settle();
  });
  panel.addEventListener("keydown", (event) => {
    if (!current || event.altKey || event.ctrlKey || event.metaKey) return;
    // On the panel itself the arrows scroll.
    const next = event.target === current && step(stops(), current, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

/**
 * @param {HTMLElement[]} stops
 * @param {HTMLElement} from
 * @param {string} key
 */
function step(stops, from, key) {
  switch (key) {
    case "ArrowLeft":
      return stops[stops.indexOf(from) - 1];
    case "ArrowRight":
      return stops[stops.indexOf(from) + 1];
    case "ArrowUp":
      return nearest(stops, from, -1);
    case "ArrowDown":
      return nearest(stops, from, 1);
    case "Home":
      return stops[0];
    case "End":
      return stops.at(-1);
    default:
      return undefined;
  }
}

/**
 * @param {HTMLElement[]} stops
 * @param {HTMLElement} from
 * @param {1 | -1} direction Down or up.
 */
function nearest(stops, from, direction) {
  const here = from.getBoundingClientRect();
  const ways = stops.map((stop) => {
    const there = stop.getBoundingClientRect();
    const gap = direction > 0 ? there.top - here.bottom : here.top - there.bottom;
    return { stop, gap, cost: 4 * gap + Math.abs(there.left - here.left) };
  });
  return ways.filter(({ gap }) => gap > -1).sort((one, other) => one.cost - other.cost)[0]?.stop;
}
