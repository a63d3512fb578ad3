// node tests/viewer/bench.js live [SECONDS] | zoom RECORDING: the viewer's figures, on Linux.

import { readdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { launchBrowser, Rig, sleep } from "./rig.js";

/** @import { Page } from "playwright-core" */

const browser = await launchBrowser();
const rig = new Rig(browser);

/** @param {number[]} times */
function spread(times) {
  const sorted = [...times].sort((one, other) => one - other);
  return `median ${sorted[sorted.length >> 1].toFixed(0)} ms, worst ${sorted[sorted.length - 1].toFixed(0)} ms`;
}

/**
 * The CPU seconds of the viewer's threads, and of the others, where the simulator runs.
 * @param {number | undefined} pid
 */
function cpu(pid) {
  const seconds = { viewer: 0, others: 0 };
  for (const thread of readdirSync(`/proc/${pid}/task`)) {
    const read = (/** @type {string} */ name) => readFileSync(`/proc/${pid}/task/${thread}/${name}`, "utf8");
    seconds[read("comm").startsWith("kdi-view") ? "viewer" : "others"] += Number.parseInt(read("schedstat"), 10) / 1e9;
  }
  return seconds;
}

/** @param {number | undefined} pid */
function mebibytes(pid) {
  return (Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024).toFixed(0);
}

/** @param {Page} page */
async function chooseTraces(page) {
  await page.locator("#flagged-title", { hasText: "flagged" }).waitFor();
  await page.getByLabel("Channels", { exact: true }).fill("0-63");
  for (const key of ["Enter", "Escape"]) await page.keyboard.press(key);
}

/**
 * A mark has the time of the sample taken as it is made, and shows once the sweep has drawn that sample.
 * @param {Page} page
 * @returns {Promise<number>}
 */
function latency(page) {
  return page.evaluate(async () => {
    const text = String(Math.random());
    /** @type {HTMLInputElement} */ (document.getElementById("mark-text")).value = text;
    const began = performance.now();
    /** @type {HTMLFormElement} */ (document.getElementById("mark")).requestSubmit();
    do await new Promise(requestAnimationFrame);
    while (!document.getElementById("marks")?.textContent?.includes(text));
    await new Promise(requestAnimationFrame);
    return performance.now() - began;
  });
}

/** @param {number} seconds */
async function live(seconds) {
  const { address, child } = await rig.serve("view", "--device", "sim", "--ttl", "0");
  const page = await rig.open(address);
  await chooseTraces(page);
  await page.keyboard.press("2");
  await sleep(6000);
  const system = await browser.newBrowserCDPSession();
  const tab = await page.context().newCDPSession(page);
  const rounds = Math.ceil(seconds / 60);
  for (let round = 0; round < rounds; round++) {
    const [before, length] = [cpu(child.pid), seconds / rounds];
    const frames = await page.evaluate(async (milliseconds) => {
      let count = 0;
      for (const end = performance.now() + milliseconds; performance.now() < end; count++) {
        await new Promise(requestAnimationFrame);
      }
      return count;
    }, length * 1000);
    const after = cpu(child.pid);
    const share = (/** @type {"viewer" | "others"} */ who) => (((after[who] - before[who]) / length) * 100).toFixed(1);
    await tab.send("HeapProfiler.collectGarbage");
    const heap = ((await tab.send("Runtime.getHeapUsage")).usedSize / 2 ** 20).toFixed(1);
    const { processInfo } = await system.send("SystemInfo.getProcessInfo");
    const renderers = processInfo.filter((one) => one.type === "renderer").map((one) => Number(mebibytes(one.id)));
    console.log(
      `${(frames / length).toFixed(1)} frames/s; viewer ${share("viewer")}% of a core, simulator and device ${share("others")}%;`,
      `kdi ${mebibytes(child.pid)} MiB, renderer ${Math.max(...renderers)} MiB, heap ${heap} MiB`,
    );
  }
  const times = [];
  for (let turn = 0; turn < 30; turn++, await sleep(37)) times.push(await latency(page));
  console.log(`from a sample to the screen: ${spread(times)}`);
}

/** @param {string} recording */
async function zoom(recording) {
  const page = await rig.open((await rig.serve("view", resolve(recording))).address);
  await chooseTraces(page);
  for (const [key, band] of [
    ["1", "wideband"],
    ["2", "spike band"],
  ]) {
    const began = performance.now();
    for (const one of [key, "f"]) await page.keyboard.press(one);
    await page.locator("#empty").waitFor();
    await page.locator("#empty").waitFor({ state: "hidden", timeout: 0 });
    console.log(`${band}: the first pass took ${((performance.now() - began) / 1000).toFixed(1)} s`);
    const times = [];
    for (let turn = 0; turn < 18; turn++, await sleep(100)) {
      const time = await page.evaluate(async () => {
        const names = /** @type {HTMLElement} */ (document.getElementById("names"));
        const drawn = new Promise((done) => new MutationObserver(done).observe(names, { childList: true }));
        const pressed = performance.now();
        document.getElementById("shorter")?.click();
        await drawn;
        await new Promise(requestAnimationFrame);
        return performance.now() - pressed;
      });
      times.push(time);
      process.stdout.write(`${await page.locator("#window").textContent()}: ${time.toFixed(0)} ms; `);
    }
    console.log(`\n${band}: from a key to the screen, ${spread(times)}`);
  }
}

try {
  const [what, argument] = process.argv.slice(2);
  await (what === "zoom" ? zoom(argument) : live(Number(argument ?? 10)));
} finally {
  await rig.close();
  await browser.close();
}
