//! The command line. Nothing outside this module prints.

mod args;
mod authoring;
mod difference;
mod gauges;
mod helpers;
mod hosting;
mod installing;
mod output;
mod relaying;
mod releasing;
mod report_fd;
mod repository;
mod resolve;
mod reviewing;
mod serving;
mod sides;
mod updating;
mod upkeep;

use crate::{Code, Error, ErrorKind, Result, Store, base::error::fail, install::Context, store::Gate};
use args::{Arguments, Command};
use clap::{CommandFactory, FromArgMatches};
use output::{Report, Terminal};
use std::{env, ffi::OsString, path::Path, process::ExitCode, time::Duration};

/// Runs the command that this process was given.
pub fn main() -> ExitCode {
    if let Some(status) = helpers::take_over() {
        return status;
    }
    let parsed = args::help::command().try_get_matches();
    let arguments = match parsed.and_then(|mut matches| Arguments::from_arg_matches_mut(&mut matches)) {
        Ok(arguments) => arguments,
        Err(error) => return usage_failure(&error),
    };
    let json = arguments.global.json;
    let is_exec = matches!(arguments.command, Some(Command::Exec(_) | Command::Relay(_) | Command::Serve(_)));
    let downloads = matches!(arguments.command, None | Some(Command::Update(_) | Command::Adopt(_)));
    let terminal = Terminal::new(arguments.global.quiet);
    let mut report = Report::default();
    let outcome = run(arguments, &terminal, &mut report);
    if downloads {
        report.set("downloaded_bytes", terminal.bytes_received());
    }
    drop(terminal);
    match report.print(json, outcome) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => status(error.kind(), is_exec),
    }
}

/// A command fills `report` as it goes, so that a failure can still show what was found.
fn run(arguments: Arguments, terminal: &Terminal, report: &mut Report) -> Result<()> {
    let Arguments { command, expect, from, repo, build, no_use, global } = arguments;
    if command.is_some()
        && (from.is_some() || repo.is_some() || build || no_use || expect != args::Expectations::default())
    {
        fail!(Usage, "a command's own options go after its name");
    }
    let store = match (global.store, &command) {
        (Some(root), _) => Store::new(root),
        // A pipeline's `verify` opens no store, and may run as a user without a home.
        (None, Some(Command::Repo(_) | Command::Verify(args::Verify { path: Some(_), rebuild: false, .. }))) => {
            Store::new("")
        }
        (None, _) => Store::from_env()?,
    };
    if store.path().to_str().is_none() {
        fail!(Usage, "the store's path {} is not UTF-8, which JSON and cargo both need", store.path().display());
    }
    let probe_timeout = Duration::from_secs(global.probe_timeout.into());
    let context = Context {
        store,
        offline: global.offline,
        no_sandbox: global.no_sandbox,
        jobs: global.jobs,
        probe_timeout,
        gate: Gate { has_trial: !global.no_trial, health_timeout: probe_timeout },
        progress: terminal,
    };
    let project = &crate::project::Project::at(global.project.as_deref().unwrap_or(Path::new(".")));
    let context = &context;
    // On a host, the working directory is often someone else's repository.
    let named_project = global.project.is_some().then_some(project);
    match command {
        None => installing::install(
            context,
            project,
            expect,
            installing::Options { from, repo, from_nothing: build, no_use },
            report,
        ),
        Some(Command::Pin(args)) => authoring::pin(context, project, args, report),
        Some(Command::Checkout(args)) => authoring::checkout(context, project, args, report),
        Some(Command::List) => reviewing::list_pins(context, project, report),
        Some(Command::Unpin { revision }) => reviewing::unpin(context, project, &revision, report),
        Some(Command::Outdated(args)) => reviewing::outdated(context, project, args, report),
        Some(Command::Diff(args)) => reviewing::diff(context, project, args, report),
        Some(Command::Probe(args)) => authoring::probe(context, project, args, report),
        Some(Command::Adopt(args)) => installing::adopt(context, project, args, report),
        Some(Command::Keygen { prefix }) => releasing::keygen(&prefix, report),
        Some(Command::Export(args)) => releasing::export(context, project, args, report),
        Some(Command::Verify(args)) => hosting::verify(context, project, args, report),
        Some(Command::Exec(args)) => hosting::exec(context, named_project, args),
        Some(Command::Relay(args)) => relaying::relay(context, named_project, args),
        Some(Command::Serve(args)) => serving::serve(context, named_project, args),
        Some(Command::Status { prometheus: false }) => upkeep::status(context, report),
        Some(Command::Status { prometheus: true }) => {
            report.document(gauges::Gauges::of_store(&context.store)?.text.as_bytes());
            Ok(())
        }
        Some(Command::Use { wanted, expect }) => {
            upkeep::switch(context, named_project, upkeep::Switch::To(wanted), &expect, report)
        }
        Some(Command::Rollback { expect }) => {
            upkeep::switch(context, named_project, upkeep::Switch::Back, &expect, report)
        }
        Some(Command::Update(args)) => updating::update(context, args, report),
        Some(Command::Remove { wanted }) => upkeep::remove(context, wanted.trim(), report),
        Some(Command::Repair { keys }) => upkeep::repair(context, &keys, report),
        Some(Command::Log) => upkeep::log(context, report),
        Some(Command::Repo(command)) => repository::run(context, command, report),
        Some(Command::Gc { keep, dry_run }) => upkeep::gc(context, project, keep, dry_run, report),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "gateway-install", &mut script);
            report.document(&script);
            Ok(())
        }
        Some(Command::Man { directory: Some(directory) }) => {
            fs_err::create_dir_all(&directory)?;
            Ok(clap_mangen::generate_to(Arguments::command().disable_help_subcommand(true), directory)?)
        }
        Some(Command::Man { directory: None }) => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Arguments::command()).render(&mut page)?;
            report.document(&page);
            Ok(())
        }
    }
}

fn status(kind: ErrorKind, is_exec: bool) -> ExitCode {
    // The executor's own statuses must not be taken for ours.
    ExitCode::from(match kind {
        _ if !is_exec => kind as u8,
        ErrorKind::Failed | ErrorKind::Usage => 125,
        ErrorKind::Refused => 126,
        ErrorKind::Absent => 127,
    })
}

fn usage_failure(error: &clap::Error) -> ExitCode {
    // clap quotes what it could not parse, which may be a secret in the wrong place.
    let text = crate::outside::redact::urls_in(&error.render().to_string());
    let text = if text.contains("PRIVATE KEY") {
        "error: a private key was given as an argument; pass it on stdin with `--sign -`".into()
    } else {
        text
    };
    if !error.use_stderr() {
        _ = error.print();
        return ExitCode::SUCCESS;
    }
    output::to_stderr(text.trim_end());
    let words: Vec<OsString> = env::args_os().skip(1).take_while(|word| word != "--").collect();
    let is_unknown_command = error.kind() == clap::error::ErrorKind::InvalidSubcommand;
    if is_unknown_command && words.iter().any(|word| word == "install" || word == "build") {
        output::to_stderr("\nTo build and install a pin, give no command: gateway-install --sdk-rev X");
    }
    if words.iter().any(|word| word == "--json") {
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        _ = output::to_stdout(&format!("{}\n", output::error_json(&Error::new(Code::Usage, message))));
    }
    let commands = Arguments::command();
    let named = words.iter().find_map(|word| commands.find_subcommand(word));
    status(ErrorKind::Usage, named.is_some_and(|command| matches!(command.get_name(), "exec" | "relay" | "serve")))
}
