// @ts-check
// An executor host in Node that keeps each chat on the build that it began with.
//
// It reads commands from stdin. `open` starts a chat on the current artifact, and `ask N` has chat N
// say which build it runs. `gateway-install` must be on PATH.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

/** @typedef {{ generation: string, pid?: number, call(method: string, params: object): Promise<any>, close(): void }} Chat */

/** @returns {Promise<Chat | undefined>} No chat if nothing is installed. A refusal throws. */
async function open() {
  const args = ["exec", "--report-fd", "3", "--", "app-server"];
  const executor = spawn("gateway-install", args, { stdio: ["pipe", "pipe", "inherit", "pipe"] });
  const [input, output, , channel] = /** @type {import("node:stream").Duplex[]} */ (executor.stdio);
  const report = JSON.parse(await text(channel));
  if (report.error?.code === "absent") return undefined;
  if (report.error) throw new Error(`${report.error.code}: ${report.error.message}`);

  const replies = createInterface({ input: output })[Symbol.asyncIterator]();
  /** @type {Chat["call"]} */
  async function call(method, params) {
    input.write(`${JSON.stringify({ id: method, method, params })}\n`);
    for (let line = await replies.next(); !line.done; line = await replies.next()) {
      const message = JSON.parse(line.value);
      if (message.id === method) return message.result;
    }
    throw new Error("the executor ended");
  }
  await call("initialize", { clientInfo: { name: "example", version: "0" } });
  await call("thread/start", {});
  return { generation: report.generation, pid: executor.pid, call, close: () => void input.end() };
}

/** @type {Chat[]} */
const chats = [];
for await (const line of createInterface({ input: process.stdin })) {
  if (line.startsWith("ask ")) {
    const command = ["sh", "-c", "echo $GATEWAY_SDK_SHA256"];
    console.log(JSON.stringify(await chats[Number(line.slice(4))].call("command/exec", { command })));
    continue;
  }
  const chat = await open();
  console.log(JSON.stringify(chat ? { chat: chats.push(chat) - 1, generation: chat.generation, pid: chat.pid } : { absent: true }));
}
chats.forEach((chat) => chat.close());
