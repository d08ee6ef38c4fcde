//! `selected-model-compaction`: a switch to a smaller model works while the previous one is down.

use super::{
    Failure, Scenario, Verdict, mock,
    mock::{Kind, Mock, Output, Request, SUMMARY},
    require,
    rpc::AppServer,
    stage,
    stage::Stage,
};
use serde_json::{Value, json};

const PREVIOUS: &str = "probe-large";
const SELECTED: &str = "probe-small";
const OLD_REPLY: &str = "OLD-REPLY";
const NEW_TEXT: &str = "SECOND-MARK";
const LARGE_WINDOW: u64 = 200_000;

#[derive(Clone, Copy)]
struct Sizes {
    selected_window: u64,
    chat_tokens: u64,
}

/// The chat is well past the selected model's limit, because a stock SDK picks that model at the limit exactly.
const DOWNSHIFT: Sizes = Sizes { selected_window: 20_000, chat_tokens: 50_000 };
/// With equal windows, a stock SDK compacts with the selected model too.
const CONTROL: Sizes = Sizes { selected_window: LARGE_WINDOW, chat_tokens: 190_000 };

impl Sizes {
    fn catalog(self) -> [Value; 2] {
        [stage::model(PREVIOUS, LARGE_WINDOW), stage::model(SELECTED, self.selected_window)]
    }
}

/// Where the switch is made.
#[derive(Clone, Copy, PartialEq)]
enum Process {
    Same,
    Resumed,
}

pub(super) fn scenarios(control: bool) -> Vec<Scenario> {
    let sizes = if control { CONTROL } else { DOWNSHIFT };
    vec![
        Scenario {
            name: "a switch with the previous model down".into(),
            run: Box::new(move |stage| switch(stage, sizes, Process::Same)),
        },
        Scenario {
            name: "the same after a cold resume".into(),
            run: Box::new(move |stage| switch(stage, sizes, Process::Resumed)),
        },
        Scenario { name: "a switch with a changed compatibility hash".into(), run: Box::new(changed_hash) },
    ]
}

/// A chat on the previous model that the SDK believes to be long.
struct LongChat {
    mock: Mock,
    server: AppServer,
    thread: Value,
}

impl LongChat {
    fn start(stage: &Stage, models: &[Value], tokens: u64) -> Verdict<Self> {
        let mock = Mock::start(&stage.transcript)?;
        stage.configure(&mock, models, toml::Table::new())?;
        mock.script().main.next = Some(Output { item: mock::message(OLD_REPLY), tokens });
        let mut server = stage.start()?;
        let thread = server.start_thread()?;
        let turn = server.turn(&thread, "FIRST-MARK", None)?;
        if mock.take_requests().is_empty() || turn["status"] != "completed" {
            return Err(Failure::Inconclusive(format!(
                "an ordinary turn against the mock did not complete: {}",
                turn["error"]["message"]
            )));
        }
        Ok(Self { mock, server, thread })
    }
}

fn switch(stage: &Stage, sizes: Sizes, process: Process) -> Verdict {
    let LongChat { mock, mut server, thread } = LongChat::start(stage, &sizes.catalog(), sizes.chat_tokens)?;
    mock.script().down = Some(PREVIOUS);
    if process == Process::Resumed {
        server.finish();
        server = stage.start()?;
        server.call("thread/resume", json!({ "threadId": thread }))?;
    }
    let turn = server.turn(&thread, NEW_TEXT, Some(SELECTED));
    // A request to the previous model settles it, even if the turn then never ends.
    avoids_previous_model(&mock.script().requests)?;
    let turn = turn?;
    let mut requests = Vec::new();
    let mut turns_asked = if process == Process::Resumed { 1 } else { 2 };
    // Where the server compacts, only the next turn shows whether the chat goes on from the summary.
    if matches!(mock.script().requests[..], [Request { kind: Kind::CompactingTurn, .. }]) {
        requests = mock.take_requests();
        server.turn(&thread, NEW_TEXT, None)?;
        turns_asked += 1;
    }
    server.finish();
    requests.extend(mock.take_requests());
    judge(&server, &turn, &requests, turns_asked)
}

fn avoids_previous_model(requests: &[Request]) -> Verdict {
    let Some(stray) = requests.iter().find(|request| request.model == PREVIOUS) else { return Ok(()) };
    let what = if stray.kind == Kind::Turn { "the turn" } else { "compaction" };
    Err(Failure::Differs(format!("{what} went to the previous model ({PREVIOUS}), which was down")))
}

fn judge(server: &AppServer, turn: &Value, requests: &[Request], turns_asked: usize) -> Verdict {
    avoids_previous_model(requests)?;
    require(turn["status"] == "completed", || {
        format!("the turn on the selected model failed: {}", turn["error"]["message"])
    })?;
    let started = server.notifications("turn/started").count();
    require(started == turns_asked, || format!("an extra turn was started: expected {turns_asked}, found {started}"))?;
    let (compaction, next) = match requests {
        [compaction, next]
            if compaction.kind != Kind::Turn
                && next.kind == Kind::Turn
                && requests.iter().all(|request| request.model == SELECTED) =>
        {
            (compaction, next)
        }
        _ => {
            return Err(Failure::Differs(format!(
                "expected a compaction and then a turn, both with {SELECTED}; found {}",
                mock::describe(requests)
            )));
        }
    };
    let in_turn = if compaction.kind == Kind::CompactingTurn { &requests[..1] } else { requests };
    let is_own = |request: &Request| request.turn_id.as_ref().is_none_or(|id| *id == turn["id"]);
    require(in_turn.iter().all(is_own), || "a request did not carry the id of the user's turn".into())?;
    let has_item = server
        .notifications("item/completed")
        .any(|params| params["item"]["type"] == "contextCompaction" && params["turnId"] == turn["id"]);
    require(has_item, || "no compaction item completed with the id of the user's turn".into())?;
    require(compaction.input.contains(OLD_REPLY), || "the compaction request left out the chat".into())?;
    let goes_on = next.input.contains(SUMMARY) && next.input.contains(NEW_TEXT) && !next.input.contains(OLD_REPLY);
    require(goes_on, || "the chat did not continue from the summary".into())
}

/// Only the previous model can read a history whose hash differs, so a patch must leave this alone.
fn changed_hash(stage: &Stage) -> Verdict {
    let mut models = DOWNSHIFT.catalog();
    for model in &mut models {
        model["comp_hash"] = model["slug"].clone();
    }
    let LongChat { mock, mut server, thread } = LongChat::start(stage, &models, DOWNSHIFT.chat_tokens)?;
    let turn = server.turn(&thread, NEW_TEXT, Some(SELECTED))?;
    let requests = mock.take_requests();
    let is_right = match &requests[..] {
        [first, second] => first.kind == Kind::Compaction && first.model == PREVIOUS && second.model == SELECTED,
        _ => false,
    };
    require(is_right, || {
        format!(
            "a changed compatibility hash must still be compacted by the previous model; found {}",
            mock::describe(&requests)
        )
    })?;
    require(turn["status"] == "completed", || format!("the turn failed: {}", turn["error"]["message"]))
}
