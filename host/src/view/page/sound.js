// Plays the focused channel's spike band: live, or from the left edge of a recording's traces.

import { Connection, explain, sleep } from "./connection.js";
import { element, setText } from "./dom.js";
import { state, watch } from "./state.js";

/** The signal that plays at full volume. */
const LOUDEST_MICROVOLTS = 300;
/** Browsers refuse lower rates. */
const LEAST_RATE_HZ = 8000;
/** How far ahead sound is queued, so that a late answer makes no click. */
const LEAD_SECONDS = 0.12;

const connection = new Connection();
/** @type {AudioContext | null} */
let playing = null;
/** @type {number | null} The next time to play in a recording. */
let at = null;

/** @param {AudioContext} audio */
async function play(audio) {
  let due = 0;
  while (playing === audio) {
    const [channel, from] = [state.focus, at];
    const { answer, codes } = await connection.ask("sound", { channel, filter: state.filter, at: from });
    if (playing !== audio || (from !== null && !codes.length)) return;
    if (from !== null && at === from) at = from + codes.length / answer.rate_hz;
    const ahead = due - audio.currentTime;
    // The device's clock and the sound card's drift apart, so live sound is dropped when it lags.
    if (codes.length && (from !== null || ahead < 3 * LEAD_SECONDS)) {
      const gain = state.source.channels[channel].microvolts_per_code / LOUDEST_MICROVOLTS;
      const buffer = audio.createBuffer(1, codes.length, audio.sampleRate);
      buffer.copyToChannel(
        Float32Array.from(codes, (code) => Math.tanh(code * gain)),
        0,
      );
      const rate = Math.round(answer.rate_hz);
      const source = new AudioBufferSourceNode(audio, { buffer, playbackRate: rate / audio.sampleRate });
      if (ahead <= 0) due = Math.ceil((audio.currentTime + LEAD_SECONDS) * audio.sampleRate) / audio.sampleRate;
      source.connect(audio.destination);
      source.start(due);
      due += codes.length / rate;
    }
    await sleep(from === null ? 40 : Math.max(0, due - audio.currentTime - 2 * LEAD_SECONDS) * 1000);
  }
}

export async function toggleSound() {
  playing?.close();
  playing = playing
    ? null
    : new AudioContext({ sampleRate: Math.max(LEAST_RATE_HZ, Math.round(state.source.rate_hz)) });
  element("listen").ariaPressed = String(playing !== null);
  const audio = playing;
  if (!audio) return;
  at = state.at;
  await play(audio).catch((error) => setText("remark", explain(error)));
  if (playing === audio) toggleSound();
}

watch(["at"], () => {
  at = state.at;
});
element("listen").onclick = toggleSound;
