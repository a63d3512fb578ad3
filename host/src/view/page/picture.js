// Paints traces pixel by pixel, one column of the server's to each column of the screen. A live
// sweep paints only its new columns, which is what keeps it quick without a GPU.

/** @import { Columns, Mark } from "./protocol.js" */
import { clamp, redGreenBlue, Surface } from "./dom.js";
import { state } from "./state.js";

/** The codes before a column's rows. */
export const [FLAGS, HIGH, LOW, HEAD] = [0, 1, 2, 3];
export const [LOST, SEGMENT_START, UNREAD] = [1, 2, 4];
/** How many rows' heights a trace may stray from its own. */
const REACH = 1.5;
const LINE_HEIGHT = 13;
/** The blank columns ahead of a sweep. */
const ERASER = 10;

const INKS = /** @type {const} */ ([
  "paper",
  "grid",
  "rule",
  "ink",
  "accent",
  "trace",
  "trace-other",
  "line",
  "line-fill",
  "mark",
  "fault",
  "loss",
]);

function loadInks() {
  const pixel = (/** @type {string} */ name) => new Uint32Array(Uint8Array.of(...redGreenBlue(name), 255).buffer)[0];
  return /** @type {Record<typeof INKS[number], number>} */ (
    Object.fromEntries(INKS.map((name) => [name, pixel(name)]))
  );
}

export class Picture {
  /** @type {number[]} The channel of each row. */
  channels = [];
  /** @type {number[]} The digital lines below them. */
  lines = [];
  /** @type {Mark[]} */
  marks = [];
  /** @type {Set<number>} The screen columns that have a grid line. */
  grid = new Set();
  isSweep = false;

  /** Column n of the server's is at n modulo the width. */
  #columns = new Int16Array();
  #origin = 0;
  #step = 1;
  #first = 0;
  #end = 0;
  #lineBits = 0;
  /** @type {Columns["samples"]} */
  #samples = null;
  #image = new ImageData(1, 1);
  #pixels = new Uint32Array(1);
  #inks = loadInks();

  /** @param {() => void} onResize */
  constructor(onResize) {
    this.surface = new Surface("picture", onResize, true);
  }

  /** The columns to ask for. */
  get wanted() {
    return clamp(this.surface.canvas.width, 1, state.source.max_columns);
  }

  get width() {
    return this.#image.width;
  }

  /** The height of a row, in CSS pixels. */
  get rowHeight() {
    return (this.surface.height - this.linesHeight) / Math.max(1, this.channels.length);
  }

  get linesHeight() {
    return this.lines.length && this.lines.length * LINE_HEIGHT + 4;
  }

  /** @param {number} position among the lines shown */
  lineMiddle(position) {
    return this.surface.height - (this.lines.length - position - 0.5) * LINE_HEIGHT;
  }

  /** @param {number} share of the width, from the left */
  timeAt(share) {
    const x = clamp(Math.floor(share * this.width), 0, this.width - 1);
    const newest = this.#end - 1;
    return this.#origin + (newest - this.#wrap(newest - x) + 0.5) * this.#step;
  }

