// Drives the real page against the simulator, and checks what it draws against the truth.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { after, test } from "node:test";
import { eventually, launchBrowser, pixelsOf, probe, Rig, sleep } from "./rig.js";

const RATE_HZ = (30_000 * 80) / 81;
const HOSTILE = `<img src=x onerror="document.title='run'"></li><script>alert(1)</script>&amp;`;

const browser = await launchBrowser();
after(() => browser.close());

/**
 * @param {string} name
 * @param {(rig: Rig) => Promise<void>} body
 */
function check(name, body) {
  test(name, { timeout: 300_000 }, async () => {
    const rig = new Rig(browser);
    try {
      await body(rig);
      assert.deepEqual(rig.errors, []);
    } finally {
      await rig.close();
    }
  });
}

/**
 * @param {Page} page
 * @param {string} id
 * @param {RegExp} pattern
 */
function says(page, id, pattern) {
  return page.locator(`#${id}`, { hasText: pattern }).waitFor();
}

/**
 * @param {Page} page
 * @param {string} list
 */
async function choose(page, list) {
  await page.getByLabel("Channels", { exact: true }).fill(list);
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
}

check("bad channels are flagged, stand out on the probe, and a click selects one", async (rig) => {
  writeFileSync(join(rig.folder, "probe.json"), probe(64));
  const device = ["--device", "sim:noisy=37,flat=2,saturated=63", "--lanes", "0x3", "--probe", "probe.json"];
  const page = await rig.open((await rig.serve("view", ...device)).address);
  await says(page, "flagged-title", /^3 channels/);
  const listed = await page.locator("#flagged li").allTextContents();
  assert.match(listed.join(), /s0u0c02flat.*s0u1c05noisy.*s0u1c31.*saturated/);

  // Channel 63 is at the top of the last shank, and 2 near the tip of the first.
  const faulty = await pixelsOf(page, "map", "fault");
  const byX = faulty.sort((one, other) => one[0] - other[0]);
  const [left, right] = [byX[0], byX[byX.length - 1]];
  assert.ok(right[1] < left[1]);
  await page.locator("#map").click({ position: { x: right[0] - 3, y: right[1] - 3 } });
  await says(page, "channel-name", /s0u1c31/);
  await page.locator("#names .focus.flagged", { hasText: "s0u1c31" }).waitFor();

  await choose(page, "2");
  await eventually(async () => {
    const trace = await pixelsOf(page, "picture", "ink");
    assert.ok(trace.length > 500);
    assert.equal(new Set(trace.map(([, y]) => y)).size, 1, "a flat channel is a straight line");
  });
  await choose(page, "s0u0c05");
  await says(page, "spike-count", /the last \d\d/);
  await choose(page, "");
  await says(page, "empty", /No channel is chosen/);
  await choose(page, "s7u0");
  await says(page, "remark", /s7u0 is not among the channels/);

  const halved = await rig.serve("view", "--device", "sim:half_scale=0x2", "--lanes", "0x3");
  const other = await rig.open(halved.address);
  await says(other, "flagged-title", /^32 channels/);
  for (const item of await other.locator("#flagged li").allTextContents()) assert.match(item, /s0u1c..half-scale/);

  // A port that is taken is refused before anything is recorded.
  const taken = ["--view", "--no-open", "--port", new URL(halved.address).port];
  assert.throws(() => rig.run("record", "never", "--device", "sim", "--seconds", "1", ...taken), /choose another/);
  assert.ok(!existsSync(join(rig.folder, "never")));
});

