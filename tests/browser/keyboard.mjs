import assert from "node:assert/strict";
import { cellInTone, dashboardTest, figure, shows } from "./browser.mjs";
import { up } from "./program.mjs";

function focused(page) {
  return page.evaluate(() => document.activeElement.dataset.key ?? document.activeElement.id);
}

/** Presses each key, and checks where the focus then is. */
async function walk(page, steps) {
  for (const [key, place] of steps) {
    await page.keyboard.press(key);
    assert.equal(await focused(page), place, `after ${key}`);
  }
}

dashboardTest("the keyboard reaches everything, and refreshes keep the focus", async (t, open) => {
  const cluster = await up(t);
  await cluster.admin("topic create --topic solo --replica-assignment 1,1,2");
  const page = await open(cluster.url);
  await figure(page, "#figures", "Partitions", 9);
  await shows(page, "#verdict", /^Healthy/);
  await walk(page, [
    ["Tab", "theme"],
    ["Tab", "#broker=1"],
    ["End", "button 3"],
    ["ArrowLeft", "freeze 3"],
    ["ArrowLeft", "#broker=3"],
  ]);
  await page.keyboard.press("Enter");
  await figure(page, "#inspector", "New leader", 2);
  assert.equal(await focused(page), "inspector");
  await page.keyboard.press("Escape");
  await page.locator("#inspector").waitFor({ state: "hidden" });
  await walk(page, [
    ["ArrowLeft", "button 2"],
    ["Enter", "button 2"],
  ]);
  await figure(page, "#figures", "Offline", 1);
  await cellInTone(page, "critical");
  assert.equal(await page.locator(":focus").innerText(), "Start");

  await shows(page, "#autopilot", "Repair waits for broker 2");
  await walk(page, [
    ["Tab", "autopilot-preview"],
    ["Tab", "switch repair"],
    ["End", "switch balance"],
    ["Tab", "map-trouble"],
    ["Tab", "map-filter"],
    ["Tab", "map"],
  ]);
  for (const [key, readout] of [
    ["ArrowRight", /^orders-1: under-replicated, led by [13]$/],
    ["ArrowDown", /^solo-1: in sync, led by 1$/],
    ["Home", /^orders-0/],
    ["Shift+N", /^solo-2: offline$/],
  ]) {
    await page.keyboard.press(key);
    await shows(page, "#map-readout", readout);
  }
  await page.keyboard.press("Enter");
  await shows(page, "#inspector .wait", /brokers? 2/i);

  // A topic that sorts first shifts every cell, and the cursor stays on its partition.
  await cluster.admin("topic create --topic early --replica-assignment 1,3");
  await figure(page, "#figures", "Partitions", 11);
  assert.match(await page.locator("#map-readout").innerText(), /^solo-2/);
  assert.equal(await focused(page), "map");
  await walk(page, [
    ["Tab", "inspector-close"],
    ["Tab", "#broker=2"],
  ]);
  await fetch(`${cluster.url}api/nodes/2/start`, { method: "POST" });
  await page.locator("#inspector .wait").first().waitFor({ state: "detached" });
  assert.equal(await focused(page), "#broker=2");
});

dashboardTest("light and dark follow the system until one is chosen", async (t, open) => {
  const page = await open((await up(t, "--nodes", "1")).url);
  const colour = async () => {
    await cellInTone(page, "fine");
    return page.locator("#map-legend .fine").evaluate((it) => getComputedStyle(it).backgroundColor);
  };
  const light = await colour();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await colour(), light);
  await page.getByLabel("Theme").selectOption("light");
  assert.equal(await colour(), light);
  await page.reload();
  assert.equal(await colour(), light);

  const shapes = await page
    .locator("#map-legend path")
    .evaluateAll((all) => all.map((it) => it.getAttribute("d")));
  assert.equal(new Set(shapes).size, 8, "each state has a shape of its own");
});
