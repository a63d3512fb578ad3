// The right pane: one channel's spikes and spectrum.

/** @import { Detail } from "./protocol.js" */
import { Connection, nextFrame, refusalOf, sleep } from "./connection.js";
import { colour, Surface, setFigures, setText } from "./dom.js";
import * as format from "./format.js";
import { FLAGS } from "./overview.js";
import { Bell, state, watch } from "./state.js";

const WAVEFORMS = 50;
const [LEFT, FOOT, TOP] = [36, 18, 6];

const connection = new Connection();
const bell = new Bell();
const waveforms = new Surface("waveforms", drawWaveforms);
const spectrum = new Surface("spectrum", drawSpectrum);
/** @type {Detail | null} */
let detail = null;
/** Counts changes, so that a late answer about another channel is dropped. */
let subject = 0;

/** @typedef {{ from: number, to: number, ticks: [number, string][] }} Axis */

/**
 * Draws a grid with its labels, and gives a way to trace points inside it.
 * @param {Surface} surface
 * @param {Axis} across
 * @param {Axis} up
 */
function chart(surface, across, up) {
  const context = surface.begin();
  const [width, height] = [surface.width - LEFT, surface.height - FOOT - TOP];
  const x = (/** @type {number} */ value) => LEFT + ((value - across.from) / (across.to - across.from)) * width;
  const y = (/** @type {number} */ value) => TOP + ((up.to - value) / (up.to - up.from)) * height;
  context.textAlign = "center";
  for (const [value, text] of across.ticks) {
    const half = context.measureText(text).width / 2;
    context.fillText(text, Math.min(x(value), surface.width - half), surface.height - 7);
  }
  context.textAlign = "right";
  for (const [value, text] of up.ticks) context.fillText(text, LEFT - 5, y(value));
  context.rect(LEFT, TOP, width, height);
  context.clip();
  context.fillStyle = colour("paper");
  context.fill();
  context.fillStyle = colour("grid");
  for (const [value] of across.ticks) context.fillRect(Math.floor(x(value)), TOP, 1, height);
  for (const [value] of up.ticks) context.fillRect(LEFT, Math.floor(y(value)), width, 1);
  context.strokeStyle = colour("rule");
  context.strokeRect(LEFT + 0.5, TOP + 0.5, width - 1, height - 1);
  context.lineJoin = "round";
  /** @type {(ink: string, points: [number, number][]) => void} */
  const trace = (ink, points) => {
    context.strokeStyle = ink;
    context.beginPath();
    for (const point of points) context.lineTo(x(point[0]), y(point[1]));
    context.stroke();
  };
  return { context, trace, y };
}

function drawWaveforms() {
  const { spikes = [], threshold = null, lead = -0.001, period = 0 } = detail ?? {};
  const peak = Math.max(40, -1.3 * (threshold ?? 0), ...spikes.map((spike) => -Math.min(...spike.microvolts)));
  const step = format.roundUp(peak / 3);
  const depth = step * Math.ceil(peak / step);
  const end = spikes.length ? lead + (spikes[0].microvolts.length - 1) * period : 0.002;
  /** @type {[number, string][]} */
  const levels = [-3, -2, -1, 0, 1, 2].map((level) => [level * step, String(level * step).replace("-", "−")]);
  /** @type {[number, string][]} */
  const times = [-1, 0, 1, 2].map((time) => [time / 1000, time ? `${time} ms`.replace("-", "−") : "0"]);
  const up = { from: -depth * 1.05, to: depth * 0.7 };
  const { context, trace, y } = chart(
    waveforms,
    { from: lead, to: end, ticks: times.filter(([time]) => time >= lead && time <= end) },
    { ...up, ticks: levels.filter(([level]) => level >= up.from && level <= up.to) },
  );
  const [older, newest] = [colour("trace"), colour("ink")];
  for (const [index, spike] of spikes.entries()) {
    const isNewest = index === spikes.length - 1;
    context.globalAlpha = isNewest ? 1 : 0.35;
    trace(
      isNewest ? newest : older,
      spike.microvolts.map((value, point) => [lead + point * period, value]),
    );
  }
  if (threshold === null) return;
  context.setLineDash([5, 4]);
  trace(colour("fault"), [
    [lead, threshold],
    [end, threshold],
  ]);
  context.fillStyle = colour("fault");
  context.fillText(`threshold −${format.measured(-threshold, "µV")}`, waveforms.width - 5, y(threshold) + 10);
}

