// The keyboard. One table both acts and fills the help. No single key starts or stops a recording.

import { dialog, element, setFigures } from "./dom.js";
import { toggleSound } from "./sound.js";
import { state, update } from "./state.js";
import { cycle, moveFocus, setFilter, turnPage } from "./tools.js";
import { jump, scroll, showAll, stepScale, stepWindow, togglePause } from "./traces.js";

export function toggleTheme() {
  update({ theme: state.theme === "dark" ? "light" : "dark" });
}

/**
 * @param {string} key
 * @param {string} landmark
 */
function jumps(key, landmark) {
  return { [key]: () => jump(landmark, true), [key.toUpperCase()]: () => jump(landmark, false) };
}

/** @type {[label: string, meaning: string, actions: Record<string, () => unknown>][]} */
const KEYS = [
  ["Space", "Pause the traces, or go on", { " ": togglePause }],
  ["+  −", "Larger or smaller traces", { "+": () => stepScale(-1), "=": () => stepScale(-1), "-": () => stepScale(1) }],
  ["[  ]", "More or less time", { "[": () => stepWindow(1), "]": () => stepWindow(-1) }],
  ["←  →", "Scroll a pause or a recording", { ArrowLeft: () => scroll(-0.25), ArrowRight: () => scroll(0.25) }],
  ["Home, End, F", "Its start, its end, all of it", { Home: () => scroll(-1e12), End: () => scroll(1e12), f: showAll }],
  [
    "G, E, K",
    "The next gap, edge or mark; with Shift, the previous",
    { ...jumps("g", "gap"), ...jumps("e", "edge"), ...jumps("k", "mark") },
  ],
  ["↑  ↓", "The channel above or below", { ArrowUp: () => moveFocus(-1), ArrowDown: () => moveFocus(1) }],
  ["Page Up, Page Down", "The previous or next channels", { PageUp: () => turnPage(-1), PageDown: () => turnPage(1) }],
  ["C", "Type the channels", { c: () => element("channels").focus() }],
  ["O", "Go to the overview: arrows move, Enter shows, Space adds", { o: () => element("map").focus() }],
  [
    "1, 2, 3",
    "Wideband, spike band, LFP",
    {
      1: () => setFilter({ band: "wide" }),
      2: () => setFilter({ band: "spikes" }),
      3: () => setFilter({ band: "lfp" }),
    },
  ],
  ["N, V", "The next notch, the next reference", { n: () => cycle("notch"), v: () => cycle("reference") }],
  ["L", "Listen to the channel", { l: toggleSound }],
  ["M", "Type a mark; Enter sets it", { m: () => element("mark-text").focus() }],
  ["R", "Go to the recording's controls", { r: () => element(element("stop").hidden ? "folder" : "stop").focus() }],
  ["T", "Light or dark", { t: toggleTheme }],
  ["Esc", "Leave a field", { Escape: () => element("picture").focus() }],
  ["?", "This list", { "?": () => dialog("keys").showModal() }],
];

const ACTIONS = new Map(KEYS.flatMap(([, , actions]) => Object.entries(actions)));

/**
 * Whether the control that has the focus has its own use for a key.
 * @param {KeyboardEvent} event
 */
function isTaken({ target, key }) {
  if (key === "Escape") return false;
  const isRadio = target instanceof HTMLInputElement && target.type === "radio";
  if (isRadio || target instanceof HTMLSelectElement) return key === " " || key.length > 1;
  return target instanceof HTMLInputElement || (target instanceof HTMLButtonElement && key === " ");
}

document.addEventListener("keydown", (event) => {
  // AltGr, which many keyboards need for brackets, can show as Ctrl with Alt.
  const isChord = event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && event.key.length > 1);
  const action = ACTIONS.get(event.key);
  if (!action || isChord || event.defaultPrevented || isTaken(event) || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  action();
});

setFigures(
  "key-list",
  KEYS.map(([label, meaning]) => [label, meaning]),
);
element("help").onclick = () => dialog("keys").showModal();
element("theme").onclick = toggleTheme;
