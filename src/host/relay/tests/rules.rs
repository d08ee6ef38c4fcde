//! One case for each rule.

use super::*;

fn compacting() -> Relay {
    let mut relay = full_chat();
    let selecting = say(&mut relay, "gpt-small");
    assert_eq!(outcome(&selecting), "thread/settings/update");
    assert_eq!(selecting.to_executor[0]["params"]["model"], "gpt-small");
    let starting = answer(&mut relay, &selecting);
    assert_eq!(outcome(&starting), "thread/compact/start");
    let after_reply = answer(&mut relay, &starting);
    assert!(after_reply.to_executor.is_empty() && after_reply.to_host.is_empty());
    executor(&mut relay, turn(CHAT, "turn/started", "c", "inProgress"));
    executor(&mut relay, compaction(CHAT, "item/started", "c"));
    relay
}

#[test]
fn a_message_waits_for_both_the_item_and_its_turns_success() {
    for (has_item, status, expected) in [
        (true, "completed", "turn/start"),
        (false, "completed", "recovery-failed"),
        (true, "failed", "recovery-failed"),
        (false, "interrupted", "recovery-failed"),
    ] {
        let mut relay = compacting();
        if has_item {
            assert_eq!(outcome(&executor(&mut relay, compaction(CHAT, "item/completed", "c"))), "");
        }
        assert_eq!(outcome(&executor(&mut relay, turn(CHAT, "turn/completed", "other", "completed"))), "");
        let ended = executor(&mut relay, turn(CHAT, "turn/completed", "c", status));
        assert_eq!((&*outcome(&ended), ended.events.len()), (expected, 1));
    }
}

#[test]
fn a_failed_compaction_is_tried_again_with_the_next_message() {
    let mut relay = with_chat(stock(), "gpt-large", 10);
    executor(&mut relay, compaction(CHAT, "item/started", "t"));
    assert_eq!(outcome(&executor(&mut relay, turn(CHAT, "turn/completed", "t", "failed"))), "");
    assert_eq!(outcome(&say(&mut relay, "gpt-small")), "thread/settings/update");
}

#[test]
fn stop_interrupts_the_compaction_and_the_message_is_never_sent() {
    let mut relay = compacting();
    let stopping = host(&mut relay, request(2, CHAT, "turn/interrupt", json!({ "turnId": "" })));
    assert_eq!(outcome(&stopping), "turn/interrupt message-stopped");
    assert_eq!(stopping.to_executor[0]["params"]["turnId"], "c");
    executor(&mut relay, compaction(CHAT, "item/completed", "c"));
    assert_eq!(outcome(&executor(&mut relay, turn(CHAT, "turn/completed", "c", "completed"))), "");
}

#[test]
fn nothing_is_started_unless_the_chat_is_known_to_be_idle_and_full() {
    let after = |message: Value| {
        let mut relay = full_chat();
        executor(&mut relay, message);
        relay
    };
    let cases = [
        ("patched", with_chat(patched(), "gpt-large", 9000), "gpt-small"),
        ("below the limit", with_chat(stock(), "gpt-large", 8999), "gpt-small"),
        ("no usage", with_chat(stock(), "gpt-large", 0), "gpt-small"),
        ("unknown chat", stock(), "gpt-small"),
        ("unknown model", full_chat(), "gpt-new"),
        ("another hash", with_chat(stock(), "gpt-alien", 9000), "gpt-hashed"),
        ("active turn", after(turn(CHAT, "turn/started", "t", "inProgress")), "gpt-small"),
        (
            "goal",
            after(notification(CHAT, "thread/goal/updated", json!({ "goal": { "status": "active" } }))),
            "gpt-small",
        ),
        ("compacted", after(compaction(CHAT, "item/completed", "t")), "gpt-small"),
    ];
    for (case, mut relay, model) in cases {
        assert_eq!(outcome(&say(&mut relay, model)), "turn/start", "{case}");
    }
}

#[test]
fn a_shared_executor_asks_for_an_explicit_compaction() {
    let mut relay = with_chat(stock().shared(), "gpt-large", 9000);
    assert_eq!(outcome(&say(&mut relay, "gpt-small")), "compaction-needed");
    assert_eq!(outcome(&host(&mut relay, request(2, CHAT, "thread/compact/start", json!({})))), "thread/compact/start");
}

