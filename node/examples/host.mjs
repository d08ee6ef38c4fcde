// A host whose chats share executors, and that follows upgrades without ending a chat. It needs the `ws` package.
//
// Usage: node host.mjs KEY HOME. It reads `say CHAT`, `leave CHAT` and `exit` from stdin, and answers each with a line of JSON.

import { on, once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { Registry } from "gateway-install";
import { WebSocket } from "ws";

const THREADS = "threads.json";
const [key, home] = process.argv.slice(2);
const executors = new Registry().share({ keys: [key] }, { args: ["app-server", "--strict-config"], home });
executors.on("event", (event) => console.error(JSON.stringify(event)));

/** The SDK's id for each chat. A real host keeps these in its database. @type {Map<string, string>} */
const threads = new Map(existsSync(THREADS) ? JSON.parse(readFileSync(THREADS, "utf8")) : []);
/** @type {Map<string, NonNullable<Awaited<ReturnType<typeof join>>>>} */
const chats = new Map();

/** Connects a chat to its executor. It gives nothing if nothing is installed. @param {string} name */
async function join(name) {
  const lease = await executors.lease(name);
  if (!lease) return undefined;
  const socket = new WebSocket("ws://localhost/", { createConnection: () => createConnection(lease.socket), perMessageDeflate: false });
  const messages = on(socket, "message");
  await once(socket, "open");

  /** @param {(message: any) => boolean} isWanted */
  async function next(isWanted) {
    for (;;) {
      const message = JSON.parse(String((await messages.next()).value?.[0]));
      if (isWanted(message)) return message;
    }
  }
  /** @param {string} method @param {object} params */
  async function call(method, params) {
    socket.send(JSON.stringify({ id: method, method, params }));
    const reply = await next((message) => message.id === method);
    if (reply.error) throw new Error(reply.error.message);
    return reply.result;
  }

  await call("initialize", { clientInfo: { name: "example", version: "0" } });
  const known = threads.get(name);
  const { thread } = await (known ? call("thread/resume", { threadId: known }) : call("thread/start", {}));
  threads.set(name, thread.id);
  writeFileSync(THREADS, JSON.stringify([...threads]));
  return {
    async say() {
      await call("turn/start", { threadId: thread.id, input: [{ type: "text", text: "Hello" }] });
      const isDue = (/** @type {string} */ method = "") => method === "turn/completed" || method.endsWith("/requestApproval");
      const { params } = await next((message) => isDue(message.method) && message.params.threadId === thread.id);
      return { status: params.turn?.status ?? "awaits approval", thread: thread.id, pid: lease.pid, sdk_rev: lease.generation.sdkRev };
    },
    leave() {
      socket.terminate();
      lease.release();
    },
  };
}

/** `readline` would also end a line at U+2028, which text may hold. @param {import("node:stream").Readable} stream */
async function* linesOf(stream) {
  let begun = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = chunk.split("\n");
    lines[0] = begun + lines[0];
    begun = lines.pop();
    yield* lines;
  }
}

for await (const line of linesOf(process.stdin)) {
  const [verb, name] = line.split(" ");
  if (verb === "exit") process.exit(0);
  if (verb === "leave") {
    chats.get(name)?.leave();
    console.log(JSON.stringify({ left: chats.delete(name) }));
    continue;
  }
  const chat = chats.get(name) ?? (await join(name));
  if (chat) chats.set(name, chat);
  console.log(JSON.stringify(chat ? await chat.say() : { absent: true }));
}
for (const chat of chats.values()) chat.leave();
await executors.close();
