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

/** @param {import("../index.cjs").Expect} expect */
function expectJson({ keys, ...others }) {
  const asText = (/** @type {unknown} */ key) => (key instanceof Uint8Array ? Buffer.from(key).toString() : key);
  return JSON.stringify({ ...others, keys: Array.isArray(keys) ? keys.map(asText) : keys });
}

/** @param {import("../index.cjs").Launch} launch */
function launchJson({ config, ...others }) {
  return JSON.stringify({ ...others, config: JSON.stringify(config) });
}

/** Where Node has no `using`, nothing looks for this method. */
const dispose = /** @type {typeof Symbol.dispose} */ (Symbol.dispose ?? Symbol.for("nodejs.dispose"));
const asyncDispose = /** @type {typeof Symbol.asyncDispose} */ (Symbol.asyncDispose ?? Symbol.for("nodejs.asyncDispose"));

module.exports = { native: load(), GatewayError, rethrow, checked, expectJson, launchJson, dispose, asyncDispose };
