//! Applies the sections of one mail to a tree.

use super::{Action, Body, Section, hunk, hunk::Hunk, lines, text::Text};
use crate::{
    Code, Error, Result,
    base::error::fail,
    source::tree::{Entry, Kind, Tree, TreePath},
};
use std::collections::{HashMap, HashSet};

/// As in git, renames and copies read the tree as it was before the mail, and removals come before
/// writes. So files can swap names, and a file can take the place of a link.
pub(super) fn apply(sections: &[Section], tree: &mut Tree) -> Result<()> {
    let vacated = |section: &Section| match &section.action {
        Action::Delete(path) | Action::Rename { from: path, .. } => Some(path.clone()),
        _ => None,
    };
    // The first plain diff of an existing file tells whether the names have a folder in front.
    let keeps_first_folder = |section: &Section| match &section.action {
        Action::Plain { names, creates: false, .. } if names.stripped != names.whole => {
            if tree.contains(&names.stripped) { Some(false) } else { tree.contains(&names.whole).then_some(true) }
        }
        _ => None,
    };
    let mut mail = Mail {
        keeps_first_folder: sections.iter().find_map(keeps_first_folder).unwrap_or(false),
        before: tree,
        vacated: sections.iter().filter_map(vacated).collect(),
        removed: HashSet::new(),
        written: HashMap::new(),
    };
    for section in sections {
        mail.apply(section).map_err(|error| error.within(format!("line {}", section.line)))?;
    }
    let Mail { removed, written, .. } = mail;
    for path in removed {
        tree.remove(&path);
    }
    for (path, entry) in written {
        tree.insert(path, entry);
    }
    Ok(())
}

struct Mail<'a> {
    before: &'a Tree,
    /// Which of its two names every plain diff means.
    keeps_first_folder: bool,
    vacated: HashSet<TreePath>,
    removed: HashSet<TreePath>,
    written: HashMap<TreePath, Entry>,
}

/// The file that a section reads, unless it creates one, and the file that it writes, unless it deletes one.
struct Ends<'a> {
    source: Option<&'a TreePath>,
    target: Option<&'a TreePath>,
}

impl Mail<'_> {
    fn latest(&self, path: &TreePath) -> Option<&Entry> {
        self.written.get(path).or_else(|| self.before.get(path).filter(|_| !self.removed.contains(path)))
    }

    fn ends<'s>(&self, section: &'s Section) -> Ends<'s> {
        match &section.action {
            Action::Edit(path) => Ends { source: Some(path), target: Some(path) },
            Action::Create(path) => Ends { source: None, target: Some(path) },
            Action::Delete(path) => Ends { source: Some(path), target: None },
            Action::Rename { from, to } | Action::Copy { from, to } => Ends { source: Some(from), target: Some(to) },
            Action::Plain { names, creates, deletes } => {
                let path = if self.keeps_first_folder { &names.whole } else { &names.stripped };
                let starts_empty =
                    matches!(&section.body, Body::Hunks(hunks) if hunks.iter().all(|hunk| hunk.old.is_empty()));
                let is_new = *creates || (starts_empty && self.latest(path).is_none());
                Ends { source: (!is_new).then_some(path), target: (!deletes).then_some(path) }
            }
        }
    }

    fn read_source(&self, action: &Action, path: &TreePath) -> Result<&Entry> {
        let moves = matches!(action, Action::Rename { .. } | Action::Copy { .. });
        let found = if moves { self.before.get(path) } else { self.latest(path) };
        match (found, action) {
            (Some(entry), _) => Ok(entry),
            (None, Action::Plain { names, .. }) if names.stripped != names.whole => {
                fail!(PatchFailed, "{path} does not exist (the patch has {})", names.whole)
            }
            (None, _) => fail!(PatchFailed, "{path} does not exist"),
        }
    }

    fn is_taken(&self, path: &TreePath) -> bool {
        self.written.contains_key(path) || (self.latest(path).is_some() && !self.vacated.contains(path))
    }

    fn apply(&mut self, section: &Section) -> Result<()> {
        let Ends { source, target } = self.ends(section);
        let Some(named) = source.or(target) else { fail!(PatchInvalid, "the header names no file") };
        let old = source.map(|path| self.read_source(&section.action, path)).transpose()?;
        if let Some(target) = target
            && source != Some(target)
            && self.is_taken(target)
        {
            fail!(PatchFailed, "{target} already exists");
        }
        let new = patched(section, old).map_err(|error| error.within(named))?;
        match target {
            Some(target) => {
                self.written.insert(target.clone(), new);
            }
            None if new.read()?.is_empty() => {
                self.written.remove(named);
            }
            None => fail!(PatchFailed, "{named} holds more than the patch deletes"),
        }
        if target.is_none() || matches!(section.action, Action::Rename { .. }) {
            self.removed.insert(named.clone());
        }
        Ok(())
    }
}

