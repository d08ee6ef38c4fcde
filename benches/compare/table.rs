//! Timing two things in turns, and printing the row.

use crate::harness::World;
use std::{
    process::{Command, Stdio},
    time::Instant,
};

pub type Action<'a> = &'a dyn Fn();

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

/// What GNU time has written to `peak`.
pub fn peak_memory(world: &World) -> String {
    format!("{:.0} MB", world.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6)
}

pub struct Case<'a> {
    pub world: &'a World,
    pub rounds: usize,
    pub prepare: Action<'a>,
}

impl<'a> Case<'a> {
    pub fn new(world: &'a World, rounds: usize) -> Self {
        Self { world, rounds, prepare: &|| {} }
    }

    /// One row for each `(name, command)` that `args` of ours is compared with.
    pub fn compare(&self, case: &str, args: &str, others: &[(&str, &str)]) {
        let world = self.world;
        (self.prepare)();
        run(&mut command(world, &format!("/usr/bin/time -f %M -o peak gateway-install -q {args}")));
        let memory = peak_memory(world);

        let commands = [world.command(&format!("-q {args}"))]
            .into_iter()
            .chain(others.iter().map(|(_, text)| command(world, text)));
        let runners: Vec<_> =
            commands.map(std::cell::RefCell::new).map(|command| move || run(&mut command.borrow_mut())).collect();
        let times =
            medians(self.rounds, self.prepare, &runners.iter().map(|runner| runner as Action).collect::<Vec<_>>());
        if others.is_empty() {
            row(case, times[0], &memory, None);
        }
        for ((name, _), time) in others.iter().zip(&times[1..]) {
            row(case, times[0], &memory, Some((name, *time)));
        }
    }
}
