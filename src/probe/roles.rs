//! `role-context-limits`: a sub-agent takes its role's context window and compaction limit.

use super::{
    Failure, Scenario, Verdict, mock,
    mock::{Kind, Mock, Output},
    require,
    rpc::AppServer,
    stage,
    stage::Stage,
};
use serde_json::{Value, json};

const MODELS: [&str; 2] = ["managed/worker", "qwen/qwen3.8-flash-next"];
const WINDOW: i64 = 20_000;
const LIMIT: i64 = 10_000;
/// Past the role's limit and below 90% of its window, so that only the limit can cause compaction.
const TOKENS: u64 = 15_000;
/// The SDK reports 95% of a window.
const REPORTED_WINDOW: i64 = WINDOW * 95 / 100;

pub(super) fn scenarios(control: bool) -> Vec<Scenario> {
    let scenario = |model: &'static str, is_catalogued: bool| Scenario {
        name: format!("{model}, {} the catalog", if is_catalogued { "in" } else { "absent from" }),
        run: Box::new(move |stage| run(stage, model, is_catalogued, control)),
    };
    MODELS.into_iter().flat_map(|model| [scenario(model, true), scenario(model, false)]).collect()
}

fn run(stage: &Stage, model: &str, is_catalogued: bool, control: bool) -> Verdict {
    let mock = Mock::start(&stage.transcript)?;
    let mut models = vec![stage::model("probe-large", 200_000)];
    if is_catalogued {
        models.push(stage::model(model, 200_000));
    }
    // Only this version brings a resumed sub-agent back on its own model.
    for row in &mut models {
        row["multi_agent_version"] = "v2".into();
    }
    let mut config = toml::toml! {
        [agents.probe_role]
        description = "probe"
        config_file = "role.toml"
    };
    let mut role = toml::toml! {
        model = model
        developer_instructions = "ROLE-MARK"
    };
    // A stock SDK honours the same two keys at the top of its configuration.
    let holder = if control { &mut config } else { &mut role };
    holder.extend(toml::toml! {
        model_context_window = WINDOW
        model_auto_compact_token_limit = LIMIT
    });
    stage.configure(&mock, &models, config)?;
    stage.write("role.toml", role)?;

    let mut server = stage.start()?;
    let parent = server.start_thread()?;
    let spawn =
        json!({ "message": "CHILD-TASK", "agent_type": "probe_role", "task_name": "kid", "fork_turns": "none" });
    delegate(&mut server, &mock, &parent, model, "spawn_agent", spawn)?;

    let mut server = stage.start()?;
    server.call("thread/resume", json!({ "threadId": parent }))?;
    delegate(&mut server, &mock, &parent, model, "followup_task", json!({ "target": "kid", "message": "again" }))
        .map_err(|failure| match failure {
            Failure::Differs(how) => Failure::Differs(format!("after a cold resume, {how}")),
            other => other,
        })
}

/// Has the parent call `tool`, and the sub-agent make one tool call that fills its context.
fn delegate(server: &mut AppServer, mock: &Mock, parent: &Value, model: &str, tool: &str, arguments: Value) -> Verdict {
    let call = |name: &str, arguments: Value| {
        let id = format!("{tool}-{name}");
        json!({ "type": "function_call", "name": name, "call_id": id, "arguments": arguments.to_string() })
    };
    let mut delegation = call(tool, arguments);
    delegation["namespace"] = "collaboration".into();
    let work = call("exec_command", json!({ "cmd": "echo TOOL-$((6*7))", "login": false }));
    mock.script().main.next = Some(Output { item: delegation, tokens: mock::FEW_TOKENS });
    mock.script().subagent.next = Some(Output { item: work, tokens: TOKENS });

    let turn = server.turn(parent, "PARENT-TASK", None)?;
    if turn["status"] != "completed" {
        return Err(Failure::Inconclusive(format!("the parent's turn failed: {}", turn["error"]["message"])));
    }
    // The parent's turn can end first.
    let is_childs_end =
        |message: &Value| message["method"] == "turn/completed" && message["params"]["threadId"] != *parent;
    let end = server.wait_for("the end of the sub-agent's turn", is_childs_end)?["params"].take();
    server.finish();

    let requests: Vec<_> = mock.take_requests().into_iter().filter(|request| request.is_subagent).collect();
    let found = || mock::describe(&requests);
    require(!requests.is_empty() && requests.iter().all(|request| request.model == model), || {
        format!("the sub-agent did not use {model}; found {}", found())
    })?;
    let usages =
        server.notifications("thread/tokenUsage/updated").filter(|params| params["threadId"] == end["threadId"]);
    let windows: Vec<&Value> = usages.map(|params| &params["tokenUsage"]["modelContextWindow"]).collect();
    require(!windows.is_empty() && windows.iter().all(|window| **window == REPORTED_WINDOW), || {
        let wrong = crate::base::wording::list(windows.iter().find(|window| window.as_i64() != Some(REPORTED_WINDOW)));
        format!("the sub-agent ignored its role's context window: expected {REPORTED_WINDOW}, found {wrong}")
    })?;
    let kinds: Vec<Kind> = requests.iter().map(|request| request.kind).collect();
    require(
        matches!(kinds[..], [Kind::Turn, Kind::Compaction, Kind::Turn] | [Kind::Turn, Kind::CompactingTurn]),
        || {
            format!(
                "the sub-agent ignored its role's compaction limit: expected a turn, a compaction and a turn; found {}",
                found()
            )
        },
    )?;
    require(end["turn"]["status"] == "completed", || {
        format!("the sub-agent's turn failed: {}", end["turn"]["error"]["message"])
    })
}
