use crate::{Code, Config, GenerationId, Launch, Sha256, verifier::manifest::Manifest};
use proptest::prelude::*;
use serde_json::{Value, json};

fn vectors() -> Vec<Value> {
    serde_json::from_str(include_str!("../../../../docs/generation-vectors.json")).unwrap()
}

fn identity(inputs: &Value) -> GenerationId {
    let mut files = inputs["files"].clone();
    for file in files.as_array_mut().unwrap() {
        (file["size"], file["blake3"]) = (json!(0), file["sha256"].clone());
    }
    let manifest: Manifest = serde_json::from_value(json!({
        "format": 1, "name": "sdk", "version": "1", "revision": "1", "origin": "built", "target": "any", "capabilities": [],
        "executable": inputs["executable"], "file": files,
        "launch": { "args": inputs["args"], "env": inputs["env"], "provider_id": "gateway", "home_variable": inputs["home_variable"] },
    }))
    .unwrap();
    Launch::new().config(Config::from_json(inputs["config"].to_string()).unwrap()).identity(&manifest)
}

#[test]
fn the_published_vectors_hold() {
    for vector in vectors() {
        assert_eq!(identity(&vector).to_string(), vector["generation"]);
    }
}

#[test]
fn configurations_that_would_look_alike_are_refused() {
    for json in [
        r#"{"a":1,"a":2}"#,
        r#"[{"b":{"a":1,"a":1}}]"#,
        "9007199254740993",
        "[-123456789012345678901234567891]",
        "{",
        "1 2",
    ] {
        assert_eq!(Config::from_json(json).unwrap_err().code(), Code::ConfigInvalid, "{json}");
    }
    for json in [r#"{"a\"":"9007199254740993","b\\":9007199254740992}"#, "100000000000000000000", "1e30"] {
        assert!(Config::from_json(json).is_ok(), "{json}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn whatever_is_run_or_configured_counts(text in "[a-z]{3,9}", place in 0..9usize) {
        let original = vectors().remove(1);
        let mut changed = original.clone();
        let pointers = ["/files/0/sha256", "/files/2/sha256", "/files/3/sha256", "/files/2/path", "/args/1", "/env/A", "/config/a/b", "/config/z/3", "/home_variable"];
        *changed.pointer_mut(pointers[place]).unwrap() = if place < 3 { json!(Sha256::of(&text)) } else { json!(text) };
        prop_assert_ne!(identity(&changed), identity(&original));
    }

    #[test]
    fn arguments_do_not_run_together(one in prop::collection::vec("a{0,2}", 0..4), other in prop::collection::vec("a{0,2}", 0..4)) {
        let with = |args: &[String]| {
            let mut inputs = vectors().remove(0);
            inputs["args"] = json!(args);
            identity(&inputs)
        };
        prop_assert_eq!(with(&one) == with(&other), one == other);
    }

    #[test]
    fn notices_and_the_order_of_files_do_not_count(notice in "[a-z]{1,9}", turn in 0..4usize) {
        let original = vectors().remove(1);
        let mut changed = original.clone();
        changed["files"][1]["sha256"] = json!(Sha256::of(notice));
        changed["files"].as_array_mut().unwrap().rotate_left(turn);
        prop_assert_eq!(identity(&changed), identity(&original));
    }

    #[test]
    fn key_order_and_spacing_do_not_count(members in prop::collection::btree_map("\\PC{0,4}", any::<i32>(), 0..6), gap in "[ \t\r\n]{0,3}") {
        let reversed: Vec<String> = members.iter().rev().map(|(key, value)| format!("{gap}{}{gap}:{value}.0{gap}", json!(key))).collect();
        let saved = format!("\u{feff}{{{}}}{gap}", reversed.join(","));
        prop_assert_eq!(Config::from_json(saved).unwrap(), Config::from_json(json!(members).to_string()).unwrap());
    }
}
