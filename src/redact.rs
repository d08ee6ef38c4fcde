//! Keeps the secrets that addresses carry out of messages, logs and pins.

/// The address without its user and password, unless it is for SSH, where the user is no secret.
pub(crate) fn without_credentials(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
    let authority = rest.find('/').unwrap_or(rest.len());
    match rest[..authority].rfind('@') {
        Some(at) if !scheme.ends_with("ssh") => format!("{scheme}://{}", &rest[at + 1..]),
        _ => address.to_owned(),
    }
}

/// The text with credentials and queries cut from each address in it.
pub(crate) fn urls_in(text: &str) -> String {
    let words = text.split_inclusive(|c: char| c.is_whitespace() || "'\"`)".contains(c));
    words
        .map(|word| match word.split_once('?') {
            Some((address, query)) if address.contains("://") => {
                let end = query.trim_start_matches(|c: char| !c.is_whitespace() && !"'\"`)".contains(c));
                format!("{}?...{end}", without_credentials(address))
            }
            _ => without_credentials(word),
        })
        .collect()
}

#[test]
fn passwords_and_queries_are_cut() {
    let text = "fetch 'https://u:secret@example.invalid/a?sig=secret' or ssh://git@example.invalid/b? no";
    assert_eq!(urls_in(text), "fetch 'https://example.invalid/a?...' or ssh://git@example.invalid/b?... no");
}
