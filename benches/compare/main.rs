//! Every command and library entry point beside the best alternative. Run `scripts/benchmark`.

#[path = "../../tests/harness/mod.rs"]
mod harness;

mod authoring;
mod bucket;
mod deltas;
mod fleet;
mod inputs;
mod launching;
mod node;
mod relay;
mod releasing;
mod repository;
mod serve;
mod table;
mod verifying;

fn main() {
    for part in std::env::args().skip(1).filter(|arg| !arg.starts_with('-')) {
        let interfaces = std::fs::read_to_string("/proc/net/dev").unwrap();
        let is_alone =
            std::fs::read_to_string("/proc/net/route").unwrap().lines().count() <= 1 && !interfaces.contains("eth");
        assert!(
            is_alone || matches!(&*part, "build" | "upgrade"),
            "{part} must run in a loopback-only network namespace"
        );
        match &*part {
            "verify" => verifying::verify(),
            "scale" => verifying::scale(),
            "launch" => launching::launch(),
            launching::SHARED_HOST => launching::shared_host(),
            "release" => releasing::release(),
            "fleet" => fleet::fleet(),
            "deltas" => deltas::deltas(),
            "trial" => fleet::trial(),
            "repository" => repository::repository(),
            "bucket" => bucket::bucket(),
            "node" => node::node(),
            "relay" => relay::relay(),
            "serve" => serve::serve(),
            "upkeep" => releasing::upkeep(),
            "probe" => authoring::probe(),
            "pin" => authoring::pin(),
            "build" => authoring::build(),
            "upgrade" => authoring::upgrade(),
            _ => panic!("there is no part named {part}"),
        }
    }
}
