//! The headers of one section: which file, and what happens to it.

use super::{Action, Body, Cursor, Section, binary::Binary, hunk, landmarks};
use crate::{
    Result,
    source::tree::{Kind, TreePath},
};

const NO_FILE: &[u8] = b"/dev/null";

pub(super) fn git_section<'a>(cursor: &mut Cursor<'a>) -> Result<Section<'a>> {
    let start = *cursor;
    let names = cursor.eat("diff --git ").unwrap_or_default();
    let shared = shared_name(names).or_else(|| shared_name(names.trim_ascii_end()));
    let kind = |mode: &[u8]| {
        Kind::from_git_mode(mode.trim_ascii(), String::from_utf8_lossy(shared.as_deref().unwrap_or(names))).map(Some)
    };
    let mut old_kind = None;
    let mut new_kind = None;
    let mut from = None;
    let mut to = None;
    let mut blob_ids = None;
    let mut creates = false;
    let mut deletes = false;
    let mut copies = false;
    loop {
        if let Some(mode) = cursor.eat("old mode ") {
            old_kind = kind(mode)?;
        } else if let Some(mode) = cursor.eat("new mode ") {
            new_kind = kind(mode)?;
        } else if let Some(mode) = cursor.eat("deleted file mode ") {
            (old_kind, deletes) = (kind(mode)?, true);
        } else if let Some(mode) = cursor.eat("new file mode ") {
            (new_kind, creates) = (kind(mode)?, true);
        } else if let Some(name) =
            cursor.eat("rename from ").or_else(|| cursor.eat("copy from ").inspect(|_| copies = true))
        {
            from = Some(TreePath::new(take_name(name).0)?);
        } else if let Some(name) = cursor.eat("rename to ").or_else(|| cursor.eat("copy to ")) {
            to = Some(TreePath::new(take_name(name).0)?);
        } else if let Some(index) = cursor.eat("index ") {
            let mut words = index.trim_ascii().split(|&byte| byte == b' ');
            blob_ids = words.next().and_then(|ids| str::from_utf8(ids).ok()?.split_once(".."));
            old_kind = words.next().map_or(Ok(old_kind), kind)?;
        } else if cursor.eat("similarity index ").or_else(|| cursor.eat("dissimilarity index ")).is_none() {
            break;
        }
    }
    let action = match (from, to, shared.map(TreePath::new).transpose()?) {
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
    };
    let body = if cursor.eat("GIT binary patch").is_some() {
        Body::Binary(Binary::parse(cursor, blob_ids)?)
    } else if take_file_lines(cursor, &action) {
        Body::Hunks(hunk::parse_all(cursor)?)
    } else {
        Body::Hunks(Vec::new())
    };
    let is_bare = matches!(&body, Body::Hunks(hunks) if hunks.is_empty());
    if is_bare
        && !landmarks::starts_section(*cursor)
        && let Some(cause) = landmarks::unusable(*cursor)
    {
        return Err(cursor.invalid(cause));
    }
    let promises_content = blob_ids.is_some_and(|(old, new)| old != new)
        && !deletes
        && !(creates && blob_ids.is_some_and(|(_, new)| is_empty_blob(new)));
    if is_bare && (promises_content || (matches!(action, Action::Edit(_)) && new_kind.is_none())) {
        return Err(start.invalid("the header has no hunk after it"));
    }
    Ok(Section { line: start.number, action, old_kind, new_kind, body })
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
    let names = [TreePath::new(stripped)?, TreePath::new(whole)?];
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
