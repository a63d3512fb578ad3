// The left pane: every channel at once, coloured by a measure, with the faulty ones standing out.

/** @import { Cell } from "./cells.js" */
/** @import { Flag, Health } from "./protocol.js" */
import { arrange } from "./cells.js";
import { Connection, nextFrame, refusalOf, sleep } from "./connection.js";
import { clamp, colour, element, make, redGreenBlue, Surface, setChoice, setText } from "./dom.js";
import * as format from "./format.js";
import { Bell, state, update, watch } from "./state.js";
import { choose } from "./tools.js";

/** Each measure's unit, and the least that the top of its colour scale stands for. */
const MEASURES = {
  noise: { unit: "µV", top: 10 },
  spikes: { unit: "/s", top: 5 },
  hum: { unit: "µV", top: 20 },
};
/** @type {Record<Flag, { sign: string, words: string }>} */
export const FLAGS = {
  flat: { sign: "–", words: "flat" },
  saturated: { sign: "▲", words: "saturated" },
  noisy: { sign: "×", words: "noisy" },
  half_scale: { sign: "½", words: "half-scale" },
};
const NEIGHBOURS = 32;
/** A second holds few spikes, so a live rate is averaged over several. */
const NEW_RATE_WEIGHT = 0.3;

const connection = new Connection();
const bell = new Bell();
const surface = new Surface("map", rearrange);
let arrangement = arrange([], 0, 0);
/** @type {DOMRect | null} */
let lasso = null;

function rearrange() {
  arrangement = arrange(state.source.channels, surface.width, surface.height);
  draw();
}

/** The colours of the measure, on a scale that a few faulty channels cannot stretch. */
function colourScale() {
  const values = state.health?.[state.measure] ?? [];
  const sound = values.flatMap((value, channel) => (value === null || state.flags.has(channel) ? [] : [value]));
  const high = sound.sort((one, other) => one - other)[Math.floor(sound.length * 0.98)] ?? 0;
  const { unit, top: least } = MEASURES[state.measure];
  const top = format.roundUp(Math.max(least, high * 1.2));
  setText("ramp-top", `${top} ${unit}`);
  const stops = ["low", "middle", "high"].map(redGreenBlue);
  const unknown = colour("rule");
  return (/** @type {number} */ channel) => {
    const value = values[channel];
    if (value == null) return unknown;
    const position = clamp((2 * value) / top, 0, 1.999);
    const [from, to] = stops.slice(Math.floor(position));
    return `rgb(${from.map((part, index) => Math.round(part + (to[index] - part) * (position % 1))).join()})`;
  };
}

/**
 * A cell's edges on whole pixels.
 * @param {Cell} cell
 * @returns {[number, number, number, number]}
 */
function box({ x, y, width, height }, grown = 0) {
  const [left, top] = [Math.round(x - width / 2), Math.round(y - height / 2)];
  const [across, down] = [Math.round(x + width / 2) - left, Math.round(y + height / 2) - top];
  const [gapAcross, gapDown] = [width > 4 ? 1 : 0, height > 4 ? 1 : 0];
  return [left - grown, top - grown, across - gapAcross + 2 * grown, down - gapDown + 2 * grown];
}

function draw() {
  const context = surface.begin();
  const { cells, labels } = arrangement;
  for (const { text, y } of labels) context.fillText(text, 0, y);
  context.fillStyle = colour("ink");
  for (const channel of state.chosen) if (cells[channel]) context.fillRect(...box(cells[channel], 1));
  const colourOf = colourScale();
  for (const cell of cells) {
    context.fillStyle = colourOf(cell.channel);
    context.fillRect(...box(cell));
  }
  const [fault, faultInk] = [colour("fault"), colour("fault-ink")];
  context.textAlign = "center";
  for (const [channel, [flag]] of state.flags) {
    if (!cells[channel]) continue;
    const cell = {
      ...cells[channel],
      width: Math.max(cells[channel].width, 7),
      height: Math.max(cells[channel].height, 7),
    };
    const [left, top, width, height] = box(cell, 1);
    context.fillStyle = fault;
    context.fillRect(left, top, width, height);
    context.fillStyle = faultInk;
    context.font = `700 ${Math.min(width + 2, height, 14)}px Inter, system-ui, sans-serif`;
    context.fillText(FLAGS[flag].sign, left + width / 2, top + height / 2 + 0.5, width);
  }
  context.lineWidth = 2;
  for (const [ink, grown] of /** @type {const} */ ([
    ["paper", 0],
    ["ink", 2],
  ])) {
    context.strokeStyle = colour(ink);
    if (cells[state.focus]) context.strokeRect(...box(cells[state.focus], grown));
  }
  context.strokeStyle = colour("accent");
  if (lasso) context.strokeRect(lasso.x, lasso.y, lasso.width, lasso.height);
}

/** @param {number} channel */
function faultsOf(channel) {
  return (state.flags.get(channel) ?? []).map((flag) => FLAGS[flag].words).join(", ");
}

function listFlagged() {
  const items = [...state.flags].map(([channel, [flag]]) => {
    const button = make("button");
    const name = make("span", state.source.channels[channel]?.name);
    button.append(make("span", FLAGS[flag].sign, "sign"), name, make("span", faultsOf(channel), "quiet"));
    button.onclick = () => reveal(channel);
    const item = make("li");
    item.append(button);
    return item;
  });
  element("flagged").replaceChildren(...items);
}

/**
 * @param {Cell} cell
 * @param {{ x: number, y: number }} point
 */
function distance(cell, point) {
  return Math.hypot(cell.x - point.x, cell.y - point.y);
}

