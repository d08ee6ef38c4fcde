//! Just enough JSON that the sample builds with no network.

use crate::Result;
use std::{fmt, iter::Peekable, ops::Index, str::Chars};

#[derive(Clone)]
pub enum Json {
    /// A number, `true`, `false` or `null`, as it was written.
    Word(String),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

static MISSING: Json = Json::Word(String::new());

impl Json {
    pub fn parse(text: &str) -> Result<Json> {
        value(&mut text.chars().peekable()).ok_or_else(|| format!("not JSON: {text}").into())
    }

    pub fn text(&self) -> &str {
        let (Json::Text(text) | Json::Word(text)) = self else { return "" };
        if matches!(self, Json::Word(_)) && text == "null" { "" } else { text }
    }

    pub fn number(&self) -> Option<u64> {
        self.text().parse().ok()
    }

    pub fn items(&self) -> &[Json] {
        if let Json::List(items) = self { items } else { &[] }
    }
}

impl Index<&str> for Json {
    type Output = Json;
    fn index(&self, key: &str) -> &Json {
        let Json::Object(members) = self else { return &MISSING };
        members.iter().find(|(name, _)| name == key).map_or(&MISSING, |(_, value)| value)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Json::Word(word) => out.write_str(if word.is_empty() { "null" } else { word }),
            Json::Text(text) => out.write_str(&quote(text)),
            Json::List(items) => write!(out, "[{}]", items.iter().map(Json::to_string).collect::<Vec<_>>().join(",")),
            Json::Object(members) => {
                let members: Vec<String> =
                    members.iter().map(|(key, value)| format!("{}:{value}", quote(key))).collect();
                write!(out, "{{{}}}", members.join(","))
            }
        }
    }
}

pub fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c < ' ' => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn peek(chars: &mut Peekable<Chars>) -> Option<char> {
    while chars.next_if(|c| c.is_whitespace() || ",:".contains(*c)).is_some() {}
    chars.peek().copied()
}

fn value(chars: &mut Peekable<Chars>) -> Option<Json> {
    let first = peek(chars).and(chars.next())?;
    let mut items = Vec::new();
    if let '[' | '{' = first {
        while !"]}".contains(peek(chars)?) {
            items.push(value(chars)?);
        }
        chars.next();
    }
    Some(match first {
        '[' => Json::List(items),
        '{' => Json::Object(items.chunks_exact(2).map(|pair| (pair[0].text().into(), pair[1].clone())).collect()),
        '"' => Json::Text(string(chars)?),
        _ => {
            Json::Word(std::iter::successors(Some(first), |_| chars.next_if(|c| !",]} \t\r\n".contains(*c))).collect())
        }
    })
}

fn string(chars: &mut Peekable<Chars>) -> Option<String> {
    let mut units: Vec<u16> = Vec::new();
    loop {
        match chars.next()? {
            '"' => return Some(String::from_utf16_lossy(&units)),
            '\\' => units.push(match chars.next()? {
                'u' => u16::from_str_radix(&chars.take(4).collect::<String>(), 16).ok()?,
                other => "btnfr".find(other).map_or(other as u16, |index| [8, 9, 10, 12, 13][index]),
            }),
            other => units.extend(other.encode_utf16(&mut [0; 2]).iter()),
        }
    }
}
