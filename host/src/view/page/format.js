// Numbers as people read them.

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en");
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * At most three significant digits.
 * @param {number} value
 */
export function rounded(value) {
  return String(Number(value.toPrecision(3)));
}

/**
 * @param {number | null | undefined} value
 * @param {string} unit
 */
export function measured(value, unit) {
  return value == null ? "–" : `${value.toFixed(Math.abs(value) < 100 ? 1 : 0)} ${unit}`;
}

/** @param {number} value */
export function microvolts(value) {
  return value < 1000 ? `${rounded(value)} µV` : `${rounded(value / 1000)} mV`;
}

/** @param {number} value */
export function bytes(value) {
  if (value >= 1e12) return `${(value / 1e12).toFixed(2)} TB`;
  return value >= 1e9 ? `${(value / 1e9).toFixed(2)} GB` : `${(value / 1e6).toFixed(0)} MB`;
}

/** @param {number} seconds */
export function length(seconds) {
  if (seconds < 1) return `${rounded(seconds * 1000)} ms`;
  if (seconds < 120) return `${rounded(seconds)} s`;
  if (seconds < 7200) return `${rounded(seconds / 60)} min`;
  return seconds < 172_800 ? `${rounded(seconds / 3600)} h` : `${rounded(seconds / 86_400)} days`;
}

/**
 * Such as 1:02:03.5 or 2:03.5.
 * @param {number} time in seconds
 */
export function clock(time, decimals = 0) {
  const [whole = "0", fraction] = Math.max(0, time).toFixed(decimals).split(".");
  const seconds = Number(whole);
  const two = (/** @type {number} */ value) => String(Math.floor(value) % 60).padStart(2, "0");
  const start = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${two(seconds / 60)}`;
  return `${start}:${two(seconds)}${fraction ? `.${fraction}` : ""}`;
}

/**
 * The first of 1, 2, 5, 10 and so on that is at least `value`.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((digit) => digit * power >= value * (1 - 1e-9)) ?? 10);
}

/**
 * The next of 1, 2, 5, 10 and so on, above or below `value`.
 * @param {number} value
 * @param {number} direction
 */
export function stepFrom(value, direction) {
  if (direction > 0) return roundUp(value * 1.01);
  const below = roundUp(value / 2.51);
  return roundUp(below * 1.01) < value * 0.99 ? roundUp(below * 1.01) : below;
}

/**
 * Such as 0-15,40.
 * @param {number[]} indices
 */
export function ranges(indices) {
  /** @type {[number, number][]} */
  const runs = [];
  for (const index of indices) {
    const last = runs.at(-1);
    if (last && last[1] === index - 1) last[1] = index;
    else runs.push([index, index]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}
