// Driving Chromium. Every page is held to making no complaint and asking no other host.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after, test } from "node:test";

// `import` would not look in NODE_PATH.
const { chromium } = createRequire(import.meta.url)("playwright-core");

const PATIENCE_MS = 60_000;
/** The browser logs these itself, whenever a node or the controller is away. */
const OUTAGE = /^Failed to load resource: .*(ERR_CONNECTION_|ERR_EMPTY_RESPONSE|status of 503)/;
const REFUSAL = /^Failed to load resource: .*status of 40[04]/;

export const browser = await chromium.launch({
  executablePath: process.env.TEST_BROWSER,
  // Chromium does not start as root with its sandbox on.
  chromiumSandbox: process.getuid() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/** A test, whose body is given a function that opens a dashboard. */
export function dashboardTest(name, body) {
  test(name, { timeout: 5 * PATIENCE_MS }, async (t) => {
    const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
    context.setDefaultTimeout(PATIENCE_MS);
    const complaints = [];
    const open = async (url, { hasOutage = false, hasRefusal = false } = {}) => {
      const page = await context.newPage();
      page.on("pageerror", (error) => complaints.push(error.stack));
      page.on("dialog", (dialog) => complaints.push(`a dialog: ${dialog.message()}`));
      page.on("console", (message) => {
        const isExpected =
          (hasOutage && OUTAGE.test(message.text())) ||
          (hasRefusal && REFUSAL.test(message.text()));
        if (message.type() === "error" && !isExpected) {
          complaints.push(`${message.text()} at ${message.location().url}`);
        }
      });
      page.on("request", (request) => {
        if (new URL(request.url()).origin !== new URL(url).origin) {
          complaints.push(`a request for ${request.url()}`);
        }
      });
      await page.goto(url);
      return page;
    };
    try {
      await body(t, open);
    } finally {
      await context.close();
      for (const complaint of complaints) t.diagnostic(complaint);
    }
    assert.deepEqual(complaints, []);
  });
}

/** Waits until something that `selector` finds holds `text`. */
export async function shows(page, selector, text) {
  const found = page.locator(selector);
  try {
    await found.filter({ hasText: text }).first().waitFor();
  } catch {
    assert.fail(`${selector} should show ${text}, but shows ${await found.allInnerTexts()}`);
  }
}

/** Waits for one of the figures below `parent` to have exactly this value. */
export function figure(page, parent, label, value) {
  return shows(page, `${parent} [data-key="${label}"] .value`, new RegExp(`^${value}$`));
}

/** The middle of the first cell that is drawn in the colour that the legend gives `tone`. */
export async function cellInTone(page, tone) {
  const found = await page.waitForFunction(
    (tone) => {
      const canvas = document.getElementById("map-canvas");
      const { backgroundColor } = getComputedStyle(document.querySelector(`#map-legend .${tone}`));
      const [red, green, blue] = backgroundColor.match(/\d+/g).map(Number);
      const { data, width } = canvas
        .getContext("2d")
        .getImageData(0, 0, canvas.width, canvas.height);
      for (let at = 0; at < data.length; at += 4) {
        if (
          data[at] === red &&
          data[at + 1] === green &&
          data[at + 2] === blue &&
          data[at + 3] === 255
        ) {
          return { x: ((at / 4) % width) + 3, y: Math.floor(at / 4 / width) + 5 };
        }
      }
      return null;
    },
    tone,
    { polling: 100 },
  );
  return found.jsonValue();
}
