// The controls above the traces: which channels, and how they are filtered.

/** @import { Filter } from "./protocol.js" */
import { commands, explain } from "./connection.js";
import { clamp, element, input, select, setChoice, setText } from "./dom.js";
import * as format from "./format.js";
import { state, update, watch } from "./state.js";

/** @param {number[]} channels */
export function choose(channels, focus = state.focus) {
  const chosen = [...new Set(channels)].slice(0, state.source.max_rows);
  update({ chosen, focus: chosen.includes(focus) ? focus : (chosen[0] ?? focus) });
  if (new Set(channels).size > chosen.length) {
    setText("remark", `The traces show the first ${chosen.length} of those channels.`);
  }
}

/** @param {number} rows */
export function moveFocus(rows) {
  const row = clamp(state.chosen.indexOf(state.focus) + rows, 0, state.chosen.length - 1);
  update({ focus: state.chosen[row] ?? state.focus });
}

/** @param {number} direction 1 for as many of the following channels, or -1 */
export function turnPage(direction) {
  const [rows, all] = [state.chosen.length, state.source.channels.length];
  const wanted = direction > 0 ? Math.max(...state.chosen) + 1 : Math.min(...state.chosen) - rows;
  const first = clamp(wanted, 0, all - rows);
  choose(Array.from({ length: rows }, (_, row) => first + row));
}

/** @param {Partial<Filter>} change */
export function setFilter(change) {
  update({ filter: { ...state.filter, ...change } });
}

/** @param {"notch" | "reference"} id */
export function cycle(id) {
  const list = select(id);
  list.selectedIndex = (list.selectedIndex + 1) % list.length;
  setFilter({ [id]: list.value });
}

watch(["chosen"], () => {
  input("channels").value = format.ranges(state.chosen);
  input("channels").ariaInvalid = "false";
});
watch(["source", "filter"], () => {
  setChoice("band", state.filter.band);
  select("notch").value = state.filter.notch;
  select("reference").value = state.filter.reference;
});

for (const id of ["band", "notch", "reference"]) {
  element(id).onchange = (event) => setFilter({ [id]: /** @type {HTMLInputElement} */ (event.target).value });
}

input("channels").onchange = async () => {
  const list = input("channels").value.trim();
  try {
    choose(list ? (await commands.ask("choose", { list })).answer : []);
  } catch (error) {
    input("channels").ariaInvalid = "true";
    setText("remark", explain(error));
  }
};
