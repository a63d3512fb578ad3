// The bar at the top: what is shown, whether it is being recorded, and the controls for that.
// It shows only what the server last said, and "unknown" as soon as the server is silent.

/** @import { Figure } from "./dom.js" */
/** @import { Recording, Status } from "./protocol.js" */
import { commands, explain } from "./connection.js";
import { dialog, element, input, setFigures, setMessage, setText } from "./dom.js";
import * as format from "./format.js";
import { state, watch } from "./state.js";

const LITTLE_DISK_SECONDS = 600;

/** @type {Status | null} */
let latest = null;
let stopping = "";

/**
 * @param {"recording" | "idle" | "unknown" | "file"} kind
 * @param {string} words
 * @param {Figure[]} figures
 */
function show(kind, words, figures = []) {
  setText("state", words);
  element("state").title = words;
  setFigures("figures", figures);
  const title = kind === "file" ? state.source.title : `${kind === "recording" ? "● " : ""}${words}`;
  if (document.title !== `${title} · kdi`) document.title = `${title} · kdi`;
  if (element("bar").dataset.state === kind && element("icon").dataset.state) return;
  element("bar").dataset.state = element("icon").dataset.state = kind;
  const shape =
    kind === "recording"
      ? 'circle cx="8" cy="8" r="7" fill="#c01c28"'
      : 'path d="M0 7h5l2 7 2-12 2 5h5" fill="none" stroke="#2f7cc9" stroke-width="2"';
  const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><${shape}/></svg>`;
  element("icon").setAttribute("href", `data:image/svg+xml,${encodeURIComponent(icon)}`);
}

/**
 * @param {{ lost_frames: number, is_clean: boolean }} verdict
 * @returns {Figure}
 */
function loss({ lost_frames, is_clean }) {
  const words = lost_frames ? format.plural(lost_frames, "frame") : "some data";
  return ["Lost", is_clean ? "nothing" : words, !is_clean];
}

/**
 * @param {Recording} recording
 * @returns {Figure[]}
 */
function progress(recording) {
  const left = recording.disk_seconds_left;
  return [
    ["Time", format.clock(Math.floor(recording.seconds))],
    ["Size", format.bytes(recording.bytes)],
    ["Disk left", left === null ? "unknown" : format.length(left), left !== null && left < LITTLE_DISK_SECONDS],
    ["Buffer", `${Math.round(recording.buffer_fill * 100)}%`, recording.buffer_fill > 0.5],
    loss(recording),
  ];
}

/**
 * @param {string | null} text
 * @param {boolean} isGood
 */
function notify(text, isGood = false) {
  setMessage("notice", text);
  element("notice").classList.toggle("good", isGood);
}

/** @param {Status | null} status */
function offerControls(status) {
  element("start").hidden = !status?.can_start;
  element("stop").hidden = !status?.can_stop;
  element("mark").hidden = !status?.can_mark;
  if (!status?.can_stop) dialog("confirm-stop").close();
}

/** @param {Status} status */
export function showStatus(status) {
  const { whole } = state.source;
  const { recording, ended } = status;
  if (whole) {
    const counts = /** @type {Figure[]} */ ([
      ["Gaps", format.count(whole.gaps)],
      ["Marks", format.count(whole.marks)],
    ]);
    show("file", "", [["Length", format.clock(whole.seconds, 3)], loss(whole), ...counts]);
  } else if (!status.is_known) {
    show("unknown", "Recording state unknown");
  } else if (recording?.is_waiting) {
    show("idle", "Waiting for the trigger");
  } else if (recording) {
    show("recording", `Recording ${recording.folder}`, progress(recording));
  } else {
    show("idle", "Not recording", status.lost_frames ? [loss({ ...status, is_clean: false })] : []);
  }
  if (ended?.text !== latest?.ended?.text) notify(ended?.text ?? null, ended?.is_clean);
  setMessage("trouble", status.trouble);
  document.body.classList.remove("stale");
  input("pre-roll").max = String(status.max_pre_roll);
  offerControls(status);
  latest = status;
}

/** @param {boolean} hasEnded whether the server said that it was ending */
export function showDisconnected(hasEnded) {
  const { kind } = state.source;
  if (kind === "recording") show("file", "");
  else if (hasEnded && kind === "device") show("idle", "Not recording");
  else show("unknown", "Recording state unknown");
  const ended = "The kdi command that served this page has ended. Start it again, and open the new address.";
  const lost = "The connection to kdi is lost. A recording goes on if kdi is still running. Trying again…";
  setMessage("trouble", hasEnded ? ended : lost);
  document.body.classList.add("stale");
  offerControls(null);
}

/**
 * @param {Promise<unknown>} request
 * @param {HTMLInputElement} [field] emptied if it succeeds
 */
async function command(request, field) {
  notify(null);
  const sent = field?.value;
  try {
    await request;
    if (field && field.value === sent) field.value = "";
  } catch (error) {
    notify(explain(error));
  }
}

watch(["source"], () => {
  const { title, channels, rate_hz } = state.source;
  setText("title", title);
  element("title").title = title;
  setText("summary", `${format.plural(channels.length, "channel")} at ${format.count(Number(rate_hz.toFixed(1)))} Hz`);
});

element("start").onsubmit = (event) => {
  event.preventDefault();
  const asked = { folder: input("folder").value.trim(), pre_roll: input("pre-roll").valueAsNumber };
  command(commands.ask("record", asked), input("folder"));
};

element("mark").onsubmit = (event) => {
  event.preventDefault();
  command(commands.ask("mark", { text: input("mark-text").value || "mark" }), input("mark-text"));
};

element("stop").onclick = () => {
  stopping = latest?.recording?.folder ?? "";
  setText("confirm-folder", `${stopping} cannot be continued afterwards.`);
  dialog("confirm-stop").returnValue = "";
  dialog("confirm-stop").showModal();
};

dialog("confirm-stop").onclose = () => {
  if (dialog("confirm-stop").returnValue === "stop") command(commands.ask("stop", { folder: stopping }));
};
