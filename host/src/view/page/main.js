// Starts the panes once the server has described its source, and keeps asking how it is.

import "./theme.js";
import "./keys.js";
import { showDisconnected, showStatus } from "./bar.js";
import { runChannel } from "./channel.js";
import { Connection, Disconnected, explain, sleep } from "./connection.js";
import { setMessage } from "./dom.js";
import { runOverview } from "./overview.js";
import { state, update } from "./state.js";
import { runTraces } from "./traces.js";

const FIRST_ROWS = 32;

const connection = new Connection(4000);

async function describe() {
  const source = (await connection.ask("describe", {})).answer;
  const isFirst = state.source.layout < 0;
  const all = [...source.channels.keys()];
  const kept = state.chosen.filter((channel) => channel < all.length);
  const chosen = kept.length ? kept : all.slice(0, FIRST_ROWS);
  const focus = state.focus < all.length ? state.focus : 0;
  update({ source, chosen, focus, health: null, flags: new Map() });
  if (isFirst) for (const run of [runTraces, runOverview, runChannel]) run();
}

for (;;) {
  try {
    const status = (await connection.ask("status", {})).answer;
    if (status.layout !== state.source.layout) await describe();
    showStatus(status);
    await sleep(250);
  } catch (error) {
    if (error instanceof Disconnected) showDisconnected(error.hasEnded);
    else setMessage("trouble", explain(error));
    await sleep(1000);
  }
}
