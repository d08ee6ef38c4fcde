//! The command line's grammar and help.

pub(super) mod help;
mod pins;
mod repository;

pub(super) use pins::{Checkout, Diff, Outdated, Pin};
pub(super) use repository::{Change, Repo, Roles, Update};

use crate::{
    Sha256,
    base::names::{Name, Revision, Variable},
};
use clap::{Args, Parser, Subcommand};
use std::{ffi::OsString, path::PathBuf};

const EXAMPLES: &str = "Examples:
  gateway-install --sdk-rev sample
  gateway-install pin --sdk-rev v1.2.0 --source <git URL> --bin <name> --patch fix.patch
  gateway-install --sdk-rev v1.2.0
  gateway-install exec --require selected-model-compaction -- app-server
  gateway-install --sdk-rev v1.2.0 --from <bundle URL> --key release.pub

Exit status: 0 done, 1 could not do it, 2 wrong usage, 3 refused, 4 nothing installed.";

const PIN_EXAMPLES: &str = "Examples:
  gateway-install pin --sdk-rev v1.2.0 --source <git URL> --patch fix.patch   a first pin
  gateway-install pin --sdk-rev v1.2.0                                        after an edit
  gateway-install pin --sdk-rev v1.3.0 --like v1.2.0                          a new revision
  gateway-install pin --like v1.2.0 --latest --replace                        the newest, in place
  gateway-install pin --sdk-rev v1.3.0 --from-checkout work                   after work in git";

/// Builds a pinned, patched SDK, and runs only the bytes that were verified.
///
/// With --sdk-rev and no command, it builds that revision's pin unless it is installed, verifies it
/// and makes it current.
#[derive(Parser)]
#[command(name = "gateway-install", version, after_help = EXAMPLES, arg_required_else_help = true, max_term_width = 110)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) expect: Expectations,
    /// Install this bundle instead of building; GATEWAY_TOKEN is sent as a bearer token
    #[arg(long, value_name = "FILE|URL")]
    pub(super) from: Option<String>,
    /// Look in this repository for a build of the pin first; --key is then its root key [default: the one of the last update]
    #[arg(long, value_name = "DIR|URL", conflicts_with_all = ["from", "build"])]
    pub(super) repo: Option<String>,
    /// Build from nothing, even if the pin is installed
    #[arg(long, conflicts_with = "from")]
    pub(super) build: bool,
    /// Install it without making it current
    #[arg(long)]
    pub(super) no_use: bool,
    #[command(flatten)]
    pub(super) global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Global {
    /// The store [default: $GATEWAY_STORE, or the user's data directory]
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) store: Option<PathBuf>,
    /// The directory that holds manifests/ and patches/ [default: the working directory]
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) project: Option<PathBuf>,
    /// Print one JSON object on stdout
    #[arg(long, global = true)]
    pub(super) json: bool,
    /// Print no progress
    #[arg(long, short, global = true)]
    pub(super) quiet: bool,
    /// Use only what is cached or on disk
    #[arg(long, global = true)]
    pub(super) offline: bool,
    /// Run upstream's code unconfined, as you; the manifest records it
    #[arg(long, global = true, env = "GATEWAY_NO_SANDBOX", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) no_sandbox: bool,
    /// Make an artifact current without starting it once, in a store that follows a repository
    #[arg(long, global = true, env = "GATEWAY_NO_TRIAL", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) no_trial: bool,
    /// How many compilers run at once [default: one for each core]
    #[arg(long, short, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) jobs: Option<u32>,
    /// How long each start of the executable in a probe or a check may take, and the health check
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) probe_timeout: u32,
}

#[derive(Args, Default, PartialEq)]
pub(super) struct Expectations {
    /// A pin's revision, the tag it was pinned by, or an unambiguous prefix
    #[arg(long, value_name = "X")]
    pub(super) sdk_rev: Option<Revision>,
    /// The main executable's checksum; it selects among installed artifacts
    #[arg(long, value_name = "HEX")]
    pub(super) sha256: Option<Sha256>,
    /// The SHA-256 of the manifest's bytes
    #[arg(long, value_name = "HEX")]
    pub(super) manifest_sha256: Option<Sha256>,
    /// A public key that may have signed the manifest (repeatable)
    #[arg(long = "key", value_name = "FILE")]
    pub(super) keys: Vec<PathBuf>,
    /// A capability that the artifact must have (repeatable)
    #[arg(long, value_name = "CAPABILITY")]
    pub(super) require: Vec<String>,
    /// The Rust target to build for or to select [default: this machine]
    #[arg(long, value_name = "TRIPLE")]
    pub(super) target: Option<Name>,
}