#[test]
fn the_guard_estimates_by_family() {
    for (from, tokens, to, is_refused) in [
        ("gpt-large", 591_583, "claude-large", true),
        ("o3", 529_412, "claude-large", true),
        ("o3", 529_411, "claude-large", false),
        ("gpt-large", 591_583, "renamed", true),
        ("gpt-large", 760_000, "other", true),
        ("gpt-large", 759_999, "other", false),
        ("olmo", 760_000, "gpt-large", true),
        ("other", 990_000, "other", false),
        ("codex-mini", 990_000, "gpt-large", false),
        ("claude-large", 990_000, "gpt-large", false),
        ("gpt-large", 990_000, "claude-unknown", false),
        ("acme/gpt-new", 990_000, "gpt-large", false),
        ("other-2026", 990_000, "acme/other", false),
        ("gpt-large", 591_583, "acme/claude-large-2026", true),
    ] {
        let routed = say(&mut with_chat(patched(), from, tokens), to);
        assert_eq!(
            outcome(&routed),
            if is_refused { "history-too-large" } else { "turn/start" },
            "{from} {tokens} {to}"
        );
        let way_out = format!("compact it on {from}, then switch");
        assert!(routed.to_host.iter().all(|reply| reply["error"]["message"].as_str().unwrap().contains(&way_out)));
    }
}

#[test]
fn the_guard_keeps_the_newest_real_count_and_judges_a_change_in_mid_turn() {
    let mut relay = with_chat(stock(), "gpt-large", 591_583);
    executor(&mut relay, turn(CHAT, "turn/started", "t", "inProgress"));
    executor(&mut relay, usage(CHAT, 0));
    for method in ["turn/start", "turn/settings/update", "thread/settings/update"] {
        let change = request(1, CHAT, method, json!({ "model": "claude-large" }));
        assert_eq!(outcome(&host(&mut relay, change)), "history-too-large");
    }
    executor(&mut relay, compaction(CHAT, "item/completed", "t"));
    assert_eq!(outcome(&say(&mut relay, "claude-large")), "turn/start");
}

#[test]
fn a_level_that_nobody_named_suits_the_model() {
    for (opening, earlier, level, named, expected) in [
        ("thread/start", "gpt-large", "high", None, Some("medium")),
        ("thread/start", "gpt-large", "high", Some("low"), Some("low")),
        ("thread/resume", "gpt-small", "xhigh", None, Some("high")),
        ("thread/resume", "gpt-small", "minimal", None, Some("medium")),
        ("thread/resume", "gpt-small", "low", None, None),
    ] {
        let mut relay = stock();
        open(&mut relay, CHAT, opening, earlier, Some(level));
        let mut sent =
            host(&mut relay, request(1, CHAT, "turn/start", json!({ "model": "gpt-small", "effort": named })));
        if opening == "thread/resume" {
            sent = answer(&mut relay, &sent);
        }
        assert_eq!(sent.to_executor[0]["params"]["effort"].as_str(), expected);
        assert_eq!(sent.events.len(), usize::from(expected != named));
    }
}

#[test]
fn a_message_right_after_a_resume_waits_for_the_usage() {
    let mut relay = stock();
    open(&mut relay, CHAT, "thread/resume", "gpt-large", None);
    let loading = say(&mut relay, "gpt-small");
    executor(&mut relay, usage(CHAT, 9000));
    assert_eq!(outcome(&answer(&mut relay, &loading)), "thread/settings/update");
}

#[test]
fn the_host_sees_no_notification_that_it_turned_off() {
    let mut relay = stock();
    let capabilities = json!({ "optOutNotificationMethods": ["turn/started", "error"] });
    let sent = host(&mut relay, json!({ "id": 0, "method": "initialize", "params": { "capabilities": capabilities } }));
    let expected = json!({ "experimentalApi": true, "optOutNotificationMethods": ["error"] });
    assert_eq!(sent.to_executor[0]["params"]["capabilities"], expected);
    assert!(executor(&mut relay, turn(CHAT, "turn/started", "t", "inProgress")).to_host.is_empty());
}

#[test]
fn a_chat_that_ends_leaves_nothing_behind() {
    let mut relay = compacting();
    assert_eq!(outcome(&executor(&mut relay, notification(CHAT, "thread/closed", json!({})))), "message-stopped");
    assert!(relay.chats.is_empty() && relay.wire.awaited.is_empty());
}

