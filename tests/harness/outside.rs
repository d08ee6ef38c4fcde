//! Outside programs, for the real-input tests and the benchmark.

use super::{CHECKOUT, World, wait_until};
use serde_json::json;
use std::{
    env,
    path::{Path, PathBuf},
    process::{Child, Command},
};

/// Something that `scripts/fetch-inputs` installs.
pub fn input(name: &str) -> PathBuf {
    let path = env::var_os("GATEWAY_INPUTS")
        .map_or_else(|| Path::new(CHECKOUT).join("target/inputs"), PathBuf::from)
        .join(name);
    assert!(path.exists(), "{} is missing: run scripts/fetch-inputs", path.display());
    path
}

/// The machine's own toolchain has no standard library for another target.
pub fn use_cross_toolchain(world: &World) {
    world.sh(&format!("ln -s '{}'/cargo '{0}'/rustc tools", input("cross/bin").display()));
}

/// Runs `script` in a network namespace that has only loopback. A real SDK runs nowhere else.
pub fn loopback_only(world: &World, script: &str) -> Command {
    // The namespace comes first, since the world's machine may deny making one.
    let mut command = world.program_on(super::Machine::AsItIs, "sh");
    #[cfg(target_os = "linux")]
    // SAFETY: it makes one system call, which leaves the table of descriptors alone.
    unsafe {
        use rustix::thread::{UnshareFlags, unshare_unsafe};
        std::os::unix::process::CommandExt::pre_exec(&mut command, || Ok(unshare_unsafe(UnshareFlags::NEWNET)?));
    }
    assert_eq!(env::consts::OS, "linux", "only Linux has network namespaces");
    world.machine.apply_to(&mut command);
    command.args(["-ec", &format!("ip link set lo up; {script}")]);
    command
}

/// Serves the world's `www` on loopback until it is dropped.
pub struct Nginx {
    pub url: String,
    child: Child,
}

impl Nginx {
    pub fn start(world: &World) -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let server = format!("server {{ listen {address}; root www; }}");
        world.write("nginx.conf", format!("daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; log_not_found off; sendfile on; {server} }}"));
        let child =
            world.program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(&world.root).spawn().unwrap();
        let nginx = Self { url: format!("http://{address}"), child };
        wait_until("nginx has started", || world.path("nginx.pid").exists());
        nginx
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

const OFFLINE_CONFIG: &str = r#"
model = "probe-large"
model_provider = "probe"
model_catalog_json = "models.json"
approval_policy = "never"
sandbox_mode = "read-only"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
features = { plugins = false, apps = false, shell_snapshot = false }
model_providers.probe = { name = "probe", base_url = "http://127.0.0.1:8080/v1", wire_api = "responses", request_max_retries = 0, stream_max_retries = 0 }
"#;

/// Makes `home`, in which the real SDK has no reason to reach a network.
pub fn offline_home(world: &World) {
    world.write("home/config.toml", OFFLINE_CONFIG);
    world.write("home/models.json", json!({ "models": [{
        "slug": "probe-large", "display_name": "probe-large", "supported_reasoning_levels": [], "shell_type": "unified_exec",
        "visibility": "list", "supported_in_api": true, "priority": 1, "support_verbosity": false, "experimental_supported_tools": [],
        "truncation_policy": { "mode": "tokens", "limit": 10000 }, "base_instructions": "probe", "context_window": 200000,
    }] }).to_string());
    world.sh("chmod 700 home");
}

/// Runs `script` in `work` with a cleared environment, beside the mock provider, where there is only loopback.
pub fn beside_provider(world: &World, script: &str) -> Command {
    world.sh("mkdir -p work provider; rm -f provider/ready");
    let provider =
        format!("node '{CHECKOUT}/tests/harness/provider.mjs' \"$PWD/provider\" >/dev/null 2>&1 </dev/null &");
    let cleared = "env -i HOME=\"$HOME\" PATH=\"$PATH\" TMPDIR=\"$TMPDIR\" GATEWAY_STORE=\"$GATEWAY_STORE\"";
    loopback_only(
        world,
        &format!("{provider}\nuntil [ -e provider/ready ]; do sleep 0.02; done; cd work; exec {cleared} {script}"),
    )
}
