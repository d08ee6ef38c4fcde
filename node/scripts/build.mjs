// Builds the library and the command for this machine, and puts them where the package and its platform's package look.
//
// --command FILE   takes a command that is built already
// --glibc VERSION  builds for a Linux as old as that, with cargo-zigbuild

import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, rmSync } from "node:fs";
import { machine } from "node:os";
import { parseArgs } from "node:util";
import { platform } from "../lib/platform.cjs";

const { command, glibc } = parseArgs({ options: { command: { type: "string" }, glibc: { type: "string" } } }).values;

/** @param {string} folder @param {string} kind @returns {string} the file of that kind */
function build(folder, kind) {
  const how = glibc ? ["zigbuild", "--target", `${machine()}-unknown-linux-gnu.${glibc}`] : ["build"];
  const args = [...how, "--release", "--locked", "--message-format=json-render-diagnostics"];
  const said = execFileSync("cargo", args, { cwd: folder, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], maxBuffer: Infinity });
  const messages = said.trim().split("\n").map((line) => JSON.parse(line));
  return messages.findLast((message) => message.target?.kind.includes(kind)).filenames[0];
}

const built = { node: build(".", "cdylib"), command: command ?? build("..", "bin") };
for (const folder of [".", `npm/${platform()}`].filter((path) => existsSync(path))) {
  for (const [ending, file] of Object.entries(built)) {
    const target = `${folder}/gateway-install.${platform()}.${ending}`;
    // A process that has the old file loaded must keep it whole.
    rmSync(target, { force: true });
    copyFileSync(file, target);
  }
}
