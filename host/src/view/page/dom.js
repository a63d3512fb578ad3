// Elements and canvases. Text reaches the page only through `textContent`, so it stays text.

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${kind.name} called ${id}`);
}

/** @param {string} id */
export const element = (id) => find(id, HTMLElement);
/** @param {string} id */
export const input = (id) => find(id, HTMLInputElement);
/** @param {string} id */
export const select = (id) => find(id, HTMLSelectElement);
/** @param {string} id */
export const dialog = (id) => find(id, HTMLDialogElement);

/**
 * @param {string} tag
 * @param {string} text
 */
export function make(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/**
 * Leaves the same text alone, so that a screen reader does not repeat it.
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/**
 * Shows a message, or hides its element if there is none.
 * @param {string} id
 * @param {string | null} text
 */
export function setMessage(id, text) {
  setText(id, text ?? "");
  element(id).hidden = !text;
}

/** @typedef {[name: string, value: string, isFault?: boolean]} Figure */

/**
 * @param {string} id a description list
 * @param {Figure[]} figures
 */
export function setFigures(id, figures) {
  const items = figures.map(([name, value, isFault]) => {
    const item = make("div");
    item.append(make("dt", name), make("dd", value, isFault ? "fault" : ""));
    return item;
  });
  element(id).replaceChildren(...items);
}

/**
 * @param {string} id a group of radio buttons
 * @param {string} value
 */
export function setChoice(id, value) {
  for (const radio of element(id).querySelectorAll("input")) radio.checked = radio.value === value;
}

/** @param {string} name one of the style sheet's colours */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {string} name */
export function redGreenBlue(name) {
  const value = Number.parseInt(colour(name).slice(1), 16);
  return [value >> 16, (value >> 8) & 255, value & 255];
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} greatest
 */
export function clamp(value, least, greatest) {
  return Math.max(least, Math.min(value, greatest));
}

/** A canvas that has one pixel for each of the screen's. Its own units are CSS pixels. */
export class Surface {
  width = 0;
  height = 0;

  /**
   * @param {string} id
   * @param {() => void} onResize
   */
  constructor(id, onResize, isOpaque = false) {
    this.canvas = find(id, HTMLCanvasElement);
    const context = this.canvas.getContext("2d", { alpha: !isOpaque });
    if (!context) throw new Error("this browser has no canvas");
    this.context = context;
    new ResizeObserver(() => {
      this.width = this.canvas.clientWidth;
      this.height = this.canvas.clientHeight;
      this.canvas.width = Math.max(1, Math.round(this.width * devicePixelRatio));
      this.canvas.height = Math.max(1, Math.round(this.height * devicePixelRatio));
      onResize();
    }).observe(this.canvas);
  }

  /** Wipes it, and gives a context that is ready for small labels. */
  begin() {
    const context = this.context;
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "11px Inter, system-ui, sans-serif";
    context.textBaseline = "middle";
    context.fillStyle = colour("quiet");
    return context;
  }

  /**
   * Follows the pointer from a press to its release.
   * @param {(press: PointerEvent, now: PointerEvent, phase: "click" | "move" | "drop") => void} listener
   */
  onDrag(listener) {
    this.canvas.addEventListener("pointerdown", (press) => {
      if (press.button !== 0) return;
      let hasMoved = false;
      const release = new AbortController();
      const { signal } = release;
      /** @param {PointerEvent} now */
      const move = (now) => {
        hasMoved ||= Math.hypot(now.clientX - press.clientX, now.clientY - press.clientY) > 3;
        if (hasMoved) listener(press, now, "move");
      };
      /** @param {PointerEvent} now */
      const end = (now) => {
        release.abort();
        listener(press, now, hasMoved ? "drop" : "click");
      };
      this.canvas.setPointerCapture(press.pointerId);
      this.canvas.addEventListener("pointermove", move, { signal });
      this.canvas.addEventListener("lostpointercapture", end, { signal });
    });
  }
}
