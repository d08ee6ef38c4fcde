//! The guides that need Node, a cross compiler or other outside tools.

use crate::harness::{manual::*, outside::*, server::*, *};

const ARM: &str = "aarch64-unknown-linux-gnu";
const TARGETS: [&str; 3] = ["x86_64-unknown-linux-gnu", ARM, "aarch64-apple-darwin"];

fn world_with_node_package() -> World {
    let world = World::new();
    world.sh(&format!("mkdir node_modules; ln -s '{CHECKOUT}/node' node_modules/gateway-install"));
    world
}

#[test]
fn write_a_host() {
    let world = world_with_node_package();
    Page::read("docs/guides/host.md").run(&mut shell(&world));

    // The examples that share an executor must also work with the real SDK.
    succeeds(world.json("--store builder adopt --bin bin/codex --sdk-rev real").arg(input("codex-0.177.4")));
    world.ok("--store builder export --sign release.key --out sdk.tar.zst --fast");
    world.ok("--sdk-rev real --from sdk.tar.zst --key release.pub");
    offline_home(&world);
    world.sh("mv home store/home; mkdir work; cp release.pub work");
    for host in ["node ../share.mjs".to_owned(), format!("'{}'", example("lease").display())] {
        assert_has(&stdout(&mut beside_provider(&world, &host)), "chat-42 is connected to pid");
    }
}

#[test]
fn a_host_begins_with_serve() {
    let world = World::new();
    fleet::init_repository(&world);
    succeeds(world.json("--store ci adopt --bin bin/codex --sdk-rev real").arg(input("codex-0.177.4")));
    world.ok("--store ci export --sign release.key --out sdk.tar.zst --fast");
    world.ok("repo publish www sdk.tar.zst --sign release.key");
    world.ok(&format!("{} --no-trial", fleet::FOLLOW));
    offline_home(&world);
    world.sh(&format!("mv home store/home; mkdir work; cp root.pub work; ln -s '{CHECKOUT}/node/node_modules' work"));
    let page = Page::read("docs/guides/host.md");
    let [command, client] = ["bash", "js"].map(|language| page.blocks_in(language).next().unwrap().text);
    assert!(command.lines().count() + client.lines().count() < 20);
    world.write("work/chat.mjs", client);
    let wait = "for _ in $(seq 600); do [ -S sdk.sock ] || sleep 0.1; done";
    world.write("work/run", format!("{} & trap \"kill $!\" EXIT; {wait}; node chat.mjs", command.trim()));
    assert_eq!(stdout(&mut beside_provider(&world, "sh -e run")), "A reply.\n");
}

#[test]
fn let_chats_switch_models() {
    let world = world_with_node_package();
    Page::read("docs/guides/switch-models.md").run(&mut shell(&world));
}

#[test]
fn release_for_two_platforms() {
    let world = World::new();
    use_cross_toolchain(&world);
    world.sh(&format!("ln -s '{}' tools", input("conda/bin/cosign").display()));
    // cosign would otherwise look for its trust roots on the internet.
    let mut shell = loopback_only(&world, "exec sh -ec \"$0\"");
    Page::read("docs/guides/release.md").run(&mut shell);
    assert_eq!(world.ok("repo list releases")["releases"][0]["bundles"].as_array().unwrap().len(), 2);
}

