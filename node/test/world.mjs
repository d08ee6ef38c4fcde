// A scratch store for one test. `gateway-install` and `cc` must be on PATH.

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Registry } from "gateway-install";

export const LISTENS = readFileSync(new URL("../../tests/harness/listener.c", import.meta.url), "utf8");

/** @param {import("node:test").TestContext} test */
export function world(test) {
  const root = mkdtempSync(join(tmpdir(), "gateway-node-"));
  const store = join(root, "store");
  /** @param {string} script */
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd: root, encoding: "utf8", env: { ...process.env, GATEWAY_STORE: store } });
  test.after(() => sh('chmod -R u+w .; rm -rf "$PWD"'));
  /** @param {string} args */
  const run = (args) => JSON.parse(sh(`gateway-install -q --json ${args}`));
  /** @param {string} revision @param {string} source */
  function adopt(revision, source) {
    mkdirSync(join(root, "dist"), { recursive: true });
    writeFileSync(join(root, "program.c"), source);
    sh(`cc -DREVISION='"${revision}"' -o dist/sdk program.c`);
    return run(`adopt dist --bin sdk --sdk-rev ${revision}`);
  }
  return { root, store, sh, run, adopt, registry: new Registry({ store }) };
}
