//! A JSON column keeps a number as a 64-bit integer or a float. This finds those that it would change.

/// `document` is valid JSON.
pub fn all_survive(document: &[u8]) -> bool {
    let (mut at, mut list_depth) = (0, 0_usize);
    // A list that has a fraction becomes a list of floats.
    let (mut has_fraction, mut has_wide_integer) = (false, false);
    while let Some(&byte) = document.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                while let Some(&inner) = document.get(at).filter(|&&inner| inner != b'"') {
                    at += if inner == b'\\' { 2 } else { 1 };
                }
                at += 1;
            }
            b'[' => list_depth += 1,
            b']' => list_depth = list_depth.saturating_sub(1),
            b'-' | b'0'..=b'9' => {
                at += document[at..].iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let number = str::from_utf8(&document[start..at]).unwrap_or_default();
                if number.contains(['.', 'e', 'E']) {
                    has_fraction = true;
                    if !number.parse().is_ok_and(|float: f64| digits(&format!("{float:e}")) == digits(number))
                    {
                        return false;
                    }
                } else {
                    let fits = |whole: &i128| (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(whole);
                    let Some(whole) = number.parse().ok().filter(fits) else { return false };
                    has_wide_integer |= whole.abs() > 1 << 53;
                }
            }
            _ => {}
        }
        if has_fraction && has_wide_integer && list_depth > 0 {
            return false;
        }
        if list_depth == 0 {
            (has_fraction, has_wide_integer) = (false, false);
        }
    }
    true
}

/// The significant ones.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
}
