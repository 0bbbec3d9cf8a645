// The JSON of `/api/…`, as far as the page reads it. Only the type checker loads this file.

/**
 * @typedef {object} Overview
 * @property {number} node
 * @property {string | null} stale
 * @property {{id: number, running: boolean, frozen: boolean}[]} embedded
 * @property {Status} status
 * @property {AbsentNode[]} absent
 * @property {Move[]} moves
 */

/**
 * A count is null if it is not known.
 * @typedef {object} Status
 * @property {boolean} healthy
 * @property {string[]} problems
 * @property {string | null} cluster_id
 * @property {number | null} controller
 * @property {number | null} controller_epoch
 * @property {boolean | null} store_takes_writes
 * @property {RegisteredNode[]} nodes
 * @property {number | null} topics
 * @property {number | null} partitions
 * @property {number | null} offline_partitions
 * @property {number | null} under_replicated_partitions
 * @property {number | null} under_min_isr_partitions
 * @property {number | null} stalled_partitions
 * @property {number | null} moving_partitions
 */

/**
 * @typedef {object} RegisteredNode
 * @property {number} id
 * @property {string} address
 * @property {string | null} rack
 * @property {boolean} holds_replicas
 * @property {boolean} candidate
 * @property {boolean} leaving
 * @property {Hang | null} hang
 * @property {number} replicas
 * @property {number | null} leaders
 */

/**
 * @typedef {object} AbsentNode
 * @property {number} id
 * @property {string | null} rack
 * @property {boolean} holds_replicas
 * @property {boolean | null} candidate
 * @property {number} replicas
 */

/** @typedef {{demoted: boolean, text: string}} Hang */
/** @typedef {{topic: string, partition: number}} PartitionName */
/** @typedef {PartitionName & {from: number[], to: number[], behind: number[]}} Move */
/** @typedef {{topic: string, first: number, states: string, leaders?: (number | null)[]}} Run */

/**
 * @typedef {object} Explanation
 * @property {number} now_ms
 * @property {string} health
 * @property {string} text
 * @property {number | null} leader
 * @property {number | null} leader_epoch
 * @property {number[]} isr
 * @property {number} min_isr
 * @property {Candidate[]} replicas
 * @property {string} placement_text
 * @property {Pending[]} pending
 * @property {Decision[]} decisions
 * @property {number} history_since_ms
 * @property {string} history_text
 */

/** @typedef {{broker: number, text: string}} Candidate */

/**
 * @typedef {object} Pending
 * @property {string} text
 * @property {string} remedy
 * @property {number} since_ms
 * @property {boolean} or_earlier
 * @property {number | null} until_ms
 */

/**
 * @typedef {object} Decision
 * @property {number | null} at_ms
 * @property {string} kind
 * @property {string} text
 * @property {string | null} cause_text
 * @property {string} rule
 * @property {Candidate[]} passed_over
 */

/**
 * @typedef {object} Forecast
 * @property {string} text
 * @property {string[]} notes
 * @property {{moved: number, unclean: number, under_replicated: number}} toll
 * @property {{safe: boolean, after: Counts} | null} outlook
 * @property {(PartitionName & {fate: string, text: string})[]} partitions
 * @property {number} unlisted
 */

/** @typedef {Record<"offline" | "stalled" | "maybe_stalled" | "under_min_isr" | "under_replicated", number>} Counts */

/**
 * @typedef {object} Timeline
 * @property {Happening[]} entries
 * @property {boolean} has_gap
 * @property {string} cursor
 */

/**
 * @typedef {object} Happening
 * @property {string} id
 * @property {number} at_ms
 * @property {string} severity
 * @property {string} text
 * @property {number | null} plan
 * @property {PartitionName[]} partitions
 */

/** @typedef {{drained: number[], plan: Plan | null}} Balancing */

/**
 * @typedef {object} Plan
 * @property {string} stage
 * @property {number[]} drains
 * @property {number} total
 * @property {number} done
 * @property {number} skipped
 * @property {number} in_flight
 * @property {number[]} waits_for
 * @property {boolean} is_braked
 * @property {boolean} [waits_for_space]
 */

/**
 * @typedef {object} Autopilot
 * @property {number} now_ms
 * @property {Chore} repair
 * @property {Chore} balance
 * @property {Absence[]} absent
 * @property {{broker: number}[]} maintenance
 * @property {number} stranded
 * @property {number} leaderless
 */

/** @typedef {{enabled: boolean, queued: number, in_flight: number, text: string}} Chore */
/** @typedef {{broker: number, lost_at_ms: number | null}} Absence */

/**
 * @typedef {object} Preview
 * @property {number} total
 * @property {number} copies
 * @property {number} stranded
 * @property {number} leaderless
 * @property {(PartitionName & {from: number[], to: number[], text: string})[]} moves
 */

export {};
