// The strip under a recording's traces: all of it, with its gaps and marks and the part in view.

/** @import { Columns } from "./protocol.js" */
import { commands, explain } from "./connection.js";
import { clamp, colour, Surface, setText } from "./dom.js";
import { HEAD, LOST, SEGMENT_START } from "./picture.js";
import { state, watch } from "./state.js";

const COLUMNS = 1000;

export class WholeStrip {
  #surface = new Surface("whole", () => this.#draw());
  #view = { from: 0, seconds: 0 };
  /** @type {{ answer: Columns, codes: Int16Array } | null} */
  #landmarks = null;

  /** @param {(seconds: number) => void} centreOn */
  constructor(centreOn) {
    this.#surface.onDrag((_, now) => centreOn(clamp(now.offsetX / this.#surface.width, 0, 1) * this.#seconds));
    watch(["theme"], () => this.#draw());
    watch(["source"], () => this.#load());
  }

  get #seconds() {
    return state.source.whole?.seconds ?? 0;
  }

  /** @param {{ from: number, seconds: number }} view */
  show(view) {
    this.#view = view;
    this.#draw();
  }

  async #load() {
    if (!this.#seconds) return;
    const all = { channels: [], filter: state.filter, from: 0, seconds: this.#seconds, columns: COLUMNS };
    try {
      this.#landmarks = await commands.ask("picture", all);
    } catch (error) {
      setText("remark", explain(error));
    }
    this.#draw();
  }

  #draw() {
    if (!this.#seconds) return;
    const context = this.#surface.begin();
    const { width, height } = this.#surface;
    const x = (/** @type {number} */ seconds) => (seconds / this.#seconds) * width;
    context.fillStyle = colour("grid");
    context.fillRect(0, 4, width, height - 8);
    const codes = this.#landmarks?.codes ?? [];
    for (let column = 0; column * HEAD < codes.length; column++) {
      const flags = codes[column * HEAD];
      if (!(flags & (LOST | SEGMENT_START))) continue;
      context.fillStyle = colour(flags & LOST ? "fault" : "ink");
      context.fillRect((column / COLUMNS) * width, 4, 2, height - 8);
    }
    context.fillStyle = colour("mark");
    context.beginPath();
    for (const { seconds } of this.#landmarks?.answer.marks ?? []) {
      context.moveTo(x(seconds) - 4, 4);
      context.lineTo(x(seconds) + 4, 4);
      context.lineTo(x(seconds), 12);
    }
    context.fill();
    const span = clamp(x(this.#view.seconds), 6, width - 2);
    const left = clamp(x(this.#view.from + this.#view.seconds / 2) - span / 2, 1, width - span - 1);
    context.strokeStyle = colour("accent");
    context.lineWidth = 2;
    context.beginPath();
    context.roundRect(left, 2, span, height - 4, 3);
    context.stroke();
  }
}