check("a recording started by keyboard holds its hostile mark as text, and outlives the page", async (rig) => {
  const { address, child, exited } = await rig.serve("view", "--device", "sim", "--lanes", "0x3");
  const first = await rig.open(address);
  await says(first, "state", /^Not recording$/);
  await says(first, "flagged-title", /No channel is flagged/);
  for (const key of ["[", "[", "[", "r"]) await first.keyboard.press(key);
  await first.keyboard.type("../out\n");
  await says(first, "notice", /cannot name a folder/);
  await first.getByLabel("New folder").fill("a&b");
  await first.keyboard.press("Tab");
  await first.keyboard.type("0.4\n");
  await says(first, "state", /^Recording a&b$/);
  assert.match(await first.title(), /^● Recording/);
  await first.locator("#picture").press("m");
  await first.keyboard.type(`${HOSTILE}\n`);
  await eventually(async () => assert.deepEqual(await first.locator("#marks li").allTextContents(), [HOSTILE]));
  assert.equal(await first.locator("img, #marks li *").count(), 0);
  await first.close();

  // A page of another process knows of the recording too, and can stop it.
  const second = await rig.open((await rig.serve("view", "--device", "attach")).address);
  await says(second, "state", /^Recording a&b$/);
  await says(second, "figures", /Disk left\d.*Buffer\d+%Lostnothing/);
  await second.getByRole("button", { name: "Stop", exact: true }).click();
  await second.getByRole("button", { name: "Stop recording" }).click();
  await says(second, "state", /^Not recording$/);
  const { marks } = JSON.parse(rig.run("inspect", "--json", "a&b"));
  assert.deepEqual([marks.length, marks[0].text, marks[0].seconds > 0.39], [1, HOSTILE, true]);
  child.kill("SIGINT");
  assert.equal((await exited).code, 0);
  await says(second, "trouble", /has (gone|ended)/);
  await says(second, "state", /^Not recording$/);

  const stored = await rig.open((await rig.serve("view", "a&b")).address);
  await says(stored, "figures", /Marks1/);
  await stored.keyboard.press("k");
  await says(stored, "remark", new RegExp(`mark is at \\d:\\d?${(marks[0].seconds % 60).toFixed(5)}`));
  await eventually(async () => assert.deepEqual(await stored.locator("#marks li").allTextContents(), [HOSTILE]));
});

check("a frozen page costs the recorder nothing, and then goes on", async (rig) => {
  const served = await rig.serve("record", "kept", "--view", "--device", "sim", "--lanes", "0x3", "--buffer", "4s");
  const page = await rig.open(served.address);
  await says(page, "state", /^Recording kept$/);
  await page.evaluate(() => {
    for (const end = performance.now() + 6000; performance.now() < end; );
  });
  await says(page, "figures", /Time0:(0[6-9]|[1-5]\d).*Lostnothing/);
  const before = await pixelsOf(page, "picture", "ink");
  await eventually(async () => assert.notDeepEqual(await pixelsOf(page, "picture", "ink"), before));
  served.child.kill("SIGINT");
  assert.equal((await served.exited).code, 0);
  assert.equal(JSON.parse(rig.run("inspect", "--json", "kept")).samples.lost_frames, 0);
  await says(page, "trouble", /has ended/);
  await says(page, "state", /^Not recording$/);
});

