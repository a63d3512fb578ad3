// The middle pane: a sweep of a live stream, or a stretch of a pause or a recording.

import { Connection, commands, explain, nextFrame, refusalOf } from "./connection.js";
import { clamp, element, Surface, select, setMessage, setText } from "./dom.js";
import * as format from "./format.js";
import { labelMarks, labelRows, labelTime } from "./labels.js";
import { Picture } from "./picture.js";
import { Bell, state, update, watch } from "./state.js";
import { WholeStrip } from "./whole.js";

const SWEEP_SECONDS = { least: 0.01, most: 50 };
/** A recording opens on a window that needs no pass over it, even with 1,024 channels. */
const OPENING_SECONDS = 0.5;
const FEWEST_SAMPLES = 10;
const MICROVOLTS = { least: 10, most: 20_000 };

const connection = new Connection();
const bell = new Bell();
const picture = new Picture(() => {
  redraw();
  refetch();
});
const axis = new Surface("axis", redraw);
const whole = new WholeStrip((seconds) => show(seconds - view.seconds / 2, view.seconds));

let view = { from: 0, seconds: 1 };
/** @type {typeof view} The view that the picture has, which lags the one that is wanted. */
let pictured = view;
/** @type {{ from: number, to: number } | null} The times that can be browsed, or null in a sweep. */
let bounds = null;
let isStale = true;
let wantsPause = false;
/** @type {number | null} Where the last jump led. The view cannot centre on one near an end. */
let landed = null;

function refetch() {
  isStale = true;
  bell.ring();
}

function redraw() {
  const ticks = labelTime(axis, picture.isSweep ? null : pictured.from, pictured.seconds);
  picture.grid = new Set(ticks.map((share) => Math.floor(share * picture.width)));
  picture.repaint();
  labelRows(picture);
  labelMarks(picture);
  setText("scale", format.microvolts(state.scale));
}

/**
 * @param {number} from
 * @param {number} seconds
 */
function show(from, seconds) {
  if (bounds) {
    const length = clamp(seconds, FEWEST_SAMPLES / state.source.rate_hz, bounds.to - bounds.from);
    view = { from: clamp(from + (seconds - length) / 2, bounds.from, bounds.to - length), seconds: length };
  } else {
    view = { from: 0, seconds: clamp(seconds, SWEEP_SECONDS.least, SWEEP_SECONDS.most) };
  }
  landed = null;
  setText("window", format.length(view.seconds));
  setText("remark", "");
  whole.show(view);
  if (state.source.whole) update({ at: view.from });
  refetch();
}

/** @param {number} direction 1 for more time, or -1 */
export function stepWindow(direction) {
  const seconds = format.stepFrom(view.seconds, direction);
  const kept = landed;
  show((landed ?? view.from + view.seconds / 2) - seconds / 2, seconds);
  landed = kept;
}

/** @param {number} direction 1 for more microvolts to a row, or -1 */
export function stepScale(direction) {
  update({ scale: clamp(format.stepFrom(state.scale, direction), MICROVOLTS.least, MICROVOLTS.most) });
}

/** @param {number} windows how far, or an infinity for an end */
export function scroll(windows) {
  if (bounds) show(view.from + windows * view.seconds, view.seconds);
}

export function showAll() {
  if (bounds) show(bounds.from, bounds.to - bounds.from);
}

export function togglePause() {
  if (state.source.whole) return;
  wantsPause = !wantsPause;
  element("pause").ariaPressed = String(wantsPause);
  setText("pause", wantsPause ? "Paused" : "Pause");
  bell.ring();
}

/**
 * @param {string} landmark
 * @param {boolean} forward
 */
export async function jump(landmark, forward) {
  if (!bounds || !state.source.whole) return;
  select("landmark").value = landmark;
  const isAtEnd = forward ? view.from <= bounds.from : view.from + view.seconds >= bounds.to - 1e-9;
  const from = landed ?? (isAtEnd ? (forward ? -1 : bounds.to + 1) : view.from + view.seconds / 2);
  try {
    const { answer } = await commands.ask("find", { landmark, from, forward });
    if (answer === null) return setText("remark", `There is no ${forward ? "later" : "earlier"} ${landmark}.`);
    const seconds = Math.min(view.seconds, 2);
    show(answer - seconds / 2, seconds);
    landed = answer;
    setText("remark", `The ${landmark} is at ${format.clock(answer, 5)}.`);
  } catch (error) {
    setText("remark", explain(error));
  }
}

