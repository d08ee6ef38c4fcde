import assert from "node:assert/strict";
import { test } from "node:test";
import { Catalog } from "gateway-install";

const catalog = new Catalog(JSON.stringify({ models: [{ slug: "gpt-small", context_window: 10000 }] }));

/** @param {{ shared?: boolean }} options */
function switchFullChat(options) {
  /** @type {Record<"sent" | "answers" | "events", any[]>} */
  const seen = { sent: [], answers: [], events: [] };
  const relay = catalog.relay({
    ...options,
    capabilities: [],
    toExecutor: (message) => seen.sent.push(JSON.parse(message).method),
    toHost: (message) => seen.answers.push(JSON.parse(message)),
    log: ({ event }) => seen.events.push(event),
  });
  relay.hostSent('{"id":1,"method":"thread/start","params":{}}');
  relay.executorSent('{"id":1,"result":{"thread":{"id":"a"},"model":"gpt-large"}}');
  relay.executorSent('{"method":"thread/tokenUsage/updated","params":{"threadId":"a","tokenUsage":{"last":{"totalTokens":9500}}}}');
  relay.hostSent('{"id":2,"method":"turn/start","params":{"threadId":"a","model":"gpt-small","input":["hello"]}}');
  return { ...seen, relay };
}

test("a full chat on a shared executor is asked to compact", () => {
  const { sent, answers, events } = switchFullChat({});
  assert.deepEqual([sent, answers.at(-1).error.data.code, events], [["thread/start"], "compaction-needed", ["refused"]]);
});

test("a full chat on its own executor is recovered", () => {
  const { sent, events } = switchFullChat({ shared: false });
  assert.deepEqual([sent, events], [["thread/start", "thread/settings/update"], ["recovering"]]);
});

test("a bad catalog has the manual's code", () => {
  assert.throws(() => new Catalog("[]"), { code: "catalog-invalid" });
});

test("a callback that throws costs no other message", () => {
  /** @type {string[]} */
  const sent = [];
  const relay = catalog.relay({
    capabilities: [],
    toExecutor(message) {
      if (sent.push(message) > 1) return;
      relay.executorSent("reply");
      relay.hostSent("second");
    },
    toHost() {
      throw new Error("the client has gone");
    },
  });
  assert.throws(() => relay.hostSent("first"), /has gone/);
  assert.deepEqual(sent, ["first", "second"]);
});

test("a held message is answered when the executor ends", () => {
  const { relay, answers } = switchFullChat({ shared: false });
  assert.equal(relay.holding, true);
  relay.executorEnded();
  assert.deepEqual([relay.holding, answers.at(-1).id, answers.at(-1).error.data.code], [false, 2, "message-stopped"]);
});
