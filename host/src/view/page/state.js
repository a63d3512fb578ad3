// What the panes share, and how they hear of a change.

/** @import { Description, Filter, Flag, Health } from "./protocol.js" */

/** What the user chose. A reload keeps it. */
const choices = {
  /** @type {number[]} The channels of the traces, from the top. */
  chosen: [],
  /** The channel of the right-hand pane. */
  focus: 0,
  /** @type {Filter} */
  filter: { band: "wide", notch: "off", reference: "off" },
  /** @type {"noise" | "spikes" | "hum"} */
  measure: "noise",
  /** Microvolts from one row to the next. */
  scale: 500,
  theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light",
};

export const state = {
  ...choices,
  .../** @type {Partial<typeof choices>} */ (JSON.parse(sessionStorage.getItem("choices") ?? "{}")),
  /** @type {Description} */
  source: {
    title: "kdi",
    kind: "device",
    channels: [],
    rate_hz: 1,
    max_rows: 0,
    max_columns: 0,
    layout: -1,
    whole: null,
  },
  /** @type {Health | null} */
  health: null,
  /** @type {Map<number, Flag[]>} */
  flags: new Map(),
  /** @type {number | null} Where the overview and the channel pane look in a recording. */
  at: null,
};

/** @typedef {keyof typeof state} Topic */

/** @type {{ topics: Topic[], listener: () => void }[]} */
const listeners = [];

/** @param {Partial<typeof state>} changes */
export function update(changes) {
  Object.assign(state, changes);
  if (Object.keys(changes).some((topic) => topic in choices)) {
    const kept = Object.entries(state).filter(([topic]) => topic in choices);
    sessionStorage.setItem("choices", JSON.stringify(Object.fromEntries(kept)));
  }
  for (const { topics, listener } of listeners) {
    if (topics.some((topic) => topic in changes)) listener();
  }
}

/**
 * @param {Topic[]} topics
 * @param {() => void} listener
 */
export function watch(topics, listener) {
  listeners.push({ topics, listener });
}

/** Wakes a loop that waits for something to do. A ring while it is busy is not missed. */
export class Bell {
  #hasRung = false;
  #wake = () => {};

  ring = () => {
    this.#hasRung = true;
    this.#wake();
  };

  /** @param {number} [milliseconds] how long to wait at most */
  async wait(milliseconds) {
    if (!this.#hasRung) {
      let timer;
      await new Promise((resolve) => {
        this.#wake = () => resolve(null);
        if (milliseconds !== undefined) timer = setTimeout(resolve, milliseconds);
      });
      clearTimeout(timer);
    }
    this.#hasRung = false;
  }
}
