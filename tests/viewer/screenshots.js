// node tests/viewer/screenshots.js FOLDER: saves a picture of each view. docs/viewer.png is live-dark.png in 256 colours.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { launchBrowser, probe, Rig, sleep } from "./rig.js";

const out = process.argv[2] ?? ".";
mkdirSync(out, { recursive: true });
const browser = await launchBrowser();
const rig = new Rig(browser);

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
async function save(page, name, keys = "") {
  for (const key of keys) await page.keyboard.press(key);
  await sleep(1500);
  await page.screenshot({ path: join(out, `${name}.png`) });
}

try {
  const faults = "hum=50+15uV,noisy=9,flat=300,saturated=717";
  const live = await rig.serve("view", "--device", `sim:${faults}`, "--ttl", "0", "--compress");
  const page = await rig.open(live.address);
  await page.locator("#flagged li").first().waitFor();
  await save(page, "live-light");
  await page.getByLabel("New folder").fill("mouse-17");
  await page.keyboard.press("Enter");
  await page.getByLabel("Channels", { exact: true }).fill("0-15");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await save(page, "live-spikes", "t2+");
  await page.getByLabel("Text of the mark").fill("stimulus on");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await page.locator("#picture").blur();
  await page.locator("#marks li").waitFor();
  await page.screenshot({ path: join(out, "live-dark.png") });
  await save(page, "keys", " ?");
  live.child.kill("SIGINT");
  await live.exited;
  await page.keyboard.press("Escape");
  await save(page, "ended");
  await page.close();

  writeFileSync(join(rig.folder, "probe.json"), probe(128));
  const device = "sim:speed=max,noisy=9,flat=70,drop=150000+9000,drop=20000+3";
  rig.run(
    "record",
    "day-2",
    "--device",
    device,
    "--lanes",
    "0xf",
    "--ttl",
    "0-1",
    "--seconds",
    "20",
    "--probe",
    "probe.json",
  );
  const stored = await rig.open((await rig.serve("view", "day-2")).address);
  await stored.locator("#flagged li").first().waitFor();
  await save(stored, "recording-whole", "f");
  await save(stored, "recording-samples", "tg]]]]]]]]]");
  await stored.setViewportSize({ width: 900, height: 900 });
  await save(stored, "recording-narrow", "t[[[[[[[[3");
  for (const error of rig.errors) console.error(error);
} finally {
  await rig.close();
  await browser.close();
}
