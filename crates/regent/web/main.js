// Keeps what the node last said, asks again every second, and has each panel show its part.

import { ask, changesOf, describe, post, TokenRefusal } from "./api.js";
import { AutopilotPanel } from "./autopilot.js";
import { showBrokers } from "./brokers.js";
import { byId } from "./dom.js";
import { sentence } from "./format.js";
import { Inspector } from "./inspector.js";
import { MapPanel } from "./map/panel.js";
import { showMoves } from "./moves.js";
import { Poll } from "./poll.js";
import { roster } from "./roster.js";
import { rove } from "./roving.js";
import { showFigures, showStanding } from "./summary.js";
import { followTheme } from "./theme.js";
import { TimelinePanel } from "./timeline.js";
import { TokenForm } from "./token.js";

/** @import { Silence } from "./summary.js" */
/** @import { Autopilot, Balancing, Overview, Run } from "./types.js" */

const POLL_MS = 1000;
/** The overview waits only briefly for the controller, so a late one means that this node hangs. */
const OVERVIEW_PATIENCE_MS = 5000;

/** @type {() => Promise<Overview | null>} */
const nextOverview = changesOf("overview", OVERVIEW_PATIENCE_MS);
/** @type {() => Promise<{runs: Run[]} | null>} */
const nextMap = changesOf("map");
/** @type {() => Promise<Balancing | null>} */
const nextBalancing = changesOf("balancing");

/** @type {Overview | null} */
let overview = null;
/** @type {Balancing} */
let balancing = { drained: [], plan: null };
/** @type {Autopilot | null} */
let autopilot = null;
/** @type {Silence | null} */
let silence = null;
/** @type {number | null} */
let lastHeard = null;
/** @type {string | null} */
let mishap = null;
/** @type {Set<string>} The buttons whose work is under way. */
const pressed = new Set();

const map = new MapPanel();
const inspector = new Inspector();
const autopilotPanel = new AutopilotPanel();
const timeline = new TimelinePanel();
const nodePoll = new Poll(POLL_MS, askNode);
const controllerPoll = new Poll(POLL_MS, askController);
const tokenForm = new TokenForm(() => nodePoll.hurry());

function inMaintenance() {
  return autopilot?.maintenance.map((grant) => grant.broker) ?? [];
}

function showCluster() {
  if (!overview) return;
  const brokers = roster(overview, balancing.drained, inMaintenance());
  showFigures(overview.status, brokers);
  showBrokers(brokers);
  showMoves(overview, balancing.plan);
  inspector.update(overview, brokers);
  showAutopilot();
}

function showAutopilot() {
  if (!overview) return;
  const isKnown = overview.status.controller !== null;
  autopilotPanel.show(isKnown ? autopilot : null, overview.embedded.length > 0);
}

async function askNode() {
  let [news, runs] = /** @type {[Overview | null, Run[] | undefined]} */ ([null, undefined]);
  try {
    news = await nextOverview();
    runs = (await nextMap())?.runs;
    // What went wrong while the node was away says nothing now that it is back.
    if (silence) mishap = null;
    [silence, lastHeard] = [null, Date.now()];
  } catch (error) {
    silence = { why: describe(error), lastHeard, wantsToken: error instanceof TokenRefusal };
  }
  tokenForm.show(silence?.wantsToken ?? false);
  if (news) {
    overview = news;
    showCluster();
    controllerPoll.hurry();
  }
  if (runs) map.update(runs);
  showStanding(overview, silence, mishap);
}

async function askController() {
  if (!overview || silence) return;
  await timeline.catchUp(overview);
  if (overview.status.controller === null) return;
  const news = await nextBalancing().catch(() => null);
  const marked = inMaintenance().join();
  // Its answer has the time in it, so it is never as last time.
  autopilot = await ask("autopilot", {}).catch(() => null);
  balancing = news ?? balancing;
  if (news || marked !== inMaintenance().join()) showCluster();
  else showAutopilot();
}

/** @param {MouseEvent} event */
async function pressButton({ target, detail }) {
  if (!(target instanceof HTMLElement)) return;
  if ("dismiss" in target.dataset) {
    mishap = null;
    showStanding(overview, silence, mishap);
  }
  const path = target.dataset.post;
  // By the second click of a double one, the button may do the opposite.
  if (!path || detail > 1 || pressed.has(path)) return;
  pressed.add(path);
  mishap = await post(path).then(
    () => null,
    (error) => sentence(describe(error)),
  );
  pressed.delete(path);
  showStanding(overview, silence, mishap);
  nodePoll.hurry();
  controllerPoll.hurry();
}

for (const id of ["brokers", "autopilot", "preview", "moves", "timeline"])
  rove(byId(id, HTMLElement));
followTheme(() => map.draw());
inspector.follow();
map.follow();
document.addEventListener("click", pressButton);
document.addEventListener("visibilitychange", () => nodePoll.hurry());
window.addEventListener("hashchange", () => {
  inspector.follow();
  showCluster();
  timeline.show();
  map.follow();
});
