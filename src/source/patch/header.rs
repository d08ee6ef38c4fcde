//! The headers of one section: which file, and what happens to it.

use super::{Action, Body, Cursor, PlainNames, Section, binary::Binary, hunk, landmarks};
use crate::{
    Result,
    source::tree::{Kind, TreePath},
};

const NO_FILE: &[u8] = b"/dev/null";

pub(super) fn git_section<'a>(cursor: &mut Cursor<'a>) -> Result<Section<'a>> {
    let start = *cursor;
    let header = GitHeader::read(cursor)?;
    let action = header.action(start)?;
    let body = if cursor.eat("GIT binary patch").is_some() {
        Body::Binary(Binary::parse(cursor, header.blob_ids)?)
    } else if take_file_lines(cursor, &action) {
        Body::Hunks(hunk::parse_all(cursor)?)
    } else {
        if !landmarks::starts_section(*cursor)
            && let Some(cause) = landmarks::unusable(*cursor)
        {
            return Err(cursor.invalid(cause));
        }
        let changes_nothing = matches!(action, Action::Edit(_)) && header.new_kind.is_none();
        if header.promises_content() || changes_nothing {
            return Err(start.invalid("the header has no hunk after it"));
        }
        Body::Hunks(Vec::new())
    };
    Ok(Section { line: start.number, action, old_kind: header.old_kind, new_kind: header.new_kind, body })
}

/// The `diff --git` line, and the lines of git's own that follow it.
#[derive(Default)]
struct GitHeader<'a> {
    /// The file, if both sides name the same one.
    name: Option<Vec<u8>>,
    old_kind: Option<Kind>,
    new_kind: Option<Kind>,
    from: Option<TreePath>,
    to: Option<TreePath>,
    /// The old and the new one.
    blob_ids: Option<(&'a str, &'a str)>,
    creates: bool,
    deletes: bool,
    copies: bool,
}

impl<'a> GitHeader<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        let names = cursor.eat("diff --git ").unwrap_or_default();
        let name = shared_name(names).or_else(|| shared_name(names.trim_ascii_end()));
        let shown = String::from_utf8_lossy(name.as_deref().unwrap_or(names)).into_owned();
        let kind = |mode: &[u8]| Kind::from_git_mode(mode.trim_ascii(), &shown).map(Some);
        let path = |name: &[u8]| TreePath::new(take_name(name).0).map(Some);
        let mut header = Self { name, ..Self::default() };
        loop {
            if let Some(mode) = cursor.eat("old mode ") {
                header.old_kind = kind(mode)?;
            } else if let Some(mode) = cursor.eat("new mode ") {
                header.new_kind = kind(mode)?;
            } else if let Some(mode) = cursor.eat("deleted file mode ") {
                header.old_kind = kind(mode)?;
                header.deletes = true;
            } else if let Some(mode) = cursor.eat("new file mode ") {
                header.new_kind = kind(mode)?;
                header.creates = true;
            } else if let Some(name) = cursor.eat("rename from ") {
                header.from = path(name)?;
            } else if let Some(name) = cursor.eat("copy from ") {
                header.from = path(name)?;
                header.copies = true;
            } else if let Some(name) = cursor.eat("rename to ").or_else(|| cursor.eat("copy to ")) {
                header.to = path(name)?;
            } else if let Some(index) = cursor.eat("index ") {
                let mut words = index.trim_ascii().split(|&byte| byte == b' ');
                header.blob_ids = words.next().and_then(|ids| str::from_utf8(ids).ok()?.split_once(".."));
                if let Some(mode) = words.next() {
                    header.old_kind = kind(mode)?;
                }
            } else if cursor.eat("similarity index ").or_else(|| cursor.eat("dissimilarity index ")).is_none() {
                return Ok(header);
            }
        }
    }

    /// `start` is where the header begins.
    fn action(&self, start: Cursor) -> Result<Action> {
        let Self { creates, deletes, copies, .. } = *self;
        let name = self.name.as_ref().map(TreePath::new).transpose()?;
        Ok(match (self.from.clone(), self.to.clone(), name) {
            (None, None, Some(path)) if creates && !deletes => Action::Create(path),
            (None, None, Some(path)) if deletes && !creates => Action::Delete(path),
            _ if creates || deletes => return Err(start.invalid("the header contradicts itself")),
            (None, None, Some(path)) => Action::Edit(path),
            (Some(from), Some(to), _) if copies => Action::Copy { from, to },
            (Some(from), Some(to), _) => Action::Rename { from, to },
            _ => {
                return Err(
                    start.invalid("the header names two files and no rename; write the patch inside the repository")
                );
            }
        })
    }

    /// Whether the blob ids say that a body must follow.
    fn promises_content(&self) -> bool {
        let Some((old, new)) = self.blob_ids else { return false };
        let creates_empty_file = self.creates && is_empty_blob(new);
        old != new && !self.deletes && !creates_empty_file
    }
}

/// Takes the `---` and `+++` lines, unless they start a plain diff of another file.
fn take_file_lines(cursor: &mut Cursor, action: &Action) -> bool {
    let mut ahead = *cursor;
    let are_ours =
        ahead.eat("--- ").and_then(|_| ahead.eat("+++ ")).is_some_and(|name| names_target(&take_name(name).0, action));
    if are_ours {
        *cursor = ahead;
    }
    are_ours
}

