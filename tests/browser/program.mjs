// Running `regent`.

import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

const PROGRAM = process.env.TESTED_PROGRAM;

/** Starts the program, which ends with the test, and waits until its output matches `ready`. */
async function start(t, args, ready) {
  const folder = mkdtempSync(join(tmpdir(), "regent-browser-"));
  const child = spawn(PROGRAM, args, { env: { TMPDIR: folder } });
  const ended = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  t.after(async () => {
    process.off("exit", kill);
    kill();
    await ended;
    rmSync(folder, { recursive: true });
  });
  let log = "";
  await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        log += text;
        if (ready.test(log)) resolve();
      });
    }
    ended.then(() => reject(new Error(`regent ended early:\n${log}`)), reject);
  });
  const url = `${log.match(/http:\/\/127\.0\.0\.1:\d+/)[0]}/`;
  const api = async (path) => (await fetch(`${url}api/${path}`)).json();
  /** Runs a command against the cluster, and gives its JSON. */
  const admin = async (line) => {
    const servers = (await api("overview")).status.nodes.map((node) => node.address).join(",");
    const words = [...line.split(" "), "--bootstrap-server", servers, "--format", "json"];
    return JSON.parse((await promisify(execFile)(PROGRAM, words, { env: {} })).stdout);
  };
  return { child, folder, url, api, admin };
}

/** So that a busy machine demotes no node. A later `--set` overrides it. */
const SLOW_HANG_DETECTION = ["timeout", "stall.timeout"].map(
  (name) => `--set=hang.detection.${name}.ms=60000`,
);

export function up(t, ...args) {
  return start(t, ["up", "--port", "0", ...SLOW_HANG_DETECTION, ...args], /Ctrl-C/);
}

export function loneNode(t) {
  return node(t, "--id 1 --store memory://");
}

/** A process for each line of flags, on etcd. Ids start at 1, and node 1 is the controller. */
export async function nodes(t, lines) {
  const store = `etcd://${process.env.TEST_ETCD}/${randomUUID()}`;
  const all = [];
  for (const flags of lines) {
    const ready = all.length === 0 ? /elected controller/ : undefined;
    all.push(await node(t, `--id ${all.length + 1} --store ${store} ${flags}`, ready));
  }
  return all;
}

function node(t, flags, ready = /http:\/\/127\.0\.0\.1:\d+\s/) {
  return start(t, `node --listen 127.0.0.1:0 --http 127.0.0.1:0 ${flags}`.split(" "), ready);
}
