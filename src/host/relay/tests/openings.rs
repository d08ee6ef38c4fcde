//! Chats that come from storage, and requests that depend on an earlier one.

use super::*;

fn resumed(params: Value, model: &str) -> Relay {
    let mut relay = stock();
    host(&mut relay, request(0, CHAT, "thread/resume", params));
    executor(&mut relay, opened(model));
    relay
}

fn opened(model: &str) -> Value {
    json!({ "id": 0, "result": { "thread": { "id": CHAT }, "model": model } })
}

/// What follows the loading of a chat, for a message to `model`.
fn say_when_loaded(relay: &mut Relay, model: &str) -> Routed {
    let loading = say(relay, model);
    assert_eq!(outcome(&loading), "thread/goal/get");
    answer(relay, &loading)
}

#[test]
fn a_message_waits_for_the_reply_to_its_resume_whatever_that_is() {
    for (reply, expected) in [(opened("gpt-large"), "thread/goal/get"), (json!({ "id": 0, "error": {} }), "turn/start")]
    {
        let mut relay = stock();
        host(&mut relay, request(0, CHAT, "thread/resume", json!({})));
        assert_eq!(outcome(&say(&mut relay, "gpt-small")), "");
        assert_eq!(outcome(&executor(&mut relay, reply)), expected);
    }
}

#[test]
fn unknown_usage_is_asked_for_only_at_a_switch() {
    let bare = || resumed(json!({ "excludeTurns": true }), "gpt-large");
    assert_eq!(outcome(&say_when_loaded(&mut bare(), "gpt-large")), "turn/start");
    for (reply, tokens, expected) in [
        ("result", 9000, "thread/settings/update"),
        ("result", 10, "turn/start"),
        ("error", 0, "thread/settings/update"),
    ] {
        let mut relay = bare();
        let counting = say_when_loaded(&mut relay, "gpt-small");
        assert_eq!(outcome(&counting), "thread/resume");
        assert!(executor(&mut relay, json!({ "method": "deprecationNotice" })).to_host.is_empty());
        let loading = executor(&mut relay, json!({ "id": counting.to_executor[0]["id"], reply: {} }));
        executor(&mut relay, usage(CHAT, tokens));
        assert_eq!(outcome(&answer(&mut relay, &loading)), expected);
    }
}

#[test]
fn the_writer_of_a_history_is_not_guessed() {
    for (writer, expected) in
        [(None, "turn/start"), (Some("gpt-alien"), "turn/start"), (Some("gpt-hashed-large"), "thread/settings/update")]
    {
        let mut relay = resumed(json!({ "model": "gpt-hashed" }), "gpt-hashed");
        if let Some(writer) = writer {
            let message = format!("This session was recorded with model `{writer}` but is resuming with `gpt-hashed`.");
            executor(&mut relay, notification(CHAT, "warning", json!({ "message": message })));
        }
        executor(&mut relay, usage(CHAT, 9000));
        assert_eq!(outcome(&say_when_loaded(&mut relay, "gpt-hashed")), expected);
    }
}

#[test]
fn a_switch_waits_for_a_rewind_and_for_a_stop() {
    let mut relay = full_chat();
    let rewinding = host(&mut relay, request(2, CHAT, "thread/revert", json!({})));
    assert_eq!(outcome(&say(&mut relay, "gpt-small")), "");
    assert_eq!(outcome(&answer(&mut relay, &rewinding)), "thread/resume");

    let mut relay = full_chat();
    executor(&mut relay, turn(CHAT, "turn/started", "t", "inProgress"));
    host(&mut relay, request(2, CHAT, "turn/interrupt", json!({ "turnId": "t" })));
    assert_eq!(outcome(&say(&mut relay, "gpt-small")), "");
    assert_eq!(
        outcome(&executor(&mut relay, turn(CHAT, "turn/completed", "t", "interrupted"))),
        "thread/settings/update"
    );
}

#[test]
fn a_forks_writer_is_that_of_its_source() {
    for (sources_model, expected) in [(None, "turn/start"), (Some("gpt-hashed-large"), "thread/settings/update")] {
        let mut relay = stock();
        host(&mut relay, request(0, "source", "thread/fork", json!({})));
        executor(&mut relay, opened("gpt-hashed-large"));
        executor(&mut relay, usage(CHAT, 9000));
        let tracing = say_when_loaded(&mut relay, "gpt-hashed").to_executor.remove(0);
        assert_eq!(tracing["params"]["threadId"], "source");
        let reply = json!({ "id": tracing["id"], "result": { "thread": { "model": sources_model } } });
        assert_eq!(outcome(&executor(&mut relay, reply)), expected);
    }
}
