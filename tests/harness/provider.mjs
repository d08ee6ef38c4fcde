// A mock of the Responses API on port 8080. Usage: node provider.mjs FOLDER
//
// It appends each request's model to FOLDER/requests. A model answers 503 while FOLDER/down-MODEL exists,
// and reports the number in FOLDER/usage-MODEL as its tokens. While FOLDER/call exists, it asks to run a command that needs approval.
// A model's answer waits while FOLDER/slow-MODEL exists.

import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { json } from "node:stream/consumers";

const folder = process.argv[2];
const parent = process.ppid;
setInterval(() => process.ppid === parent || process.exit(), 50);

createServer(async (request, response) => {
  const { model, reasoning } = await json(request);
  appendFileSync(`${folder}/requests`, `${model}${reasoning?.effort ? `:${reasoning.effort}` : ""}\n`);
  while (existsSync(`${folder}/slow-${model}`)) await sleep(10);
  if (existsSync(`${folder}/down-${model}`)) return void response.writeHead(503).end();
  const tokens = existsSync(`${folder}/usage-${model}`) ? Number(readFileSync(`${folder}/usage-${model}`)) : 100;
  const reply = { type: "message", role: "assistant", content: [{ type: "output_text", text: "A reply." }] };
  const command = { cmd: "touch approved", login: false, sandbox_permissions: "require_escalated", justification: "A test." };
  const call = { type: "function_call", call_id: `call-${Date.now()}`, name: "exec_command", arguments: JSON.stringify(command) };
  const events = [
    { type: "response.output_item.done", item: existsSync(`${folder}/call`) ? call : reply },
    { type: "response.completed", response: { id: "r1", usage: { input_tokens: tokens, output_tokens: 0, total_tokens: tokens } } },
  ];
  response.writeHead(200, { "content-type": "text/event-stream" }).end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
}).listen(8080, "127.0.0.1", () => writeFileSync(`${folder}/ready`, ""));
