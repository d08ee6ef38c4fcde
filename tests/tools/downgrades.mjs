// Measures what real releases do to chats that a later one wrote. It needs a network namespace with only loopback.
//
// Usage: node downgrades.mjs FOLDER WRITER... FOLDER holds each release's package as codex-VERSION.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { json } from "node:stream/consumers";

if (Object.keys(networkInterfaces()).join() !== "lo") throw new Error("a real SDK runs only where there is nothing but loopback");
const [folder, ...writers] = process.argv.slice(2);
const scratch = mkdtempSync("/var/tmp/downgrades-");
const home = `${scratch}/home`;
const PATIENCE_MS = 20_000;

/** The last history that each chat sent to the provider. @type {Map<string, string>} */
const histories = new Map();
const provider = createServer(async (request, response) => {
  const { input, client_metadata: metadata } = await json(request);
  const history = JSON.stringify(input);
  histories.set(JSON.parse(metadata["x-codex-turn-metadata"]).thread_id, history);
  const spawns = JSON.stringify(input.at(-1)).includes("SPAWN") && !request.headers["x-openai-subagent"];
  const task = JSON.stringify({ message: "task", task_name: "child", fork_turns: "none" });
  const item = spawns
    ? { type: "function_call", namespace: "collaboration", name: "spawn_agent", call_id: "c1", arguments: task }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: "A reply." }] };
  const usage = { input_tokens: 100, output_tokens: 0, total_tokens: 100 };
  const events = [{ type: "response.output_item.done", item }, { type: "response.completed", response: { id: "r", usage } }];
  response.writeHead(200, { "content-type": "text/event-stream" }).end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
}).listen(8080, "127.0.0.1");

function makeHome() {
  rmSync(home, { recursive: true, force: true });
  mkdirSync(home);
  writeFileSync(`${home}/config.toml`, `model = "probe"
    model_provider = "probe"
    model_catalog_json = "models.json"
    approval_policy = "never"
    sandbox_mode = "read-only"
    check_for_update_on_startup = false
    web_search = "disabled"
    analytics.enabled = false
    features = { plugins = false, apps = false, shell_snapshot = false }
    model_providers.probe = { name = "probe", base_url = "http://127.0.0.1:8080/v1", wire_api = "responses", request_max_retries = 0, stream_max_retries = 0 }`);
  const row = {
    slug: "probe", display_name: "probe", supported_reasoning_levels: [], shell_type: "unified_exec", visibility: "list",
    supported_in_api: true, priority: 1, support_verbosity: false, supports_parallel_tool_calls: false, supports_reasoning_summaries: false,
    truncation_policy: { mode: "tokens", limit: 10000 }, experimental_supported_tools: [], base_instructions: "probe",
    context_window: 200000, multi_agent_version: "v2",
  };
  writeFileSync(`${home}/models.json`, JSON.stringify({ models: [row] }));
}

/** @param {string} version */
async function connect(version) {
  const env = { HOME: scratch, CODEX_HOME: home, PATH: "/usr/bin:/bin" };
  const child = spawn(`${folder}/codex-${version}/bin/codex`, ["app-server", "--strict-config"], { env, cwd: scratch, stdio: ["pipe", "pipe", "ignore"] });
  const closed = once(child, "close");
  /** @type {any[]} */
  const heard = [];
  let rest = "";
  child.stdin.on("error", () => {});
  child.stdout.setEncoding("utf8").on("data", (text) => {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    heard.push(...lines.map((line) => JSON.parse(line)));
  });
  /** @param {(message: any) => boolean} isWanted */
  async function next(isWanted) {
    for (const began = Date.now(); Date.now() - began < PATIENCE_MS && child.exitCode === null; ) {
      const place = heard.findIndex(isWanted);
      if (place >= 0) return heard.splice(place, 1)[0];
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  }
  /** @param {string} method @param {object} params */
  async function call(method, params) {
    child.stdin.write(`${JSON.stringify({ id: method, method, params })}\n`);
    return (await next((message) => message.id === method))?.result;
  }
  /** @param {string} threadId */
  const turnEnds = async (threadId) =>
    (await next(({ method, params }) => method === "turn/completed" && params.threadId === threadId))?.params.turn.status === "completed";
  /** @param {string} threadId @param {string} text */
  const say = async (threadId, text) => (await call("turn/start", { threadId, input: [{ type: "text", text }] })) && turnEnds(threadId);
  const hasStarted = await call("initialize", { clientInfo: { name: "measure", version: "0" }, capabilities: { experimentalApi: true } });
  return { hasStarted, call, say, turnEnds, end: () => (child.stdin.end(), closed) };
}

/** Gives a chat of each kind that the release can make. Each has said KEPT, and none GONE. @param {string} version */
async function write(version) {
  const sdk = await connect(version);
  /** @type {Record<string, string>} */
  const chats = {};
  for (const kind of ["plain", "compacted", "forked", "reverted", "sub-agent"]) {
    let threadId = (await sdk.call("thread/start", {})).thread.id;
    await sdk.say(threadId, kind === "sub-agent" ? "SPAWN" : "first");
    if (kind === "compacted") await sdk.call("thread/compact/start", { threadId }).then(() => sdk.turnEnds(threadId));
    if (kind === "forked") threadId = (await sdk.call("thread/fork", { threadId })).thread.id;
    if (kind === "reverted") {
      await sdk.say(threadId, "GONE");
      const { turns } = (await sdk.call("thread/read", { threadId, includeTurns: true })).thread;
      if (!(await sdk.call("thread/revert", { threadId, beforeTurnId: turns.at(-1).id }))) continue;
    }
    await sdk.say(threadId, "KEPT");
    chats[kind] = threadId;
  }
  await sdk.end();
  return chats;
}

/** What goes wrong as a release lists and resumes the chats. @param {string} version @param {Record<string, string>} chats */
async function faultsOf(version, chats) {
  const sdk = await connect(version);
  const faults = [];
  if (!sdk.hasStarted) return ["it does not start"];
  await sdk.call("thread/list", {});
  for (const [kind, threadId] of Object.entries(chats)) {
    const goesOn = (await sdk.call("thread/resume", { threadId })) && (await sdk.say(threadId, "again"));
    const history = histories.get(threadId) ?? "";
    if (!goesOn) faults.push(`${kind} is refused`);
    else if (!history.includes("KEPT") || history.includes("GONE")) faults.push(`${kind} is misread`);
  }
  await sdk.end();
  return faults;
}

const order = new Intl.Collator("en", { numeric: true }).compare;
const versions = readdirSync(folder).flatMap((name) => /^codex-([\d.]+)$/.exec(name)?.[1] ?? []).sort(order);
console.log("| Wrote | Then ran | There | Back on the first |\n|---|---|---|---|");
for (const writer of writers) {
  makeHome();
  const chats = await write(writer);
  console.error(`${writer} wrote: ${Object.keys(chats).join(", ")}`);
  execFileSync("sh", ["-c", "rm -rf written; cp -a home written"], { cwd: scratch });
  for (const reader of versions.filter((version) => order(version, writer) < 0).reverse()) {
    execFileSync("sh", ["-c", "rm -rf home; cp -a written home"], { cwd: scratch });
    const [there, back] = [await faultsOf(reader, chats), await faultsOf(writer, chats)].map((faults) => faults.join(", ") || "right");
    console.log(`| ${writer} | ${reader} | ${there} | ${back} |`);
  }
}
provider.close();
rmSync(scratch, { recursive: true });
