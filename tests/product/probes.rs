//! The built-in probes, on the sample and on executables that misbehave.

use crate::harness::*;

#[test]
fn the_sample_is_refused_for_the_capability_whose_patch_is_out() {
    let world = World::new();
    let good = world.ok("--sdk-rev sample");
    for (capability, finding) in [
        (COMPACTION, "compaction went to the previous model"),
        (ROLES, "ignored its role's context window: expected 19000, found 190000"),
    ] {
        world.ok(&format!("--project {capability} pin --sdk-rev sample --drop {capability}.patch"));
        let message = world.fails(&format!("--project {capability} --sdk-rev sample"), 3, "capability-failed");
        assert!(message.starts_with(capability) && message.contains(finding), "{message}");
        assert_has(
            &world.read(message.lines().find_map(|line| line.strip_prefix("Transcript: ")).unwrap()),
            "turn/completed",
        );
        assert_eq!(world.ok("verify")["path"], good["path"]);
    }
}

#[test]
fn verdicts_are_steady_and_follow_the_provider_id() {
    let world = World::new();
    world.ok("--sdk-rev sample");
    for capability in [COMPACTION, ROLES] {
        let probe = format!("probe store/current/bin/sample-sdk --capability {capability}");
        for _ in 0..20 {
            assert_eq!(world.ok(&probe)["capabilities"][0], capability);
            world.fails(&format!("{probe} --provider-id other"), 3, "capability-failed");
        }
        assert_eq!(world.ok(&format!("{probe} --provider-id other --control")).get("capabilities"), None);
        world.ok(&format!("{probe} --sdk-rev sample --transcripts kept"));
    }
    assert_has(&world.read("kept/role-context-limits-1.jsonl"), r"[sample-tool-host 1.0.0]\nTOOL-42");

    world.sh("cp -RL store/current/bin prebuilt");
    let adopt = format!("adopt prebuilt --bin sample-sdk --sdk-rev prebuilt --capability {ROLES}");
    world.fails(&format!("{adopt} --provider-id other"), 3, "capability-failed");
    world.ok(&adopt);
    world.ok(&format!("verify --require {ROLES}"));
    world.fails(&format!("exec --require {COMPACTION}"), 126, "capability-missing");
}

