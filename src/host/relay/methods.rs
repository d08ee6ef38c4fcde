//! What each of the SDK's requests does to a chat. A test compares this with the schema that the SDK prints.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// It can start a turn, before which the SDK may compact the chat with its earlier model.
    Turn,
    /// It starts a turn that does not send the chat's history to a model.
    SideTurn,
    Compaction,
    /// It selects the model of later turns.
    Selection,
    /// It changes the model of the running turn.
    SelectionForTurn,
    /// It takes turns back.
    Rewind,
    /// It needs no guard, but must not overtake a request that is held.
    InOrder,
    Unsubscribe,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Opening {
    Start,
    Resume,
    Fork,
}

impl Opening {
    pub(crate) fn of(method: &str) -> Option<Self> {
        match method {
            "thread/start" => Some(Self::Start),
            "thread/resume" => Some(Self::Resume),
            "thread/fork" => Some(Self::Fork),
            _ => None,
        }
    }
}

impl Kind {
    /// `None` for a request that leaves a chat's history, turns and model alone.
    pub(crate) fn of(method: &str) -> Option<Self> {
        Some(match method {
            "turn/start" | "thread/queue/add" | "thread/queue/start" | "thread/goal/set" | "thread/realtime/start" => {
                Self::Turn
            }
            "review/start" | "thread/shellCommand" => Self::SideTurn,
            "thread/compact/start" => Self::Compaction,
            "thread/settings/update" => Self::Selection,
            "turn/settings/update" => Self::SelectionForTurn,
            "thread/rollback" | "thread/revert" => Self::Rewind,
            "turn/steer"
            | "thread/goal/clear"
            | "thread/queue/update"
            | "thread/queue/delete"
            | "thread/queue/reorder"
            | "thread/inject_items"
            | "thread/approveGuardianDeniedAction"
            | "thread/realtime/appendAudio"
            | "thread/realtime/appendText"
            | "thread/realtime/appendSpeech"
            | "thread/realtime/stop" => Self::InOrder,
            "thread/unsubscribe" => Self::Unsubscribe,
            "turn/interrupt" => Self::Stop,
            _ => return None,
        })
    }

    /// [`of`](Self::of), for one request whose parameters `param` gives.
    pub(crate) fn of_request(method: &str, param: impl Fn(&str) -> Value) -> Option<Self> {
        let activates_goal = || match param("status").as_str() {
            Some(status) => status == "active",
            None => !param("objective").is_null(),
        };
        if method == "thread/goal/set" && !activates_goal() { Some(Self::InOrder) } else { Self::of(method) }
    }

    pub(crate) fn may_start_turn(self) -> bool {
        matches!(self, Self::Turn | Self::SideTurn | Self::Compaction)
    }
}