#[test]
fn pin_a_large_sdk() {
    let world = World::new();
    use_cross_toolchain(&world);
    let members = ["sdk", "sdk-jail", "sdk-linux-sandbox", "sdk-tool-host"];
    world.write("upstream/sdk-rs/Cargo.toml", format!("[workspace]\nresolver = \"2\"\nmembers = {members:?}\n"));
    for member in members {
        world.write(format!("upstream/sdk-rs/{member}/Cargo.toml"), package(member, "1.2.0"));
        world.write(format!("upstream/sdk-rs/{member}/src/main.rs"), MAIN);
    }
    let needs_engine = r#"fn main() {
        for variable in ["ENGINE_ARCHIVE", "ENGINE_BINDINGS"] { std::fs::read(std::env::var(variable).unwrap()).unwrap(); } }"#;
    world.write("upstream/sdk-rs/sdk/build.rs", needs_engine);
    let knows_its_jail = MAIN.replace("hello\"", "hello {}\", env!(\"SDK_JAIL_SHA256\")");
    world.write("upstream/sdk-rs/sdk/src/main.rs", knows_its_jail);
    let jail =
        r#"#[link(name = "caps")] extern "C" { fn caps() -> i32; } fn main() { println!("{}", unsafe { caps() }); }"#;
    world.write("upstream/sdk-rs/sdk-jail/src/main.rs", jail);
    world.write("caps.c", "int caps(void) { return 7; }");
    world.sh("cd upstream/sdk-rs; cargo generate-lockfile --offline");
    world.release("rust-v1.2.0", &[]);
    world.patch_edit("fix.patch", "sdk-rs/sdk/src/main.rs", "hello", "fixed");
    world.script("search", "echo found");
    world.sh("mkdir -p www/rust-v1.2.0 www/engine-v140.0.0; python3 -m zipfile -c www/search-14.1.0-arm64.zip search");
    world.sh("mkdir -p caps/lib voices; for number in $(seq 38); do echo $number > voices/$number; done");
    for target in TARGETS {
        let compiler = if target == ARM { "aarch64-linux-gnu-gcc" } else { "cc" };
        world.sh(&format!(
            "{compiler} -c caps.c; ar rc caps/lib/libcaps.a caps.o; tar -czf www/libcaps-2.0-{target}.tar.gz caps
             tar -czf www/rust-v1.2.0/voices-{target}.tar.gz voices; touch www/engine-v140.0.0/bindings_{target}.rs
             tar -czf www/search-14.1.0-{target}.tar.gz search
             zstd -q search -o www/rust-v1.2.0/shell-{target}.zst
             gzip < search > www/engine-v140.0.0/libengine_{target}.a.gz"
        ));
    }
    let server = Server::files(&world);

    let mut page = Page::read("docs/guides/large-sdk.md");
    page.text = page.text.replace("https://example.invalid", &server.url);
    page.run(&mut shell(&world));
    for (target, runner) in [(TARGETS[0], ""), (ARM, "qemu-aarch64-static -L /usr/aarch64-linux-gnu")] {
        let package = path_of(&world.ok(&format!("verify --target {target}")), "path");
        let jail = sha256(std::fs::read(package.join("sdk-resources/jail")).unwrap());
        let tour = format!(
            "{runner} bin/sdk; {runner} sdk-resources/jail; sdk-path/search; cat sdk-resources/voices/38 *e.json"
        );
        let about = format!(r#"{{"version": "1.2.0", "target": "{target}"}}"#);
        assert_eq!(
            world.sh(&format!("cd '{}'; {tour}", package.display())),
            format!("fixed {jail}\n7\nfound\n38\n{about}")
        );
        assert_eq!(package.join("bin/sdk-linux-sandbox").exists(), target == ARM);
    }
}

#[test]
fn the_workflows_and_our_own_pass_actionlint() {
    let world = World::new();
    let guide = Page::read("docs/guides/workflows.md");
    let own = ["test", "release"].map(|name| world.read(format!("{CHECKOUT}/.github/workflows/{name}.yml")));
    let workflows: Vec<&str> =
        guide.blocks_in("yaml").map(|block| block.text).chain(own.iter().map(String::as_str)).collect();
    assert_eq!(workflows.len(), 5);
    for workflow in workflows {
        world.write("workflow.yml", workflow);
        assert_eq!(stdout(world.program(input("conda/bin/actionlint")).arg("workflow.yml")), "");
    }
}

/// The `run` steps of the guide's workflow of that number as one script, without those that install the tool.
fn workflow_script(world: &World, number: usize) -> String {
    const STEPS: &str = "import yaml
for job in yaml.safe_load(open('workflow.yml'))['jobs'].values():
    for step in job['steps']:
        if not step.get('run', 'cargo install').startswith('cargo install'): print(step['run'])";
    let guide = Page::read("docs/guides/workflows.md");
    world.write("workflow.yml", guide.blocks_in("yaml").nth(number).unwrap().text);
    // GitHub's own command only notes what it was asked.
    world.script("tools/gh", "echo \"$@\" >> asked");
    stdout(world.program("python3").env("PYTHONPATH", input("python")).args(["-c", STEPS]))
}

#[test]
fn the_release_and_renew_workflows_steps_run() {
    let world = World::new();
    ["root", "release", "renew"].into_iter().for_each(|key| _ = world.ok(&format!("keygen {key}")));
    world.ok("repo init www --root-key root.key --sign release.key --renew-key renew.pub");
    world.script("sign", "[ $1 = sign ] || exec cat release.pub\ncat > message; openssl pkeyutl -sign -rawin -in message -inkey release.key");
    world.edit(path_of(&world.ok("pin --sdk-rev sample"), "pin"), "[build]\n", "[build]\nstrip = true\n");
    for number in [0, 1] {
        let mut job = world.program("bash");
        job.env("REVISION", "sample")
            .env("TARGET", TARGETS[0])
            .env("PLACE", "www")
            .env("RENEW_KEY", world.read("renew.key"));
        stdout(job.args(["-ec", &workflow_script(&world, number)]));
    }
    assert!(world.path("out/symbols-x86_64-unknown-linux-gnu.tar.zst").exists());
    assert_eq!(world.ok("--store host update --repo www --key root.pub --channel canary")["sdk_rev"], "sample");
}

#[test]
fn the_bump_workflows_steps_run() {
    let world = world_with_sdk();
    world.ok("pin --sdk-rev v1.2.0 --source upstream --patch fix.patch");
    world.sh("git -C upstream tag --delete v1.4.0; git init -q --bare origin.git
         git init -q; git remote add origin origin.git; git add manifests patches; git commit -qm pin");
    let script = workflow_script(&world, 2);
    stdout(world.program("bash").env("RUNNER_TEMP", world.path("user")).args(["-ec", &script]));
    assert_has(&world.read("asked"), "pr create --title Move the SDK to v1.3.0");
    assert_has(&world.sh("git -C origin.git show --stat bump"), "v1.3.0");
}
