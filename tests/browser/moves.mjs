import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { dashboardTest, figure, shows } from "./browser.mjs";
import { up } from "./program.mjs";

dashboardTest("a drain and a move that waits are shown", async (t, open) => {
  const cluster = await up(t, "--nodes", "4");
  const page = await open(cluster.url);
  await shows(page, "#verdict", /^Healthy/);
  await cluster.admin("drain --broker 4 --execute");
  await page.getByRole("link", { name: /^Broker 4, .*drained, 0 replicas/ }).waitFor();
  await shows(page, "#moves", /Drain of broker 4finished: (\d+) of \1 moves/);

  // Without its only replica, the move has nowhere to copy from.
  await cluster.admin("topic create --topic stuck --replica-assignment 2");
  await page.getByRole("button", { name: "Stop node 2" }).click();
  await figure(page, "#figures", "Offline", 1);
  const plan = join(cluster.folder, "plan.json");
  const partitions = [{ topic: "stuck", partition: 0, replicas: [3] }];
  writeFileSync(plan, JSON.stringify({ version: 1, partitions }));
  await cluster.admin(`reassign execute --reassignment-json-file ${plan}`);
  await shows(page, "#moves li", "stuck-02 → 3 · waits for 3");
  await figure(page, "#figures", "Moving", 1);
  await page.getByRole("button", { name: "Start node 2" }).click();
  await shows(page, "#moves-count", "None under way");
});

dashboardTest("a plan is one entry of the timeline, which is in order", async (t, open) => {
  const cluster = await up(t, "--nodes", "4");
  await cluster.admin("topic create --topic many --partitions 40");
  const page = await open(cluster.url);
  await page.getByLabel("Routine too").uncheck();
  await cluster.admin("drain --broker 4 --max-moves-per-broker 1 --execute");
  await shows(page, "#timeline li", /drain.*finished/i);
  const entries = await page.locator("#timeline li").allInnerTexts();
  assert.equal(entries.filter((it) => /drain|plan/i.test(it)).length, 1, entries.join("\n"));
  await page.getByLabel("Routine too").check();
  const times = await page
    .locator("#timeline li time")
    .evaluateAll((all) => all.map((it) => it.dateTime));
  assert.ok(times.length > 1);
  assert.deepEqual(times, times.toSorted().toReversed());
});
