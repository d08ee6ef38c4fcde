// Keeps swapping an executable for one that exits with 7. Usage: node swapper.mjs HOW TARGET GOOD EVIL

import { closeSync, linkSync, openSync, readFileSync, renameSync, symlinkSync, writeSync } from "node:fs";

const [how, target, good, evil] = process.argv.slice(2);
const pause = new Int32Array(new SharedArrayBuffer(4));
const parent = process.ppid;

for (let step = 0; process.ppid === parent; step++) {
  const version = step % 2 ? good : evil;
  if (how === "write") {
    try {
      const file = openSync(target, "r+");
      writeSync(file, readFileSync(version));
      closeSync(file);
    } catch {
      // The kernel refuses a write to a program that is running.
    }
  } else {
    (how === "symlink" && version === evil ? symlinkSync : linkSync)(version, `${version}.draft`);
    renameSync(`${version}.draft`, target);
  }
  // The good spells are the longer ones, and some outlast a tick of the file system's clock.
  Atomics.wait(pause, 0, 0, version === good ? (step * 97) % 45 : (step * 97) % 3);
}
