// @ts-check
// The generation identity in Node. Given a file of test vectors, it prints the identity of each.
// A host takes its identity from `exec`'s report; this is for tools that must predict one.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

/**
 * @typedef {{ path: string, sha256: string, role: string, executable: boolean }} File
 * @typedef {{ executable: string, files: File[], args: string[], env: Record<string, string>,
 *             home_variable: string, config: unknown }} Inputs
 */

/** RFC 8785 is JavaScript's own serialisation, with sorted keys. @type {(value: any) => string} */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join(",")}}`;
}

/** @type {(inputs: Inputs) => string} */
export function generation({ executable, files, args, env, home_variable, config }) {
  const hash = createHash("sha256");
  /** @type {(count: number) => void} */
  const count = (count) => void hash.update(Buffer.from(count.toString(16).padStart(16, "0"), "hex"));
  /** @type {(text: string) => void} */
  const field = (text) => (count(Buffer.byteLength(text)), void hash.update(text));
  /** @type {(pairs: [string, string][]) => void} */
  const sortedPairs = (pairs) => {
    count(pairs.length);
    pairs.sort(([one], [other]) => Buffer.compare(Buffer.from(one), Buffer.from(other))).flat().forEach(field);
  };
  const loadable = files.filter((file) => file.executable || !["notice", "patch", "sbom"].includes(file.role));

  field("gateway-install generation 1");
  field(executable);
  sortedPairs(loadable.map((file) => [file.path, file.sha256]));
  count(args.length);
  args.forEach(field);
  sortedPairs(Object.entries(env));
  field(home_variable);
  field(canonical(config));
  return hash.digest("hex");
}

if (process.argv[2]) {
  for (const vector of JSON.parse(readFileSync(process.argv[2], "utf8"))) console.log(generation(vector));
}