#[test]
fn a_patch_that_is_nearly_right_is_caught_and_every_form_of_compaction_passes() {
    let world = World::new();
    world.ok("checkout --sdk-rev sample work");
    let compact = "self.compact(compactor, \"model_downshift\", \"pre_turn\")";
    let send = "let (items, _) = self.request(model, &kind, Some(ask))?;";
    let endpoint = "let _ = (&kind, ask); let body = format!(r#\"{{\"model\":\"{model}\",\"input\":{}}}\"#, Json::List(self.history.clone()));
        let remote = true; let items = api::compact(self.config.provider(\"base_url\"), &body)?;";
    let api = "pub fn compact(url: &str, body: &str) -> Result<Vec<Json>> { let mut stream = TcpStream::connect(&url[7..url.len() - 3])?;
        let agent = if body.contains(\"CHILD-TASK\") { \"x-openai-subagent: collab_spawn\\r\\n\" } else { \"\" };
        write!(stream, \"POST /v1/responses/compact HTTP/1.0\\r\\n{agent}content-length: {}\\r\\n\\r\\n{body}\", body.len())?; let mut reply = String::new();
        stream.read_to_string(&mut reply)?; Ok(Json::parse(reply.split(\"\\r\\n\\r\\n\").nth(1).unwrap())?[\"output\"].items().to_vec()) }";
    let absorb = "if items.iter().any(|item| item[\"type\"].text() == \"compaction\") { self.history.clear();
        self.notify(\"item/completed\", r#\"\"item\":{\"type\":\"contextCompaction\"}\"#); } self.history.extend(items.clone());";
    let on_server = [
        (compact, "{ let _ = compactor; self.tokens = 0; Ok(()) }"),
        (
            "\"stream\":true,",
            "\"stream\":true,\"context_management\":[{{\"type\":\"compaction\",\"compact_threshold\":10000}}],",
        ),
        ("self.history.extend(items.clone());", absorb),
    ];
    let extra_turn = format!("{{ self.notify(\"turn/started\", \"\\\"turn\\\":{{}}\"); {compact} }}");
    let own_id = format!(
        "{{ let turn = std::mem::replace(&mut self.turn, new_id()); let done = {compact}; self.turn = turn; done }}"
    );
    let fallback = format!("self.compact(&previous, \"\", \"\").or_else(|_| {compact})");
    type Edits<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Edits, Option<&str>); 9] = [
        (&[(compact, &fallback)], Some("compaction went to the previous model")),
        (&[(compact, &extra_turn)], Some("an extra turn")),
        (&[(compact, &own_id)], Some("id of the user's turn")),
        (
            &[("self.history.retain(|item| item[\"role\"].text() == \"user\");", "")],
            Some("did not continue from the summary"),
        ),
        (
            &[("self.compact(&previous, \"comp_hash", "self.compact(selected, \"comp_hash")],
            Some("changed compatibility hash"),
        ),
        (
            &[("Limits { window, compact_at })", "Limits { window, compact_at: compact_at.max(window) })")],
            Some("compaction limit"),
        ),
        (&[("let remote = matches!", "let remote = !matches!")], None),
        (&[(send, endpoint)], None),
        (&on_server, None),
    ];
    for (edits, finding) in cases {
        world.sh("git -C work checkout -q .");
        world.write("work/sdk/server/src/api.rs", world.read("work/sdk/server/src/api.rs") + api);
        edits.iter().for_each(|(old, new)| world.edit("work/sdk/server/src/thread.rs", old, new));
        world.sh("cd work/sdk; cargo build -q --offline 2>build.log || { cat build.log; exit 1; }");
        let probe = format!("probe work/sdk/target/debug/sample-sdk --capability {COMPACTION} --capability {ROLES}");
        match finding {
            Some(finding) => assert_has(&world.fails(&probe, 3, "capability-failed"), finding),
            None => _ = world.ok(&probe),
        }
    }
}

#[test]
fn what_hangs_floods_or_dies_could_not_be_probed_and_leaves_nothing_running() {
    let world = World::new();
    world.write("detach.c", "#include <unistd.h>\nint main(void) { setsid(); sleep(100); }");
    world.sh("mkdir dist; cc -o dist/detach detach.c");
    let start = "env >&2; \"${0%/*}/detach\" >/dev/null 2>&1 &";
    let is_left_running = || {
        let mut system = sysinfo::System::new().unwrap();
        let commands = sysinfo::ProcessRefreshKind::nothing().with_cmd(sysinfo::UpdateKind::Always);
        system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::All, true, commands);
        system
            .processes()
            .values()
            .flat_map(sysinfo::Process::cmd)
            .any(|word| std::path::Path::new(word).starts_with(world.path("dist")))
    };
    let mut environment = String::new();
    for (body, finding) in [
        ("trap '' TERM; sleep 100", "2s passed"),
        (
            "yes '{\"method\":\"a long enough line of noise to fill the limit quickly, even in a build without optimisation\"}' | tr -d '\\n'",
            "wrote more than",
        ),
        ("yes >&2", "2s passed"),
        ("echo bad catalog >&2; exit 1", "bad catalog"),
    ] {
        world.script("dist/sdk", &format!("{start}\n{body}"));
        let mut probe =
            world.json(&format!("probe dist/sdk --capability {COMPACTION} --probe-timeout 2 --env SWITCH=on"));
        environment = fails(probe.env("OPENAI_API_KEY", "hunter2"), 1, "probe-inconclusive");
        assert_has(&environment, finding);
        wait_until("they have all ended", || !is_left_running());
    }
    assert!(
        environment.contains("SWITCH=on") && !environment.contains("hunter2") && !environment.contains("CARGO"),
        "{environment}"
    );
    world.fails(&format!("probe missing --capability {ROLES}"), 1, "probe-inconclusive");
    world.fails(&format!("adopt dist --bin sdk --sdk-rev 1 --capability {ROLES}"), 3, "capability-failed");
    world.fails("verify", 4, "absent");
}

#[test]
fn a_failure_reports_every_capability_and_keeps_the_executable() {
    let world = World::new();
    world.ok(&format!("pin --sdk-rev sample --drop {ROLES}.patch --drop {COMPACTION}.patch"));
    let message = world.fails("--sdk-rev sample", 3, "capability-failed");
    for capability in [ROLES, COMPACTION] {
        assert_has(&message, &format!("{capability} was not shown"));
    }
    let kept = message.lines().find_map(|line| line.strip_prefix("Executable: ")).unwrap();
    let mut probe = world.json(&format!("probe --capability {ROLES} --capability {COMPACTION}"));
    assert_eq!(fails(probe.arg(kept), 3, "capability-failed").matches("was not shown").count(), 2);
    world.fails("verify", 4, "absent");
}

#[test]
fn a_probe_keeps_its_deadline_and_the_executables_last_words() {
    let world = World::new();
    let probe = format!("--probe-timeout 1 probe dist/sdk --capability {COMPACTION}");
    world.script("dist/sdk", "seq 40000 >&2; echo FATAL >&2");
    assert_has(&world.fails(&probe, 1, "probe-inconclusive"), "FATAL");

    // The probe sends this id back, and it does not fit a pipe that nobody reads.
    let answers = r#"printf '{"id":1,"result":{}}\n{"id":2,"result":{"thread":{"id":"%0200000d"}}}\n' 0"#;
    world.script("dist/sdk", &format!("{answers}; sleep 20; echo WOKE >&2; sleep 1"));
    assert_has(&world.fails(&probe, 1, "probe-inconclusive"), "1s passed before the answer to turn/start");
    let transcript = world.sh("cat user/gateway-probe-*/*.jsonl");
    assert!(!transcript.contains("WOKE"), "the probe waited for the executable");
}
