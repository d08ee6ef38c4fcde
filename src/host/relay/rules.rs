//! What must happen before a request may reach the SDK. Nothing here changes anything.

use super::{
    catalog::Catalog,
    chat::{Chat, Stage, Usage},
    methods::Kind,
    request::{ANYWAY, Request},
};
use crate::{Code, Error};

#[derive(Debug)]
pub(super) struct Rules {
    pub(super) catalog: Catalog,
    /// The SDK compacts with the selected model by itself.
    pub(super) is_patched: bool,
    pub(super) is_shared: bool,
    /// Selecting a model without a turn is experimental, so the relay turns that API on.
    pub(super) needs_experimental_api: bool,
}

pub(super) enum Verdict {
    Send,
    Refuse(Error),
    /// It depends on a request of the host's that has no reply yet.
    Wait,
    /// The facts that follow a reply must arrive first.
    Load,
    /// The chat's usage must be found out first.
    Count,
    /// A fork's source must be asked which model wrote it.
    Trace,
    Recover,
}

impl Rules {
    pub(super) fn judge(&self, chat: &Chat, request: &Request) -> Verdict {
        if chat.stage == Stage::Opening {
            return Verdict::Wait;
        }
        let kind = request.kind();
        let model = request.selection_over(&chat.selected).model;
        let reaches_model = match kind {
            Kind::Turn | Kind::Compaction => true,
            Kind::Selection | Kind::SelectionForTurn => chat.is_busy() && model != chat.selected.model,
            Kind::SideTurn | Kind::Rewind | Kind::InOrder | Kind::Unsubscribe | Kind::Stop => false,
        };
        if !reaches_model {
            return Verdict::Send;
        }
        let is_switch = chat.writer.as_ref() != Some(&model);
        if is_switch && (chat.unsettled > 0 || chat.is_stopping) {
            return Verdict::Wait;
        }
        if chat.stage == Stage::Loading {
            return Verdict::Load;
        }
        if chat.writer.is_none() && chat.source.is_some() {
            return Verdict::Trace;
        }
        if is_switch && chat.usage == Usage::Unknown {
            return Verdict::Count;
        }
        let misfit = self.misfit(chat, &model);
        let is_forced = request.compacts_anyway && misfit.is_some();
        if let Some(error) = misfit.filter(|_| !is_forced) {
            return Verdict::Refuse(error);
        }
        let can_recover =
            kind == Kind::Turn && !chat.is_busy() && self.catalog.can_take_over(chat.writer.as_deref(), &model);
        let is_needed = is_forced || (!self.is_patched && self.is_full(chat, &model));
        match (can_recover && is_needed, self.is_shared || self.is_patched) {
            (false, _) => Verdict::Send,
            (true, false) => Verdict::Recover,
            (true, true) => {
                let wish = if is_forced { format!(" with \"{ANYWAY}\": true") } else { String::new() };
                let message =
                    format!("this chat must be compacted first: select {model}, and call thread/compact/start{wish}");
                Verdict::Refuse(Error::new(Code::CompactionNeeded, message))
            }
        }
    }

    fn is_full(&self, chat: &Chat, model: &str) -> bool {
        let Some(row) = self.catalog.model(model) else { return false };
        let writers_limit = chat.writer.as_deref().and_then(|writer| self.catalog.model(writer)?.limit());
        chat.compaction_failed
            || row.limit().is_some_and(|limit| match chat.usage {
                Usage::Tokens(tokens) => tokens >= limit,
                Usage::Unknowable => writers_limit.is_some_and(|earlier| earlier > limit),
                Usage::Little | Usage::Unknown => false,
            })
    }

    /// The tokenizer guard: why the history would not fit `model`. It needs a count, its writer and a window.
    fn misfit(&self, chat: &Chat, model: &str) -> Option<Error> {
        let usable = self.catalog.model(model).and_then(|row| row.usable_window());
        let (Usage::Tokens(tokens), Some(earlier), Some(usable)) = (chat.usage, &chat.writer, usable) else {
            return None;
        };
        let [from, to] = [earlier, model].map(|name| self.catalog.family(name));
        let percent = if to == "anthropic" { 170 } else { 125 };
        let estimate = tokens.saturating_mul(percent).div_ceil(100);
        // Anthropic's own counts are the highest.
        if from == to || from == "anthropic" || estimate < usable {
            return None;
        }
        let mut message = format!(
            "this chat has {tokens} tokens on {earlier}, which is about {estimate} on {model}, where {usable} fit: \
             compact it on {earlier}, then switch"
        );
        if self.catalog.can_take_over(Some(earlier), model) {
            message +=
                &format!(". To have {model} try all the same, send this again with \"{ANYWAY}\": true in its params");
        }
        Some(Error::new(Code::HistoryTooLarge, message))
    }

    /// The level to set when the caller names none, if the chat's own must not stay.
    pub(super) fn adjusted_level(&self, chat: &Chat, model: &str) -> Option<String> {
        let (row, level) = self.catalog.model(model).zip(chat.selected.level.as_deref())?;
        let fitting = if model != chat.selected.model {
            row.default_reasoning_level.as_deref().or(row.nearest_level(level))
        } else {
            row.nearest_level(level).filter(|_| chat.is_restored)
        };
        fitting.filter(|fitting| *fitting != level).map(Into::into)
    }
}
