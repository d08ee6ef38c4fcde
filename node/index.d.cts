/// <reference lib="esnext.disposable" />
import type { ChildProcess, SpawnOptions as NodeSpawnOptions } from "node:child_process";
import type { EventEmitter } from "node:events";

/** What an artifact must be. Everything given has to hold. A field that is present and `undefined` is refused. */
export interface Expect {
  /** Public keys, each as PEM or as the path of a PEM file. Any one may have signed the manifest. */
  keys?: readonly (string | Uint8Array)[];
  /** The main executable's checksum. It selects among the installed artifacts, as the next two do. */
  sha256?: string;
  manifestSha256?: string;
  sdkRev?: string;
  /** Capabilities that the artifact must have been shown to have. */
  require?: readonly string[];
}

/** How to run an artifact. All but `home` and `allowDowngrade` is part of the generation's identity. */
export interface Launch {
  /** In place of the manifest's. An empty list passes none. */
  args?: readonly string[];
  env?: Readonly<Record<string, string>>;
  /** The host's own configuration, as any JSON value. The executor does not get it. */
  config?: unknown;
  /** The SDK's home, in which it keeps its configuration and chats. It is made with mode 0700 if it is missing. */
  home?: string;
  /** Runs a build even on a home that a much newer one has run on, whose chats it may then spoil. */
  allowDowngrade?: boolean;
}

export interface Timing {
  /** How long an executor may take to listen. The default is 30,000. */
  startTimeoutMs?: number;
  /** How long after SIGTERM it and its descendants get SIGKILL. The default is 10,000. */
  stopTimeoutMs?: number;
  /** How long it must have listened before those that it succeeds are drained. The default is 3,000. */
  settleTimeMs?: number;
  /** How often the store is looked at. The default is 250. */
  watchIntervalMs?: number;
}

/** A failure or a refusal. */
export class GatewayError extends Error {
  private constructor();
  /** One of the manual's codes, such as `key-untrusted` or `revoked`. */
  readonly code: string;
  /** What to do about it. */
  readonly hint: string;
}

/** The live generations of one store. Keep one for the life of the host. */
export class Registry {
  /** Without `store`, it is `process.env.GATEWAY_STORE` or the one in the user's data directory. */
  constructor(options?: { store?: string });
  /** Verifies off the event loop. It gives null if nothing is installed, and rejects with a `GatewayError`. */
  acquire(expect?: Expect, launch?: Launch): Promise<Generation | null>;
  /** The manifest digest that `acquire` would verify now. It hashes nothing. */
  peek(expect?: Expect): Promise<string | null>;
  /** The identities of the generations that are still held. */
  live(): string[];
  /** Shared executors. `{socket}` in the arguments stands for each one's socket; without it, `--listen unix://{socket}` is added. */
  share(expect?: Expect, launch?: Launch, timing?: Timing): Executors;
}

export interface GenerationInfo {
  readonly id: string;
  readonly sha256: string;
  readonly manifestSha256: string;
  readonly sdkRev: string;
  readonly capabilities: readonly string[];
  /** The artifact's directory. */
  readonly path: string;
  /** For display. Run it with `spawn`. */
  readonly executable: string;
  /** Where its executors keep their configuration and chats. It is null if no home can be found, and then `spawn` says why. */
  readonly home: string | null;
}

export type Protection = "lease" | "descriptor" | "path";
export type SpawnOptions = Omit<NodeSpawnOptions, "argv0" | "shell">;

/** A verified artifact with one configuration. */
export interface Generation extends GenerationInfo, Disposable {
  /** Starts an executor from the bytes that were hashed. `env` can't override the generation's own variables. */
  spawn(options?: SpawnOptions): Promise<ChildProcess>;
  /** How firmly a spawn is tied to those bytes. */
  protection(): Promise<Protection>;
  release(): void;
}

/** A chat's claim on a shared executor. It lasts until it is released. */
export interface Lease extends Disposable {
  readonly socket: string;
  readonly pid: number;
  readonly generation: GenerationInfo;
  release(): void;
}

export type ExecutorEvent =
  | { event: "started" | "stopped"; generation: string; pid: number }
  | { event: "draining"; generation: string; pid: number; leases: number }
  | { event: "died"; generation: string; pid: number; status: string; stderr: string }
  | { event: "refused"; code: string; message: string }
  | { event: "postponed"; generation: string; delayMs: number }
  | { event: "changed"; generation: string; sdkRev: string; manifestSha256: string }
  | { event: "revoked"; generation: string; pid: number; message: string };

/** One executor for each generation. Each event is emitted under its own name, and as `event`. */
export interface Executors extends EventEmitter, AsyncDisposable {
  /** `chat` is any name that the host knows the chat by. It gives null if nothing is installed. */
  lease(chat: string): Promise<Lease | null>;
  /** Replaces what new chats expect, for example to trust another key. Key files are read at this call. */
  setExpect(expect: Expect): void;
  /** Tells one executor to stop, even if it has leases. Its chats' next leases are those of new chats. False if there is none with that pid. */
  stop(pid: number): boolean;
  /** Stops every executor, also one that has leases. */
  close(): Promise<void>;
  on(name: "event", listener: (event: ExecutorEvent) => void): this;
  on<Name extends ExecutorEvent["event"]>(name: Name, listener: (event: ExecutorEvent & { event: Name }) => void): this;
}

export type RelayEvent =
  | { event: "recovering"; chat: string; model: string }
  | { event: "recovered"; chat: string }
  | { event: "refused"; chat: string; code: string; message: string }
  | { event: "level-adjusted"; chat: string; model: string; level: string };

export interface RelayOptions {
  /** Those of the generation that the connection leads to. */
  capabilities: readonly string[];
  /** Give false only for an executor that has no other connection. Then the relay may compact by itself. */
  shared?: boolean;
  toExecutor: (message: string) => void;
  toHost: (message: string) => void;
  log?: (event: RelayEvent) => void;
}

/** One connection. Give it every JSON-RPC message of both sides, from `initialize` on. */
export interface Relay {
  hostSent(message: string): void;
  executorSent(message: string): void;
  /** Call this when the executor's output has ended. It answers each request that will get no other reply. */
  executorEnded(): void;
  /** Whether a request is held, or was and has no reply yet. Keep the executor's input open until this is false. */
  readonly holding: boolean;
}

/** The models' windows, hashes, levels and families, from the SDK's `model_catalog_json`. */
export class Catalog {
  constructor(json: string | Uint8Array);
  relay(options: RelayOptions): Relay;
}
