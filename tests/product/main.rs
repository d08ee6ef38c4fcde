//! The product through its command line and its library. It needs only Rust, a C compiler and git.

#[path = "../harness/mod.rs"]
mod harness;

mod builds;
mod bundles;
mod checks;
mod downloads;
mod exec;
mod formats;
mod incremental;
mod install;
mod layout;
mod library;
mod locks;
mod manual;
mod pins;
mod porting;
mod probes;
mod races;
mod sources;
mod terminal;
mod upkeep;
mod verify;
