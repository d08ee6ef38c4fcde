use super::*;

/// Each letter is a line.
fn file(letters: &str) -> String {
    letters.chars().map(|letter| format!("{letter}\n")).collect()
}

fn carried(base: &str, patched: &str, onto: &Tree) -> Carried {
    let (base, patched) = (file(base), file(patched));
    let diff = diffy::DiffOptions::new()
        .set_original_filename("a/f")
        .set_modified_filename("b/f")
        .create_patch(&base, &patched)
        .to_string();
    carry(&Patch::new("x.patch", diff.as_bytes()), &tree(&[("f", &base)]), &tree(&[("f", &patched)]), onto).unwrap()
}

#[test]
fn each_outcome_is_told_and_gives_the_right_file() {
    for (upstream, outcome, result) in [
        ("abcdefghijklmnop", Outcome::Clean, "abcdeXghijklmnop"),
        ("abcdefghijklmnoZ", Outcome::Clean, "abcdeXghijklmnoZ"),
        ("12abcdefghijklmnop", Outcome::Moved, "12abcdeXghijklmnop"),
        ("abjklmnopqrstuvwcdefghi", Outcome::Moved, "abjklmnopqrstuvwcdeXghi"),
        ("abcZefghijklmnop", Outcome::Merged, "abcZeXghijklmnop"),
        ("1abcdeXghijklmnop", Outcome::AlreadyUpstream, "1abcdeXghijklmnop"),
    ] {
        let carried = carried("abcdefghijklmnop", "abcdeXghijklmnop", &tree(&[("f", &file(upstream))]));
        assert_eq!((carried.outcome, carried.tree), (outcome, tree(&[("f", &file(result))])), "{upstream}");
    }
}

#[test]
fn every_conflicting_hunk_is_shown() {
    let carried = carried("abcdefghijklmnop", "aXcdefghijklmnYp", &tree(&[("f", &file("0a1cdefghijklmn2p"))]));
    assert_eq!(carried.conflicts.iter().map(|conflict| conflict.line).collect::<Vec<_>>(), [Some(3), Some(16)]);
    assert_eq!(
        carried.conflicts[1].text,
        "<<<<<<< new upstream\n2\n||||||| old upstream\no\n=======\nY\n>>>>>>> patch\n"
    );
}

#[test]
fn a_place_is_never_guessed() {
    let outcome = |base, patched, upstream| carried(base, patched, &tree(&[("f", &file(upstream))]));
    // Upstream has copied the block.
    assert_eq!(outcome("1abcdefg2", "1abcXefg2", "1abcdefg3abcdefg2").outcome, Outcome::Conflict);
    // It has changed the patched line, and a twin of the old block is all that still fits.
    assert_eq!(
        outcome("1abcdefg2.34abcdefg5", "1abcXefg2.34abcdefg5", "1abcZefg2.34abcdefg5").outcome,
        Outcome::Conflict
    );
    assert_eq!(outcome("1abcdefg2345", "1abcXefg2345", "1abcZefg2345abcdefg6").outcome, Outcome::Conflict);
    // The wrong twin now stands at the patch's line number, and wider context tells them apart.
    let shifted = outcome("1abcdefg2abcdefg3", "1abcdefg2abcXefg3", "........1abcdefg2abcdefg3");
    assert_eq!(shifted.tree, tree(&[("f", &file("........1abcdefg2abcXefg3"))]));
}

#[test]
fn a_file_is_followed_when_upstream_moves_it() {
    let moved = carried("abcdefgh", "abcXefgh", &tree(&[("src/f", &file("abcdefghi"))]));
    assert_eq!((moved.outcome, moved.tree), (Outcome::Moved, tree(&[("src/f", &file("abcXefghi"))])));
    assert_eq!(
        carried("abcdefgh", "abcXefgh", &tree(&[("src/f", &file("12345"))])).conflicts[0].cause,
        "upstream has removed the file"
    );
}
