// Every broker, present or not, with how far its load is from an even share.

/** @import { Hang, Overview } from "./types.js" */

/**
 * @typedef {object} Load
 * @property {number | null} count
 * @property {number} even What each broker would have, were all equal.
 * @property {number} skew How far `count` is off, as a share of `even`; 0 if it could be no closer.
 */

/**
 * @typedef {object} Broker
 * @property {number} id
 * @property {string | null} rack
 * @property {string | null} address
 * @property {boolean} isAbsent
 * @property {boolean} isController
 * @property {boolean} isDrained
 * @property {boolean} isLeaving
 * @property {boolean} isInMaintenance
 * @property {Hang | null} hang
 * @property {boolean} holdsReplicas
 * @property {boolean | null} isCandidate Whether it stands for controller.
 * @property {boolean} takesShare Whether it is one of those that the load is to be spread over.
 * @property {"running" | "frozen" | "stopped" | null} state Known only under `regent up`.
 * @property {Load} replicas
 * @property {Load} leaders
 */

/**
 * @param {Overview} overview
 * @param {number[]} drained
 * @param {number[]} inMaintenance
 * @returns {Broker[]} By rising id.
 */
export function roster({ status, absent, embedded }, drained, inMaintenance) {
  const states = new Map(embedded.map((node) => [node.id, stateOf(node)]));
  const unseen = {
    rack: null,
    address: null,
    holds_replicas: true,
    candidate: null,
    leaving: false,
    hang: null,
    replicas: 0,
    leaders: status.offline_partitions === null ? null : 0,
  };
  // Of two entries for one id, the later knows more.
  const known = [...drained.map((id) => ({ id })), ...absent, ...status.nodes];
  const nodes = [...new Map(known.map((node) => [node.id, { ...unseen, ...node }])).values()];

  const brokers = nodes.map((node) => {
    const isAbsent = node.address === null || states.get(node.id) === "stopped";
    const isDrained = drained.includes(node.id);
    return {
      node,
      isAbsent,
      isDrained,
      takesShare: node.holds_replicas && !isAbsent && !isDrained,
    };
  });
  const sharers = brokers.filter((it) => it.takesShare).map((it) => it.node);
  /** @type {(what: "replicas" | "leaders") => number} */
  const mean = (what) =>
    sharers.reduce((sum, node) => sum + (node[what] ?? 0), 0) / (sharers.length || 1);
  const [evenReplicas, evenLeaders] = [mean("replicas"), mean("leaders")];

  return brokers
    .sort((one, other) => one.node.id - other.node.id)
    .map(({ node, ...standing }) => ({
      ...standing,
      id: node.id,
      rack: node.rack,
      address: node.address,
      isController: node.id === status.controller,
      isLeaving: node.leaving,
      isInMaintenance: inMaintenance.includes(node.id),
      hang: node.hang,
      holdsReplicas: node.holds_replicas,
      isCandidate: node.candidate,
      state: states.get(node.id) ?? null,
      replicas: load(node.replicas, evenReplicas),
      leaders: load(node.leaders, evenLeaders),
    }));
}

/**
 * @param {Overview["embedded"][number]} node
 * @returns {Broker["state"]}
 */
function stateOf({ running, frozen }) {
  if (!running) return "stopped";
  return frozen ? "frozen" : "running";
}

/**
 * @param {number | null} count
 * @param {number} even
 * @returns {Load}
 */
function load(count, even) {
  const isEven = count === null || even === 0 || Math.abs(count - even) < 1;
  return { count, even, skew: isEven ? 0 : count / even - 1 };
}
