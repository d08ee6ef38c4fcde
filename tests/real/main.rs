//! The product with real outside programs and files. It runs as root, after `scripts/fetch-inputs`.

#![cfg(target_os = "linux")]

#[path = "../harness/mod.rs"]
mod harness;

mod buckets;
mod codex;
mod crashes;
mod crates;
mod deltas;
mod demanding;
mod deploying;
mod fleet;
mod guides;
mod hosts;
mod platforms;
mod released;
mod sandbox;
mod scale;
mod serve;
mod signers;
mod switches;
mod tools;
mod users;
mod watching;
mod ways;
