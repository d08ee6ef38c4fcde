//! The top-level help, with the commands grouped by who uses them.

use super::Arguments;
use clap::{Command, CommandFactory};

const GROUPS: [(&str, &str); 4] = [
    ("Carrying patches", "pin checkout list unpin outdated diff probe"),
    ("Releasing", "adopt keygen export repo"),
    ("Running a host", "update serve verify exec relay status log use rollback remove gc repair"),
    ("Shell and manual", "completions man"),
];

pub(in crate::cli) fn command() -> Command {
    let command = Arguments::command();
    let heading = *command.get_styles().get_header();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        template += &format!("\n{heading}{title}:{heading:#}\n");
        for subcommand in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            template +=
                &format!("  {:<12} {}\n", subcommand.get_name(), subcommand.get_about().cloned().unwrap_or_default());
        }
    }
    template += &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[test]
fn every_command_is_in_one_group() {
    let command = Arguments::command();
    let mut defined: Vec<&str> = command.get_subcommands().map(Command::get_name).collect();
    let mut grouped: Vec<&str> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
    defined.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(grouped, defined);
}
