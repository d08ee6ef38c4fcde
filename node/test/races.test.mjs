import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { GatewayError } from "gateway-install";
import { world } from "./world.mjs";

const LAUNCHES = 2000;
const SOURCE = `volatile char mark[] = "MARK-GOOD"; int main(void) { return mark[5] == 'G' ? 0 : 7; }`;

for (const how of ["write", "rename", "symlink"]) {
  test(`no ${how} gets its bytes run`, { skip: process.platform !== "linux" }, async (t) => {
    const { registry, adopt, root, sh } = world(t);
    const { executable } = adopt("1", SOURCE);
    sh("chmod -R u+w store/current/");
    const good = readFileSync(executable);
    const evil = Buffer.from(good);
    evil.write("E", good.indexOf("MARK-GOOD") + 5);
    writeFileSync(`${root}/good`, good, { mode: 0o755 });
    writeFileSync(`${root}/evil`, evil, { mode: 0o755 });
    const script = fileURLToPath(new URL("swapper.mjs", import.meta.url));
    const swapper = spawn(process.execPath, [script, how, executable, `${root}/good`, `${root}/evil`], { stdio: "inherit" });
    try {
      let isCarelessCaught = false;
      for (let attempt = 0; !isCarelessCaught && attempt < 50 * LAUNCHES; attempt++) {
        isCarelessCaught = readFileSync(executable).equals(good) && spawnSync(executable).status === 7;
      }
      assert.ok(isCarelessCaught, "the race never caught plain hash-then-run, so it proves nothing");

      let ran = 0;
      for (let launch = 0; launch < LAUNCHES; launch++) {
        try {
          const generation = await registry.acquire();
          assert.ok(generation);
          const child = await generation.spawn({ stdio: "ignore" }).finally(() => generation.release());
          assert.deepEqual(await once(child, "exit"), [0, null], "wrong bytes ran");
          ran++;
        } catch (error) {
          if (!(error instanceof GatewayError)) throw error;
          await new Promise((resolve) => setTimeout(resolve, 1));
        }
      }
      assert.ok(ran >= 20 && ran < LAUNCHES, `${ran} of ${LAUNCHES} ran`);
      t.diagnostic(`${ran} of ${LAUNCHES} ran, all of them the right bytes`);
    } finally {
      swapper.kill();
      await once(swapper, "exit");
    }
  });
}
