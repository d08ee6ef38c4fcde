//! Folds `fixup!`, `squash!` and `amend!` commits into those that they name, as `git rebase --autosquash` does.

use crate::{
    Code, Error, Result,
    source::{
        patch::{self, Outcome},
        tree::Tree,
    },
};

/// One commit of a checkout, with the trees around it.
pub(super) struct Step {
    pub(super) id: String,
    pub(super) author: Option<String>,
    pub(super) text: String,
    pub(super) before: Tree,
    pub(super) after: Tree,
}

impl Step {
    fn subject(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }

    /// The subject or the id of the commit that this one mends.
    fn target(&self) -> Option<&str> {
        let strip = |text: &'_ str| {
            ["fixup! ", "squash! ", "amend! "].iter().find_map(|mark| text.strip_prefix(mark).map(str::len))
        };
        let subject = self.subject();
        let mut rest = &subject[subject.len() - strip(subject)?..];
        while let Some(length) = strip(rest) {
            rest = &rest[rest.len() - length..];
        }
        Some(rest)
    }
}

pub(super) fn fold(steps: Vec<Step>) -> Result<Vec<Step>> {
    let (Some(first), Some(last)) = (steps.first(), steps.last()) else { return Ok(steps) };
    let mut tree = first.before.clone();
    let final_tree = last.after.clone();
    let mut folded = Vec::new();
    for group in group(steps)? {
        let mut whole = Step {
            before: tree.clone(),
            after: tree,
            id: group[0].id.clone(),
            author: group[0].author.clone(),
            text: group[0].text.clone(),
        };
        for (step, place) in group.iter().zip(0..) {
            whole.after = replay(step, &whole.after)?;
            if place > 0 {
                whole.text = joined(&whole.text, step);
            }
        }
        tree = whole.after.clone();
        folded.push(whole);
    }
    if tree != final_tree {
        return Err(unfinished("folding the fixups would change the result".into()));
    }
    Ok(folded)
}

/// Each commit, followed by those that mend it.
fn group(steps: Vec<Step>) -> Result<Vec<Vec<Step>>> {
    let mut groups: Vec<Vec<Step>> = Vec::new();
    for step in steps {
        let Some(target) = step.target() else {
            groups.push(vec![step]);
            continue;
        };
        let find = |fits: &dyn Fn(&Step) -> bool| groups.iter().position(|group| group.iter().any(fits));
        let place = find(&|known| known.subject() == target)
            .or_else(|| find(&|known| target.len() >= 4 && known.id.starts_with(target)))
            .or_else(|| find(&|known| known.subject().starts_with(target)));
        match place {
            Some(place) => groups[place].push(step),
            None => return Err(unfinished(format!("{:?} names no earlier commit", step.subject()))),
        }
    }
    Ok(groups)
}

fn replay(step: &Step, onto: &Tree) -> Result<Tree> {
    if step.before == *onto {
        return Ok(step.after.clone());
    }
    if step.before == step.after {
        return Ok(onto.clone());
    }
    let change = patch::describe_change("commit", b"", &step.before, &step.after)?;
    let carried = patch::carry(&change, &step.before, &step.after, onto)?;
    if carried.outcome == Outcome::Conflict {
        return Err(unfinished(format!("{:?} is in conflict once the fixups are folded", step.subject())));
    }
    Ok(carried.tree)
}

/// The message of a commit after `mending`. Its trailers stay, since they name its file.
fn joined(text: &str, mending: &Step) -> String {
    let body = mending.text.split_once('\n').map_or("", |(_, body)| body.trim());
    if mending.text.starts_with("amend! ") {
        let trailers: Vec<&str> =
            text.lines().filter(|line| line.starts_with(crate::author::checkout_state::PATCH_TRAILER)).collect();
        format!("{body}\n\n{}", trailers.join("\n"))
    } else if mending.text.starts_with("squash! ") {
        format!("{}\n\n{body}", text.trim_end())
    } else {
        text.to_owned()
    }
}

fn unfinished(message: String) -> Error {
    Error::new(Code::CheckoutUnfinished, message)
        .with_hint("Run `git rebase --interactive --autosquash upstream` in the checkout.")
}
