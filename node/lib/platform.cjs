"use strict";

const { closeSync, openSync, readSync } = require("node:fs");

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

module.exports = { platform };
