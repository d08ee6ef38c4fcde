"use strict";
// Shared executors, their leases and their events.

const { EventEmitter } = require("node:events");
const { asyncDispose, checked, dispose, expectJson, launchJson, native, rethrow } = require("./native.cjs");

/** An executor must not stop under a chat merely because the host dropped its reference. @type {Set<Lease>} */
const held = new Set();

class Lease {
  #native;

  /** @param {any} lease */
  constructor(lease) {
    this.#native = lease;
    /** @type {Pick<import("../index.cjs").Lease, "socket" | "pid" | "generation">} */
    const info = JSON.parse(lease.describe());
    this.socket = info.socket;
    this.pid = info.pid;
    this.generation = info.generation;
    held.add(this);
  }

  release() {
    this.#native.release();
    held.delete(this);
  }

  [dispose]() {
    this.release();
  }
}

/** @type {Set<Executors>} */
const open = new Set();

class Executors extends EventEmitter {
  #native;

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
      const { sdk_rev: sdkRev, manifest_sha256: manifestSha256, ...others } = JSON.parse(json);
      const event = sdkRev === undefined ? others : { ...others, sdkRev, manifestSha256 };
      this.emit(event.event, event);
      this.emit("event", event);
    };
    this.#native = checked(() => new native.NativeExecutors(registry, expectJson(expect), launchJson(launch), JSON.stringify(timing), tell));
    open.add(this);
  }

  /** @param {string} chat */
  async lease(chat) {
    const lease = await this.#native.lease(chat).catch(rethrow);
    return lease ? new Lease(lease) : null;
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

  [asyncDispose]() {
    return this.close();
  }
}

module.exports = { Executors, Lease };
