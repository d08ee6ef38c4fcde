"use strict";
// A verified generation, and starting its executable with Node's own `spawn`.

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { GatewayError, checked, rethrow, usage } = require("./native.cjs");

/** File times tick coarsely, so a file that was just written is hashed again until they have. */
const ATTEMPTS = 12;

class Generation {
  #native;

  /** @param {any} native */
  constructor(native) {
    this.#native = native;
    /** @type {import("../index.cjs").GenerationInfo} */
    const info = JSON.parse(native.describe());
    this.id = info.id;
    this.sha256 = info.sha256;
    this.manifestSha256 = info.manifestSha256;
    this.sdkRev = info.sdkRev;
    this.capabilities = info.capabilities;
    this.path = info.path;
    this.executable = info.executable;
    this.home = info.home;
  }

  /** @returns {Promise<import("../index.cjs").Protection>} */
  async protection() {
    return checked(() => this.#native.protection()).catch(rethrow);
  }

  /** @param {import("../index.cjs").SpawnOptions} [options] */
  async spawn(options = {}) {
    // This spawn keeps the generation, even if the caller releases it meanwhile.
    const own = checked(() => this.#native.share());
    try {
      let child = this.#startIfUnchanged(own, options);
      for (let attempt = 0; !child && attempt < ATTEMPTS; attempt++) {
        if (attempt > 0) await sleep(2 ** attempt);
        await own.protection().catch(rethrow);
        child = this.#startIfUnchanged(own, options);
      }
      if (!child) {
        const message = `${this.path}: its files keep changing while they are verified`;
        throw new GatewayError({ code: "file-changed", message, hint: "Find what writes to the store." });
      }
      if (child.pid === undefined) await once(child, "spawn").catch((error) => notStarted(this.executable, error));
      return child;
    } finally {
      own.release();
    }
  }

  /** @param {any} own @param {import("../index.cjs").SpawnOptions} options */
  #startIfUnchanged(own, options) {
    /** @type {import("node:child_process").ChildProcess | undefined} */
    let child;
    /** @param {string} json */
    const start = (json) => {
      /** @type {{ program: string, args: string[], env: Record<string, string> }} */
      const { program, args, env: variables } = JSON.parse(json);
      // The child's own descriptors are put in place before the exec, so one of them would be run instead.
      const descriptor = Number(/^\/proc\/self\/fd\/(\d+)$/.exec(program)?.[1]);
      if (Array.isArray(options.stdio) && options.stdio.length > descriptor) throw usage(`stdio may have at most ${descriptor} entries`);
      // The token is for downloads, and no child needs it.
      const env = { ...(options.env ?? process.env), GATEWAY_TOKEN: undefined, ...variables };
      // `spawn` returns only after the exec, so the executable is guarded until it runs.
      child = spawn(program, args, { ...options, env, argv0: this.executable, shell: false });
    };
    try {
      own.guard(start);
    } catch (error) {
      const failure = /** @type {NodeJS.ErrnoException} */ (error);
      if (failure.syscall) notStarted(this.executable, failure);
      rethrow(error);
    }
    return child;
  }

  release() {
    this.#native.release();
  }

  [Symbol.dispose]() {
    this.release();
  }
}

/** @param {string} executable @param {Error & { code?: unknown }} cause @returns {never} */
function notStarted(executable, cause) {
  const code = cause.code === "ETXTBSY" ? "file-busy" : "spawn-failed";
  throw new GatewayError({ code, message: `${executable} was not started: ${cause.message}`, hint: "See the error's cause." }, { cause });
}

module.exports = { Generation };
