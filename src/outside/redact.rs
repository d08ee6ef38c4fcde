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

/// A proxy's address needs no scheme, and has no path in which an `@` could stand.
pub(crate) fn proxy_without_login(address: &str) -> String {
    let Some((before, host)) = address.rsplit_once('@') else { return address.to_owned() };
    before.split_once("://").map_or_else(|| host.to_owned(), |(scheme, _)| format!("{scheme}://{host}"))
}

/// With SSH the user is needed, and is no secret.
fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
    let Some(at) = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') else { return address.to_owned() };
    match rest[..at].split(':').next() {
        Some(user) if scheme.ends_with("ssh") => format!("{scheme}://{user}{}", &rest[at..]),
        _ => format!("{scheme}://{}", &rest[at + 1..]),
    }
}

/// The text with the login and the whole query cut from each address in it, also from one that does not parse.
pub(crate) fn urls_in(text: &str) -> String {
    let mut shown = String::new();
    let mut rest = text;
    while !rest.is_empty() {
        let word_end = rest.find(char::is_whitespace).unwrap_or(rest.len());
        let (word, after) = rest.split_at(address_end(rest, word_end));
        let gap = after.len() - after.trim_start().len();
        shown += &later_addresses_redacted(&redacted(word));
        shown += &after[..gap];
        rest = &after[gap..];
    }
    shown
}

/// One word can list several addresses, as `https://a/x,https://user:password@b/` does.
fn later_addresses_redacted(word: &str) -> String {
    let mut pieces = word.split("://");
    let first: Vec<&str> = pieces.by_ref().take(2).collect();
    pieces.fold(first.join("://"), |shown, piece| shown + &redacted(&format!("://{piece}")))
}

/// A name or an IP address, and not the version in `crate:name@1.0`.
fn starts_with_host(text: &str) -> bool {
    let first = text.split([':', '/']).next().unwrap_or(text);
    text.starts_with(|c: char| c.is_alphabetic() || c == '[') || first.parse::<std::net::Ipv4Addr>().is_ok()
}

/// A scheme with its slashes, however many were typed, and what follows them.
fn split_scheme(word: &str) -> Option<(&str, &str)> {
    let colon = word
        .find("://")
        .or_else(|| word.find(":/").filter(|colon| word[..*colon].trim_end_matches('s').ends_with("http")))?;
    let rest = word[colon + 1..].trim_start_matches('/');
    Some(word.split_at(word.len() - rest.len()))
}

/// Whether what follows a scheme starts with `user:password`, and not with a host or `host:port`.
fn starts_with_password(rest: &str) -> bool {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let is_port = |text: &str| {
        let digits = text.trim_end_matches(|c: char| c.is_ascii_punctuation());
        digits.bytes().all(|byte| byte.is_ascii_digit()) && (!digits.is_empty() || !rest.contains('@'))
    };
    !authority.starts_with('[')
        && authority.split_once(':').is_some_and(|(user, after)| !user.contains('@') && !is_port(after))
}

/// An address ends with its word, unless its password holds spaces.
fn address_end(text: &str, word_end: usize) -> usize {
    let is_cut_short =
        split_scheme(&text[..word_end]).is_some_and(|(_, rest)| starts_with_password(rest) && !rest.contains('@'));
    let line = text.lines().next().unwrap_or(text);
    match line.find('@').filter(|_| is_cut_short) {
        Some(at) => line[at..].find(char::is_whitespace).map_or(line.len(), |gap| at + gap),
        None => word_end,
    }
}

fn redacted(word: &str) -> String {
    let Some((scheme, rest)) = split_scheme(word) else {
        // `user:password@host/path`, typed without a scheme.
        return match word.rsplit_once('@') {
            Some((login, host)) if starts_with_password(word) && !login.contains("::") && starts_with_host(host) => {
                host.to_owned()
            }
            _ => word.to_owned(),
        };
    };
    // `name:123/a@b` is a host and a port, or a user whose password starts with 123/. A name without a dot is taken for a user.
    let user = rest.split(':').next().unwrap_or(rest);
    let is_odd_login = rest.contains('@') && !user.contains(['.', '/', '@', '[']) && user != "localhost";
    let word = match rest.split_once('@').zip(rest.rsplit_once('@')) {
        Some(((_, after_first), (_, host)))
            if !scheme.ends_with("ssh://") && (starts_with_password(rest) || is_odd_login) =>
        {
            // With a question mark between two `@`, either could end the login.
            let is_unclear = after_first[..after_first.len() - host.len()].contains('?');
            format!("{scheme}{}", if is_unclear { "..." } else { host })
        }
        _ => without_login(word),
    };
    match word.split_once('?') {
        Some((address, _)) => format!("{address}?..."),
        None => word,
    }
}

#[test]
fn a_password_is_cut_whatever_it_holds() {
    proptest::proptest!(crate::seeded(2000), |(start in "[a-z0-9]", marks in "[/?#@: %\\[\\]']{0,3}", scheme in "https://|HTTP://|git\\+https://|https:/")| {
        // A space after an `@` or after mere digits can't be told from the address's end.
        proptest::prop_assume!(!marks.contains(' ') || (!marks.contains('@') && start.parse::<u8>().is_err()));
        let shown = urls_in(&format!("fetch '{scheme}user:{start}{marks}hunter2@example.invalid/a?sig=hunter2' failed"));
        proptest::prop_assert!(!shown.contains("hunter2") && shown.ends_with(" failed"), "{shown}");
    });
    for harmless in [
        "http://127.0.0.1:80/@scope/a@1",
        "git@example.invalid:a/b",
        "/a:b/sdk@v1.log",
        "crate:a@1.0",
        "http://[::1]:8/a@b",
    ] {
        assert_eq!(urls_in(harmless), harmless);
    }
    assert_eq!(
        urls_in("user:hunter2@example.invalid/a ssh://git:hunter2@example.invalid"),
        "example.invalid/a ssh://git@example.invalid"
    );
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

#[test]
fn a_login_is_cut_without_a_scheme_and_in_a_list() {
    assert_eq!(urls_in("u:hunter2@127.0.0.1/x u:hunter2@[::1]:8"), "127.0.0.1/x [::1]:8");
    assert_eq!(urls_in("https://a.invalid/x,https://u:hunter2@b.invalid/"), "https://a.invalid/x,https://b.invalid/");
}
