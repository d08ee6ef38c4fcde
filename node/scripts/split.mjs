// Makes the package depend on one package for each platform, in place of holding a binary. Run it just before publishing.

import { readFileSync, readdirSync, writeFileSync } from "node:fs";

/** @param {string} path */
const read = (path) => JSON.parse(readFileSync(path, "utf8"));
/** @param {string} path @param {object} value */
const write = (path, value) => writeFileSync(path, `${JSON.stringify(value, null, 2)}\n`);

const main = read("package.json");
main.files = main.files.filter((/** @type {string} */ pattern) => !pattern.startsWith("*."));
main.optionalDependencies = {};
for (const platform of readdirSync("npm")) {
  const path = `npm/${platform}/package.json`;
  const own = { ...read(path), version: main.version };
  write(path, own);
  main.optionalDependencies[own.name] = main.version;
}
write("package.json", main);