// Every launch parses a command line, so only the options of its own command are set up.
#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Work out and write a pin; compiles nothing
    #[command(after_help = PIN_EXAMPLES)]
    Pin(Pin),
    /// Write the patched tree as a git repository, with one commit for each patch
    #[command(after_help = "Example:\n  gateway-install checkout --sdk-rev v1.3.0 --like v1.2.0 work")]
    Checkout(Checkout),
    /// Show the project's pins
    List,
    /// Remove a pin, and the patches that no other pin needs
    Unpin {
        /// Its revision or tag
        #[arg(value_name = "X")]
        revision: Revision,
    },
    /// Show upstream's newer releases, and whether the patches still apply
    Outdated(Outdated),
    /// Compare two pins, installed artifacts or bundles
    #[command(after_help = "Example:\n  gateway-install diff v1.2.0 v1.3.0 --markdown")]
    Diff(Diff),
    /// Record prebuilt files as an artifact, and make it current
    #[command(after_help = "Example:\n  gateway-install adopt ./dist --bin bin/sdk --sdk-rev 1.2.0")]
    Adopt(Adopt),
    /// Check an installed artifact, a directory or a bundle
    #[command(after_help = "Example:\n  gateway-install verify sdk.tar.zst --key release.pub --sdk-rev v1.2.0")]
    Verify(Verify),
    /// Verify, hold the artifact, and become the executor
    #[command(after_help = "Example:\n  gateway-install exec --key release.pub --report-fd 3 -- app-server\n\n\
        Exit status: the executor's, or 125 could not do it, 126 refused, 127 nothing installed.")]
    Exec(Exec),
    /// Like exec, and bring chats through a change of model
    #[command(
        after_help = "Example:\n  gateway-install relay --key release.pub --catalog models.json -- app-server\n\n\
        Exit status: as for exec."
    )]
    Relay(Relay),
    /// Stand where the SDK's socket stood, and upgrade the executors behind it
    #[command(
        after_help = "Example:\n  gateway-install serve --key root.pub --listen unix:///run/gateway/sdk.sock -- app-server\n\n\
        Exit status: 0 after SIGTERM, or 125 could not do it, 126 refused, 127 nothing installed."
    )]
    Serve(Serve),
    /// Drive any executable to see whether it has a capability
    #[command(after_help = "Example:\n  gateway-install probe ./bin/sdk --capability role-context-limits")]
    Probe(Probe),
    /// Show what is installed, current and in use
    Status {
        /// Print gauges in Prometheus's text format
        #[arg(long)]
        prometheus: bool,
    },
    /// Make an installed artifact current
    Use {
        /// Its checksum or its manifest's digest, the start of either, or its revision or tag
        #[arg(value_name = "X", required_unless_present_any = ["sha256", "manifest_sha256", "sdk_rev"])]
        wanted: Option<String>,
        #[command(flatten)]
        expect: Expectations,
    },
    /// Go back to the artifact that was current before
    Rollback {
        #[command(flatten)]
        expect: Expectations,
    },
    /// Take the channel's release from a repository, and make it current
    #[command(after_help = "Example:\n  gateway-install update --repo <URL> --key root.pub --channel stable")]
    Update(Update),
    /// Remove one artifact that is neither current nor in use
    Remove {
        /// As for `use`
        #[arg(value_name = "X")]
        wanted: String,
    },
    /// Hash every artifact, and take back a group's write access to it
    Repair {
        /// A public key that may have signed each manifest; without one, this finds damage and not forgery (repeatable)
        #[arg(long = "key", value_name = "FILE")]
        keys: Vec<PathBuf>,
    },
    /// Show every install, switch, rollback, revocation and removal
    Log,
    /// Remove artifacts and caches that nothing needs
    Gc {
        /// How many recently current artifacts stay, besides the current one and those in use
        #[arg(long, value_name = "N", default_value_t = 1)]
        keep: usize,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Write a new Ed25519 key pair to PREFIX.key and PREFIX.pub
    Keygen {
        /// The files' path without the ending
        prefix: PathBuf,
    },
    /// Verify an installed artifact, and write it as a signed bundle
    #[command(after_help = "Example:\n  gateway-install export --sign release.key --out sdk.tar.zst")]
    Export(Export),
    /// Keep a signed repository of releases, which hosts follow
    #[command(subcommand)]
    Repo(Repo),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command into DIR
    Man {
        /// Where the pages go
        #[arg(value_name = "DIR")]
        directory: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(super) struct Start {
    /// The provider id that switches the patches on [default: gateway]
    #[arg(long, value_name = "ID")]
    pub(super) provider_id: Option<Name>,
    /// A variable for the executable (repeatable)
    #[arg(long, value_name = "K=V")]
    pub(super) env: Vec<String>,
    /// The variable that names the SDK's home [default: CODEX_HOME]
    #[arg(long, value_name = "NAME")]
    pub(super) home_variable: Option<Variable>,
    /// The command that runs another platform's executable, cut at spaces [default: the pin's]
    #[arg(long, value_name = "COMMAND")]
    pub(super) runner: Option<String>,
    /// The executable's arguments; probes default to app-server, and a bare -- means none
    #[arg(last = true)]
    pub(super) args: Vec<String>,
}

#[derive(Args)]
pub(super) struct Adopt {
    /// The directory or the archive whose files make up the artifact
    #[arg(value_name = "DIR|ARCHIVE")]
    pub(super) directory: PathBuf,
    /// The main executable, inside it; an archive's one top folder may be left off
    #[arg(long, value_name = "PATH")]
    pub(super) bin: PathBuf,
    /// The revision to record
    #[arg(long, value_name = "X")]
    pub(super) sdk_rev: Revision,
    /// A capability that it must show (repeatable)
    #[arg(long = "capability", value_name = "NAME")]
    pub(super) capabilities: Vec<Name>,
    /// Install it without making it current
    #[arg(long)]
    pub(super) no_use: bool,
    /// The SDK's name [default: the executable's]
    #[arg(long)]
    pub(super) name: Option<Name>,
    #[command(flatten)]
    pub(super) start: Start,
}

#[derive(Args)]
pub(super) struct Identity {
    /// The host's configuration as JSON; it is part of the generation's identity
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Pass no arguments, not even the manifest's
    #[arg(long, conflicts_with = "args")]
    pub(super) no_args: bool,
    /// The executor's arguments [default: the manifest's]
    #[arg(last = true)]
    pub(super) args: Vec<OsString>,
}

#[derive(Args)]
pub(super) struct Verify {
    /// What to check [default: the store]
    #[arg(value_name = "DIR|BUNDLE")]
    pub(super) path: Option<PathBuf>,
    #[command(flatten)]
    pub(super) expect: Expectations,
    /// Also build its pin again from nothing, and compare
    #[arg(long)]
    pub(super) rebuild: bool,
    #[command(flatten)]
    pub(super) identity: Identity,
}

#[derive(Args)]
pub(super) struct Executor {
    #[command(flatten)]
    pub(super) expect: Expectations,
    /// The SDK's home, for its configuration and chats [default: home/ in the store]
    #[arg(long, value_name = "DIR")]
    pub(super) home: Option<PathBuf>,
    /// Run it even if a much newer version has run on the home, whose chats it may spoil
    #[arg(long)]
    pub(super) allow_downgrade: bool,
    #[command(flatten)]
    pub(super) identity: Identity,
}

#[derive(Args)]
pub(super) struct Exec {
    /// Write the JSON report, or the error, to this descriptor and close it
    #[arg(long, value_name = "N")]
    pub(super) report_fd: Option<i32>,
    #[command(flatten)]
    pub(super) executor: Executor,
}

#[derive(Args)]
pub(super) struct Serve {
    /// The socket for clients
    #[arg(long, value_name = "unix://PATH")]
    pub(super) listen: String,
    /// The models' windows, hashes, levels and families; with it, chats are brought through a change of model
    #[arg(long, value_name = "FILE")]
    pub(super) catalog: Option<PathBuf>,
    /// Keep the gauges of `status --prometheus` in this file, with those of executors and chats
    #[arg(long, value_name = "FILE")]
    pub(super) metrics: Option<PathBuf>,
    #[command(flatten)]
    pub(super) executor: Executor,
}

#[derive(Args)]
pub(super) struct Relay {
    /// The models' windows, hashes, levels and families, as the SDK reads them
    #[arg(long, value_name = "FILE")]
    pub(super) catalog: PathBuf,
    #[command(flatten)]
    pub(super) exec: Exec,
}

#[derive(Args)]
pub(super) struct Probe {
    /// The executable to drive
    pub(super) executable: PathBuf,
    /// selected-model-compaction or role-context-limits (repeatable)
    #[arg(long = "capability", value_name = "NAME", required = true)]
    pub(super) capabilities: Vec<Name>,
    /// Take the provider id, variables and arguments from this pin
    #[arg(long, value_name = "X")]
    pub(super) sdk_rev: Option<Revision>,
    /// Run the set-up that a stock SDK passes, to test the probe rather than the patch
    #[arg(long)]
    pub(super) control: bool,
    /// Keep every transcript here, not only a failed one
    #[arg(long, value_name = "DIR")]
    pub(super) transcripts: Option<PathBuf>,
    #[command(flatten)]
    pub(super) start: Start,
}

#[derive(Args)]
pub(super) struct Export {
    #[command(flatten)]
    pub(super) expect: Expectations,
    /// A private key's file, - for stdin, agent:KEY.pub or exec:PROGRAM (repeatable)
    #[arg(long, value_name = "SIGNER", required = true)]
    pub(super) sign: Vec<PathBuf>,
    /// The .tar.zst to write
    #[arg(long, value_name = "FILE")]
    pub(super) out: PathBuf,
    /// Take less time, and make a larger bundle
    #[arg(long)]
    pub(super) fast: bool,
    /// Also write the symbols that the build stripped, as this .tar.zst
    #[arg(long, value_name = "FILE")]
    pub(super) symbols: Option<PathBuf>,
}
