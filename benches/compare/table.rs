//! Timing things in turns, and printing their rows.

use crate::harness::World;
use std::{
    cell::RefCell,
    fs,
    process::{Command, Stdio},
    time::Instant,
};

pub type Action<'a> = &'a dyn Fn();

/// Writes the peak memory of the command after it to the file `peak`.
pub const WITH_PEAK: &str = "/usr/bin/time -f %M -o peak";

pub fn run(command: &mut Command) {
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert!(status.success(), "{command:?}: {status}");
}

/// Median milliseconds of each action. They take turns, so that drift hits all alike.
pub fn medians(rounds: usize, prepare: Action, actions: &[Action]) -> Vec<f64> {
    let mut times = vec![Vec::new(); actions.len()];
    for _ in 0..rounds {
        for (action, times) in actions.iter().zip(&mut times) {
            prepare();
            let started = Instant::now();
            action();
            times.push(started.elapsed().as_secs_f64() * 1000.0);
        }
    }
    times.iter_mut().map(|times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1).collect()
}

fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..0.1 => format!("{:.1} µs", milliseconds * 1000.0),
        ..10.0 => format!("{milliseconds:.2} ms"),
        ..100.0 => format!("{milliseconds:.1} ms"),
        ..10_000.0 => format!("{milliseconds:.0} ms"),
        _ => format!("{:.1} s", milliseconds / 1000.0),
    }
}

pub fn row(case: &str, ours: f64, memory: &str, other: Option<(&str, f64)>) {
    let theirs = other
        .map_or_else(|| " | | ".into(), |(name, time)| format!("{name} | {} | {:.2}", duration(time), time / ours));
    println!("| {case} | {} | {memory} | {theirs} |", duration(ours));
}

/// `times` has ours first, and then one for each of `others`.
fn rows(case: &str, times: &[f64], memory: &str, others: &[&str]) {
    if others.is_empty() {
        row(case, times[0], memory, None);
    }
    for (name, time) in others.iter().zip(&times[1..]) {
        row(case, times[0], memory, Some((name, *time)));
    }
}

/// Words are cut at spaces, unless the text starts with `sh `.
pub fn command(world: &World, text: &str) -> Command {
    let words: Vec<&str> =
        text.strip_prefix("sh ").map_or_else(|| text.split_whitespace().collect(), |script| vec!["sh", "-ec", script]);
    // With PATH set for the child, std would fork and search, which the small cases would feel.
    let mut command = world
        .program(which::which_in(words[0], std::env::var_os("PATH"), &world.root).unwrap_or_else(|_| words[0].into()));
    command.args(&words[1..]);
    command
}

pub fn megabytes(kibibytes: &str) -> String {
    format!("{:.0} MB", kibibytes.trim().parse::<f64>().unwrap() * 1024.0 / 1e6)
}

/// The most memory that a running process has had. `pid` may be `self`.
pub fn peak_of(pid: impl std::fmt::Display) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    megabytes(status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()).unwrap())
}

/// Times a library call beside each `(name, action)`. Its memory is the peak of this whole process during one call.
pub fn compare_call(case: &str, rounds: usize, ours: Action, others: &[(&str, Action)]) {
    const RESET_PEAK: &str = "5";
    fs::write("/proc/self/clear_refs", RESET_PEAK).unwrap();
    ours();
    let memory = peak_of("self");
    let (names, mut actions): (Vec<&str>, Vec<Action>) = others.iter().copied().unzip();
    actions.insert(0, ours);
    rows(case, &medians(rounds, &|| {}, &actions), &memory, &names);
}

pub struct Case<'a> {
    pub world: &'a World,
    pub rounds: usize,
    /// Runs before each side's turn, and is not timed.
    pub prepare: Action<'a>,
}

impl<'a> Case<'a> {
    pub fn new(world: &'a World, rounds: usize) -> Self {
        Self { world, rounds, prepare: &|| {} }
    }

    /// One row for each `(name, command)` that `args` of ours is compared with.
    pub fn compare(&self, case: &str, args: &str, others: &[(&str, &str)]) {
        let times = self.time(self.world.command(&format!("-q {args}")), others);
        // This comes last, so that it warms nothing for our side alone.
        (self.prepare)();
        run(&mut self.with_peak(args));
        self.print(case, &times, others);
    }

    /// The same for a command that takes seconds. GNU time runs in each round, which then costs nothing to speak of.
    pub fn compare_slow(&self, case: &str, args: &str, others: &[(&str, &str)]) {
        self.print(case, &self.time(self.with_peak(args), others), others);
    }

    fn with_peak(&self, args: &str) -> Command {
        command(self.world, &format!("{WITH_PEAK} gateway-install -q {args}"))
    }

    fn time(&self, ours: Command, others: &[(&str, &str)]) -> Vec<f64> {
        let mut commands = vec![ours];
        commands.extend(others.iter().map(|(_, text)| command(self.world, text)));
        let runners: Vec<_> =
            commands.into_iter().map(RefCell::new).map(|command| move || run(&mut command.borrow_mut())).collect();
        let actions: Vec<Action> = runners.iter().map(|runner| runner as Action).collect();
        medians(self.rounds, self.prepare, &actions)
    }

    fn print(&self, case: &str, times: &[f64], others: &[(&str, &str)]) {
        let names: Vec<&str> = others.iter().map(|(name, _)| *name).collect();
        rows(case, times, &megabytes(&self.world.read("peak")), &names);
    }
}
