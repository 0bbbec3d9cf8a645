import assert from "node:assert/strict";
import { dashboardTest, shows } from "./browser.mjs";
import { loneNode, up } from "./program.mjs";

dashboardTest("the autopilot is shown, previewed and switched", async (t, open) => {
  const cluster = await up(t, "--nodes", "4");
  const page = await open(`${cluster.url}#topic=orders&partition=0`);
  await shows(page, "#autopilot", "Repair has nothing to do.");
  await shows(page, "#inspector", "Regent placed it");
  await cluster.admin("maintenance enable --broker 2");
  await page.getByRole("link", { name: /^Broker 2, .*maintenance/ }).waitFor();
  await shows(page, "#autopilot", "node 2 is in maintenance");
  await cluster.admin("maintenance disable --broker 2");

  await cluster.admin("topic create --topic pair --replica-assignment 3:4");
  await page.getByRole("button", { name: "Stop node 4" }).click();
  await shows(page, "#autopilot", "Broker 4 counts as lost from");
  await page.goto(`${cluster.url}#topic=pair&partition=0`);
  await shows(page, "#inspector .wait", "is not made again elsewhere yet");
  await page.getByRole("button", { name: "Preview" }).click();
  await shows(page, "#preview li", /pair-03, 4 → /);

  await page.getByRole("button", { name: "Switch off repair" }).click();
  await page.getByRole("button", { name: "Switch on repair" }).waitFor();
  assert.equal((await cluster.admin("autopilot status")).repair.enabled, false);
});

dashboardTest("a node's own autopilot panel has no switch", async (t, open) => {
  const page = await open((await loneNode(t)).url);
  await shows(page, "#autopilot", "Repair has nothing to do.");
  assert.equal(await page.locator("#autopilot button").count(), 0);
});