  /**
   * The screen column of a time, or null if it is not shown.
   * @param {number} seconds
   */
  columnOf(seconds) {
    const column = Math.floor((seconds - this.#origin) / this.#step);
    return this.#holds(column) ? this.#wrap(column) : null;
  }

  /**
   * Takes columns from the server, and says whether the rows have changed.
   * @param {Columns} answer
   * @param {Int16Array} codes
   * @param {{ channels: number[], columns: number }} asked
   */
  take(answer, codes, asked) {
    const stride = HEAD + 2 * asked.channels.length;
    const isNewLayout = answer.is_fresh || answer.lines !== this.#lineBits;
    if (answer.is_fresh) this.#restart(answer, asked, stride);
    this.#lineBits = answer.lines;
    if (isNewLayout) this.lines = [...Array(16).keys()].filter((line) => (answer.lines >> line) & 1);
    for (let index = 0; index < answer.count; index++) {
      const column = codes.subarray(index * stride, (index + 1) * stride);
      this.#columns.set(column, this.#wrap(answer.first + index) * stride);
    }
    this.#end = answer.first + answer.count;
    const oldest = this.#origin + (this.#end - this.width) * this.#step;
    this.marks = [...this.marks.filter((mark) => mark.seconds >= oldest), ...answer.marks];
    if (isNewLayout) return true;
    if (!answer.count && !answer.marks.length) return false;
    // A mark can come after its column.
    const late = answer.marks.map((mark) => Math.floor((mark.seconds - this.#origin) / this.#step));
    this.#paint(Math.min(answer.first, ...late), this.#end + ERASER + 1);
    return false;
  }

  repaint() {
    const { canvas } = this.surface;
    if (this.#image.height !== canvas.height) this.#allocate(this.width);
    // The style sheet stretches it while the screen has another number of columns.
    if (canvas.width !== this.width && this.width === state.source.max_columns) canvas.width = this.width;
    this.#inks = loadInks();
    this.#paint(0, this.width);
  }

  /**
   * @param {Columns} answer
   * @param {{ channels: number[], columns: number }} asked
   * @param {number} stride
   */
  #restart(answer, asked, stride) {
    if (asked.columns !== this.width) this.#allocate(asked.columns);
    if (this.#columns.length !== this.width * stride) this.#columns = new Int16Array(this.width * stride);
    this.channels = asked.channels;
    this.marks = [];
    [this.#origin, this.#step, this.#first, this.#samples] = [answer.origin, answer.step, answer.first, answer.samples];
  }

  /** @param {number} width */
  #allocate(width) {
    this.#image = new ImageData(width, this.surface.canvas.height);
    this.#pixels = new Uint32Array(this.#image.data.buffer);
  }

  /** @param {number} column */
  #wrap(column) {
    return ((column % this.width) + this.width) % this.width;
  }

  /** @param {number} column */
  #holds(column) {
    const oldest = this.#end - this.width + (this.isSweep ? ERASER : 0);
    return column >= Math.max(this.#first, oldest) && column < this.#end;
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #paint(from, to) {
    const left = this.#wrap(from);
    const right = left + Math.min(to - from, this.width);
    this.#paintStrip(left, Math.min(right, this.width));
    if (right > this.width) this.#paintStrip(0, right - this.width);
  }

  /**
   * @param {number} left
   * @param {number} right
   */
  #paintStrip(left, right) {
    const { width, height } = this.#image;
    for (let y = 0; y < height; y++) this.#pixels.fill(this.#inks.paper, y * width + left, y * width + right);
    const marked = new Set(this.marks.map((mark) => this.columnOf(mark.seconds)));
    const stride = HEAD + 2 * this.channels.length;
    const newest = this.#end - 1;
    for (let x = left; x < right; x++) {
      const column = newest - this.#wrap(newest - x);
      if (this.grid.has(x)) this.#stroke(x, 0, height, this.#inks.grid);
      if (this.isSweep && x === this.#wrap(this.#end)) this.#stroke(x, 0, height, this.#inks.accent);
      if (!this.#holds(column)) continue;
      const flags = this.#columns[x * stride + FLAGS];
      if (flags & UNREAD) this.#hatch(x, this.#inks.rule);
      if (flags & LOST) {
        this.#stroke(x, 0, height, this.#inks.loss);
        this.#hatch(x, this.#inks.fault);
        this.#stroke(x, 0, 4 * devicePixelRatio, this.#inks.fault);
      }
      if (flags & SEGMENT_START) this.#stroke(x, 0, height, this.#inks.ink);
      const isJoined = this.#holds(column - 1) && !(flags & SEGMENT_START);
      this.#paintRows(x, x * stride + HEAD, this.#wrap(isJoined ? x - 1 : x) * stride + HEAD, this.#hasDot(column));
      this.#paintLines(x, this.#columns[x * stride + HIGH], this.#columns[x * stride + LOW]);
      if (marked.has(x)) for (let y = 0; y < height; y += 9) this.#stroke(x, y, y + 5, this.#inks.mark);
    }
    this.surface.context.putImageData(this.#image, 0, 0, left, 0, right - left, height);
  }

  /**
   * Whether a single sample is in this column or beside it, when samples are far enough apart to show.
   * @param {number} column
   */
  #hasDot(column) {
    if (!this.#samples || this.#samples[1] < 7 * this.#step) return false;
    const [seconds, period] = this.#samples;
    const periods = (this.#origin + (column + 0.5) * this.#step - seconds) / period;
    return Math.abs(periods - Math.round(periods)) * period < 1.5 * this.#step;
  }

  /**
   * @param {number} x
   * @param {number} here where the column's rows begin
   * @param {number} before where those begin that they are joined to
   * @param {boolean} hasDot
   */
  #paintRows(x, here, before, hasDot) {
    const [columns, rows, inks] = [this.#columns, this.channels.length, this.#inks];
    const rowHeight = this.rowHeight * devicePixelRatio;
    const bottom = rows * rowHeight;
    const thickness = Math.round(devicePixelRatio) + (hasDot ? 2 : 0);
    const reach = REACH * rowHeight;
    for (let row = 0; row < rows; row++) {
      let least = columns[here + row];
      let greatest = columns[here + rows + row];
      if (least > greatest) continue;
      if (columns[before + row] <= columns[before + rows + row]) {
        least = Math.min(least, columns[before + rows + row]);
        greatest = Math.max(greatest, columns[before + row]);
      }
      const channel = this.channels[row];
      const gain = ((state.source.channels[channel]?.microvolts_per_code ?? 0) * rowHeight) / state.scale;
      const middle = (row + 0.5) * rowHeight - thickness / 2;
      const [highest, lowest] = [Math.max(0, middle - reach), Math.min(bottom - thickness, middle + reach)];
      const top = clamp(middle - greatest * gain, highest, lowest);
      const foot = clamp(middle - least * gain, highest, lowest);
      const isOutside = foot === highest || top === lowest;
      const ink = channel === state.focus ? inks.ink : row % 2 ? inks["trace-other"] : inks.trace;
      this.#stroke(x, Math.round(top), Math.round(foot) + thickness, isOutside ? inks.fault : ink);
    }
  }

  /**
   * A line with neither bit is unknown, and stays blank.
   * @param {number} x
   * @param {number} high
   * @param {number} low
   */
  #paintLines(x, high, low) {
    const thickness = Math.round(devicePixelRatio);
    for (let position = 0; position < this.lines.length; position++) {
      const [isHigh, isLow] = [(high >> this.lines[position]) & 1, (low >> this.lines[position]) & 1];
      const top = Math.round((this.lineMiddle(position) - 4) * devicePixelRatio);
      const foot = top + 8 * thickness;
      if (isHigh) this.#stroke(x, top, foot + thickness, this.#inks["line-fill"]);
      if (isHigh || isLow) this.#stroke(x, isHigh ? top : foot, (isLow ? foot : top) + thickness, this.#inks.line);
    }
  }

  /**
   * @param {number} x
   * @param {number} ink
   */
  #hatch(x, ink) {
    for (let y = 11 - (x % 12); y < this.#image.height; y += 12) this.#stroke(x, y, y + 1, ink);
  }

  /**
   * @param {number} x
   * @param {number} top
   * @param {number} foot
   * @param {number} ink
   */
  #stroke(x, top, foot, ink) {
    const [pixels, width] = [this.#pixels, this.#image.width];
    const end = Math.min(pixels.length, foot * width);
    for (let index = Math.max(0, top) * width + x; index < end; index += width) pixels[index] = ink;
  }
}
