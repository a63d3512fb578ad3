// Where each channel goes in the overview: at its site on the probe, or in a grid of lanes.

/** @import { Channel } from "./protocol.js" */
import { clamp } from "./dom.js";

/** @typedef {{ channel: number, x: number, y: number, width: number, height: number }} Cell x and y are its middle */
/** @typedef {{ text: string, y: number }} Label */
/** @typedef {{ cells: Cell[], labels: Label[] }} Arrangement */

const GUTTER = 34;
const MARGIN = 3;
const PER_LANE = 32;

/**
 * @param {Channel[]} channels
 * @param {number} width
 * @param {number} height
 * @returns {Arrangement} with the cells in the order of the channels
 */
export function arrange(channels, width, height) {
  const indices = [...channels.keys()];
  const wired = indices.filter((index) => channels[index].site);
  const loose = indices.filter((index) => !channels[index].site);
  const lanes = new Set(loose.map((index) => channels[index].lane)).size;
  const gridHeight = wired.length ? Math.min(height / 3, lanes * 9 + (lanes && 2 * MARGIN)) : height;
  const parts = [
    onProbe(channels, wired, width, height - gridHeight),
    inGrid(channels, loose, width, height - gridHeight, gridHeight),
  ];
  return {
    cells: parts.flatMap((part) => part.cells).sort((one, other) => one.channel - other.channel),
    labels: parts.flatMap((part) => part.labels),
  };
}

/**
 * A few lanes each take several rows, so that their cells are easy to hit.
 * @param {Channel[]} channels
 * @param {number[]} indices
 * @param {number} width
 * @param {number} top
 * @param {number} height
 * @returns {Arrangement}
 */
function inGrid(channels, indices, width, top, height) {
  const lanes = [...new Set(indices.map((index) => channels[index].lane))];
  const [across, down] = [width - GUTTER - MARGIN, height - 2 * MARGIN];
  const columns = [8, 16].find((some) => (across / some) * (PER_LANE / some) * lanes.length <= down) ?? PER_LANE;
  const rowsPerLane = PER_LANE / columns;
  const cellWidth = across / columns;
  const cellHeight = Math.min(down / (lanes.length * rowsPerLane), Math.max(cellWidth, 20));
  const middle = (/** @type {number} */ row) => top + MARGIN + (row + 0.5) * cellHeight;
  const cells = indices.map((channel) => {
    const number = Number(channels[channel].name.slice(-2)) % PER_LANE;
    const row = lanes.indexOf(channels[channel].lane) * rowsPerLane + Math.floor(number / columns);
    const x = GUTTER + ((number % columns) + 0.5) * cellWidth;
    return { channel, x, y: middle(row), width: cellWidth, height: cellHeight };
  });
  const every = 2 ** Math.max(0, Math.ceil(Math.log2(13 / (cellHeight * rowsPerLane))));
  const labels = lanes.flatMap((text, lane) => (lane % every ? [] : [{ text, y: middle(lane * rowsPerLane) }]));
  return { cells, labels };
}

/**
 * Each axis is stretched to fill the room, because a shank is far longer than it is wide. Several
 * probes stand side by side, since each may count from its own tip.
 * @param {Channel[]} channels
 * @param {number[]} indices
 * @param {number} width
 * @param {number} height
 * @returns {Arrangement}
 */
function onProbe(channels, indices, width, height) {
  const sites = indices.map((channel) => ({ channel, probe: 0, x: 0, y: 0, ...channels[channel].site }));
  if (!sites.length) return { cells: [], labels: [] };
  const probes = [...new Set(sites.map((site) => site.probe))];
  const room = (width - GUTTER - MARGIN) / probes.length;
  const depth = stretch(
    sites.map((site) => site.y),
    height - 2 * MARGIN,
    18,
  );
  const y = (/** @type {number} */ value) => height - MARGIN - depth.place(value);
  const cells = probes.flatMap((probe, position) => {
    const own = sites.filter((site) => site.probe === probe);
    const across = stretch(
      own.map((site) => site.x),
      room - (probes.length > 1 ? 8 : 0),
      26,
    );
    const left = GUTTER + position * room;
    const size = { width: across.size, height: depth.size };
    return own.map((site) => ({ channel: site.channel, x: left + across.place(site.x), y: y(site.y), ...size }));
  });
  const ends = [...new Set([depth.least, depth.greatest])];
  const labels = ends.map((value) => ({ text: String(Math.round(value)), y: clamp(y(value), 6, height - 6) }));
  return { cells, labels: [...labels, { text: "µm", y: height / 2 + (ends.length > 1 ? 0 : 14) }] };
}

/**
 * Spreads values over `room` pixels, in cells that are about as large as the distance between neighbours.
 * @param {number[]} values
 * @param {number} room
 * @param {number} largest
 */
function stretch(values, room, largest) {
  const sorted = [...new Set(values)].sort((one, other) => one - other);
  const [least, greatest] = [sorted[0], sorted[sorted.length - 1]];
  const gaps = sorted.slice(1).map((value, index) => value - sorted[index]);
  const pitch = gaps.sort((one, other) => one - other)[Math.floor(gaps.length / 4)] ?? 1;
  const size = clamp((room * pitch) / (greatest - least + pitch), 3, largest);
  const gain = Math.min((room - size) / (greatest - least || 1), (2 * largest) / pitch);
  const place = (/** @type {number} */ value) => room / 2 + (value - (least + greatest) / 2) * gain;
  return { least, greatest, size, place };
}
