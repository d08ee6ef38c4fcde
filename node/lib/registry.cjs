"use strict";

const { Executors } = require("./executors.cjs");
const { Generation } = require("./generation.cjs");
const { checked, expectJson, fieldsOf, launchJson, native, placesJson, rethrow } = require("./native.cjs");

class Registry {
  #native;
  /** Requests of this tick that have not begun, by their text. @type {Map<string, Promise<any>>} */
  #batches = new Map();

  /** @param {{ store?: string }} [options] */
  constructor(options = {}) {
    const optionsJson = JSON.stringify(fieldsOf("the options", options, ["store"]));
    this.#native = checked(() => new native.NativeRegistry(optionsJson, placesJson()));
  }

  /** @param {import("../index.cjs").Expect} [expect] @param {import("../index.cjs").Launch} [launch] */
  async acquire(expect = {}, launch = {}) {
    const request = [expectJson(expect), launchJson(launch), placesJson()];
    const key = request.join("\n");
    const isFirst = !this.#batches.has(key);
    if (isFirst) this.#batches.set(key, this.#acquireAfterThisTick(key, request));
    // Callers resume in the order that they asked, each before any of them can release.
    const generation = await this.#batches.get(key);
    return generation ? new Generation(isFirst ? generation : generation.share()) : null;
  }

  /** Equal requests share one reading. None joins once the store is being read, so no answer is older than its request.
   * @param {string} key @param {string[]} request */
  async #acquireAfterThisTick(key, request) {
    await Promise.resolve();
    this.#batches.delete(key);
    return this.#native.acquire(...request).catch(rethrow);
  }

  /** @param {import("../index.cjs").Expect} [expect] @returns {Promise<string | null>} */
  async peek(expect = {}) {
    return this.#native.peek(expectJson(expect)).catch(rethrow);
  }

  /** @returns {string[]} */
  live() {
    return this.#native.live();
  }

  /**
   * @param {import("../index.cjs").Expect} [expect]
   * @param {import("../index.cjs").Launch} [launch]
   * @param {import("../index.cjs").Timing} [timing]
   */
  share(expect = {}, launch = {}, timing = {}) {
    return new Executors(this.#native, expect, launch, timing);
  }
}

module.exports = { Registry };
