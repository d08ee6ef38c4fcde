"use strict";
// Shared executors, their leases and their events.

const { EventEmitter } = require("node:events");
const { clearInterval, setImmediate, setInterval } = require("node:timers");
const { GatewayError, checked, expectJson, launchJson, native, rethrow } = require("./native.cjs");

/** @typedef {Pick<import("../index.cjs").Lease, "socket" | "pid" | "generation">} Place */

const LONGEST_INTERVAL = 2 ** 31 - 1;

/** It lasts until it is released, also if the host drops its reference. */
class Lease {
  #release;

  /** @param {Place} place @param {() => void} release */
  constructor({ socket, pid, generation }, release) {
    this.socket = socket;
    this.pid = pid;
    this.generation = generation;
    this.#release = release;
  }

  release() {
    this.#release();
  }

  [Symbol.dispose]() {
    this.release();
  }
}

/** Executors must not stop merely because the host dropped its reference. @type {Set<Executors>} */
const open = new Set();

class Executors extends EventEmitter {
  #native;
  #lastNumber = 0;
  /** @type {Map<number, { resolve: (lease: Lease | null) => void, reject: (error: Error) => void }>} */
  #waiting = new Map();
  /** Keeps the process alive while a request waits. @type {NodeJS.Timeout | undefined} */
  #keepAlive;
  /** That of the last lease, which is most often the next one's too. @type {Place | undefined} */
  #place;

  /**
   * @param {any} registry
   * @param {import("../index.cjs").Expect} expect
   * @param {import("../index.cjs").Launch} launch
   * @param {import("../index.cjs").Timing} timing
   */
  constructor(registry, expect, launch, timing) {
    super();
    /** @param {string} json */
    const tell = (json) => {
      const event = Object.fromEntries(Object.entries(JSON.parse(json)).map(([name, value]) => [camelCase(name), value]));
      this.emit(event.event, event);
      this.emit("event", event);
    };
    const request = [expectJson(expect), launchJson(launch), JSON.stringify(timing)];
    const readVariables = () => JSON.stringify(process.env);
    this.#native = checked(() => new native.NativeExecutors(registry, ...request, readVariables, tell, () => this.#takeAnswers()));
    open.add(this);
  }

  /** @param {string} chat @returns {Promise<Lease | null>} */
  lease(chat) {
    return new Promise((resolve, reject) => {
      const number = ++this.#lastNumber;
      const hasAnswers = this.#native.lease(number, chat);
      this.#waiting.set(number, { resolve, reject });
      if (hasAnswers) this.#takeAnswers();
      if (this.#waiting.size > 0) this.#keepAlive ??= setInterval(() => {}, LONGEST_INTERVAL);
    });
  }

  #takeAnswers() {
    /** @type {{ answers: [number, string | import("./native.cjs").Failure | null][], hasMore: boolean }} */
    const { answers, hasMore } = JSON.parse(this.#native.take());
    for (const [number, answer] of answers) {
      const request = this.#waiting.get(number);
      this.#waiting.delete(number);
      if (answer === null) request?.resolve(null);
      else if (typeof answer === "string") request?.resolve(this.#leaseOf(number, answer));
      else request?.reject(new GatewayError(answer));
    }
    if (hasMore) setImmediate(() => this.#takeAnswers());
    if (this.#waiting.size === 0) {
      clearInterval(this.#keepAlive);
      this.#keepAlive = undefined;
    }
  }

  /** @param {number} number @param {string} socket */
  #leaseOf(number, socket) {
    if (this.#place?.socket !== socket) this.#place = JSON.parse(this.#native.describe(number));
    return new Lease(/** @type {Place} */ (this.#place), () => this.#native.release(number));
  }

  /** @param {import("../index.cjs").Expect} expect */
  setExpect(expect) {
    checked(() => this.#native.setExpect(expectJson(expect)));
  }

  /** @param {number} pid @returns {boolean} */
  stop(pid) {
    return this.#native.stop(pid);
  }

  async close() {
    await this.#native.close().catch(rethrow);
    // The last events are on their way through the event loop.
    await new Promise(setImmediate);
    open.delete(this);
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }
}

/** @param {string} name */
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

module.exports = { Executors, Lease };
