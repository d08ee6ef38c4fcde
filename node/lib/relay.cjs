"use strict";
// Brings chats through a change of model. The caller moves the messages.

const { checked, native } = require("./native.cjs");

/** @typedef {import("../index.cjs").RelayOptions} RelayOptions */

class Catalog {
  #native;

  /** @param {string | Uint8Array} json */
  constructor(json) {
    this.#native = checked(() => new native.NativeCatalog(Buffer.from(json).toString()));
  }

  /** @param {RelayOptions} options @returns {import("../index.cjs").Relay} */
  relay({ capabilities, shared = true, toExecutor, toHost, log }) {
    const relay = this.#native.relay(capabilities, shared);
    // A callback may answer at once. That message waits until the steps before it are done.
    /** @type {(() => void)[]} */
    const waiting = [];
    /** The first error of a callback is thrown at the end, so that it costs no other message. @type {unknown[]} */
    const errors = [];
    /** @param {() => void} step */
    const attempt = (step) => {
      try {
        step();
      } catch (error) {
        errors.push(error);
      }
    };
    /** @param {string} actions @param {() => void} passOn */
    const perform = (actions, passOn) => {
      for (const action of JSON.parse(actions)) {
        if (action === "pass-on") attempt(passOn);
        else if ("to-executor" in action) attempt(() => toExecutor(action["to-executor"]));
        else if ("to-host" in action) attempt(() => toHost(action["to-host"]));
        else attempt(() => log?.(action.log));
      }
    };
    /** @param {() => void} step */
    const inOrder = (step) => {
      if (waiting.push(step) > 1) return;
      for (const next of waiting) attempt(next);
      waiting.length = 0;
      if (errors.length > 0) throw errors.splice(0)[0];
    };
    return {
      hostSent: (message) => inOrder(() => perform(relay.hostSent(message), () => toExecutor(message))),
      executorSent: (message) => inOrder(() => perform(relay.executorSent(message), () => toHost(message))),
      executorEnded: () => inOrder(() => perform(relay.executorEnded(), () => {})),
      get holding() {
        return relay.isHolding();
      },
    };
  }
}

module.exports = { Catalog };
