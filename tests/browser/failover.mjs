import assert from "node:assert/strict";
import { cellInTone, dashboardTest, figure, shows } from "./browser.mjs";
import { up } from "./program.mjs";

dashboardTest("a failover is forecast, shown and explained", async (t, open) => {
  const cluster = await up(t, "--rack", "a", "--rack", "b", "--rack", "c");
  const { controller } = (await cluster.api("overview")).status;
  const others = [1, 2, 3].filter((id) => id !== controller);
  await cluster.admin(`topic create --topic alone --replica-assignment ${controller}`);
  const page = await open(cluster.url);
  await figure(page, "#figures", "Partitions", 7);
  await shows(page, "#verdict", /^Healthy/);
  await shows(page, "#figures", `Node ${controller}epoch 1`);
  await shows(page, "#timeline li", /epoch 1/);

  await page.getByRole("link", { name: `Broker ${controller}, controller` }).click();
  await shows(page, "#inspector h2", `If broker ${controller} failed`);
  await figure(page, "#inspector", "New leader", 2);
  await figure(page, "#inspector", "Offline", 1);
  const moved = await page.locator("#inspector a", { hasText: "orders-" }).first().innerText();

  await page
    .locator("#inspector")
    .getByRole("button", { name: `Stop node ${controller}` })
    .click();
  await shows(page, "#figures", new RegExp(`Node [${others.join("")}]epoch 2`));
  await figure(page, "#figures", "Offline", 1);
  await figure(page, "#figures", "Under-replicated", 6);
  await shows(page, "#verdict", /^Unhealthy1 partition offline/);
  await shows(page, "#inspector", "down already");
  await shows(page, "#timeline li", /epoch 2/);
  await shows(page, "#timeline li", /epoch 1/);
  const rack = page.getByRole("group", { name: `Rack ${"abc"[controller - 1]}` });
  await rack.getByRole("link", { name: `Broker ${controller}, stopped` }).waitFor();

  await page.locator("#map-canvas").click({ position: await cellInTone(page, "critical") });
  await shows(page, "#inspector h2", "alone-0");
  await shows(page, "#inspector .wait", new RegExp(`brokers? ${controller}`, "i"));
  await page.goto(`${cluster.url}#topic=orders&partition=${moved.split("-")[1]}`);
  await shows(page, "#inspector h2", moved);
  await shows(page, "#inspector .entries li", new RegExp(`Rule: .*Broker ${controller}: `));

  await rack.getByRole("button", { name: `Start node ${controller}` }).click();
  await shows(page, "#verdict", /^Healthy/);
  await rack.getByRole("link", { name: "1 of 1 up" }).click();
  await figure(page, "#inspector", "Offline", 1);
});

dashboardTest(
  "a frozen node is shown as demoted, and what waits for it as stalled",
  async (t, open) => {
    const cluster = await up(t, "--set", "session.timeout.ms=60000");
    const { controller } = (await cluster.api("overview")).status;
    const victim = (controller % 3) + 1;
    await cluster.admin(`topic create --topic alone --replica-assignment ${victim}`);
    const page = await open(cluster.url);
    await shows(page, "#verdict", /^Healthy/);

    await page.getByRole("button", { name: `Freeze node ${victim}` }).click();
    await shows(page, "#verdict", new RegExp(`^UnhealthyNode ${victim} is demoted: it answers no`));
    await figure(page, "#figures", "Stalled", 1);
    await page.getByRole("link", { name: `Broker ${victim}, frozen, demoted` }).click();
    await shows(page, "#inspector", "It answers no probes from nodes");

    await page
      .locator("#inspector")
      .getByRole("button", { name: `Thaw node ${victim}` })
      .click();
    await shows(page, "#verdict", /^Healthy/);
  },
);

dashboardTest("it says when it may be stale, and when it has lost its node", async (t, open) => {
  const cluster = await up(t, "--nodes", "1");
  const page = await open(cluster.url, { hasOutage: true });
  await page.getByRole("button", { name: "Stop node 1" }).click();
  await shows(page, "[role=alert]", /may be stale.*no node is running/);
  await figure(page, "#figures", "Controller", "None");
  await figure(page, "#figures", "Partitions", 6);
  await shows(page, "#timeline", "no controller");
  await page.getByRole("button", { name: "Start node 1" }).click();
  await shows(page, "#verdict", /^Healthy/);

  cluster.child.kill("SIGSTOP");
  await shows(page, "[role=alert]", "Lost contact with node 1");
  await shows(page, "#verdict", /^Unknown/);
  cluster.child.kill("SIGCONT");
  await shows(page, "#verdict", /^Healthy/);
  assert.equal(await page.getByRole("alert").innerText(), "");

  cluster.child.kill("SIGKILL");
  await shows(page, "[role=alert]", "Lost contact with node 1");
  assert.match(await page.title(), /^Unknown/);
});

dashboardTest("a node that cannot reach the controller does not claim health", async (t, open) => {
  const cluster = await up(t);
  const page = await open(cluster.url, { hasOutage: true });
  await shows(page, "#verdict", /^Healthy/);
  const silence = { status: 503, json: { error: "no controller answers" } };
  await page.route("**/api/balancing", (route) => route.fulfill(silence));
  await shows(page, "#alerts", "it cannot reach the controller");
  await shows(page, "#verdict", /^Unknown/);
  await page.unroute("**/api/balancing");
  await shows(page, "#verdict", /^Healthy/);
});
