use super::*;
use proptest::prelude::*;
use std::path::Path;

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
fn links_may_not_leave_even_through_each_other() {
    assert!(
        tree(&[("p/a", Kind::Link, "b"), ("p/up", Kind::Link, ".."), ("loop", Kind::Link, "loop")]).check().is_ok()
    );
    for escaping in [
        tree(&[("p/l", Kind::Link, "../../x")]),
        tree(&[("l", Kind::Link, "/etc")]),
        tree(&[("here", Kind::Link, "."), ("out", Kind::Link, "here/..")]),
        tree(&[("l", Kind::Link, "p"), ("l/file", Kind::File, "")]),
    ] {
        assert_eq!(escaping.check().unwrap_err().code(), crate::Code::PathUnsafe);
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
    fn a_directory_can_be_brought_from_any_tree_to_any_other(one in any_tree(), other in any_tree()) {
        let (reused, fresh) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        one.write_to(reused.path()).unwrap();
        let difference = other.compare(reused.path()).unwrap();
        prop_assert_eq!(difference.paths().count(), one.changed_paths(&other).len());
        difference.apply().unwrap();
        other.write_to(fresh.path()).unwrap();
        let listing = |root: &Path| {
            let found = std::process::Command::new("find").arg(".").current_dir(root).output().unwrap().stdout;
            String::from_utf8(found).unwrap().lines().map(String::from).collect::<std::collections::BTreeSet<_>>()
        };
        prop_assert_eq!(listing(reused.path()), listing(fresh.path()));
        prop_assert_eq!(other.compare(reused.path()).unwrap().paths().count(), 0);
    }
}
