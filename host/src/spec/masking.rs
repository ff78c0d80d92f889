//! Hides the secrets in a line of a pipeline file, which need not be valid.

use super::diagnostic::MAX_SHOWN_CHARS;

const MAX_KEY_BYTES: usize = 64;

/// Stars out passwords in URLs, and all that follows a key that may hold a secret, misspelt or not.
pub fn mask_secrets(line: &str) -> String {
    // `${secret:NAME}` only names one.
    let first = line.split_once("${secret:").filter(|(before, _)| before.len() < 4 * MAX_SHOWN_CHARS);
    match first.and_then(|(before, rest)| Some((before, rest.split_once('}')?))) {
        Some((before, (name, rest)))
            if is_harmless(before.trim_end_matches(['"', '\''])) && !rest.contains(['@', '$']) =>
        {
            let is_whole_value = rest.is_empty() || rest.starts_with(['"', '\'', ' ']);
            format!(
                "{before}${{secret:{name}}}{}",
                if is_whole_value { mask_values(rest) } else { "***".into() }
            )
        }
        _ => mask_values(line),
    }
}

fn is_harmless(text: &str) -> bool {
    mask_values(text) == text
}

fn mask_values(line: &str) -> String {
    let is_secret = |key: &str| {
        ["pass", "pwd", "secret", "token", "jaas", "pem", "apikey", "_key", "credential"]
            .iter()
            .any(|word| key.contains(word))
            || ["password", "value", "auth"]
                .iter()
                .any(|word| key.len() <= 2 * word.len() && strsim::osa_distance(key, word) <= word.len() / 4)
    };
    let mut masked = line.to_owned();
    // What lies further on is not shown.
    for (colon, _) in line.match_indices([':', '=']).take_while(|(at, _)| *at <= 4 * MAX_SHOWN_CHARS) {
        let before = line[line.ceil_char_boundary(colon.saturating_sub(MAX_KEY_BYTES))..colon]
            .trim_end_matches([' ', '"', '\'']);
        let key = before.rsplit([' ', '{', ',', '"', '\'']).next().unwrap_or_default();
        if is_secret(&key.to_lowercase()) && !line[colon + 1..].trim().is_empty() {
            // What looks like a key may be part of a URL's password.
            let word = line[..colon].rfind(' ').unwrap_or(0);
            masked = match line[word..colon].find("://").filter(|_| line[colon..].contains('@')) {
                Some(scheme) => format!("{}***", &line[..word + scheme + 3]),
                None => format!("{} ***", &line[..=colon]),
            };
            break;
        }
    }
    match (masked.find("://"), masked.rfind('@')) {
        (Some(scheme), Some(at)) if scheme < at => format!("{}***{}", &masked[..scheme + 3], &masked[at..]),
        _ => masked,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_even_under_a_misspelt_key() {
        assert_eq!(
            mask_secrets("  sasl: { username: a, pasword: 'x, y' }"),
            "  sasl: { username: a, pasword: ***"
        );
        assert_eq!(mask_secrets("registry: http://me:p@ss@host:1"), "registry: http://***@host:1");
        assert_eq!(mask_secrets("\"sasl.password\": x"), "\"sasl.password\": ***");
        assert_eq!(mask_secrets("file: { path: a.txt }"), "file: { path: a.txt }");
    }

    #[test]
    fn a_urls_password_is_not_taken_for_a_key() {
        assert_eq!(mask_secrets("url: postgres://app:MyPassw0rd=@db/shop"), "url: postgres://***");
        assert_eq!(mask_secrets("url: http://me:secret:42@host"), "url: http://***");
        assert_eq!(mask_secrets("{ url: http://host, password: p@ss }"), "{ url: http://host, password: ***");
    }
}
