// Talking to the node that served the page.

/** A node that takes longer than this counts as lost. It gives up on the controller sooner. */
const PATIENCE_MS = 20_000;

/** The node answered, and said no. Any other error means that it did not answer. */
export class Refusal extends Error {}

/** The node wants a token other than the one that was sent. */
export class TokenRefusal extends Refusal {}

/** With the first, the node does not have the browser ask for a password. */
const HEADERS = new Headers({ "X-Requested-With": "fetch" });

/** @param {string} token It takes the place of what the page was opened with. */
export function useToken(token) {
  HEADERS.set("Authorization", `Bearer ${token}`);
}

/**
 * @param {string} path
 * @param {{method?: string, headers?: Record<string, string>}} options
 * @param {number} patience
 */
async function send(path, options, patience = PATIENCE_MS) {
  const signal = AbortSignal.timeout(patience);
  const headers = { ...Object.fromEntries(HEADERS), ...options.headers };
  const response = await fetch(`api/${path}`, { ...options, headers, cache: "no-store", signal });
  if (response.ok || response.status === 304) return response;
  // What is not JSON comes from a proxy, and means that the node is gone.
  const { error } = await response.json();
  throw response.status === 401 ? new TokenRefusal(error) : new Refusal(error);
}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string | number>} query
 * @returns {Promise<T>}
 */
export async function ask(path, query) {
  const pairs = Object.entries(query).map(([name, value]) => [name, String(value)]);
  return (await send(`${path}?${new URLSearchParams(pairs)}`, {})).json();
}

/** @param {string} path */
export async function post(path) {
  await send(path, { method: "POST" });
}

/**
 * Makes a function that fetches a document, or gives null if it is as last time.
 * @template T
 * @param {string} path
 * @param {number} [patience]
 * @returns {() => Promise<T | null>}
 */
export function changesOf(path, patience) {
  let tag = "";
  return async () => {
    const response = await send(path, { headers: tag ? { "If-None-Match": tag } : {} }, patience);
    if (response.status === 304) return null;
    const document = await response.json();
    tag = response.headers.get("ETag") ?? "";
    return document;
  };
}

/** @param {unknown} error */
export function describe(error) {
  return error instanceof Refusal ? error.message : "the node does not answer";
}