fn patched(section: &Section, old: Option<&Entry>) -> Result<Entry> {
    let old_kind = old.map(|old| old.kind);
    for stated in [section.old_kind, section.new_kind].into_iter().flatten() {
        if old_kind.is_some_and(|kind| (kind == Kind::Link) != (stated == Kind::Link)) {
            return Err(Error::mismatch(
                Code::PatchFailed,
                "its mode",
                stated.git_mode(),
                old_kind.unwrap_or(stated).git_mode(),
            ));
        }
    }
    let kind = section.new_kind.or(old_kind).unwrap_or(Kind::File);
    // A rename or a change of mode need not read the file.
    if let (Some(old), Body::Hunks(hunks)) = (old, &section.body)
        && hunks.is_empty()
    {
        return Ok(old.with_kind(kind));
    }
    let bytes = old.map(Entry::read).transpose()?.unwrap_or_default();
    let new = match &section.body {
        Body::Binary(binary) => binary.apply(&bytes)?,
        Body::Hunks(hunks) if wants_crlf(&bytes, hunks) => {
            apply_hunks(&bytes, &hunks.iter().map(Hunk::with_crlf).collect::<Vec<_>>())?
        }
        Body::Hunks(hunks) => apply_hunks(&bytes, hunks)?,
    };
    Ok(Entry::new(kind, new))
}

/// An editor that makes a patch's line endings uniform loses those of a file that has CRLF.
fn wants_crlf(file: &[u8], hunks: &[Hunk]) -> bool {
    let has_crlf = |text: &[u8]| memchr::memmem::find(text, b"\r\n").is_some();
    has_crlf(file)
        && lines(file).all(|line| line.ends_with(b"\r\n") || !line.ends_with(b"\n"))
        && hunks.iter().all(|hunk| !has_crlf(&hunk.old) && !has_crlf(&hunk.new))
        && hunks.iter().any(|hunk| hunk.old.contains(&b'\n'))
}

fn apply_hunks(file: &[u8], hunks: &[Hunk]) -> Result<Vec<u8>> {
    let text = Text::new(file);
    let mut edits = Vec::new();
    for (hunk, number) in hunks.iter().zip(1..) {
        let stated = text.offset_of(hunk.start.saturating_sub(1));
        let places = stated
            .filter(|&offset| hunk.fits_at(file, offset))
            .map_or_else(|| hunk.places(&text), |offset| vec![offset]);
        let cause = match places[..] {
            [offset] => {
                edits.push((offset, &hunk.old[..], &hunk.new[..]));
                continue;
            }
            [] if hunk.start <= 1 && hunk.new.is_empty() && file.starts_with(&hunk.old) => {
                "the file holds more than the patch deletes".into()
            }
            [] if !hunk.has_context && stated.is_some_and(|offset| file[offset..].starts_with(&hunk.old)) => {
                "it has no context, so its place is not certain; write the patch without -U0".into()
            }
            [] => first_difference(hunk, stated.map_or(&[], |offset| &file[offset..])),
            _ => {
                let line_of = |offset: &usize| text.line_at(*offset);
                format!(
                    "it has moved, and fits at line {} as well as at line {}",
                    line_of(&places[0]),
                    line_of(&places[1])
                )
            }
        };
        fail!(PatchFailed, "hunk {number} does not apply at line {}: {cause}", hunk.start);
    }
    hunk::splice(file, edits).ok_or_else(|| Error::new(Code::PatchFailed, "two hunks overlap"))
}

fn first_difference(hunk: &Hunk, from_start: &[u8]) -> String {
    let show = |line: &[u8]| format!("{:?}", String::from_utf8_lossy(&line[..line.len().min(200)]));
    let found = lines(from_start).map(Some).chain(std::iter::repeat(None));
    match lines(&hunk.old).zip(found).enumerate().find(|(_, (expected, found))| Some(*expected) != *found) {
        Some((index, (expected, found))) => {
            let found = found.map_or_else(|| "the end of the file".into(), show);
            format!("at line {} expected {}, found {found}", hunk.start.saturating_add(index), show(expected))
        }
        None => "expected the end of the file after it, found more lines".into(),
    }
}