check("a recording's traces, gap and lines are drawn where the truth has them, down to samples", async (rig) => {
  const options = "seed=4,speed=max,drop=45000+3000";
  rig.run("record", "old", "--device", `sim:${options}`, "--lanes", "0x1", "--ttl", "0", "--seconds", "3");
  rig.run("sim", options, "--truth", "truth", "--frames", "88889", "--lanes", "0x1");
  rig.run("export", "old", "exported");
  const events = readFileSync(join(rig.folder, "exported/events.csv"), "utf8");
  const rises = [...events.matchAll(/^1,(\d+),[\d.]+,rise,1,/gm)].map((row) => Number(row[1]));
  assert.ok(rises.length >= 30);
  const bytes = readFileSync(join(rig.folder, "truth/amplifier.i16"));
  const microvolts = (/** @type {number} */ frame) => bytes.readInt16LE((frame * 32 + 6) * 2) * 0.195;
  const page = await rig.open((await rig.serve("view", "old")).address, { colorScheme: "dark" });
  await says(page, "figures", /Lost3,000 frames/);
  await choose(page, "6");
  await page.keyboard.press("f");
  const { width = 0, height = 0 } = (await page.locator("#picture").boundingBox()) ?? {};
  const perColumn = 88_889 / Math.round(width);
  // Two digital lines take 30 pixels, and a row is 500 µV.
  const y = (/** @type {number} */ value) => (height - 30) * (0.5 - value / 500) - 0.5;
  await eventually(async () => {
    const shaded = (await pixelsOf(page, "picture", "loss")).map(([x]) => x);
    assert.deepEqual(
      [shaded[0], shaded.at(-1)],
      [45_000, 47_999].map((frame) => Math.floor(frame / perColumn)),
    );
    const trace = await pixelsOf(page, "picture", "ink");
    for (const x of [10, 200, 600]) {
      const frames = [...Array(Math.ceil(perColumn) + 1).keys()].map((at) => Math.ceil(x * perColumn) + at);
      const values = frames.filter((frame) => frame < (x + 1) * perColumn).map(microvolts);
      const drawn = trace.filter((pixel) => pixel[0] === x).map((pixel) => pixel[1]);
      assert.ok(Math.abs(Math.min(...drawn) - y(Math.max(...values))) < 1.5, `the top of column ${x}`);
      assert.ok(Math.abs(Math.max(...drawn) - y(Math.min(...values))) < 1.5, `the foot of column ${x}`);
    }
    const filled = (await pixelsOf(page, "picture", "line-fill")).filter((at) => at[1] < height - 13);
    const high = new Set(filled.map(([x]) => x));
    const starts = [...high].filter((x) => !high.has(x - 1)).sort((one, other) => one - other);
    assert.equal(starts.length, rises.length);
    assert.ok(rises.every((frame, index) => Math.abs(starts[index] - 0.5 - frame / perColumn) < 0.6));
  });

  await page.keyboard.press("g");
  await says(page, "remark", /gap is at 0:01.51875/);
  for (let presses = 0; presses < 10; presses++) await page.keyboard.press("]");
  await says(page, "window", /^1 ms$/);
  await eventually(async () => {
    const trace = await pixelsOf(page, "picture", "ink");
    assert.ok(trace.every(([x]) => x <= width / 2));
    for (let back = 1; back < 14; back++) {
      const x = Math.floor(Math.round(width) * (0.5 - back / RATE_HZ / 0.001));
      const wanted = y(microvolts(45_000 - back));
      assert.ok(
        trace.some((pixel) => pixel[0] === x && Math.abs(pixel[1] - wanted) < 1.5),
        `sample -${back}`,
      );
    }
  });
});

check("it pauses, plays sound, reconnects by itself and says that the device has gone", async (rig) => {
  const served = await rig.serve("view", "--device", "sim", "--lanes", "0x1");
  const address = new URL(served.address);
  const port = Number(address.port);
  // This stands for an ssh tunnel, on a port of its own.
  /** @type {import("node:net").Socket[]} */
  const sockets = [];
  let isUp = true;
  const tunnel = createServer((near) => {
    if (!isUp) return void near.destroy();
    const far = connect(port, "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}).unref());
    near.pipe(far).pipe(near);
  });
  await once(tunnel.listen(0, "127.0.0.1").unref(), "listening");
  address.port = String(/** @type {import("node:net").AddressInfo} */ (tunnel.address()).port);
  const page = await rig.open(address.href);
  await says(page, "spike-count", /the last/);

  await page.keyboard.press(" ");
  await says(page, "remark", /can be scrolled and zoomed/);
  const paused = await pixelsOf(page, "picture", "ink");
  await sleep(300);
  assert.deepEqual(await pixelsOf(page, "picture", "ink"), paused);

  const played = page.evaluate(() => {
    return new Promise((done) => {
      AudioBufferSourceNode.prototype.start = function () {
        const loudest = Math.max(...(this.buffer?.getChannelData(0) ?? []));
        if (loudest > 0.02) done(loudest);
      };
    });
  });
  await page.getByRole("button", { name: "Listen" }).click();
  assert.ok((await played) <= 1);

  isUp = false;
  for (const socket of sockets) socket.destroy();
  await says(page, "state", /unknown/);
  await says(page, "trouble", /connection to kdi is lost/);
  isUp = true;
  await says(page, "state", /^Not recording$/);
  await page.locator("#trouble").waitFor({ state: "hidden" });

  const unplugged = await rig.serve("view", "--device", "sim:unplug=2s", "--lanes", "0x1");
  await says(await rig.open(unplugged.address), "trouble", /The device has gone/);
  unplugged.child.kill("SIGINT");
  assert.equal((await unplugged.exited).code, 1);
});