fn names_target(name: &[u8], action: &Action) -> bool {
    match action {
        Action::Edit(path) | Action::Create(path) | Action::Rename { to: path, .. } | Action::Copy { to: path, .. } => {
            [name, without_prefix(name)].iter().any(|name| name.trim_ascii_end() == path.bytes().trim_ascii_end())
        }
        Action::Delete(_) | Action::Plain { .. } => name.trim_ascii_end() == NO_FILE,
    }
}

fn is_empty_blob(id: &str) -> bool {
    [40, 64].iter().any(|&digits| super::binary::blob_id(b"", digits).starts_with(id))
}

pub(super) fn plain_section<'a>(cursor: &mut Cursor<'a>) -> Result<Section<'a>> {
    let line = cursor.number;
    let [(old, old_time), (new, new_time)] =
        ["--- ", "+++ "].map(|prefix| take_name(cursor.eat(prefix).unwrap_or_default()));
    let hunks = hunk::parse_all(cursor)?;
    // `diff -N` dates a missing file at the epoch. So does a reproducible archive, hence the hunks.
    let creates =
        old.trim_ascii_end() == NO_FILE || (is_epoch(old_time) && hunks.iter().all(|hunk| hunk.old.is_empty()));
    let deletes =
        new.trim_ascii_end() == NO_FILE || (is_epoch(new_time) && hunks.iter().all(|hunk| hunk.new.is_empty()));
    // Of `file` and `file.new`, git takes the shorter.
    let takes_old =
        new.trim_ascii_end() == NO_FILE || (old != NO_FILE && without_prefix(&new).starts_with(without_prefix(&old)));
    let name = if takes_old { &old } else { &new }.trim_ascii_end();
    let whole = crate::outside::archive::clean_path(name)?.unwrap_or_default();
    let stripped = crate::outside::archive::clean_path(without_prefix(name))?.unwrap_or_default();
    let names = PlainNames { stripped: TreePath::new(stripped)?, whole: TreePath::new(whole)? };
    Ok(Section {
        line,
        action: Action::Plain { names, creates, deletes },
        old_kind: None,
        new_kind: None,
        body: Body::Hunks(hunks),
    })
}

fn is_epoch(time: &[u8]) -> bool {
    let minutes = |hours: &str, minutes: &str| {
        Some(i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?))
    };
    let since_epoch = || {
        let [date, clock, zone] = str::from_utf8(time).ok()?.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let day = ["1969-12-31", "1970-01-01"].iter().position(|known| *known == date)? as i32 - 1;
        let local =
            minutes(clock.get(..2)?, clock.get(3..5)?).filter(|_| clock[5..].chars().all(|c| ":.0".contains(c)))?;
        let offset = minutes(zone.get(1..3)?, zone.get(3..)?.trim_start_matches(':'))?;
        Some(day * 24 * 60 + local - if zone.starts_with('-') { -offset } else { offset })
    };
    since_epoch() == Some(0)
}

fn without_prefix(name: &[u8]) -> &[u8] {
    memchr::memchr(b'/', name).map_or(name, |slash| &name[slash + 1..])
}

/// The one file that `a/NAME b/NAME` names. Names may hold spaces, so every split is tried.
fn shared_name(names: &[u8]) -> Option<Vec<u8>> {
    let same = |old: &[u8], new: &[u8]| {
        // As `--no-prefix` writes them.
        if old == new {
            return Some(old.to_vec());
        }
        (old.contains(&b'/') && without_prefix(old) == without_prefix(new)).then(|| without_prefix(old).to_vec())
    };
    if let Some((old, rest)) = unquote(names) {
        return same(&old, &take_name(rest.trim_ascii_start()).0);
    }
    let longest = 2 * crate::base::names::MAX_PATH_BYTES + 256;
    memchr::memchr_iter(b' ', names)
        .filter(|_| names.len() <= longest)
        .find_map(|space| same(&names[..space], &names[space + 1..]))
}

/// A name, and the time that may follow it after a tab.
fn take_name(text: &[u8]) -> (Vec<u8>, &[u8]) {
    unquote(text).unwrap_or_else(|| {
        let (name, time) = text.split_at(memchr::memchr(b'\t', text).unwrap_or(text.len()));
        (name.to_vec(), time)
    })
}

/// A name in C's quotes, and what follows it.
fn unquote(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut bytes = text.strip_prefix(b"\"")?.iter();
    let mut name = Vec::new();
    loop {
        name.push(match *bytes.next()? {
            b'"' => return Some((name, bytes.as_slice())),
            b'\\' => match *bytes.next()? {
                first @ b'0'..=b'3' => {
                    u8::from_str_radix(str::from_utf8(&[first, *bytes.next()?, *bytes.next()?]).ok()?, 8).ok()?
                }
                letter => b"\x07\x08\t\n\x0b\x0c\r\"\\"[memchr::memchr(letter, b"abtnvfr\"\\")?],
            },
            byte => byte,
        });
    }
}