#[test]
fn a_held_or_adjusted_message_keeps_the_text_of_its_schema() {
    let schema = r#"{"reasoning": 1.0, "answer": 2}"#;
    for level in ["low", "xhigh"] {
        let mut relay = stock();
        open(&mut relay, CHAT, "thread/resume", "gpt-small", Some(level));
        let message =
            format!(r#"{{"id":1,"method":"turn/start","params":{{"threadId":"chat","outputSchema":{schema}}}}}"#);
        relay.host_sent(message.as_bytes());
        let actions = relay.executor_sent(br#"{"id":"gateway-install/1","result":{}}"#);
        assert!(matches!(actions.last(), Some(Action::ToExecutor(text)) if text.contains(schema)), "{actions:?}");
    }
}

#[test]
fn only_a_selection_that_the_sdk_accepts_counts() {
    for (accepted, expected) in [([false, true], "other"), ([true, false], "gpt-small"), ([false, false], "gpt-large")]
    {
        let mut relay = with_chat(patched(), "gpt-large", 10);
        for (id, model) in [(1, "gpt-small"), (2, "other")] {
            host(&mut relay, request(id, CHAT, "turn/start", json!({ "model": model })));
        }
        for (id, is_accepted) in (1..).zip(accepted) {
            executor(&mut relay, json!({ "id": id, (if is_accepted { "result" } else { "error" }): {} }));
        }
        assert_eq!(relay.chats[CHAT].selected.model, expected);
    }
}

#[test]
fn a_refused_change_in_mid_turn_leaves_the_counts_with_the_earlier_model() {
    let mut relay = with_chat(patched(), "gpt-large", 10);
    host(&mut relay, request(1, CHAT, "turn/settings/update", json!({ "model": "claude-large" })));
    executor(&mut relay, json!({ "id": 1, "error": {} }));
    executor(&mut relay, usage(CHAT, 591_583));
    assert_eq!(outcome(&say(&mut relay, "claude-large")), "history-too-large");
}

#[test]
fn rows_and_hashes_are_found_as_the_sdk_finds_them() {
    for (from, to, is_recovered) in [
        ("gpt-hashed-large", "gpt-hashed", true),
        ("gpt-large", "gpt-hashed", true),
        ("gpt-alien", "gpt-small", true),
        ("acme/gpt-alien-2026", "gpt-hashed", false),
        ("gpt-large", "gpt-small-2026-01-01", true),
        ("gpt-large", "acme/gpt-small", true),
        ("gpt-large", "a/b/gpt-small", false),
        ("gpt-large", "a.b/gpt-small", false),
        ("gpt-large", "gpt-hashed-large-2026", false),
    ] {
        let sent = outcome(&say(&mut with_chat(stock(), from, 9000), to));
        assert_eq!(sent, if is_recovered { "thread/settings/update" } else { "turn/start" }, "{from} {to}");
    }
}

#[test]
fn the_host_can_have_a_compaction_tried_that_the_guard_expects_to_fail() {
    let ask = |relay: &mut Relay, method: &str| {
        host(relay, request(1, CHAT, method, json!({ "model": "claude-large", "compactAnyway": true })))
    };
    let mut relay = with_chat(stock(), "gpt-large", 600_000);
    assert!(
        say(&mut relay, "claude-large").to_host[0]["error"]["message"]
            .as_str()
            .unwrap()
            .contains("\"compactAnyway\": true")
    );
    assert_eq!(outcome(&ask(&mut relay, "turn/start")), "thread/settings/update");

    for relay in [stock().shared(), patched()] {
        let mut relay = with_chat(relay, "gpt-large", 600_000);
        assert_eq!(outcome(&ask(&mut relay, "turn/start")), "compaction-needed");
        let selecting = ask(&mut relay, "thread/settings/update");
        answer(&mut relay, &selecting);
        assert_eq!(
            outcome(&host(&mut relay, request(1, CHAT, "thread/compact/start", json!({})))),
            "history-too-large"
        );
        let sent = ask(&mut relay, "thread/compact/start");
        assert!(
            outcome(&sent) == "thread/compact/start" && sent.to_executor[0]["params"].get("compactAnyway").is_none()
        );
    }
}
