"use strict";

const { Executors } = require("./executors.cjs");
const { Generation } = require("./generation.cjs");
const { checked, expectJson, launchJson, native, rethrow } = require("./native.cjs");

class Registry {
  #native;

  /** @param {{ store?: string }} [options] */
  constructor({ store } = {}) {
    this.#native = checked(() => new native.NativeRegistry(store));
  }

  /** @param {import("../index.cjs").Expect} [expect] @param {import("../index.cjs").Launch} [launch] */
  async acquire(expect = {}, launch = {}) {
    const generation = await this.#native.acquire(expectJson(expect), launchJson(launch)).catch(rethrow);
    return generation ? new Generation(generation) : null;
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
