"use strict";
// Loads the Rust library, and turns its failures into errors with the manual's codes.

const { isUint8Array } = require("node:util").types;
const { locate, platform } = require("./platform.cjs");

/** @typedef {{ code: string, message: string, hint: string }} Failure */

class GatewayError extends Error {
  /** @param {Failure} failure @param {ErrorOptions} [options] */
  constructor({ code, message, hint }, options) {
    super(message, options);
    this.name = "GatewayError";
    this.code = code;
    this.hint = hint;
  }
}

/** @returns {any} */
function load() {
  const own = platform();
  try {
    return require(locate("node"));
  } catch (cause) {
    const hint =
      `Under a bundler, keep gateway-install external, so that it is loaded from node_modules. ` +
      `Otherwise install gateway-install-${own}, or run \`npm run build\` in the source's node/ folder.`;
    throw new GatewayError({ code: "wrong-platform", message: `gateway-install could not load its binary for ${own}`, hint }, { cause });
  }
}

/** Under Jest, errors from native code are of another realm, so `instanceof` would miss them.
 * @param {any} error @returns {never} */
function rethrow(error) {
  const isOurs = String(error?.message).startsWith('{"code"');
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

/** A copy of `given` that has as its own those of `names` that a class or a prototype holds.
 * A promise or a map has no such fields, and would pass for "anything will do".
 * @param {string} what @param {any} given @param {string[]} names @returns {Record<string, any>} */
function fieldsOf(what, given, names) {
  const kind = Object.prototype.toString.call(given);
  if (kind !== "[object Object]") throw usage(`${what} must be an object with fields, found ${kind}`);
  return { ...given, ...Object.fromEntries(names.filter((name) => name in given).map((name) => [name, given[name]])) };
}

/** @param {import("../index.cjs").Expect} expect */
function expectJson(expect) {
  const fields = fieldsOf("the expectations", expect, ["keys", "sha256", "manifestSha256", "sdkRev", "require"]);
  for (const [name, value] of Object.entries(fields)) {
    // JSON would drop or blank these, and the check with them.
    const isBlank = value === undefined || value === null || Number.isNaN(value);
    if (isBlank || typeof value === "function" || typeof value === "symbol") {
      throw usage(`${name} is ${isBlank ? value : `a ${typeof value}`}; leave it out to skip that check`);
    }
  }
  const asText = (/** @type {unknown} */ key) => (isUint8Array(key) ? Buffer.from(key).toString() : key);
  return JSON.stringify({ ...fields, keys: Array.isArray(fields.keys) ? fields.keys.map(asText) : fields.keys });
}

/** Those by which the default store and home are found. Reading all of `process.env` would slow every call. */
function placesJson() {
  const { GATEWAY_STORE, HOME, STATE_DIRECTORY, XDG_DATA_HOME } = process.env;
  return JSON.stringify({ GATEWAY_STORE, HOME, STATE_DIRECTORY, XDG_DATA_HOME });
}

/** @param {import("../index.cjs").Launch} launch */
function launchJson(launch) {
  const fields = fieldsOf("the launch", launch, ["args", "env", "config", "home", "allowDowngrade"]);
  return JSON.stringify({ ...fields, config: JSON.stringify(fields.config) });
}

/** Where Node has no `using`, nothing looks for this method. */
module.exports = { native: load(), GatewayError, rethrow, checked, usage, fieldsOf, expectJson, launchJson, placesJson };
