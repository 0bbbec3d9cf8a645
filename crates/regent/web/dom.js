// Building and updating elements. Nothing here parses markup, so any name stays text.

/** @typedef {Node | string | number | false | null | undefined} Content */
/** @typedef {Record<string, string | number | false | null | undefined>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "rect"]);
/** What could hide itself, or reorder the text around it. */
const STEERING = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** @param {string | number} text */
function plain(text) {
  return String(text).replace(STEERING, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);
}

/** @param {(Content | Content[])[]} content */
function nodes(content) {
  const present = content.flat().filter((it) => it || it === 0);
  return present.map((it) => (it instanceof Node ? it : new Text(plain(String(it)))));
}

/**
 * An element. `data-key` names it across updates.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Content | Content[])[]} content
 */
export function h(tag, attributes, ...content) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) element.setAttribute(name, plain(value));
  }
  element.append(...nodes(content));
  return element;
}

/**
 * A sentence of the controller's, in which backticks set names and commands apart.
 * @param {string} text
 * @returns {Content[]}
 */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 === 1 ? h("code", {}, part) : part));
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${type.name} called ${id}`);
}

/**
 * @param {Element} parent
 * @param {string} key
 */
export function byKey(parent, key) {
  const found = parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  return found instanceof HTMLElement ? found : null;
}

/** @param {Node | null} node */
export function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/**
 * Gives `parent` this content, and touches only what differs. So focus, selected text, scrolling
 * and a click that is half done all survive, and a live region speaks only of what is new.
 * @param {HTMLElement} parent
 * @param {(Content | Content[])[]} content
 */
export function patch(parent, ...content) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  patchChildren(parent, nodes(content));
  if (focused && document.activeElement !== focused) {
    const key = keyOf(focused);
    ((key && byKey(parent, key)) || parent).focus({ preventScroll: true });
  }
}

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patchChildren(parent, wanted) {
  /** @type {(node: Node) => string} */
  const identity = (node) => `${node.nodeName} ${keyOf(node) ?? ""}`;
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old) patchNode(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} old
 * @param {Node} wanted
 */
function patchNode(old, wanted) {
  if (!(old instanceof Element && wanted instanceof Element)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    // `roving.js` sets the one that is spared.
    if (!wanted.hasAttribute(name) && name !== "tabindex") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, [...wanted.childNodes]);
}
