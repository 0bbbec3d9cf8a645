import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { browser, dashboardTest, figure, shows } from "./browser.mjs";
import { up } from "./program.mjs";

/** Each rack's name, and how it is shown. */
const RACKS = [
  ['<img src=x onerror="alert(1)">'],
  ["\"]'</bdi><script>alert(2)</script>"],
  ["a&broker=1#%2F/../? +"],
  ["__proto__"],
  ["東".repeat(200)],
  ["left\u202eright\n", "left\\u{202e}right\\u{a}"],
];

dashboardTest("a rack's name stays text, whatever it is", async (t, open) => {
  const cluster = await up(
    t,
    `--nodes=${RACKS.length}`,
    ...RACKS.map(([name]) => `--rack=${name}`),
  );
  const page = await open(cluster.url);
  await figure(page, "#figures", "Brokers", RACKS.length);
  for (const [position, [name, shown = name]] of RACKS.entries()) {
    const asked = page.waitForResponse((it) => new URL(it.url()).searchParams.get("rack") === name);
    await page.locator("#brokers").getByText(shown, { exact: true }).click();
    assert.deepEqual((await (await asked).json()).failed, [position + 1]);
    await shows(page, "#inspector .toll", "Offline");
    assert.equal(await page.locator("#inspector h2").textContent(), `If rack ${shown} failed`);
  }
  assert.equal(await page.locator("main img, main script").count(), 0);
  for (const width of [1440, 360]) {
    await page.setViewportSize({ width, height: 800 });
    assert.ok(
      await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
      `${width}`,
    );
  }
});

dashboardTest("another site cannot press the buttons", async (t) => {
  const cluster = await up(t, "--nodes", "1");
  const site = createServer((_, response) => response.end("elsewhere")).listen(0, "127.0.0.1");
  await once(site, "listening");
  const page = await browser.newPage();
  t.after(async () => {
    await page.close();
    site.close();
  });
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  const stop = `${cluster.url}api/nodes/1/stop`;
  const [response] = await Promise.all([
    page.waitForResponse(stop),
    page
      .setContent(`<form method="post" action="${stop}"></form>`)
      .then(() => page.evaluate(() => document.forms[0].submit())),
  ]);
  assert.equal(response.status(), 403);
  assert.deepEqual((await cluster.api("overview")).embedded, [
    { id: 1, running: true, frozen: false },
  ]);
});

dashboardTest("a browser gets in with the token as its password", async (t) => {
  const token = "a-token-that-nobody-guesses";
  const folder = mkdtempSync(join(tmpdir(), "regent-token-"));
  writeFileSync(join(folder, "token"), token);
  const cluster = await up(t, "--nodes", "2", "--http-token-file", join(folder, "token"));
  rmSync(folder, { recursive: true });
  assert.equal((await fetch(cluster.url)).status, 401);

  const page = await browser.newPage({ httpCredentials: { username: "", password: token } });
  t.after(() => page.close());
  await page.goto(cluster.url);
  await figure(page, "#figures", "Brokers", 2);
  await page.locator('[data-post="nodes/2/stop"]').click();
  await page.locator('[data-post="nodes/2/start"]').waitFor();
});

dashboardTest("a restart with another token has the page ask for it", async (t) => {
  const folder = mkdtempSync(join(tmpdir(), "regent-token-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const upWith = (token, address) => {
    writeFileSync(join(folder, "token"), token);
    return up(t, "--nodes=1", "--http", address, "--http-token-file", join(folder, "token"));
  };
  const [old, fresh] = ["a-token-that-nobody-guesses", "another-that-nobody-guesses"];
  const first = await upWith(old, "127.0.0.1:0");
  const page = await browser.newPage({ httpCredentials: { username: "", password: old } });
  t.after(() => page.close());
  await page.goto(first.url);
  await shows(page, "#verdict", /^Healthy/);

  first.child.kill("SIGKILL");
  await once(first.child, "exit");
  await upWith(fresh, new URL(first.url).host);
  await shows(page, "#alerts", "wants another token");
  await page.getByLabel("Token").fill(fresh);
  await page.keyboard.press("Enter");
  await shows(page, "#verdict", /^Healthy/);
  assert.ok(await page.locator("#token").isHidden());
});
