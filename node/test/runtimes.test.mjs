// The package in the places where Node code runs: workers, Jest, bundles, and hosts that end abruptly.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { buildSync } from "esbuild";
import { LISTENS, world } from "./world.mjs";

const PACKAGE = fileURLToPath(new URL("..", import.meta.url));
const onLinux = { skip: process.platform !== "linux" };

/** A world in which build 1 is installed, and the package can be required. @param {import("node:test").TestContext} t */
function application(t) {
  const made = world(t);
  made.adopt("1", LISTENS);
  mkdirSync(join(made.root, "node_modules"));
  symlinkSync(PACKAGE, join(made.root, "node_modules/gateway-install"));
  /** @param {string} name @param {string} source */
  const write = (name, source) => writeFileSync(join(made.root, name), source);
  /** @param {string[]} args */
  const node = (...args) => spawnSync(process.execPath, args, { cwd: made.root, encoding: "utf8" });
  return { ...made, write, node };
}

/** @param {() => boolean} holds */
async function until(holds) {
  for (const deadline = Date.now() + 60_000; !holds(); await sleep(10)) assert.ok(Date.now() < deadline, `${holds}`);
}

/** A zombie has ended too. @param {number} pid */
const isRunning = (pid) => existsSync(`/proc/${pid}/fd/0`);

for (const ending of ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')"]) {
  test(`an executor that ignores SIGTERM ends after ${ending}, and leaves no folder`, onLinux, async (t) => {
    const { node } = application(t);
    const host = `new (require("gateway-install").Registry)({ store: "store" }).share({}, { args: ["{socket}", "stubborn"] }, { stopTimeoutMs: 200 })
      .lease("chat").then((lease) => { require("fs").writeSync(1, JSON.stringify(lease)); ${ending}; })`;
    const { pid, socket } = JSON.parse(node("-e", host).stdout);
    await until(() => !isRunning(pid) && !existsSync(dirname(socket)));
  });
}

test("a worker has variables of its own, and its executors end with it", onLinux, async (t) => {
  const { root, store, write } = application(t);
  write("worker.cjs", `
    const executors = new (require("gateway-install").Registry)().share({}, { args: ["{socket}"] });
    process.env.SET_LATER = "yes";
    executors.lease("chat").then(({ pid }) => require("worker_threads").parentPort.postMessage(pid));
    setInterval(() => {}, 1000);`);
  const worker = new Worker(join(root, "worker.cjs"), { env: { GATEWAY_STORE: store, GATEWAY_TOKEN: "secret" } });
  const [pid] = await once(worker, "message");
  const variables = readFileSync(`/proc/${pid}/environ`, "utf8");
  assert.deepEqual(["SET_LATER=yes", "\0PATH=", "secret"].map((part) => `\0${variables}`.includes(part)), [true, false, false]);
  await worker.terminate();
  await until(() => !isRunning(pid));
});

test("a worker can be terminated while its requests wait", async (t) => {
  const { store, write, node } = application(t);
  write("host.cjs", `
    const { Worker, isMainThread, parentPort } = require("worker_threads");
    if (isMainThread) {
      const worker = new Worker(__filename).on("message", () => worker.terminate().then(() => setTimeout(console.log, 500, "alive")));
    } else {
      const registry = new (require("gateway-install").Registry)({ store: ${JSON.stringify(store)} });
      const executors = registry.share({}, { args: ["{socket}", "hang"] });
      for (let chat = 0; chat < 100; chat++) executors.lease(String(chat)), registry.peek();
      parentPort.postMessage("waiting");
    }`);
  const { stdout, status } = node("host.cjs");
  assert.deepEqual([stdout, status], ["alive\n", 0]);
});

test("calls that wait take no thread each", onLinux, async (t) => {
  const { registry, store, sh } = application(t);
  sh("mkdir -p -m 700 store/home");
  const threads = () => readdirSync("/proc/self/task").length;
  const before = threads();
  const executors = registry.share({}, { args: ["{socket}", "gated"] });
  const leases = Array.from({ length: 2000 }, (_, chat) => executors.lease(`${chat}`));
  const generations = Array.from({ length: 200 }, (_, config) => registry.acquire({}, { config }));
  await sleep(0);
  assert.ok(threads() - before < 20);
  writeFileSync(join(store, "home/go"), "");
  assert.equal(new Set((await Promise.all(leases)).map((lease) => lease?.pid)).size, 1);
  for (const generation of await Promise.all(generations)) generation?.release();
  await executors.close();
});

test("under Jest, refusals have their class and code, and its variables count", (t) => {
  const { write, node, run } = application(t);
  run("keygen release");
  write("package.json", "{}");
  write("host.test.js", `
    const { GatewayError, Registry } = require("gateway-install");
    test("host", async () => {
      process.env.GATEWAY_STORE = "store";
      const refusal = await new Registry().acquire({ keys: [require("fs").readFileSync("release.pub")] }).catch((error) => error);
      expect([refusal instanceof GatewayError, refusal.code]).toEqual([true, "unsigned"]);
      const executors = new Registry().share({}, { args: ["{socket}"] });
      expect((await executors.lease("chat")).generation.sdkRev).toBe("1");
      await executors.close();
    }, 60000);`);
  const { status, stderr } = node(createRequire(import.meta.url).resolve("jest/bin/jest"), "-i", "--no-watchman", "--no-cache", "--transform={}");
  assert.equal(status, 0, stderr);
});

test("a bundle says to keep the package external", (t) => {
  const { root, write, node } = application(t);
  write("host.cjs", 'require("gateway-install");');
  buildSync({ absWorkingDir: root, entryPoints: ["host.cjs"], outfile: "dist/host.cjs", bundle: true, platform: "node", logLevel: "silent" });
  assert.match(node("dist/host.cjs").stderr, /keep gateway-install external/);
});

test("the addon is chosen by the running Node's own loader", onLinux, (t) => {
  const { sh, node } = application(t);
  sh("cc -Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1 -DREVISION='\"1\"' -o musl-node program.c");
  const under = (/** @type {string} */ path) => node("-p", `process.execPath = "${path}"; require("${PACKAGE}/lib/platform.cjs").platform()`).stdout;
  assert.deepEqual([under("musl-node"), under("dist/sdk")], ["musl", "gnu"].map((library) => `linux-${process.arch}-${library}\n`));
});
