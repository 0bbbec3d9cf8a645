import assert from "node:assert/strict";
import { dashboardTest, figure, shows } from "./browser.mjs";
import { up } from "./program.mjs";

dashboardTest("a partition is found by the name that the timeline gives it", async (t, open) => {
  const page = await open((await up(t)).url);
  await page.getByLabel("Filter topics").fill("orders-2");
  await shows(page, "#map-scale", /^1 of 6/);
  await page.locator("#map").press("Enter");
  await shows(page, "#inspector h2", "orders-2");
});

dashboardTest("the filter and the zoom outlast a reload, and Back undoes them", async (t, open) => {
  const cluster = await up(t, "--nodes", "1");
  await cluster.admin("topic create --topic wide --partitions 10000 --timeout 120");
  const page = await open(cluster.url);
  await page.setViewportSize({ width: 400, height: 800 });
  await page.getByLabel("Filter topics").pressSequentially("wide");
  await shows(page, "#map-scale", /^10,000 of 10,006.*worst of/);
  await page.locator("#map").press("Enter");
  await page.getByRole("button", { name: "Zoom out" }).waitFor();

  await page.reload();
  await page.getByRole("button", { name: "Zoom out" }).waitFor();
  assert.equal(await page.getByLabel("Filter topics").inputValue(), "wide");
  await page.goBack();
  await shows(page, "#map-scale", /^10,000 of 10,006/);
  await page.goBack();
  await shows(page, "#map-scale", /^Each cell/);
  assert.equal(await page.getByLabel("Filter topics").inputValue(), "");
});

dashboardTest("an explanation opens in view, in a low window", async (t, open) => {
  // Three rows of brokers push the map down.
  const cluster = await up(t, "--nodes", "9");
  for (const topic of "abcdefghijklm") await cluster.admin(`topic create --topic ${topic}`);
  const page = await open(cluster.url);
  await page.setViewportSize({ width: 1366, height: 650 });
  await figure(page, "#figures", "Partitions", 19);
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  await page.locator("#map").press("End");
  await page.keyboard.press("Enter");
  await shows(page, "#inspector h2", "orders-5");
  const { y, height } = await page.locator("#inspector h2").boundingBox();
  assert.ok(await page.evaluate(() => scrollY > 0), "the page must have been scrolled");
  assert.ok(y >= 0 && y + height <= 650, `its title is at ${y}`);
});

dashboardTest("a small screen and a long name are readable", async (t, open) => {
  const cluster = await up(t, "--set", "auto.leader.rebalance.enable=false");
  const topic = "long".repeat(58).concat("er");
  await cluster.admin(`topic create --topic ${topic} --replica-assignment 3:1`);
  const page = await open(`${cluster.url}#topic=${topic}&partition=0`, { hasOutage: true });
  await page.getByRole("button", { name: "Stop node 3" }).click();
  await shows(page, "#inspector .lead", "led by broker 1");
  await page.getByRole("button", { name: "Start node 3" }).click();
  await shows(page, "#inspector .wait code", "regent elect");
  assert.doesNotMatch(await page.locator("main").innerText(), /`/);

  for (const selection of [`topic=${topic}&partition=0`, "broker=1"]) {
    await page.goto(`${cluster.url}#${selection}`);
    await page.locator("#inspector .pairs").first().waitFor();
    for (const width of [320, 1366]) {
      await page.setViewportSize({ width, height: 800 });
      assert.deepEqual(await page.evaluate(spilling), [], `at ${width}, for ${selection}`);
    }
  }
});

/** In the page: whatever is wider than its box or the window, and is not cut off on purpose. */
function spilling() {
  const isCut = (it) =>
    it && (getComputedStyle(it).textOverflow === "ellipsis" || isCut(it.parentElement));
  const spills = (it) =>
    it.getBoundingClientRect().right > innerWidth || it.scrollWidth > it.clientWidth + 1;
  const all = [...document.querySelectorAll("body *:not(.unseen, .unseen *, svg, svg *)")];
  return all
    .filter((it) => spills(it) && !isCut(it))
    .map((it) => `${it.scrollWidth} in ${it.clientWidth}: ${it.outerHTML.slice(0, 80)}`);
}

dashboardTest("an address that was typed by hand is understood", async (t, open) => {
  const cluster = await up(t, "--nodes", "1");
  await cluster.admin("topic create --topic other");
  const page = await open(`${cluster.url}#topic=orders`, { hasRefusal: true });
  await shows(page, "#map-scale", /^6 of 7/);
  await page.goto(`${cluster.url}#topic=a b`);
  await shows(page, "#map-readout", "No partition passes");
  await page.goto(`${cluster.url}#topic=a b&partition=0`);
  await shows(page, "#inspector .notice", /topic/i);
  assert.doesNotMatch(await page.locator("#inspector").innerText(), /deserialize|query string/i);
});
