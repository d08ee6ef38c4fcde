#!/usr/bin/env node
"use strict";
// Becomes the gateway-install command, so that the pid, signals and exit status are its own.

const { locate, platform } = require("./platform.cjs");

try {
  process.execve?.(locate("command"), ["gateway-install", ...process.argv.slice(2)], process.env);
} catch (error) {
  console.error(`error: ${String(error).split("\n")[0]}`);
}
console.error(`gateway-install could not start its command for ${platform()}. Install gateway-install-${platform()}.`);
process.exitCode = 125;
