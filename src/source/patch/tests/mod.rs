mod against_git;
mod carrying;

use super::*;
use crate::{Code, source::tree::Entry};

fn tree(files: &[(&str, &str)]) -> Tree {
    files.iter().map(|(path, text)| (TreePath::new(path).unwrap(), Entry::new(Kind::File, text.as_bytes()))).collect()
}

fn applied(patch: &str, file: &str) -> Result<String> {
    let patched = Patch::new("x.patch", patch.as_bytes()).apply(&tree(&[("f", file)]))?;
    Ok(String::from_utf8(patched.read("f")?.unwrap().into_owned()).unwrap())
}

const EDIT: &str = "--- a/f\n+++ b/f\n@@ -2,3 +2,3 @@\n a\n-b\n+B\n \n";

#[test]
fn a_patch_applies_however_an_editor_saved_it() {
    let trimmed = EDIT.replace("\n \n", "\n\n");
    for saved in [
        EDIT.replace('\n', "\r\n"),
        format!("\u{feff}{EDIT}"),
        EDIT.trim_end_matches('\n').into(),
        trimmed,
        format!("{EDIT}\n\n"),
    ] {
        assert_eq!(applied(&saved, "0\na\nb\n\nz\n").unwrap(), "0\na\nB\n\nz\n", "{saved:?}");
        assert_eq!(applied(&saved, "0\r\na\r\nb\r\n\r\nz\r\n").unwrap(), "0\r\na\r\nB\r\n\r\nz\r\n", "{saved:?}");
    }
    assert_eq!(Patch::new("x", EDIT.replace('\n', "\r\n").as_bytes()).sha256(), Sha256::of(EDIT));
}

#[test]
fn a_hunk_moves_only_to_a_certain_place() {
    assert_eq!(applied(EDIT, "0\n1\n2\na\nb\n\n").unwrap(), "0\n1\n2\na\nB\n\n");
    assert_eq!(applied(EDIT, "0\na\nb\n\na\nb\n\n").unwrap(), "0\na\nB\n\na\nb\n\n");
    let twice = applied(EDIT, "0\n1\na\nb\n\na\nb\n\n").unwrap_err();
    assert_eq!(
        twice.to_string(),
        "x.patch: line 1: f: hunk 1 does not apply at line 2: it has moved, and fits at line 3 as well as at line 6"
    );
    let fuzzy = applied(EDIT, "0\nA\nb\n\n").unwrap_err();
    assert_eq!(
        fuzzy.to_string(),
        r#"x.patch: line 1: f: hunk 1 does not apply at line 2: at line 2 expected "a\n", found "A\n""#
    );
}

#[test]
fn mails_and_plain_diffs_mix_with_git_diffs() {
    let mail = format!(
        "From {} Mon Sep 17 00:00:00 2001\nFrom: x[bot] <x[bot]@example.com>\nSubject: [PATCH] Fix\n\n- Only in tests: a list\n---\n f | 2 +-\n\n\
         diff --git a/f b/f\nold mode 100644\nnew mode 100755\n--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+g\n{EDIT}-- \n2.47.3\n\n",
        "0".repeat(40)
    );
    let patch = Patch::new("x.patch", mail.as_bytes());
    let mut expected = tree(&[("g", "g\n")]);
    expected.insert(TreePath::new("f").unwrap(), Entry::new(Kind::Executable, *b"0\na\nB\n\n"));
    assert_eq!(patch.apply(&tree(&[("f", "0\na\nb\n\n")])).unwrap(), expected);
    assert_eq!(patch.message().author.unwrap(), "x[bot] <x[bot]@example.com>");
}

#[test]
fn what_cannot_be_applied_is_refused_with_its_cause() {
    let git = |rest: &str| format!("diff --git a/f b/f\n{rest}");
    let new_link = |target: &str| {
        format!(
            "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+{target}\n\\ No newline at end of file\n"
        )
    };
    for (patch, code, cause) in [
        (String::new(), Code::PatchInvalid, "changes nothing"),
        (git("old mode 100755\nnew mode 100644\n"), Code::PatchInvalid, "changes nothing"),
        (format!("{EDIT}+added by hand\n"), Code::PatchInvalid, "longer than its header"),
        (format!("{EDIT} z\n+added by hand\n"), Code::PatchInvalid, "longer than its header"),
        (EDIT.replace("-2,3", "-2,4"), Code::PatchInvalid, "ends inside"),
        (format!("{EDIT}Only in b: new.rs\n"), Code::PatchInvalid, "diff -ruN"),
        (format!("{EDIT}Binary files a/x and b/x differ\n"), Code::PatchInvalid, "--binary"),
        (format!("{EDIT}diff --cc f\n"), Code::PatchInvalid, "combined"),
        (format!("{EDIT}{}", git("index 1111111..2222222 100644\n")), Code::PatchInvalid, "no hunk"),
        ("--- a/f\n+++ b/f\n@@ -3 +3 @@\n-b\n+B\n".into(), Code::PatchFailed, "-U0"),
        ("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+x\n".into(), Code::PatchFailed, "already exists"),
        (EDIT.replace("/f", "/missing"), Code::PatchFailed, "missing does not exist"),
        (git("index 1111111..2222222 160000\n"), Code::Submodule, "f is a submodule"),
        (EDIT.replace("/f", "/../f"), Code::PathUnsafe, "../f"),
        ("--- /dev/null\n+++ /tmp/f\n@@ -0,0 +1 @@\n+x\n".into(), Code::PathUnsafe, "/tmp/f"),
        ("--- /dev/null\n+++ b/.GIT/config\n@@ -0,0 +1 @@\n+x\n".into(), Code::PathUnsafe, ".git"),
        (new_link("../out"), Code::PathUnsafe, "does not stay inside"),
        (new_link(".") + "--- /dev/null\n+++ b/l/x\n@@ -0,0 +1 @@\n+x\n", Code::PathUnsafe, "not a directory"),
    ] {
        let error = applied(&patch, "0\na\nb\n\nz\n").unwrap_err();
        assert!(error.code() == code && error.to_string().contains(cause), "{patch}\n{error:?}");
    }
}

#[test]
fn one_patch_has_one_strip_level() {
    let patch = "--- /dev/null\n+++ src/new\n@@ -0,0 +1 @@\n+n\n--- src/f.orig\n+++ src/f\n@@ -1 +1 @@\n-a\n+b\n";
    let patched = Patch::new("x.patch", patch.as_bytes()).apply(&tree(&[("src/f", "a\n")]));
    assert_eq!(patched.unwrap(), tree(&[("src/f", "b\n"), ("src/new", "n\n")]));
}

#[test]
fn a_binary_patch_that_is_cut_short_is_refused() {
    let ids = format!("{}..{}", binary::blob_id(b"f", 40), "1".repeat(40));
    for block in ["delta 9\nQcmWFxoe;>vkeHMV2ZtH0vd$=8", "literal 4\nEcmZQzU|?"] {
        let patch = format!("diff --git a/f b/f\nindex {ids} 100644\nGIT binary patch\n{block}\n\n");
        assert_eq!(applied(&patch, "f").unwrap_err().code(), Code::PatchInvalid);
    }
}
