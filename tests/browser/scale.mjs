import assert from "node:assert/strict";
import { cellInTone, dashboardTest, figure, shows } from "./browser.mjs";
import { loneNode } from "./program.mjs";

dashboardTest("100,000 partitions fit in one view, and are sent once", async (t, open) => {
  const cluster = await loneNode(t);
  const page = await open(cluster.url);
  await shows(page, "#verdict", /^Healthy/);
  assert.equal(await page.getByRole("button", { name: "Stop" }).count(), 0);
  for (const topic of "abcdefghij") {
    await cluster.admin(`topic create --topic ${topic} --partitions 10000 --timeout 120`);
  }
  await figure(page, "#figures", "Partitions", "100,000");
  await shows(page, "#verdict", /^Healthy/);
  await page.waitForResponse((it) => it.url().endsWith("/api/map") && it.status() === 304);
  await shows(page, "#map-scale", /^Each cell shows the worst of \d+/);
  await cellInTone(page, "fine");
  const { y, height } = await page.locator("#map-canvas").boundingBox();
  assert.ok(y + height < page.viewportSize().height);
  assert.ok(JSON.stringify(await cluster.api("map")).length < 101_000, "a byte a partition");

  await page.locator("#map").press("End");
  await shows(page, "#map-readout", /to j-9999$/);
  await page.keyboard.press("Enter");
  await shows(page, "#map-scale", /^\d+ of 100,000/);
  await page.keyboard.press("End");
  await page.keyboard.press("Enter");
  await shows(page, "#inspector h2", "j-9999");
  await shows(page, "#inspector .pairs", "Broker 1");

  await page.getByLabel("Filter topics").fill("C");
  await shows(page, "#map-scale", /^10,000 of 100,000/);
  await page.getByLabel("Only trouble").check();
  await shows(page, "#map-readout", "No partition passes");
  await page.getByRole("link", { name: "Broker 1, controller" }).click();
  await figure(page, "#inspector", "Offline", "100,000");
});
