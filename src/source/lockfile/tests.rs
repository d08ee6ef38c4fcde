use super::*;
use proptest::prelude::*;

const REGISTRY: &str = "registry+https://registry.invalid/index";

/// The member `core` shares its name with an outside package at 1.5.0, so references carry versions.
fn lock(format: u8, member: &str, outside_reference: &str) -> String {
    format!(
        "# generated\nversion = {format}\n\n[[package]]\nname = \"app\"\nversion = \"{member}\"\ndependencies = [\n \"core {member}\",\n \"{outside_reference}\",\n \"zero\",\n]\n\n\
         [[package]]\nname = \"core\"\nversion = \"{member}\"\n\n\
         [[package]]\nname = \"core\"\nversion = \"1.5.0\"\nsource = \"{REGISTRY}\"\nchecksum = \"ab\"\n\n\
         [[package]]\nname = \"zero\"\nversion = \"0.0.0\"\nsource = \"git+https://git.invalid/zero?rev=a#a\"\n"
    )
}

fn raise(to: &str) -> [Raise; 1] {
    [Raise { from: "0.0.0".into(), to: to.into(), packages: vec!["app".into(), "core".into(), "zero".into()] }]
}

#[test]
fn a_member_that_reaches_an_outside_version_does_not_capture_its_references() {
    let repaired = repair(lock(4, "0.0.0", "core 1.5.0").as_bytes(), &raise("1.5.0")).unwrap();
    assert_eq!(String::from_utf8(repaired).unwrap(), lock(4, "1.5.0", &format!("core 1.5.0 ({REGISTRY})")));
}

#[test]
fn a_moved_outside_package_is_named() {
    let old = lock(4, "0.0.0", "core 1.5.0");
    let [old, new] = [&old, &old.replace("1.5.0", "1.6.0")].map(|text| Lockfile::parse(text.as_bytes()).unwrap());
    assert_eq!(old.moved_in(&new), ["core 1.5.0 to 1.6.0"]);
    assert!(old.moved_in(&old).is_empty());
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn only_members_and_their_references_move(format in 3..5u8, to in "[2-9]\\.[0-9]{1,3}\\.0(-alpha\\.1)?", newline in "\r?\n", bom in "\u{feff}?") {
        let saved = |member: &str| format!("{bom}{}", lock(format, member, "core 1.5.0").replace('\n', &newline));
        let repaired = repair(saved("0.0.0").as_bytes(), &raise(&to)).unwrap();
        prop_assert_eq!(str::from_utf8(&repaired).unwrap(), saved(&to));
        prop_assert_eq!(repair(&repaired, &[raise(&to)[0].reversed()]).unwrap(), saved("0.0.0").into_bytes());
    }
}
