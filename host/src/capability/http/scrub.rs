//! Takes secrets out of what a connector or a user sees, since some servers repeat what they were sent.

use super::Response;

const STARS: &[u8] = b"***";
/// A shorter secret could stand in honest data by chance.
pub const MIN_BYTES_IN_DATA: usize = 8;

pub fn text(text: &str, secrets: &[String]) -> String {
    let mut bytes = text.as_bytes().to_vec();
    star_out(&mut bytes, secrets, 1);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Gives the places in a successful reply's body, which may be data, where stars now stand.
pub fn response(response: &mut Response, secrets: &[String]) -> Vec<usize> {
    let is_success = (200..300).contains(&response.status);
    let min_bytes = if is_success { MIN_BYTES_IN_DATA } else { 1 };
    for (_, value) in &mut response.headers {
        let mut bytes = std::mem::take(value).into_bytes();
        star_out(&mut bytes, secrets, min_bytes);
        *value = String::from_utf8_lossy(&bytes).into_owned();
    }
    let places = star_out(&mut response.body, secrets, min_bytes);
    if is_success { places } else { Vec::new() }
}

fn star_out(bytes: &mut Vec<u8>, secrets: &[String], min_bytes: usize) -> Vec<usize> {
    let secrets: Vec<&[u8]> =
        secrets.iter().map(String::as_bytes).filter(|secret| secret.len() >= min_bytes).collect();
    let mut may_begin = [false; 256];
    for secret in &secrets {
        [secret[0], b'%', b'\\', b'+'].into_iter().for_each(|byte| may_begin[usize::from(byte)] = true);
    }
    let (mut scrubbed, mut places, mut copied, mut at) = (Vec::new(), Vec::new(), 0, 0);
    while !secrets.is_empty() && at < bytes.len() {
        let spelt = || secrets.iter().filter_map(|secret| spelt_length(&bytes[at..], secret)).max();
        let Some(length) = may_begin[usize::from(bytes[at])].then(spelt).flatten() else {
            at += 1;
            continue;
        };
        scrubbed.extend_from_slice(&bytes[copied..at]);
        places.push(scrubbed.len());
        scrubbed.extend_from_slice(STARS);
        at += length;
        copied = at;
    }
    if !places.is_empty() {
        scrubbed.extend_from_slice(&bytes[copied..]);
        *bytes = scrubbed;
    }
    places
}

/// If the text begins with the secret, any of whose bytes may be escaped as in a URL or in JSON: how much of it does.
fn spelt_length(text: &[u8], secret: &[u8]) -> Option<usize> {
    if text.starts_with(secret) {
        return Some(secret.len());
    }
    let hex =
        |high: u8, low: u8| Some((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8);
    secret.iter().try_fold(0, |used, &byte| match text[used..] {
        [b'%', high, low, ..] if hex(high, low) == Some(byte) => Some(used + 3),
        [b'\\', b'u', b'0', b'0', high, low, ..] if hex(high, low) == Some(byte) => Some(used + 6),
        [b'\\', escaped @ (b'"' | b'/' | b'\\'), ..] if escaped == byte => Some(used + 2),
        [own, ..] if own == byte || (own, byte) == (b'+', b' ') => Some(used + 1),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_however_it_is_escaped() {
        let secrets = ["a/b+c %25=".to_owned(), String::new()];
        for spelt in ["a/b+c %25=", "a%2Fb%2Bc+%2525%3D", "a/b%2bc%20%2525%3d", r"a\/b\u002Bc %2525\u003d"] {
            assert_eq!(text(&format!("%{spelt}, {spelt}\\"), &secrets), "%***, ***\\");
        }
        assert_eq!(text("a/b+c %2", &secrets), "a/b+c %2");
    }
}