/** A pause keeps the sweep's picture until the user moves it. */
async function followPause() {
  if (wantsPause) {
    bounds = (await connection.ask("pause", {})).answer;
    view = { from: bounds.to - view.seconds, seconds: view.seconds };
    setText("remark", `The last ${format.length(bounds.to - bounds.from)} can be scrolled and zoomed.`);
  } else {
    bounds = null;
    show(0, format.roundUp(view.seconds));
  }
}

/** Fetches and paints once, and says how long to wait for a change before doing so again. */
async function advance() {
  if (!state.source.whole && wantsPause !== (bounds !== null)) await followPause();
  if (bounds && !isStale) return undefined;
  const [wanted, restart, isSweep] = [view, isStale, bounds === null];
  const asked = { channels: state.chosen, filter: state.filter, seconds: wanted.seconds, columns: picture.wanted };
  isStale = false;
  const { answer, codes } = await (isSweep
    ? connection.ask("sweep", { ...asked, restart })
    : connection.ask("picture", { ...asked, from: wanted.from }));
  [picture.isSweep, pictured] = [isSweep, wanted];
  if (picture.take(answer, codes, asked)) redraw();
  else labelMarks(picture);

  const waiting = answer.progress === null ? null : `Reading the recording: ${Math.floor(answer.progress * 100)}%`;
  const nothing = "No channel is chosen. Click one in the overview, or type some in Channels.";
  setMessage("empty", asked.channels.length ? waiting : nothing);
  isStale ||= waiting !== null;
  return isSweep ? 0 : waiting ? 200 : undefined;
}

export async function runTraces() {
  for (;;) {
    try {
      const wait = await advance();
      await (wait === 0 ? nextFrame() : bell.wait(wait));
    } catch (error) {
      const why = refusalOf(error);
      setMessage("empty", why);
      // What was paused went with the connection.
      if (wantsPause && why === null) togglePause();
      isStale = true;
      await bell.wait(1000);
    }
  }
}

watch(["source"], () => {
  const seconds = state.source.whole?.seconds;
  for (const id of ["fit", "jump", "whole-box"]) element(id).hidden = seconds === undefined;
  element("pause").hidden = seconds !== undefined;
  if (seconds !== undefined) bounds = { from: 0, to: seconds };
  show(view.from, seconds === undefined ? view.seconds : OPENING_SECONDS);
});
watch(["chosen", "filter"], () => show(view.from, view.seconds));
watch(["scale", "focus", "theme"], redraw);
watch(["flags"], () => labelRows(picture));

element("pause").onclick = togglePause;
element("fit").onclick = showAll;
element("shorter").onclick = () => stepWindow(-1);
element("longer").onclick = () => stepWindow(1);
element("larger").onclick = () => stepScale(-1);
element("smaller").onclick = () => stepScale(1);
element("previous").onclick = () => jump(select("landmark").value, false);
element("next").onclick = () => jump(select("landmark").value, true);

/** @type {number | null} The time under the pointer when a drag began. */
let held = null;
picture.surface.onDrag((press, now, phase) => {
  const { width } = picture.surface;
  if (phase === "click") {
    const focus = picture.channels[Math.floor(now.offsetY / picture.rowHeight)];
    if (focus !== undefined) update({ focus });
  } else if (bounds) {
    held ??= picture.timeAt(press.offsetX / width);
    show(held - (now.offsetX / width) * view.seconds, view.seconds);
  }
  if (phase !== "move") held = null;
});

picture.surface.canvas.addEventListener(
  "wheel",
  (event) => {
    if (!bounds) return;
    event.preventDefault();
    const share = event.offsetX / picture.surface.width;
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      return scroll((event.deltaX || event.deltaY) / picture.surface.width);
    }
    const anchor = picture.isSweep ? picture.timeAt(share) : view.from + share * view.seconds;
    const seconds = Math.max(view.seconds * 2 ** (event.deltaY / 200), FEWEST_SAMPLES / state.source.rate_hz);
    show(anchor - share * seconds, seconds);
  },
  { passive: false },
);
