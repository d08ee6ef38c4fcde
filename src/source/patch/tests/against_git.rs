//! Random changes to random trees: git writes the patch, and we must get the tree that git has.

use super::*;
use crate::{outside::git::Repository, source::tree::git::Commit};
use proptest::prelude::*;

const NAMES: [&[u8]; 12] = [
    b"a",
    b"b.rs",
    b"dir/a",
    b"dir/sub/c",
    b"b.rs/now a folder",
    b"with space",
    b"a b/a b",
    b"tab\there",
    b"q\"uote\\",
    "résumé".as_bytes(),
    b"new\nline",
    b"-- dash",
];
const LINES: [&str; 9] =
    ["", "same", "same", "-- ", "++ plus", "@@ -1 +1 @@", "\\ backslash", "cr\r", "diff --git a/a b/a"];

const FORMS: [&[&str]; 8] = [
    &["diff", "--binary", "--no-renames", "main~", "main"],
    &["diff", "--binary", "-M30%", "-U1", "main~", "main"],
    &["diff", "--binary", "-C", "--find-copies-harder", "-U8", "main~", "main"],
    &["diff", "--binary", "--no-prefix", "--no-renames", "--patience", "main~", "main"],
    &["diff", "--binary", "-B", "--no-renames", "--src-prefix=old/", "--dst-prefix=new/", "main~", "main"],
    &["-c", "core.quotePath=false", "show", "--binary", "--stat", "--patch", "main"],
    &["format-patch", "--stdout", "-1", "main"],
    &["format-patch", "--stdout", "--attach", "--base=main~", "-1", "main"],
];

fn text() -> impl Strategy<Value = Vec<u8>> {
    let line = prop_oneof![prop::sample::select(&LINES[..]).prop_map(String::from), "[a-z]{1,12}"];
    (prop::collection::vec(line, 0..30), "\n?").prop_map(|(lines, end)| (lines.join("\n") + &end).into_bytes())
}

fn entry() -> impl Strategy<Value = Entry> {
    let binary = prop::collection::vec(any::<u8>(), 0..600).prop_map(|bytes| [&[0][..], &bytes].concat());
    prop_oneof![
        5 => text().prop_map(|bytes| Entry::new(Kind::File, bytes)),
        1 => text().prop_map(|bytes| Entry::new(Kind::Executable, bytes)),
        2 => binary.prop_map(|bytes| Entry::new(Kind::File, bytes)),
        1 => "target-[a-z]".prop_map(|target| Entry::new(Kind::Link, target.into_bytes())),
    ]
}

fn put(tree: &mut Tree, name: usize, entry: Entry) {
    let path = TreePath::new(NAMES[name]).unwrap();
    let collides = |other: &TreePath| {
        other.parents().any(|parent| parent == path.bytes()) || path.parents().any(|parent| parent == other.bytes())
    };
    *tree = tree
        .iter()
        .filter(|(other, _)| !collides(other))
        .map(|(other, entry)| (other.clone(), entry.clone()))
        .collect();
    tree.insert(path, entry);
}

fn trees() -> impl Strategy<Value = (Tree, Tree)> {
    let step = (0..7u8, any::<prop::sample::Index>(), 0..NAMES.len(), entry(), any::<prop::sample::Index>());
    (prop::collection::vec((0..NAMES.len(), entry()), 1..7), prop::collection::vec(step, 1..7)).prop_map(
        |(files, steps)| {
            let mut before = Tree::default();
            files.into_iter().for_each(|(name, entry)| put(&mut before, name, entry));
            let mut after = before.clone();
            for (action, which, name, fresh, place) in steps {
                let Some((path, old)) = after
                    .iter()
                    .nth(which.index(after.paths().count().max(1)))
                    .map(|(path, old)| (path.clone(), old.clone()))
                else {
                    break;
                };
                let mut bytes = old.read().unwrap().into_owned();
                let at = place.index(bytes.len() + 1);
                bytes.splice(at..bytes.len().min(at + name), *b"edit\n");
                match action {
                    0 => put(&mut after, name, fresh),
                    1 => after.set(path, None),
                    2 | 3 => {
                        after.set(path, (action == 3).then(|| old.clone()));
                        put(&mut after, name, old);
                    }
                    _ if old.kind == Kind::Link => after.set(path, Some(fresh)),
                    4 => after.set(
                        path,
                        Some(old.with_kind(if old.kind == Kind::File { Kind::Executable } else { Kind::File })),
                    ),
                    _ => after.set(path, Some(Entry::new(old.kind, bytes))),
                }
            }
            (before, after)
        },
    )
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { max_shrink_iters: 200, ..crate::seeded(150) })]

    #[test]
    fn every_form_that_git_writes_gives_gits_tree((before, after) in trees()) {
        prop_assume!(before != after);
        let scratch = tempfile::tempdir().unwrap();
        let repository = Repository::init(scratch.path(), &["--bare", "--initial-branch=main"]).unwrap();
        repository.import(&Commit::pair(before.clone(), after, "Change\n\nWhy.\n")).unwrap();
        let gits = repository.advance(&Tree::default(), &[], &repository.list("main").unwrap()).unwrap();
        for form in FORMS {
            let written = repository.run(form).unwrap();
            let ours = Patch::new("x.patch", &written).apply(&before);
            prop_assert!(ours.as_ref().is_ok_and(|ours| *ours == gits), "git {form:?}: {:?}\n{}", ours.err(), String::from_utf8_lossy(&written));
        }
    }

    #[test]
    fn so_does_a_plain_recursive_diff(old in text(), new in text(), added in text(), removed in text(), zone in prop::sample::select(&["UTC", "EST5", "IST-5:30"][..])) {
        prop_assume!(!added.is_empty() && !removed.is_empty() && !old.is_empty() && !new.is_empty());
        let build = |files: [(&str, Vec<u8>); 2]| Tree::from_iter(files.map(|(path, bytes)| (TreePath::new(path).unwrap(), Entry::new(Kind::File, bytes))));
        let (before, after) = (build([("dir/with space", old), ("gone", removed)]), build([("dir/with space", new), ("é/added", added)]));
        let scratch = tempfile::tempdir().unwrap();
        before.write_to(&scratch.path().join("old")).and_then(|()| after.write_to(&scratch.path().join("new"))).unwrap();
        let written = std::process::Command::new("diff").args(["-ruN", "old", "new"]).env("TZ", zone).current_dir(&scratch).output().unwrap().stdout;
        prop_assert_eq!(Patch::new("x.patch", &written).apply(&before).unwrap(), after);
    }
}
