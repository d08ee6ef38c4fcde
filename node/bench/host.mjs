// Prints rows of the benchmark's table, for the real SDK in $GATEWAY_STORE. Usage: node host.mjs KEY HOME

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, readdirSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { Registry } from "gateway-install";

const [key, home] = process.argv.slice(2);
const expect = { keys: [key] };
const launch = { args: ["--version"], home };

/** @param {number[]} times */
const median = (times) => times.toSorted((one, other) => one - other)[times.length >> 1];

/** Median milliseconds of each action, which take turns. One that gives a number has timed itself.
 * @param {number} rounds @param {(() => Promise<unknown>)[]} actions */
async function medians(rounds, actions) {
  const times = actions.map(() => /** @type {number[]} */ ([]));
  for (let round = 0; round < rounds; round++) {
    for (const [index, action] of actions.entries()) {
      const began = performance.now();
      const own = await action();
      times[index].push(typeof own === "number" ? own : performance.now() - began);
    }
  }
  return times.map(median);
}

/** @param {string} name @param {number} ours @param {string} [other] @param {number} [theirs] */
function row(name, ours, other, theirs) {
  const compared = theirs === undefined ? " | | " : `${other} | ${theirs.toFixed(2)} ms | ${(theirs / ours).toFixed(2)}`;
  console.log(`| Node: ${name} | ${ours.toFixed(2)} ms | | ${compared} |`);
}

/** @param {number} count */
async function acquireAtOnce(count) {
  const registry = new Registry();
  for (const generation of await Promise.all(Array.from({ length: count }, () => registry.acquire(expect, launch)))) generation?.release();
}

const registry = new Registry();
const generation = await registry.acquire(expect, launch);
if (!generation) throw new Error("nothing is installed");
const paths = readdirSync(generation.path, { recursive: true }).map((name) => `${generation.path}/${name}`);
const files = paths.filter((path) => statSync(path).isFile());
const stream = () => Promise.all(files.map((path) => pipeline(createReadStream(path, { highWaterMark: 1 << 20 }), createHash("sha256"))));

const [one, forty, streamed] = await medians(9, [() => acquireAtOnce(1), () => acquireAtOnce(40), stream]);
row("first `acquire`, the package", one, "`node:crypto`, streaming", streamed);
row("40 `acquire` at once", forty, "one", one);

/** The time until the caller has its child. @param {() => import("node:child_process").ChildProcess | Promise<import("node:child_process").ChildProcess>} start */
async function untilStarted(start) {
  const began = performance.now();
  const child = await start();
  const took = performance.now() - began;
  await once(child, "exit");
  return took;
}
const bare = () => spawn(generation.executable, ["--version"], { stdio: "ignore", env: { ...process.env, CODEX_HOME: home } });
const verified = () => generation.spawn({ stdio: "ignore" });
const [ours, theirs] = await medians(101, [() => untilStarted(verified), () => untilStarted(bare)]);
row("a further `spawn`", ours, "bare spawn", theirs);

/** The longest that the event loop is held during `action`. @param {() => Promise<unknown>} action */
async function longestHold(action) {
  let last = performance.now();
  let longest = 0;
  const timer = setInterval(() => {
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  }, 1);
  await action();
  clearInterval(timer);
  return longest;
}
const acquireAndSpawn = () => acquireAtOnce(40).then(() => untilStarted(verified));
const [held, heldBare] = await medians(9, [() => longestHold(acquireAndSpawn), () => longestHold(() => untilStarted(bare))]);
row("longest hold of the event loop, 40 `acquire` and a `spawn`", held, "bare spawn", heldBare);

const executors = registry.share(expect, { args: ["app-server", "--strict-config"], home });
await executors.lease("first");
let chats = 0;
const [known, fresh] = await medians(301, [async () => (await executors.lease("first"))?.release(), async () => (await executors.lease(`${chats++}`))?.release()]);
row("a lease on a live executor", known);
row("the same for a new chat", fresh);
await executors.close();
