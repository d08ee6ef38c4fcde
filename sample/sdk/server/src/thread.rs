//! A chat and its turns.

use crate::config::{Config, Limits};
use crate::json::{Json, quote};
use crate::{Result, api};
use std::{fs, time::SystemTime, time::UNIX_EPOCH};

const SUMMARISE: &str = "You are performing a CONTEXT CHECKPOINT COMPACTION. Summarise the chat.";
const TOOLS: &str = r#"[{"type":"function","name":"exec_command"},{"type":"namespace","name":"collaboration",
"tools":[{"type":"function","name":"spawn_agent"},{"type":"function","name":"followup_task"}]}]"#;

pub struct Thread<'a> {
    pub id: String,
    config: &'a Config,
    model: String,
    /// Both are empty unless this is a sub-agent.
    parent: String,
    role: String,
    history: Vec<Json>,
    tokens: u64,
    turn: String,
}

pub fn new_id() -> String {
    format!("{:x}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
}

fn user_message(text: &str) -> Result<Json> {
    Json::parse(&format!(
        r#"{{"type":"message","role":"user","content":[{{"type":"input_text","text":{}}}]}}"#,
        quote(text)
    ))
}

impl<'a> Thread<'a> {
    pub fn start(config: &'a Config, id: String, model: &str, parent: &str, role: &str) -> Result<Self> {
        let (model, parent, role) = (model.into(), parent.into(), role.into());
        let thread = Thread { id, config, model, parent, role, history: Vec::new(), tokens: 0, turn: String::new() };
        thread.save()?;
        Ok(thread)
    }

    pub fn load(config: &'a Config, id: &str) -> Result<Self> {
        let saved = Json::parse(&fs::read_to_string(config.home.join(format!("{}.thread", id.replace('/', "_"))))?)?;
        let [model, parent, role] = ["model", "parent", "role"].map(|key| saved[key].text().to_owned());
        let (history, tokens) = (saved["history"].items().to_vec(), saved["tokens"].number().unwrap_or(0));
        Ok(Thread { id: id.into(), config, model, parent, role, history, tokens, turn: String::new() })
    }

    fn save(&self) -> Result<()> {
        let [model, parent, role] = [&self.model, &self.parent, &self.role].map(|text| quote(text));
        let (history, tokens) = (Json::List(self.history.clone()), self.tokens);
        let saved =
            format!(r#"{{"model":{model},"parent":{parent},"role":{role},"history":{history},"tokens":{tokens}}}"#);
        Ok(fs::write(self.config.home.join(format!("{}.thread", self.id.replace('/', "_"))), saved)?)
    }

    fn notify(&self, method: &str, fields: &str) {
        println!(
            r#"{{"method":"{method}","params":{{"threadId":{},"turnId":"{}",{fields}}}}}"#,
            quote(&self.id),
            self.turn
        );
    }

    pub fn run_turn(&mut self, turn: &str, text: &str, selected_model: &str) {
        self.turn = turn.into();
        self.notify("turn/started", &format!(r#""turn":{{"id":"{turn}","status":"inProgress"}}"#));
        let status = match self.converse(text, selected_model).and_then(|()| self.save()) {
            Ok(()) => r#""completed""#.into(),
            Err(error) => format!(r#""failed","error":{{"message":{}}}"#, quote(&error.to_string())),
        };
        self.notify("turn/completed", &format!(r#""turn":{{"id":"{turn}","status":{status}}}"#));
    }

    fn converse(&mut self, text: &str, selected_model: &str) -> Result<()> {
        if !selected_model.is_empty() && selected_model != self.model {
            self.switch_to(selected_model)?;
        }
        self.compact_if_full("pre_turn")?;
        self.history.push(user_message(text)?);
        self.notify("item/completed", r#""item":{"type":"userMessage"}"#);
        loop {
            let (items, tokens) = self.request(&self.model, r#""request_kind":"turn""#, None)?;
            self.history.extend(items.clone());
            self.tokens = tokens;
            let window = self.limits()?.window * 95 / 100;
            self.notify("thread/tokenUsage/updated", &format!(r#""tokenUsage":{{"modelContextWindow":{window}}}"#));
            let Some(call) = items.iter().find(|item| item["type"].text() == "function_call") else {
                self.notify("item/completed", r#""item":{"type":"agentMessage"}"#);
                return Ok(());
            };
            let output = quote(&self.call_tool(call).unwrap_or_else(|error| error.to_string()));
            let item = format!(r#"{{"type":"function_call_output","call_id":{},"output":{output}}}"#, call["call_id"]);
            self.history.push(Json::parse(&item)?);
            self.compact_if_full("mid_turn")?;
        }
    }

    /// A history that the next model can't take is compacted by the model that wrote it.
    fn switch_to(&mut self, selected: &str) -> Result<()> {
        let previous = std::mem::replace(&mut self.model, selected.into());
        let hash = |model: &str| self.config.model_field(model, "comp_hash").map(Json::text);
        if hash(&previous).zip(hash(selected)).is_some_and(|(old, new)| old != new) {
            return self.compact(&previous, "comp_hash_changed", "pre_turn");
        }
        let limits = self.limits()?;
        if self.tokens > limits.compact_at && self.config.limits(&previous).window > limits.window {
            return self.compact(&previous, "model_downshift", "pre_turn");
        }
        Ok(())
    }

    fn compact_if_full(&mut self, phase: &str) -> Result<()> {
        if self.tokens < self.limits()?.compact_at {
            return Ok(());
        }
        self.compact(&self.model.clone(), "context_limit", phase)
    }

    fn compact(&mut self, model: &str, reason: &str, phase: &str) -> Result<()> {
        self.notify("item/started", r#""item":{"type":"contextCompaction"}"#);
        let remote = matches!(self.config.provider("name"), "OpenAI" | "Azure");
        let ask = if remote { Json::parse(r#"{"type":"compaction_trigger"}"#)? } else { user_message(SUMMARISE)? };
        let kind = format!(r#""request_kind":"compaction","compaction":{{"reason":"{reason}","phase":"{phase}"}}"#);
        let (items, _) = self.request(model, &kind, Some(ask))?;
        self.history.retain(|item| item["role"].text() == "user");
        for item in items {
            let summary: String = item["content"].items().iter().map(|part| part["text"].text()).collect();
            self.history.push(if remote { item } else { user_message(&summary)? });
        }
        self.tokens = 0;
        self.notify("item/completed", r#""item":{"type":"contextCompaction"}"#);
        Ok(())
    }

    fn limits(&self) -> Result<Limits> {
        Ok(self.config.limits(&self.model))
    }

    fn request(&self, model: &str, kind: &str, ask: Option<Json>) -> Result<(Vec<Json>, u64)> {
        let metadata = format!(r#"{{"turn_id":"{}","thread_id":{},{kind}}}"#, self.turn, quote(&self.id));
        let mut headers = format!("x-codex-turn-metadata: {metadata}\r\n");
        if !self.parent.is_empty() {
            headers += &format!("x-openai-subagent: collab_spawn\r\nx-codex-parent-thread-id: {}\r\n", self.parent);
        }
        let instructions = quote(self.config.role(&self.role)?.get("developer_instructions"));
        let tools = if ask.is_some() { "[]" } else { TOOLS };
        let input = Json::List(self.history.iter().cloned().chain(ask).collect());
        let fields =
            format!(r#""model":{},"instructions":{instructions},"tools":{tools},"input":{input}"#, quote(model));
        let body =
            format!(r#"{{{fields},"stream":true,"client_metadata":{{"x-codex-turn-metadata":{}}}}}"#, quote(&metadata));
        api::respond(self.config.provider("base_url"), &headers, &body)
    }

    fn call_tool(&self, call: &Json) -> Result<String> {
        let arguments = Json::parse(call["arguments"].text())?;
        let child_id = |key: &str| format!("{}-{}", self.id, arguments[key].text());
        let mut child = match call["name"].text() {
            "exec_command" => return crate::run_tool(arguments["cmd"].text()),
            "followup_task" => Thread::load(self.config, &child_id("target"))?,
            "spawn_agent" => {
                let role = arguments["agent_type"].text();
                let settings = self.config.role(role)?;
                let model = Some(settings.get("model")).filter(|model| !model.is_empty()).unwrap_or(&self.model);
                Thread::start(self.config, child_id("task_name"), model, &self.id, role)?
            }
            other => return Err(format!("unsupported call: {other}").into()),
        };
        child.run_turn(&new_id(), arguments["message"].text(), "");
        Ok("done".into())
    }
}
