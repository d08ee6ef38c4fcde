import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { GatewayError, Registry } from "gateway-install";
import { LISTENS, world } from "./world.mjs";

const PRINTS = `#include <stdio.h>
#include <stdlib.h>
int main(int n, char **words) { printf("%s %s %s %s %d", REVISION, words[0], words[1], getenv("GATEWAY_GENERATION"), !!getenv("GATEWAY_TOKEN")); }`;

test("both module systems give the same classes", () => {
  assert.equal(createRequire(import.meta.url)("gateway-install").Registry, Registry);
});

test("absent is null, and a refusal has the manual's code", async (t) => {
  const { registry, adopt, run, root } = world(t);
  run("keygen release");
  assert.equal(await registry.acquire({ keys: [`${root}/release.pub`] }), null);
  await assert.rejects(registry.acquire({ sdkRev: "1" }), { code: "not-installed" });
  adopt("1", PRINTS);
  await assert.rejects(registry.acquire({ keys: [readFileSync(`${root}/release.pub`)] }), { code: "unsigned" });
  await assert.rejects(registry.acquire({ require: ["x"] }), (error) => error instanceof GatewayError && error.hint.length > 0);
  // @ts-expect-error A typo must not skip a check.
  await assert.rejects(registry.acquire({ key: "release.pub" }), { code: "usage" });
});

test("a generation spawns what was verified, until it is released", async (t) => {
  const { registry, adopt, run, sh, store } = world(t);
  const adopted = adopt("1", PRINTS);
  const generation = await registry.acquire({ sha256: adopted.sha256 }, { args: ["word"], config: { a: 1 } });
  assert.ok(generation);
  assert.equal(generation.home, `${realpathSync(store)}/home`);
  sh(`echo '{"a": 1.0}' > config.json`);
  assert.equal(generation.id, run("verify --config config.json -- word").generation);
  const newer = adopt("2", PRINTS);
  assert.equal(await registry.peek(), newer.manifest_sha256);

  const child = await generation.spawn({ stdio: "pipe", env: { GATEWAY_TOKEN: "secret", GATEWAY_GENERATION: "forged" } });
  assert.equal(await text(child.stdout ?? assert.fail()), `1 ${adopted.executable} word ${generation.id} 0`);
  await assert.rejects(generation.spawn({ cwd: "/missing" }), { code: "spawn-failed" });
  sh(`chmod -R u+w store; touch '${adopted.path}/planted'`);
  await assert.rejects(generation.spawn(), { code: "file-unlisted" });
  assert.deepEqual(registry.live(), [generation.id]);
  generation[Symbol.dispose]();
  assert.deepEqual(registry.live(), []);
  await assert.rejects(generation.spawn(), { code: "usage" });
});

test("chats share an executor, which drains after an upgrade", async (t) => {
  const { registry, adopt } = world(t);
  const executors = registry.share({}, { args: ["{socket}"] }, { watchIntervalMs: 10, settleTimeMs: 0 });
  /** @type {string[]} */
  const events = [];
  executors.on("event", ({ event }) => event !== "changed" && events.push(event));
  assert.equal(await executors.lease("early"), null);
  adopt("1", LISTENS);
  const leases = await Promise.all(Array.from({ length: 20 }, (_, chat) => executors.lease(`${chat}`)));
  assert.equal(new Set(leases.map((lease) => lease?.pid)).size, 1);

  // Events keep no process alive, so something else must while the test waits for one.
  const alive = setInterval(() => {}, 1000);
  t.after(() => clearInterval(alive));
  const draining = once(executors, "draining");
  adopt("2", LISTENS);
  assert.equal((await draining)[0].leases, 20);
  const newer = await executors.lease("new");
  assert.ok(newer && leases[0]);
  assert.deepEqual([await text(connect(leases[0].socket)), await text(connect(newer.socket))], ["1", "2"]);
  const stopped = once(executors, "stopped");
  for (const lease of leases) lease?.release();
  assert.equal((await stopped)[0].pid, leases[0].pid);
  await executors.close();
  assert.deepEqual(events, ["started", "started", "draining", "stopped", "stopped"]);
});

test("a host can stop one executor, and change what it expects", async (t) => {
  const { registry, adopt } = world(t);
  adopt("1", LISTENS);
  const executors = registry.share({}, { args: ["{socket}"] });
  t.after(() => executors.close());
  const first = await executors.lease("chat");
  assert.ok(first && executors.stop(first.pid));
  assert.notEqual((await executors.lease("chat"))?.pid, first.pid);
  executors.setExpect({ require: ["missing"] });
  await assert.rejects(executors.lease("new"), { code: "capability-missing" });
  assert.throws(() => executors.setExpect(/** @type {any} */ ({ keys: "release.pub" })), { code: "usage", message: /^keys: / });
});

test("a start that fails gives its stderr", async (t) => {
  const { registry, adopt } = world(t);
  adopt("1", LISTENS);
  const executors = registry.share({}, { args: ["{socket}", "fail"] });
  await assert.rejects(executors.lease("chat"), { code: "start-failed", message: /told to fail/ });
  await executors.close();
});

test("a build far below the home's newest runs only if that is allowed", async (t) => {
  const { registry, adopt, sh } = world(t);
  adopt("0.90.0", PRINTS);
  sh("gateway-install exec -- word");
  adopt("0.10.0", PRINTS);
  await assert.rejects(async () => (await registry.acquire())?.spawn(), { code: "home-too-new" });
  assert.ok((await (await registry.acquire({}, { args: ["word"], allowDowngrade: true }))?.spawn())?.pid);
});

test("requests at once each get a lease of their own", async (t) => {
  const { registry, adopt } = world(t);
  adopt("1", "int main(void) { return 0; }");
  const [, kept] = await Promise.all([registry.acquire().then((first) => first?.release()), registry.acquire()]);
  assert.deepEqual(registry.live(), [kept?.id]);
  kept?.release();
  assert.deepEqual(registry.live(), []);
});

test("a slip that would skip a check or change the store is refused", async (t) => {
  const { registry, adopt } = world(t);
  adopt("1", "int main(void) { return 0; }");
  for (const keys of /** @type {any[]} */ ([[], "release.pub"])) await assert.rejects(registry.acquire({ keys }), { code: "usage" });
  for (const options of /** @type {any[]} */ (["host", { stor: "host" }])) assert.throws(() => new Registry(options), { code: "usage" });
});

test("no way of passing an expectation skips it", async (t) => {
  const { registry, adopt } = world(t);
  adopt("1", PRINTS);
  const wrong = { sha256: "0".repeat(64) };
  await assert.rejects(registry.acquire(Object.create(wrong)), { code: "not-installed" });
  /** @type {any[]} */
  const mistakes = [Promise.resolve(wrong), new Map(Object.entries(wrong)), { keys: null }, { keys: undefined }, { sha256: () => wrong.sha256 }];
  for (const mistake of mistakes) await assert.rejects(registry.acquire(mistake), { code: "usage" });
});

test("a child's descriptors never stand in for the executable", { skip: process.platform !== "linux" }, async (t) => {
  const { registry, adopt } = world(t);
  adopt("1", PRINTS);
  const generation = await registry.acquire();
  assert.ok(generation);
  await assert.rejects(generation.spawn({ stdio: Array(200).fill(2) }), { code: "usage" });
});
