// Prints rows of the benchmark's table, for the real SDK in $GATEWAY_STORE. Usage: node host.mjs KEY HOME

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createReadStream, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { Catalog, Registry } from "gateway-install";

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

/** @param {number} milliseconds */
const duration = (milliseconds) => (milliseconds < 0.1 ? `${(milliseconds * 1000).toFixed(1)} µs` : `${milliseconds.toPrecision(3)} ms`);

/** The peak memory of this whole process during one run of `action`. @param {() => Promise<unknown>} action */
async function peakDuring(action) {
  const RESET_PEAK = "5";
  writeFileSync("/proc/self/clear_refs", RESET_PEAK);
  await action();
  const kibibytes = Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]);
  return `${((kibibytes * 1024) / 1e6).toFixed(0)} MB`;
}

/** Prints one row. @param {string} name @param {number} rounds @param {() => Promise<unknown>} action
 * @param {string} [other] @param {() => Promise<unknown>} [otherAction] */
async function compare(name, rounds, action, other, otherAction) {
  const memory = await peakDuring(action);
  const [ours, theirs] = await medians(rounds, otherAction ? [action, otherAction] : [action]);
  const compared = theirs === undefined ? " | | " : `${other} | ${duration(theirs)} | ${(theirs / ours).toFixed(2)}`;
  console.log(`| Node: ${name} | ${duration(ours)} | ${memory} | ${compared} |`);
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

await compare("40 `acquire` at once", 15, () => acquireAtOnce(40), "one", () => acquireAtOnce(1));
await compare("`peek`", 301, () => registry.peek(expect));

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
await compare("a further `spawn`", 101, () => untilStarted(verified), "bare spawn", () => untilStarted(bare));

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
const bareHold = () => longestHold(() => untilStarted(bare));
await compare("longest hold of the event loop, 40 `acquire` and a `spawn`", 15, () => longestHold(acquireAndSpawn), "bare spawn", bareHold);

const executors = registry.share(expect, { args: ["app-server", "--strict-config"], home });
await executors.lease("first");
let chats = 0;
await compare("`lease`, a known chat", 301, async () => (await executors.lease("first"))?.release());
await compare("`lease`, a new chat", 301, async () => (await executors.lease(`${chats++}`))?.release());
await compare("`setExpect`", 301, async () => executors.setExpect(expect));
await compare("`stop`, until the chat has another executor", 15, async () => {
  executors.stop((await executors.lease("first"))?.pid ?? 0);
  await executors.lease("first");
});
await executors.close();

const relay = new Catalog('{"models": []}').relay({ capabilities: [], toExecutor() {}, toHost() {} });
for (const size of [200, 2_000_000]) {
  const line = Buffer.from(JSON.stringify({ method: "item/agentMessage/delta", params: { delta: "x".repeat(size) } })).toString();
  await compare(`\`executorSent\`, ${size} bytes`, 301, async () => relay.executorSent(line), "`JSON.parse`", async () => JSON.parse(line));
}

/** The most threads that this process had while 5,000 leases waited for an executor to start. */
let mostThreads = 0;
async function leaseWhileStarting() {
  const starting = new Registry().share(expect, { args: ["app-server", "--strict-config"], home });
  const counting = setInterval(() => (mostThreads = Math.max(mostThreads, readdirSync("/proc/self/task").length)), 5);
  const hold = await longestHold(() => Promise.all(Array.from({ length: 5000 }, (_, chat) => starting.lease(`${chat}`))));
  clearInterval(counting);
  await starting.close();
  return hold;
}
await compare("longest hold of the event loop, 5,000 waiting `lease`", 9, leaseWhileStarting);
console.log(`| Node: most threads meanwhile, Node's own included | ${mostThreads} | | | | |`);

// This comes last, because streaming leaves a large heap, which every later row would show as its own.
await compare("first `acquire`", 15, () => acquireAtOnce(1), "`node:crypto`, streaming", stream);
