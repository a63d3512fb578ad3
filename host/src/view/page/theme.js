// Light or dark. It is imported first, so that the colours change before any canvas reads them.

import { state, update, watch } from "./state.js";

function apply() {
  document.documentElement.dataset.theme = state.theme;
}

apply();
watch(["theme"], apply);
matchMedia("(prefers-color-scheme: dark)").onchange = ({ matches }) => update({ theme: matches ? "dark" : "light" });
