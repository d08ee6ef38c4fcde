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
    /** @param {string} actions @param {() => void} passOn */
    const perform = (actions, passOn) => {
      for (const action of JSON.parse(actions)) {
        if (action === "pass-on") passOn();
        else if ("to-executor" in action) toExecutor(action["to-executor"]);
        else if ("to-host" in action) toHost(action["to-host"]);
        else log?.(action.log);
      }
    };
    // A callback may answer at once. That message waits until the actions before it are done.
    /** @type {(() => void)[]} */
    const waiting = [];
    /** @param {() => void} step */
    const inOrder = (step) => {
      if (waiting.push(step) > 1) return;
      try {
        for (const next of waiting) next();
      } finally {
        waiting.length = 0;
      }
    };
    return {
      hostSent: (message) => inOrder(() => perform(relay.hostSent(message), () => toExecutor(message))),
      executorSent: (message) => inOrder(() => perform(relay.executorSent(message), () => toHost(message))),
    };
  }
}

module.exports = { Catalog };
