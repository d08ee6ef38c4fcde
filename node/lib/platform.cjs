"use strict";

/** This machine, as the names of prebuilt packages have it. */
function platform() {
  const name = `${process.platform}-${process.arch}`;
  if (process.platform !== "linux") return name;
  return `${name}-${require("node:fs").existsSync("/etc/alpine-release") ? "musl" : "gnu"}`;
}

module.exports = { platform };
