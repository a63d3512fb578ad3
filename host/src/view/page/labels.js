// What is written around the traces: the rows' names, the marks, the scale and the time axis.

/** @import { Picture } from "./picture.js" */
/** @import { Surface } from "./dom.js" */
import { colour, element, make, setMessage } from "./dom.js";
import * as format from "./format.js";
import { state } from "./state.js";

const NAME_HEIGHT = 13;
const TICK_SPACING = 90;

/** @param {Picture} picture */
export function labelRows(picture) {
  const { channels, rowHeight } = picture;
  const every = Math.ceil(NAME_HEIGHT / rowHeight);
  const focusRow = channels.indexOf(state.focus);
  /** @type {(text: string, kind: string, y: number) => HTMLElement} */
  const label = (text, kind, y) => {
    const item = make("li", text, kind);
    item.style.top = `${y}px`;
    return item;
  };
  const names = channels.flatMap((channel, row) => {
    if ((row - Math.max(0, focusRow)) % every !== 0) return [];
    const kind = `${row === focusRow ? "focus" : ""} ${state.flags.has(channel) ? "flagged" : ""}`;
    return [label(state.source.channels[channel]?.name ?? "", kind, (row + 0.5) * rowHeight)];
  });
  const lines = picture.lines.map((line, position) => label(`line ${line + 1}`, "line", picture.lineMiddle(position)));
  element("names").replaceChildren(...names, ...lines);

  const microvolts = format.roundUp((state.scale * 16) / Math.max(1, rowHeight));
  setMessage("scale-bar", channels.length ? format.microvolts(microvolts) : null);
  element("scale-bar").style.height = `${(microvolts / state.scale) * rowHeight}px`;
  element("scale-bar").style.bottom = `${picture.linesHeight + 4}px`;
}

let shownMarks = "";

/** @param {Picture} picture */
export function labelMarks(picture) {
  const placed = picture.marks.flatMap(({ seconds, text }) => {
    const column = picture.columnOf(seconds);
    return column === null ? [] : [{ share: column / picture.width, text }];
  });
  const key = JSON.stringify(placed);
  if (key === shownMarks) return;
  shownMarks = key;
  // From left to right, so that a long text never hides where the next mark is.
  const items = placed
    .sort((one, other) => one.share - other.share)
    .map(({ share, text }) => {
      const item = Object.assign(make("li", text), { title: text });
      item.style.left = `${share * 100}%`;
      return item;
    });
  element("marks").replaceChildren(...items);
}

/**
 * Draws the time axis, and gives its ticks as shares of the width.
 * @param {Surface} surface
 * @param {number | null} from null for a sweep, which has no fixed times
 * @param {number} seconds
 */
export function labelTime(surface, from, seconds) {
  const context = surface.begin();
  const least = (seconds * TICK_SPACING) / Math.max(1, surface.width);
  const minutes = [15, 30, 60, 120, 300, 600, 900, 1800, 3600].find((step) => step >= least);
  const step = least <= 10 ? format.roundUp(least) : (minutes ?? 3600 * format.roundUp(least / 3600));
  const decimals = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  const start = from ?? 0;
  const shares = [];
  for (let tick = Math.ceil(start / step - 1e-9); tick * step < start + seconds * (1 - 1e-9); tick++) {
    const share = (tick * step - start) / seconds;
    const x = Math.floor(share * surface.width);
    const relative = tick === 0 ? "0" : format.length(tick * step);
    const text = from === null ? relative : format.clock(tick * step, decimals);
    const half = context.measureText(text).width / 2;
    context.fillRect(x, 0, 1, 4);
    if (x + half <= surface.width) context.fillText(text, Math.max(0, x - half), 13);
    shares.push(share);
  }
  context.fillStyle = colour("rule");
  context.fillRect(0, 0, surface.width, 1);
  return shares;
}
