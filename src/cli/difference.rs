//! A difference in words, for a terminal or for a pull request.

use crate::author::diff::{Change, Difference, Status};

fn word(status: Status) -> &'static str {
    match status {
        Status::Same => "same",
        Status::Changed => "changed",
        Status::Moved => "moved",
        Status::Added => "added",
        Status::Dropped => "dropped",
    }
}

fn sections(difference: &Difference) -> impl Iterator<Item = (&'static str, &Vec<Change>)> {
    let Difference { capabilities, settings, packages, files, .. } = difference;
    let all =
        [("Capabilities", capabilities), ("Settings", settings), ("Outside packages", packages), ("Files", files)];
    all.into_iter().filter(|(_, changes)| !changes.is_empty())
}

pub(super) fn plain(difference: &Difference) -> String {
    let mut text =
        format!("{} -> {}{}\n", difference.old, difference.new, if difference.same { ": the same" } else { "" });
    if !difference.patches.is_empty() {
        text += "\nPatches\n";
    }
    for patch in &difference.patches {
        text += &format!("  {:<8}{}\n", word(patch.status), patch.patch);
        text.extend(patch.text.lines().map(|line| format!("      {line}\n")));
    }
    if let Some(names) = difference.build_scripts.as_ref().filter(|names| !names.is_empty()) {
        text += &format!("\nNew build scripts\n  {}\n", names.join("\n  "));
    }
    for (heading, changes) in sections(difference) {
        text += &format!("\n{heading}\n");
        for Change { name, status, old, new } in changes {
            let values: Vec<String> =
                old.iter().chain(new).filter(|value| !value.is_empty()).map(|value| value.replace('\n', " ")).collect();
            text += format!("  {:<8}{name}  {}", word(*status), values.join(" -> ")).trim_end();
            text += "\n";
        }
    }
    text
}

pub(super) fn markdown(difference: &Difference) -> String {
    let mut text = format!("## {} to {}\n", code(&difference.old), code(&difference.new));
    if difference.same {
        text += "\nThey are the same.\n";
    }
    if !difference.patches.is_empty() {
        text += "\n### Patches\n\n| Patch | Status |\n|---|---|\n";
    }
    text.extend(
        difference.patches.iter().map(|patch| format!("| {} | {} |\n", code(&patch.patch), word(patch.status))),
    );
    for patch in difference.patches.iter().filter(|patch| !patch.text.is_empty()) {
        let fence = longer_run(&patch.text, 3);
        text += &format!("\n{}\n\n{fence}diff\n{}{fence}\n", code(&patch.patch), patch.text);
    }
    if let Some(names) = difference.build_scripts.as_ref().filter(|names| !names.is_empty()) {
        text += "\n### New build scripts\n\n";
        text.extend(names.iter().map(|name| format!("- {}\n", code(name))));
    }
    for (heading, changes) in sections(difference) {
        text += &format!("\n### {heading}\n\n| Name | Status | Old | New |\n|---|---|---|---|\n");
        for Change { name, status, old, new } in changes {
            let [old, new] = [old, new].map(|value| code(value.as_deref().unwrap_or_default()));
            text += &format!("| {} | {} | {old} | {new} |\n", code(name), word(*status));
        }
    }
    text
}

/// Names come from upstream, and must stay text: no link, mention or markup.
fn code(text: &str) -> String {
    let marks = longer_run(text, 1);
    let padding = if text.contains('`') { " " } else { "" };
    let text = text.replace(['\n', '\r'], " ").replace('|', "\\|");
    if text.is_empty() { text } else { format!("{marks}{padding}{text}{padding}{marks}") }
}

/// More backticks than `text` has in a row.
fn longer_run(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or_default().max(least))
}
