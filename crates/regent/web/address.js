// What the page shows is kept in its address, so that it can be linked to, reloaded and gone back from.

/** @typedef {Record<string, string | number | null>} Changes A null removes the field. */

export function fields() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * The present address, with these changes.
 * @param {Changes} changes
 */
export function changed(changes) {
  const next = fields();
  // An empty fragment would scroll to the top, so `#-` stands for it.
  next.delete("-");
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) next.delete(name);
    else next.set(name, String(value));
  }
  return `#${next.size > 0 ? next : "-"}`;
}

/**
 * @param {Changes} changes
 * @param {boolean} [isSameStep] Whether Back is to pass over the present address.
 */
export function go(changes, isSameStep = false) {
  if (isSameStep) location.replace(changed(changes));
  else location.hash = changed(changes);
}
