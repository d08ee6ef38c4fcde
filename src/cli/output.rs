//! Data on stdout; progress and errors on stderr. Nothing is told by colour, so there is none.

use crate::{
    Error, Result,
    base::{progress::Progress, wording::list},
    outside::redact,
    verifier::Record,
};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// Names come from archives and patches, and must not steer a terminal.
fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}

/// Every message passes here, so none can show a login.
pub(super) fn to_stderr(text: &str) {
    _ = io::stderr().write_all(format!("{}\n", printable(&redact::urls_in(text))).as_bytes());
}

/// One line that stays JSON, which `printable`'s escapes are not.
pub(super) fn json_to_stderr(value: &Value) {
    let Value::Object(fields) = value else { return };
    let clean =
        |value: &Value| value.as_str().map_or_else(|| value.clone(), |text| printable(&redact::urls_in(text)).into());
    let fields: Map<String, Value> = fields.iter().map(|(name, value)| (name.clone(), clean(value))).collect();
    _ = io::stderr().write_all(format!("{}\n", Value::Object(fields)).as_bytes());
}

/// A reader that has gone away is not a failure.
pub(super) fn to_stdout(text: &str) -> io::Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

pub(super) fn error_json(error: &Error) -> Value {
    json!({ "error": { "code": error.code().as_str(), "message": redact::urls_in(&error.to_string()), "hint": error.hint() } })
}

/// A command's result, for programs and for people.
#[derive(Default)]
pub(super) struct Report {
    pub(super) json: Map<String, Value>,
    lines: Vec<String>,
}

impl Report {
    pub(super) fn set(&mut self, key: &str, value: impl Serialize) {
        self.json.insert(key.into(), serde_json::to_value(value).unwrap_or_default());
    }

    /// Takes each field of a struct as a key.
    pub(super) fn set_all(&mut self, fields: impl Serialize) {
        if let Ok(Value::Object(fields)) = serde_json::to_value(fields) {
            self.json.extend(fields);
        }
    }

    pub(super) fn line(&mut self, text: impl Into<String>) {
        self.lines.push(text.into());
    }

    /// A value that both forms show.
    pub(super) fn field(&mut self, key: &str, value: impl ToString) {
        self.line(format!("{key:<16}{}", value.to_string()));
        self.set(key, value.to_string());
    }

    /// A value that is no text, with the words for it.
    pub(super) fn shown_as(&mut self, key: &str, words: impl ToString, value: impl Serialize) {
        self.field(key, words);
        self.set(key, value);
    }

    pub(super) fn list(&mut self, key: &str, values: &[impl ToString]) {
        let values: Vec<String> = values.iter().map(ToString::to_string).collect();
        self.line(format!("{key:<16}{}", list(&values)));
        self.set(key, values);
    }

    pub(super) fn document(&mut self, text: &[u8]) {
        let text = String::from_utf8_lossy(text);
        self.line(text.trim_end());
        self.set("text", text);
    }

    /// `path` is the artifact's directory, or the bundle that holds it.
    pub(super) fn artifact(&mut self, Record { manifest, sha256 }: &Record, path: &Path) {
        self.field("sdk_rev", &manifest.revision);
        self.field("version", &manifest.version);
        self.field("target", &manifest.target);
        self.field("sha256", manifest.checksum());
        self.field("manifest_sha256", sha256);
        self.field("path", path.display());
        self.field("executable", path.join(&manifest.executable).display());
        self.list("capabilities", &manifest.capabilities);
    }

    pub(super) fn print(mut self, json: bool, outcome: Result<()>) -> Result<()> {
        if let Err(error) = &outcome {
            self.set_all(error_json(error));
        }
        let text = if json {
            format!("{}\n", Value::Object(self.json))
        } else {
            self.lines.iter().map(|line| printable(line) + "\n").collect()
        };
        let printed = to_stdout(&text);
        let outcome = outcome.and_then(|()| printed.map_err(|error| Error::from(error).within("stdout")));
        outcome.inspect_err(|error| {
            to_stderr(&format!("error[{}]: {error}\nhint: {}", error.code().as_str(), error.hint()))
        })
    }
}

const MESSAGE: &str = "  {elapsed:>4} {wide_msg}";
const BAR: &str = "  {elapsed:>4} [{bar:30}] {bytes} of {total_bytes}, {eta} left";

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}

/// Lines that stay, and on a terminal one more line that moves.
pub(super) struct Terminal {
    quiet: bool,
    received: AtomicU64,
    spinner: OnceLock<Option<ProgressBar>>,
}

impl Terminal {
    pub(super) fn new(quiet: bool) -> Self {
        Self { quiet, received: AtomicU64::new(0), spinner: OnceLock::new() }
    }

    pub(super) fn bytes_received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    fn spinner(&self) -> Option<&ProgressBar> {
        let start = || {
            let spinner = ProgressBar::no_length().with_style(style(MESSAGE));
            // The library's own ticker panics where no thread can start.
            let ticked = spinner.downgrade();
            _ = std::thread::Builder::new().spawn(move || {
                while ticked.upgrade().filter(|bar| !bar.is_finished()).map(|bar| bar.tick()).is_some() {
                    std::thread::sleep(Duration::from_millis(200));
                }
            });
            spinner
        };
        self.spinner.get_or_init(|| (!self.quiet && io::stderr().is_terminal()).then(start)).as_ref()
    }
}

impl Progress for Terminal {
    fn say(&self, message: &str) {
        // The moving line starts only with an activity, so it never covers git's password prompt.
        match self.spinner.get().and_then(Option::as_ref) {
            Some(spinner) => {
                show_message(spinner, String::new());
                spinner.suspend(|| to_stderr(message));
            }
            None if self.quiet => {}
            None => to_stderr(message),
        }
    }

    fn activity(&self, message: &str) {
        if let Some(spinner) = self.spinner() {
            show_message(spinner, printable(message));
        }
    }

    fn transferred(&self, bytes: u64, total: Option<u64>) {
        match (self.spinner(), total) {
            (None, _) => {}
            (Some(_), None) => self.activity(&HumanBytes(bytes).to_string()),
            (Some(bar), Some(total)) => {
                if bar.length() != Some(total) {
                    bar.set_length(total);
                    bar.set_style(style(BAR));
                    bar.reset_eta();
                }
                bar.set_position(bytes);
            }
        }
    }

    fn received(&self, bytes: u64) {
        self.received.fetch_add(bytes, Relaxed);
    }
}

fn show_message(spinner: &ProgressBar, message: String) {
    if spinner.length().is_some() {
        spinner.unset_length();
        spinner.set_style(style(MESSAGE));
    }
    spinner.set_message(message);
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some(spinner) = self.spinner.take().flatten() {
            spinner.finish_and_clear();
        }
    }
}