function drawSpectrum() {
  /** @type {[number, number][]} */
  const points = (detail?.spectrum ?? []).map(([hz, value]) => [Math.log10(hz), Math.log10(Math.max(value, 1e-9))]);
  const top = Math.max(2, ...points.map(([, value]) => Math.ceil(value)));
  const highest = Math.log10(state.source.rate_hz / 2);
  const decades = ["1", "10", "100", "1k", "10k"];
  const { context, trace } = chart(
    spectrum,
    { from: 0, to: highest, ticks: [...decades.entries()].filter(([power]) => power <= highest) },
    {
      from: -2.3,
      to: top,
      ticks: Array.from({ length: top + 3 }, (_, at) => [at - 2, decades[at - 2] ?? format.rounded(10 ** (at - 2))]),
    },
  );
  context.lineWidth = 1.25;
  trace(colour("trace"), points);
  context.fillStyle = colour("quiet");
  context.fillText("Hz", spectrum.width - 5, spectrum.height - FOOT - 9);
}

function describe() {
  const { focus, health } = state;
  const faults = (state.flags.get(focus) ?? []).map((flag) => FLAGS[flag].words);
  setText("channel-name", state.source.channels[focus]?.name ?? "Channel");
  /** @type {import("./dom.js").Figure[]} */
  const figures = [
    ["Noise", format.measured(health?.noise[focus], "µV")],
    ["Spikes", format.measured(health?.spikes[focus], "/s")],
    ["Hum", format.measured(health?.hum[focus], "µV")],
  ];
  setFigures("channel-figures", faults.length ? [...figures, ["Fault", faults.join(", "), true]] : figures);
}

function draw() {
  drawWaveforms();
  drawSpectrum();
}

/** @param {Detail} answer */
function take(answer) {
  // Live answers overlap in time.
  const kept = state.source.whole ? [] : (detail?.spikes ?? []);
  const newest = (kept.at(-1)?.seconds ?? -1) + answer.period;
  const spikes = [...kept, ...answer.spikes.filter((spike) => spike.seconds > newest)].slice(-WAVEFORMS);
  detail = { ...answer, spikes };
  const shown = state.at === null ? `the last ${spikes.length}` : `${spikes.length} from ${format.clock(state.at, 1)}`;
  setText("spike-count", answer.refusal ?? (spikes.length ? `${shown}, in µV` : "none found"));
  draw();
}

export async function runChannel() {
  for (;;) {
    await nextFrame();
    const asked = subject;
    try {
      const { answer } = await connection.ask("detail", { channel: state.focus, filter: state.filter, at: state.at });
      if (asked === subject) take(answer);
      await bell.wait(state.source.whole ? undefined : 500);
    } catch (error) {
      setText("spike-count", refusalOf(error) ?? "");
      await bell.wait(500);
    }
    for (let at = null; at !== state.at; await sleep(250)) at = state.at;
  }
}

let about = "";
watch(["source", "focus", "filter"], () => {
  const now = JSON.stringify([state.source.layout, state.focus, state.filter.notch, state.filter.reference]);
  if (now === about) return;
  [about, detail, subject] = [now, null, subject + 1];
  draw();
  bell.ring();
});
watch(["at"], bell.ring);
watch(["source", "focus", "health"], describe);
watch(["theme"], draw);
