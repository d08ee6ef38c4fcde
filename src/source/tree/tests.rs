use super::*;
use proptest::prelude::*;

fn tree(entries: &[(&str, Kind, &str)]) -> Tree {
    entries
        .iter()
        .map(|(path, kind, text)| (TreePath::new(path).unwrap(), Entry::new(*kind, text.as_bytes())))
        .collect()
}

#[test]
fn the_digest_matches_the_vector_in_the_manual() {
    let digest =
        tree(&[("a.txt", Kind::File, "a\n"), ("bin/run", Kind::Executable, ""), ("link", Kind::Link, "a.txt")])
            .digest();
    assert!(include_str!("../../../docs/formats.md").contains(&digest.to_string()), "{digest}");
}

#[test]
fn new_links_may_not_leave_even_through_each_other() {
    assert!(
        tree(&[("p/a", Kind::Link, "b"), ("p/up", Kind::Link, ".."), ("loop", Kind::Link, "loop")])
            .check_changes(&Tree::default())
            .is_ok()
    );
    for escaping in [
        tree(&[("p/l", Kind::Link, "../../x")]),
        tree(&[("l", Kind::Link, "/etc")]),
        tree(&[("here", Kind::Link, "."), ("out", Kind::Link, "here/..")]),
        tree(&[("l", Kind::Link, "p"), ("l/file", Kind::File, "")]),
    ] {
        assert_eq!(escaping.check_changes(&Tree::default()).unwrap_err().code(), crate::Code::PathUnsafe);
    }
}

fn any_tree() -> impl Strategy<Value = Tree> {
    let entry = (prop_oneof![Just(Kind::File), Just(Kind::Executable), Just(Kind::Link)], "[ab]{1,2}");
    let entries = prop::collection::btree_map("[ab](/[ab])?", entry, 0..4);
    let build = |(path, (kind, text)): (String, (Kind, String))| {
        (TreePath::new(path).unwrap(), Entry::new(kind, text.as_bytes()))
    };
    entries
        .prop_map(move |entries| entries.into_iter().map(build).collect::<Tree>())
        .prop_filter("valid", |tree| tree.check().is_ok())
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn digests_are_equal_exactly_when_trees_are(one in any_tree(), other in any_tree()) {
        prop_assert_eq!(one.digest() == other.digest(), one == other);
        prop_assert_eq!(one.changed_paths(&other).is_empty(), one == other);
    }

    #[test]
    fn checking_the_changes_finds_what_checking_the_whole_finds(one in any_tree(), other in any_tree()) {
        let mut both = one.clone();
        other.iter().for_each(|(path, entry)| both.set(path.clone(), Some(entry.clone())));
        prop_assert_eq!(both.check_changes(&one).is_ok(), both.check().is_ok());
    }

    #[test]
    fn a_directory_holds_the_files_of_the_tree_that_was_written_to_it(one in any_tree(), other in any_tree()) {
        let directory = tempfile::tempdir().unwrap();
        one.write_to(directory.path()).unwrap();
        for (path, entry) in other.iter().filter(|(path, entry)| entry.kind != Kind::Link && one.contains(path)) {
            let is_same = one.get(path).is_some_and(|written| written.kind != Kind::Link && written.digest == entry.digest);
            prop_assert_eq!(other.is_on_disk(path, directory.path()), is_same);
        }
        prop_assert!(one.paths().all(|path| one.is_on_disk(path, directory.path())));
    }
}
