// Builds the native part for this machine, and puts it where the package and its platform's package look.

import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, rmSync } from "node:fs";
import { platform } from "../lib/platform.cjs";

const args = ["build", "--release", "--locked", "--message-format=json-render-diagnostics"];
const said = execFileSync("cargo", args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], maxBuffer: Infinity });
const messages = said.trim().split("\n").map((line) => JSON.parse(line));
const library = messages.findLast((message) => message.target?.kind.includes("cdylib")).filenames[0];

for (const folder of [".", `npm/${platform()}`].filter((path) => existsSync(path))) {
  const target = `${folder}/gateway-install.${platform()}.node`;
  // A process that has the old file loaded must keep it whole.
  rmSync(target, { force: true });
  copyFileSync(library, target);
}
