//! Decides which executor gets a client's message, and keeps those that must wait for that.

use super::{
    ClientId, ExecutorId, Line, Order, Router, Standing, Ticket,
    client::Greeting,
    message::{Call, Fields, inner_id},
};
use crate::{
    Code, Error, Result,
    base::input::MIB,
    host::relay::{
        methods::{Kind, Opening},
        wire::error_reply,
    },
};
use serde_json::{Value, json};
use std::{collections::HashSet, hash::BuildHasher};

/// Our one addition to the protocol.
const READ_GENERATION: &str = "gateway/generation/read";
/// The most calls of one client that wait here, and their size.
const MAX_WAITING: (usize, usize) = (4096, 256 * MIB as usize);

pub(super) struct Waiting {
    pub(super) client: ClientId,
    call: Call,
    text: String,
    placement: Placement,
}

enum Placement {
    NotAsked,
    Asked(Ticket),
    Answered(Result<ExecutorId>),
}

enum Route {
    To(ExecutorId),
    Wait,
    Refuse(Error),
}

impl Waiting {
    pub(super) fn awaits(&self, ticket: Ticket) -> bool {
        matches!(self.placement, Placement::Asked(asked) if asked == ticket)
    }

    pub(super) fn take_answer(&mut self, answer: Result<ExecutorId>) {
        self.placement = Placement::Answered(answer);
    }

    /// Calls in one lane keep their order. A start of a chat has none, as nothing can depend on it yet.
    fn lane(&self) -> Option<(ClientId, Option<String>)> {
        (self.call.opening() != Some(Opening::Start)).then(|| (self.client, self.call.chat.clone()))
    }
}

impl Router {
    pub(super) fn on_client_message(
        &mut self,
        client: ClientId,
        text: String,
        standing: &dyn Fn(ExecutorId) -> Standing,
    ) {
        let fields = Fields::of(&text);
        let Some(call) = Call::of(&fields) else { return self.on_answer(client, &fields) };
        // The SDK would never answer it, and we would wait for that.
        let has_an_id_that_it_takes = call.id.is_null() || call.id.is_string() || call.id.is_i64();
        let fault = serde_json::from_str::<Value>(&text).err().map(|error| error.to_string());
        if let Some(fault) =
            fault.or((!has_an_id_that_it_takes).then(|| "its id is no text and no whole number".into()))
        {
            let error = Error::new(Code::Usage, format!("the SDK can't read this request: {fault}"));
            return self.refuse(
                client,
                &call,
                &error.with_hint("Mend the request. Half of a surrogate pair is no text."),
            );
        }
        if call.may_start_turn
            && let Some(executor) = call.chat.as_ref().and_then(|chat| self.executor_of(chat))
        {
            self.set_standing(executor, standing(executor));
        }
        if Kind::of(&call.method) == Some(Kind::Stop) {
            self.stop_waiting_turns(client, &call);
        }
        let Some(known) = self.clients.get_mut(&client) else { return };
        let (count, size) = (known.waiting.0 + 1, known.waiting.1 + text.len());
        if count > MAX_WAITING.0 || size > MAX_WAITING.1 {
            let message = "this client has too many requests that wait for an executor";
            return self.refuse(client, &call, &Error::new(Code::LimitExceeded, message));
        }
        known.waiting = (count, size);
        self.waiting.push(Waiting { client, call, text, placement: Placement::NotAsked });
    }

    /// A client's reply to an executor's request. Like the SDK, this ignores what is neither that nor a call.
    fn on_answer(&mut self, client: ClientId, fields: &Fields) {
        let Some((executor, id)) = inner_id(&fields.value("id")) else { return };
        let Some(link) = self.link(client, executor) else { return };
        link.questions.remove(&fields.value("id").to_string());
        self.orders.push(Order::Send(Line::Link(client, executor), fields.with("id", &id).to_string()));
    }

    fn stop_waiting_turns(&mut self, client: ClientId, stop: &Call) {
        let is_stopped = |waiting: &mut Waiting| {
            waiting.client == client && waiting.call.may_start_turn && waiting.call.chat == stop.chat
        };
        for waiting in self.waiting.extract_if(.., is_stopped).collect::<Vec<_>>() {
            self.end_wait(&waiting);
            let error = Error::new(Code::MessageStopped, "the chat was stopped before this request was sent");
            self.refuse(client, &waiting.call, &error);
        }
    }

    /// Sends or answers each call that need not wait any longer.
    pub(super) fn admit_waiting(&mut self) {
        let mut blocked = HashSet::new();
        let mut ungreeted = HashSet::new();
        for mut waiting in std::mem::take(&mut self.waiting) {
            let is_behind = ungreeted.contains(&waiting.client)
                || (!blocked.is_empty() && waiting.lane().is_some_and(|lane| blocked.contains(&lane)));
            match if is_behind { Route::Wait } else { self.route(&mut waiting) } {
                Route::Wait => {
                    blocked.extend(waiting.lane());
                    ungreeted.extend((waiting.call.method == "initialize").then_some(waiting.client));
                    self.waiting.push(waiting);
                }
                Route::Refuse(error) => {
                    self.end_wait(&waiting);
                    self.refuse(waiting.client, &waiting.call, &error);
                }
                Route::To(executor) => {
                    self.end_wait(&waiting);
                    match &*waiting.call.method {
                        READ_GENERATION => self.describe(waiting.client, executor, &waiting.call),
                        _ => self.dispatch(waiting.client, executor, waiting.call, waiting.text),
                    }
                }
            }
        }
    }