/** @param {MouseEvent} event */
function cellAt(event) {
  const point = { x: event.offsetX, y: event.offsetY };
  const near = arrangement.cells.filter((cell) => distance(cell, point) < Math.max(cell.width, cell.height, 8));
  return near.sort((one, other) => distance(one, point) - distance(other, point)).at(0);
}

/**
 * Channels on a probe go from its top down, and the others by their numbers.
 * @param {number[]} channels
 */
function inOrder(channels) {
  const { cells } = arrangement;
  return channels.toSorted((one, other) => cells[one].y - cells[other].y || cells[one].x - cells[other].x);
}

/**
 * Focuses on a channel, and brings it into the traces with its neighbours.
 * @param {number} channel
 */
function reveal(channel) {
  if (state.chosen.includes(channel)) return update({ focus: channel });
  const { channels } = state.source;
  const { site, lane } = channels[channel];
  const away = (/** @type {number} */ index) => {
    const other = channels[index].site;
    if (!site) return channels[index].lane === lane ? 0 : Number.POSITIVE_INFINITY;
    return other?.probe === site.probe ? Math.hypot(other.x - site.x, other.y - site.y) : Number.POSITIVE_INFINITY;
  };
  const near = [...channels.keys()].filter((index) => Number.isFinite(away(index)));
  choose(inOrder(near.sort((one, other) => away(one) - away(other)).slice(0, NEIGHBOURS)), channel);
}

/** @param {number} channel */
function toggle(channel) {
  const others = state.chosen.filter((other) => other !== channel);
  choose(others.length < state.chosen.length ? others : inOrder([...others, channel]), channel);
}

/** @param {number | undefined} channel */
function point(channel) {
  if (channel === undefined) return setText("pointed", "");
  const value = format.measured(state.health?.[state.measure][channel], MEASURES[state.measure].unit);
  const parts = [`${state.source.channels[channel].name} (${channel})`, value, faultsOf(channel)];
  setText("pointed", parts.filter(Boolean).join(" · "));
}

/** @param {Health} health */
function take(health) {
  const before = state.source.whole ? [] : (state.health?.spikes ?? []);
  health.spikes = health.spikes.map((rate, channel) => {
    const old = before[channel];
    return rate === null || old == null ? rate : old + NEW_RATE_WEIGHT * (rate - old);
  });
  /** @type {Map<number, Flag[]>} */
  const flags = new Map();
  for (const [channel, flag] of health.flags) flags.set(channel, [...(flags.get(channel) ?? []), flag]);
  // A channel that is stuck at a rail is flat too, which says less.
  for (const own of flags.values()) own.sort((one, other) => Number(one === "flat") - Number(other === "flat"));
  // Rebuilding the list would take the keyboard's focus from it.
  const isSame = JSON.stringify([...flags]) === JSON.stringify([...state.flags]);
  update(isSame ? { health } : { health, flags });
  const faulty = `${format.plural(flags.size, "channel")} to check`;
  setText("flagged-title", flags.size ? faulty : "No channel is flagged");
}

export async function runOverview() {
  for (;;) {
    await nextFrame();
    try {
      take((await connection.ask("health", { at: state.at })).answer);
      await bell.wait(state.source.whole ? undefined : 1000);
    } catch (error) {
      const why = refusalOf(error);
      if (why) setText("flagged-title", why);
      await bell.wait(500);
    }
    // While the user scrolls, the traces come first.
    for (let at = null; at !== state.at; await sleep(250)) at = state.at;
  }
}

watch(["source"], rearrange);
watch(["chosen", "focus", "measure", "health", "theme"], draw);
watch(["flags"], listFlagged);
watch(["at"], bell.ring);
watch(["source", "measure"], () => setChoice("measure", state.measure));

element("measure").onchange = (event) => {
  update({ measure: /** @type {typeof state.measure} */ (/** @type {HTMLInputElement} */ (event.target).value) });
};

surface.canvas.onpointermove = (event) => point(cellAt(event)?.channel);
surface.canvas.onpointerleave = () => point(undefined);
surface.onDrag((press, now, phase) => {
  const isAdding = press.ctrlKey || press.metaKey || press.shiftKey;
  const area = new DOMRect(press.offsetX, press.offsetY, now.offsetX - press.offsetX, now.offsetY - press.offsetY);
  lasso = phase === "move" ? area : null;
  if (phase === "click") {
    const cell = cellAt(now);
    if (cell) (isAdding ? toggle : reveal)(cell.channel);
  } else if (phase === "drop") {
    const inside = arrangement.cells.filter(({ x, y, width, height }) => {
      const isAcross = x + width / 2 > area.left && x - width / 2 < area.right;
      return isAcross && y + height / 2 > area.top && y - height / 2 < area.bottom;
    });
    choose(inOrder([...(isAdding ? state.chosen : []), ...inside.map((cell) => cell.channel)]));
  } else {
    draw();
  }
});

/** @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

surface.canvas.onkeydown = (event) => {
  const here = arrangement.cells[state.focus];
  if (!here) return;
  if (event.key in ARROWS) {
    const [across, down] = ARROWS[event.key];
    const ahead = (/** @type {Cell} */ cell) => (cell.x - here.x) * across + (cell.y - here.y) * down;
    const cost = (/** @type {Cell} */ cell) => 3 * distance(cell, here) - 2 * ahead(cell);
    const next = arrangement.cells.filter((cell) => ahead(cell) > 0.5).sort((one, other) => cost(one) - cost(other));
    update({ focus: (next[0] ?? here).channel });
    point(state.focus);
  } else if (event.key === "Enter") {
    reveal(state.focus);
  } else if (event.key === " ") {
    toggle(state.focus);
  } else {
    return;
  }
  event.preventDefault();
};
