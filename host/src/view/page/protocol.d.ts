// What the page and the server say to each other. The Rust side is in ../protocol.rs.
// Times are seconds from the first sample, and channels are indices into `Description.channels`.

export interface Filter {
  band: "wide" | "spikes" | "lfp";
  notch: "off" | "50" | "60";
  reference: "off" | "lane" | "all";
}

export interface Channel {
  name: string;
  lane: string;
  microvolts_per_code: number;
  site: { probe: number; x: number; y: number } | null;
}

export interface Description {
  title: string;
  kind: "device" | "attached" | "recording";
  channels: Channel[];
  rate_hz: number;
  max_rows: number;
  max_columns: number;
  /** Counts up when a live stream's channels or rate change. */
  layout: number;
  /** These are null for a live stream. */
  whole: { seconds: number; lost_frames: number; is_clean: boolean; gaps: number; marks: number } | null;
}

export interface Recording {
  folder: string;
  seconds: number;
  bytes: number;
  disk_seconds_left: number | null;
  buffer_fill: number;
  lost_frames: number;
  is_clean: boolean;
  is_waiting: boolean;
}

export interface Status {
  layout: number;
  /** Why no samples are coming, if none are. */
  trouble: string | null;
  recording: Recording | null;
  /** False if the process that owns the device did not say whether it is recording. */
  is_known: boolean;
  /** How the last recording ended. */
  ended: { text: string; is_clean: boolean } | null;
  /** Frames that never reached the viewer. A recording has its own count. */
  lost_frames: number;
  can_start: boolean;
  can_stop: boolean;
  can_mark: boolean;
  max_pre_roll: number;
}

export interface Mark {
  seconds: number;
  text: string;
}

/** The codes hold `count` columns, each as flags, high lines, low lines, each row's least, each row's greatest. */
export interface Columns {
  /** Column n begins at `origin + n * step`. */
  origin: number;
  step: number;
  first: number;
  count: number;
  /** Whether these replace all earlier columns. */
  is_fresh: boolean;
  /** A bit for each digital line that has been high. */
  lines: number;
  marks: Mark[];
  /** The time of one sample and the period, if samples are further apart than columns. */
  samples: [number, number] | null;
  /** The share of the first pass that is done, if these columns are waiting for it. */
  progress: number | null;
}

export type Flag = "flat" | "saturated" | "noisy" | "half_scale";

export interface Health {
  noise: (number | null)[];
  spikes: (number | null)[];
  hum: (number | null)[];
  flags: [number, Flag][];
}

export interface Detail {
  /** Why there are no spikes to show, if the detector cannot run. */
  refusal: string | null;
  threshold: number | null;
  /** The time of a waveform's first point from its trough, and the time between points. */
  lead: number;
  period: number;
  spikes: { seconds: number; microvolts: number[] }[];
  /** Hz and µV/√Hz. */
  spectrum: [number, number][];
}

interface Rows {
  channels: number[];
  filter: Filter;
  seconds: number;
  columns: number;
}

interface OneChannel {
  channel: number;
  filter: Filter;
  /** Null on a live stream. */
  at: number | null;
}

type Nothing = Record<string, never>;

/** Each request's arguments and its answer. */
export interface Calls {
  describe: [Nothing, Description];
  status: [Nothing, Status];
  choose: [{ list: string }, number[]];
  sweep: [Rows & { restart: boolean }, Columns];
  pause: [Nothing, { from: number; to: number }];
  picture: [Rows & { from: number }, Columns];
  find: [{ landmark: string; from: number; forward: boolean }, number | null];
  health: [{ at: number | null }, Health];
  detail: [OneChannel, Detail];
  sound: [OneChannel, { rate_hz: number }];
  record: [{ folder: string; pre_roll: number }, null];
  stop: [{ folder: string }, null];
  mark: [{ text: string }, null];
}
