//! The product through its command line and its library. It needs only Rust, a C compiler and git.

#[path = "../harness/mod.rs"]
mod harness;

mod archives;
mod builds;
mod bumps;
mod bundles;
mod checks;
mod differences;
mod downgrades;
mod downloads;
mod endings;
mod exactness;
mod exec;
mod formats;
mod install;
mod journal;
mod launches;
mod layout;
mod library;
mod locks;
mod manual;
mod pins;
mod porting;
mod probes;
mod publishing;
mod races;
mod relay;
mod repositories;
mod reuse;
mod revocations;
mod rollouts;
mod safety;
mod sandbox;
mod servers;
mod sharing;
mod sources;
mod startable;
mod succession;
mod targets;
mod terminal;
mod trials;
mod unattended;
mod updates;
mod upkeep;
mod verify;