    fn end_wait(&mut self, waiting: &Waiting) {
        if let Some(client) = self.clients.get_mut(&waiting.client) {
            client.waiting = (client.waiting.0 - 1, client.waiting.1 - waiting.text.len());
        }
    }

    fn route(&mut self, waiting: &mut Waiting) -> Route {
        let client = &self.clients[&waiting.client];
        let call = &waiting.call;
        if matches!(client.greeting, Greeting::Sent(_)) {
            return Route::Wait;
        }
        // A fork is a new chat, which is made from what its source has stored.
        let chat = call.chat.as_ref().filter(|_| !matches!(call.opening(), Some(Opening::Start | Opening::Fork)));
        let own = chat.and_then(|chat| self.executor_of(chat)).or_else(|| client.executor_with_handle(call));
        match own.map_or_else(|| self.place(waiting), Route::To) {
            Route::To(executor) if !self.can_take(executor, waiting) => Route::Wait,
            // Before its relay would begin a recovery for it.
            Route::To(executor) if waiting.call.may_start_turn => {
                self.bar(executor).map_or(Route::To(executor), Route::Refuse)
            }
            route => route,
        }
    }

    pub(super) fn executor_of(&self, chat: &str) -> Option<ExecutorId> {
        let hash = self.chat_names.hash_one(chat);
        let mut executors = self.executors.iter();
        executors.find(|(_, it)| it.loaded.contains(&hash) || it.users.contains_key(chat)).map(|(id, _)| *id)
    }

    /// For a call that is bound to no executor. The pool verifies a build for each chat that it places.
    fn place(&mut self, waiting: &mut Waiting) -> Route {
        let is_about_a_new_chat = waiting.call.opening().is_some() || waiting.call.method == READ_GENERATION;
        let is_serving = |id: &ExecutorId| {
            self.executors.get(id).is_some_and(|executor| executor.is_open() && executor.standing == Standing::Serving)
        };
        if let Some(latest) = self.latest.filter(|latest| !is_about_a_new_chat && is_serving(latest)) {
            return Route::To(latest);
        }
        let is_usable = |id| self.executors.get(id).is_some_and(|executor| executor.standing != Standing::Revoked);
        let refusal = match &waiting.placement {
            _ if self.is_shutting_down => shutting_down(),
            Placement::Asked(_) => return Route::Wait,
            Placement::Answered(Ok(executor)) if is_usable(executor) => return Route::To(*executor),
            Placement::Answered(Err(error)) => error.clone(),
            Placement::NotAsked | Placement::Answered(Ok(_)) => {
                self.tickets += 1;
                waiting.placement = Placement::Asked(self.tickets);
                self.orders.push(Order::Place(self.tickets));
                return Route::Wait;
            }
        };
        // A client must still be able to come back, and answer the approval that a turn waits for.
        let any_open = self.executors.iter().rev().find(|(_, executor)| executor.is_open());
        any_open.filter(|_| !is_about_a_new_chat).map_or(Route::Refuse(refusal), |(id, _)| Route::To(*id))
    }

    fn can_take(&self, id: ExecutorId, Waiting { client, call, .. }: &Waiting) -> bool {
        let executor = &self.executors[&id];
        let link_of = |client: &ClientId| self.clients.get(client)?.links.get(&id);
        // Only one client's relay may work on a chat at a time.
        let is_held_by_another = |chat: &String| {
            let others = executor.users.get(chat).into_iter().flatten().filter(|user| *user != client);
            others.filter_map(|user| link_of(user)?.relay.as_ref()).any(|relay| relay.holds(chat))
        };
        let is_ordered = Kind::of(&call.method).is_some_and(|kind| kind != Kind::Stop);
        executor.is_open()
            && executor.watch.is_none_or(|awaited| awaited == 0)
            && link_of(client).is_none_or(|link| link.closed_at.is_none())
            && !(is_ordered && call.chat.as_ref().is_some_and(is_held_by_another))
    }

    fn describe(&mut self, client: ClientId, id: ExecutorId, call: &Call) {
        let executor = &self.executors[&id];
        let mut result = json!(executor.description);
        result["standing"] = json!(executor.standing);
        result["loaded"] = call.chat.as_ref().is_some_and(|chat| self.executor_of(chat).is_some()).into();
        self.tell(client, json!({ "id": call.id, "result": result }).to_string());
    }

    pub(super) fn refuse(&mut self, client: ClientId, call: &Call, error: &Error) {
        if !call.id.is_null() {
            self.tell(client, error_reply(&call.id, error).to_string());
        }
    }
}

pub(super) fn shutting_down() -> Error {
    Error::new(Code::ShuttingDown, "serve is shutting down, and starts no chat and no turn")
}
