import assert from "node:assert/strict";
import { cellInTone, dashboardTest, figure, shows } from "./browser.mjs";
import { nodes, up } from "./program.mjs";

dashboardTest("a failover is forecast, shown and explained", async (t, open) => {
  const cluster = await up(t, "--rack", "a", "--rack", "b", "--rack", "c");
  const { controller } = await cluster.admin("status");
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
  await shows(page, "#timeline li", `Broker ${controller} is gone`);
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
    const cluster = await up(
      t,
      "--set=session.timeout.ms=60000",
      "--set=hang.detection.timeout.ms=2000",
    );
    const { controller } = await cluster.admin("status");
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

dashboardTest("a node whose controller is frozen stops claiming health", async (t, open) => {
  // Nothing replaces the controller, so only the page's own asking can find it out.
  const flags = "--set hang.detection.enable=false --set session.timeout.ms=120000";
  const [controller, other] = await nodes(t, [flags, flags]);
  const page = await open(other.url, { hasOutage: true });
  await shows(page, "#verdict", /^Healthy/);
  controller.child.kill("SIGSTOP");
  await shows(page, "#alerts", "it cannot reach the controller");
  assert.doesNotMatch(await page.locator("#verdict").innerText(), /^Healthy/);
  await shows(page, "#source", "Last seen from node 2");
  await figure(page, "#figures", "Offline", "unknown");
  controller.child.kill("SIGCONT");
  await shows(page, "#verdict", /^Healthy/);
});

dashboardTest("a double click on Stop leaves the node stopped", async (t, open) => {
  const cluster = await up(t);
  const page = await open(cluster.url, { hasOutage: true });
  const posts = [];
  page.on("request", (it) => it.method() === "POST" && posts.push(new URL(it.url()).pathname));
  await page.getByRole("button", { name: "Stop node 3" }).hover();
  await page.mouse.down();
  await page.mouse.up();
  // The second click lands once the button has turned into its opposite.
  await page.getByRole("button", { name: "Start node 3" }).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.getByRole("button", { name: "Freeze node 2" }).click();
  await page.getByRole("button", { name: "Thaw node 2" }).waitFor();
  assert.deepEqual(posts, ["/api/nodes/3/stop", "/api/nodes/2/freeze"]);
});

dashboardTest("with every node stopped, nothing is shown as well", async (t, open) => {
  const cluster = await up(t, "--nodes", "2");
  const page = await open(cluster.url, { hasOutage: true });
  for (const id of [1, 2]) {
    await page.getByRole("button", { name: `Stop node ${id}` }).click();
    await page.getByRole("button", { name: `Start node ${id}` }).waitFor();
  }
  await figure(page, "#figures", "Offline", "unknown");
  await page.locator("#map").press("Home");
  await shows(page, "#map-readout", /^orders-0: (unknown|offline)$/);
  await page.getByRole("link", { name: /^Broker 2, stopped.*leaders unknown/ }).waitFor();
});

dashboardTest("a button's error can be dismissed, and goes with its cause", async (t, open) => {
  const cluster = await up(t);
  const page = await open(cluster.url, { hasOutage: true });
  const stop = page.getByRole("button", { name: "Stop node 3" });
  await stop.waitFor();
  await page.route("**/api/**", (route) => route.abort("connectionrefused"));
  await shows(page, "#alerts", "Lost contact");
  await stop.click();
  await page.getByRole("button", { name: "Dismiss" }).click();
  assert.doesNotMatch(await page.locator("#alerts").innerText(), /did not work/);

  await stop.click();
  await shows(page, "#alerts", "That did not work");
  await page.unroute("**/api/**");
  await shows(page, "#verdict", /^Healthy/);
  assert.equal(await page.locator("#alerts").innerText(), "");
});

dashboardTest("roles are shown, and a dead controller is no broker", async (t, open) => {
  const flags = "--set session.timeout.ms=4000 --roles";
  const roles = ["broker,controller", "controller", "broker"];
  const [first, second] = await nodes(
    t,
    roles.map((it) => `${flags} ${it}`),
  );
  const page = await open(first.url);
  await page.getByRole("link", { name: /^Broker 1, .*candidate$/ }).waitFor();
  await page.getByRole("link", { name: /^Node 2, .*controller only$/ }).waitFor();
  await page.getByRole("link", { name: /^Broker 3, .*broker only$/ }).waitFor();
  await figure(page, "#figures", "Brokers", 2);
  await shows(page, "#figures", "Candidates2of 2 seen");

  second.child.kill("SIGKILL");
  await shows(page, "#figures", "Candidates1of 2 seen");
  await figure(page, "#figures", "Brokers", 2);
  await page.getByRole("link", { name: /^Node 2, absent/ }).waitFor();
  await page.getByRole("link", { name: /^Broker 1, / }).click();
  await shows(page, "#inspector .lead:has(.critical)", "no controller could be elected");
});
