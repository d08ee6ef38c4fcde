//! Keeps the secrets that addresses carry out of messages, logs and pins.
//!
//! This edits text and does not parse URLs, because a pin's address must keep its `{rev}` and its spelling.

const SECRET_PARAMETERS: [&str; 7] = ["token", "sig", "key", "auth", "secret", "password", "credential"];

/// An address that can be committed: without its login, and without parameters that look like one.
pub(crate) fn without_secrets(address: &str) -> String {
    let address = without_login(address);
    let Some((start, query)) = address.split_once('?').filter(|(start, _)| start.contains("://")) else {
        return address;
    };
    let is_secret = |pair: &str| {
        SECRET_PARAMETERS.iter().any(|word| pair.split('=').next().unwrap_or(pair).to_ascii_lowercase().contains(word))
    };
    let kept: Vec<&str> = query.split('&').filter(|pair| !is_secret(pair)).collect();
    if kept.is_empty() { start.to_owned() } else { format!("{start}?{}", kept.join("&")) }
}

/// With SSH the user is needed, and is no secret.
fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
    match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
        Some(at) if !scheme.ends_with("ssh") => format!("{scheme}://{}", &rest[at + 1..]),
        _ => address.to_owned(),
    }
}

/// The text with the login and the whole query cut from each address in it.
pub(crate) fn urls_in(text: &str) -> String {
    let redact = |word: &str| {
        let word = without_login(word);
        match word.split_once('?') {
            Some((address, _)) if address.contains("://") => format!("{address}?...{}", &word[word.trim_end().len()..]),
            _ => word,
        }
    };
    text.split_inclusive(char::is_whitespace).map(redact).collect()
}

#[test]
fn logins_and_secret_queries_are_cut() {
    let text = "fetch 'https://u:se)c'ret@example.invalid/a?it's&sig=secret' or ssh://git@example.invalid/b, ok?";
    assert_eq!(urls_in(text), "fetch 'https://example.invalid/a?... or ssh://git@example.invalid/b, ok?");
    assert_eq!(
        without_secrets("https://u:p@example.invalid/a?ref={rev}&private_token=x"),
        "https://example.invalid/a?ref={rev}"
    );
}
