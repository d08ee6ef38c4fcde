"use strict";

const { closeSync, existsSync, openSync, readSync } = require("node:fs");
const { join } = require("node:path");

/** The running Node decides, since a glibc one can run on a musl system. It names its loader in its first page. */
function usesMusl() {
  const page = Buffer.alloc(4096);
  try {
    const node = openSync(process.execPath, "r");
    readSync(node, page);
    closeSync(node);
  } catch {
    // Node's permission model may forbid the read.
  }
  return page.includes("/ld-musl-");
}

/** This Node's platform, as the names of prebuilt packages have it. */
function platform() {
  const name = `${process.platform}-${process.arch}`;
  return process.platform === "linux" ? `${name}-${usesMusl() ? "musl" : "gnu"}` : name;
}

/** The path of the library or the command: in this package, or else in its platform's.
 * @param {"node" | "command"} ending */
function locate(ending) {
  const name = `gateway-install.${platform()}.${ending}`;
  const own = join(__dirname, "..", name);
  return existsSync(own) ? own : require.resolve(`gateway-install-${platform()}/${name}`);
}

module.exports = { locate, platform };
