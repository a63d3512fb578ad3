// Runs `kdi` and a browser, for the tests, the benchmarks and the screenshots.

/** @import { BrowserContextOptions, Page } from "playwright-core" */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const KDI = resolve(process.env.KDI ?? "target/release/kdi");
const QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"].map((what) => `--disable-${what}`);

export function launchBrowser() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = process.env.CHROMIUM ?? folders.map((folder) => join(folder, "chromium")).find(existsSync);
  return chromium.launch({ executablePath, args: [...QUIET, "--no-first-run"] });
}

/** A folder of its own, and the processes and pages that were started there. */
export class Rig {
  folder = mkdtempSync(join(tmpdir(), "kdi-viewer-"));
  /** @type {string[]} What pages threw, or were refused by their security policy. */
  errors = [];
  /** @type {(() => unknown)[]} */
  #endings = [];
  #options = {
    cwd: this.folder,
    env: { ...process.env, XDG_RUNTIME_DIR: this.folder, KDI_DISCOVERY_DIR: this.folder },
  };
  #browser;

  /** @param {import("playwright-core").Browser} browser */
  constructor(browser) {
    this.#browser = browser;
  }

  /**
   * Runs a command to its end. Lost data is no failure.
   * @param {string[]} words
   */
  run(...words) {
    const { status, stdout, stderr } = spawnSync(KDI, words, {
      ...this.#options,
      encoding: "utf8",
      maxBuffer: 1 << 30,
    });
    if (status !== 0 && status !== 3) throw new Error(`kdi ${words.join(" ")}: ${stderr}`);
    return stdout;
  }

  /**
   * Starts a command that serves a page.
   * @param {string[]} words
   */
  async serve(...words) {
    const child = spawn(KDI, [...words, "--no-open"], { ...this.#options, stdio: ["ignore", "pipe", "pipe"] });
    let said = "";
    child.stderr.on("data", (text) => {
      said += text;
    });
    const exited = once(child, "close").then(([code]) => ({ code, said }));
    this.#endings.push(() => child.kill("SIGKILL"));
    const failed = exited.then(() => Promise.reject(new Error(`kdi ended: ${said}`)));
    const [address] = await Promise.race([once(createInterface(child.stdout), "line"), failed]);
    return { address: String(address), child, exited };
  }

  /**
   * @param {string} address
   * @param {BrowserContextOptions} options
   * @returns {Promise<Page>}
   */
  async open(address, options = {}) {
    const context = await this.#browser.newContext({ viewport: { width: 1366, height: 700 }, ...options });
    this.#endings.push(() => context.close());
    context.setDefaultTimeout(60_000);
    const page = await context.newPage();
    page.on("pageerror", (error) => this.errors.push(String(error.stack)));
    page.on("console", (message) => {
      if (message.type() === "error" && !message.text().includes("WebSocket")) this.errors.push(message.text());
    });
    page.on("request", (request) => {
      if (!request.url().startsWith(address)) this.errors.push(`fetched ${request.url()}`);
    });
    await page.goto(address);
    return page;
  }

  async close() {
    for (const end of this.#endings.reverse()) await end();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

/**
 * The pixels of a canvas that have one of the style sheet's colours, as [x, y].
 * @param {Page} page
 * @param {string} id
 * @param {string} colour
 * @returns {Promise<[number, number][]>}
 */
export function pixelsOf(page, id, colour) {
  return page.locator(`#${id}`).evaluate((/** @type {HTMLCanvasElement} */ canvas, name) => {
    const wanted = Number.parseInt(getComputedStyle(canvas).getPropertyValue(`--${name}`).trim().slice(1), 16);
    const data = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    /** @type {[number, number][]} */
    const found = [];
    for (let at = 0; at < data.length; at += 4) {
      const isWanted = data[at + 3] === 255 && ((data[at] << 16) | (data[at + 1] << 8) | data[at + 2]) === wanted;
      if (isWanted) found.push([(at / 4) % canvas.width, Math.floor(at / 4 / canvas.width)]);
    }
    return found;
  }, colour);
}

/**
 * Tries until `attempt` no longer throws.
 * @template Result
 * @param {() => Promise<Result> | Result} attempt
 */
export async function eventually(attempt) {
  for (const deadline = Date.now() + 60_000; ; await sleep(100)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((done) => setTimeout(done, milliseconds));
}

/**
 * A probeinterface file of four shanks with two columns each, wired in order.
 * @param {number} channels
 */
export function probe(channels) {
  const indices = [...Array(channels).keys()];
  const perShank = channels / 4;
  const position = (/** @type {number} */ at) => [
    Math.floor(at / perShank) * 150 + (at % 2) * 32,
    Math.floor((at % perShank) / 2) * 20,
  ];
  const one = { ndim: 2, si_units: "um", contact_positions: indices.map(position), device_channel_indices: indices };
  return JSON.stringify({ specification: "probeinterface", probes: [one] });
}
