"use strict";
// Loads the Rust library, and turns its failures into errors with the manual's codes.

const { existsSync } = require("node:fs");
const { join } = require("node:path");
const { platform } = require("./platform.cjs");

class GatewayError extends Error {
  /** @param {{ code: string, message: string, hint: string }} failure @param {ErrorOptions} [options] */
  constructor({ code, message, hint }, options) {
    super(message, options);
    this.name = "GatewayError";
    this.code = code;
    this.hint = hint;
  }
}

/** @returns {any} */
function load() {
  const built = join(__dirname, "..", `gateway-install.${platform()}.node`);
  if (existsSync(built)) return require(built);
  try {
    return require(`gateway-install-${platform()}`);
  } catch (cause) {
    const hint = `Install gateway-install-${platform()}, or run \`npm run build\` in the source's node/ folder.`;
    throw new GatewayError({ code: "wrong-platform", message: `gateway-install has no binary for ${platform()}`, hint }, { cause });
  }
}

/** @param {unknown} error @returns {never} */
function rethrow(error) {
  const isOurs = error instanceof Error && error.message.startsWith('{"code"');
  throw isOurs ? new GatewayError(JSON.parse(error.message)) : error;
}

/** @template T @param {() => T} call @returns {T} */
function checked(call) {
  try {
    return call();
  } catch (error) {
    return rethrow(error);
  }
}

/** @param {string} message */
const usage = (message) => new GatewayError({ code: "usage", message, hint: "See the package's types." });

/** A copy of `given` that has each of `names` as its own, also where a class or a prototype holds it.
 * A promise or a map has no such fields, and would pass for "anything will do".
 * @param {string} what @param {any} given @param {string[]} names @returns {Record<string, any>} */
function fieldsOf(what, given, names) {
  const kind = Object.prototype.toString.call(given);
  if (kind !== "[object Object]") throw usage(`${what} must be an object with fields, found ${kind}`);
  return { ...given, ...Object.fromEntries(names.map((name) => [name, given[name]])) };
}

/** @param {import("../index.cjs").Expect} expect */
function expectJson(expect) {
  const fields = fieldsOf("the expectations", expect, ["keys", "sha256", "manifestSha256", "sdkRev", "require"]);
  for (const [name, value] of Object.entries(fields)) {
    // JSON would drop or blank these, and the check with them.
    const isLost = value === null || Number.isNaN(value) || typeof value === "function" || typeof value === "symbol";
    if (isLost) throw usage(`${name} is ${value === null ? "null" : `a ${typeof value}`}; leave it out to skip that check`);
  }
  const asText = (/** @type {unknown} */ key) => (key instanceof Uint8Array ? Buffer.from(key).toString() : key);
  return JSON.stringify({ ...fields, keys: Array.isArray(fields.keys) ? fields.keys.map(asText) : fields.keys });
}

/** @param {import("../index.cjs").Launch} launch */
function launchJson(launch) {
  const fields = fieldsOf("the launch", launch, ["args", "env", "config", "home"]);
  return JSON.stringify({ ...fields, config: JSON.stringify(fields.config) });
}

/** Where Node has no `using`, nothing looks for this method. */
const dispose = /** @type {typeof Symbol.dispose} */ (Symbol.dispose ?? Symbol.for("nodejs.dispose"));
const asyncDispose = /** @type {typeof Symbol.asyncDispose} */ (Symbol.asyncDispose ?? Symbol.for("nodejs.asyncDispose"));

module.exports = { native: load(), GatewayError, rethrow, checked, usage, fieldsOf, expectJson, launchJson, dispose, asyncDispose };
