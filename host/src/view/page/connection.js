// Asks the server. The page pulls everything, so nothing piles up while it is slow or frozen.

/** @import { Calls } from "./protocol.js" */

/** The close code of a server that is ending in good order. */
const GOING_AWAY = 1001;

/** The server understood, and said no. The message is for the user. */
export class Refusal extends Error {}

export class Disconnected extends Error {
  /** @param {boolean} hasEnded whether the server said that it was ending */
  constructor(hasEnded) {
    super("The connection to kdi is lost.");
    this.hasEnded = hasEnded;
  }
}

/** One socket, with one request under way at a time. It connects again whenever it is next used. */
export class Connection {
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #hasEnded = false;
  #timeout;

  /** @param {number} timeout milliseconds of silence after which the connection counts as lost */
  constructor(timeout = 60_000) {
    this.#timeout = timeout;
  }

  /**
   * @template {keyof Calls} Call
   * @param {Call} call
   * @param {Calls[Call][0]} argument
   * @returns {Promise<{ answer: Calls[Call][1], codes: Int16Array }>}
   */
  async ask(call, argument) {
    const turn = this.#queue.then(() => this.#exchange(JSON.stringify({ call, ...argument })));
    this.#queue = turn.catch(() => {});
    const reply = await turn;
    const length = new DataView(reply).getUint32(0, true);
    const head = JSON.parse(new TextDecoder().decode(new Uint8Array(reply, 4, length)));
    if ("refusal" in head) throw new Refusal(head.refusal);
    return { answer: head.answer, codes: new Int16Array(reply, 4 + length) };
  }

  /**
   * @param {string} request
   * @returns {Promise<ArrayBuffer>}
   */
  #exchange(request) {
    return new Promise((resolve, reject) => {
      const socket = this.#socket?.readyState === WebSocket.OPEN ? this.#socket : this.#connect();
      const fail = () => {
        clearTimeout(timer);
        socket.close();
        reject(new Disconnected(this.#hasEnded));
      };
      const timer = setTimeout(fail, this.#timeout);
      socket.onclose = fail;
      socket.onmessage = (event) => {
        clearTimeout(timer);
        this.#hasEnded = false;
        resolve(event.data);
      };
      if (socket.readyState === WebSocket.OPEN) socket.send(request);
      else socket.onopen = () => socket.send(request);
    });
  }

  #connect() {
    this.#socket = new WebSocket(new URL("socket", location.href).href.replace(/^http/, "ws"));
    this.#socket.binaryType = "arraybuffer";
    this.#socket.addEventListener("close", (event) => {
      this.#hasEnded ||= event.code === GOING_AWAY;
    });
    return this.#socket;
  }
}

/** For what the user asks by hand, so that it never waits behind a picture. */
export const commands = new Connection();

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Never resolves while the page is hidden, so a hidden page costs nothing. */
export function nextFrame() {
  return new Promise(requestAnimationFrame);
}

/**
 * Like `explain`, but null for a lost connection, which the banner tells of.
 * @param {unknown} error
 */
export function refusalOf(error) {
  return error instanceof Disconnected ? null : explain(error);
}

/**
 * What to tell the user of a failed request. Anything else is a bug, and is thrown on.
 * @param {unknown} error
 */
export function explain(error) {
  if (error instanceof Refusal || error instanceof Disconnected) return error.message;
  throw error;
}
