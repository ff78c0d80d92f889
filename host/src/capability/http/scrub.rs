//! Takes secrets out of what a connector or a user sees, since some servers repeat what they were sent.

use super::Response;

const STARS: &str = "***";
/// A shorter secret could stand in honest data by chance.
const MIN_BYTES_IN_DATA: usize = 8;

pub fn text(text: &str, secrets: &[String]) -> String {
    spellings(secrets).iter().fold(text.to_owned(), |text, secret| text.replace(secret, STARS))
}

/// True if that changed a successful reply's body, which may be data.
pub fn response(response: &mut Response, secrets: &[String]) -> bool {
    let (is_success, mut changed) = ((200..300).contains(&response.status), false);
    for secret in spellings(secrets).iter().filter(|secret| !is_success || secret.len() >= MIN_BYTES_IN_DATA)
    {
        for (_, value) in response.headers.iter_mut().filter(|(_, value)| value.contains(secret)) {
            *value = value.replace(secret, STARS);
        }
        let (mut scrubbed, mut from) = (Vec::new(), 0);
        for start in memchr::memmem::find_iter(&response.body, secret) {
            scrubbed.extend([&response.body[from..start], STARS.as_bytes()].concat());
            from = start + secret.len();
        }
        if from > 0 {
            scrubbed.extend_from_slice(&response.body[from..]);
            (response.body, changed) = (scrubbed, true);
        }
    }
    changed && is_success
}

/// As they are, and as a query or JSON would hold them. The longest come first, since one may hold another.
fn spellings(secrets: &[String]) -> Vec<String> {
    let spell = |secret: &String| {
        let quoted = serde_json::Value::from(secret.as_str()).to_string();
        let in_json = quoted[1..quoted.len() - 1].to_owned();
        let in_query = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        [secret.clone(), in_query, in_json.replace('/', "\\/"), in_json]
    };
    let mut all: Vec<String> = secrets.iter().filter(|secret| !secret.is_empty()).flat_map(spell).collect();
    all.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
    all.dedup();
    all
}
