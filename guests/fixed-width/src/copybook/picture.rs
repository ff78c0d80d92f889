//! What a PICTURE says of its field.

use super::edited::Edited;
use crate::layout::MAX_WIDTH;
use crate::options::DecimalPoint;

pub const MAX_DIGITS: usize = 38;
const MAX_EDITED_SYMBOLS: usize = 255;

pub enum Picture {
    Text { size: usize },
    Number(Digits),
    Edited(Edited),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Digits {
    /// How many the field holds.
    pub stored: u32,
    /// How many of the number's digits follow the point, those of a leading P included.
    pub scale: u32,
    /// How many zeros a trailing P puts after them.
    pub zeros: u32,
    pub is_signed: bool,
}

impl Digits {
    pub fn precision(self) -> u32 {
        (self.stored + self.zeros).max(self.scale)
    }
}

pub fn read(picture: &str, point: Option<DecimalPoint>) -> Result<Picture, String> {
    let refuse = |fault: &str| format!("the picture {} {fault}", String::from_iter(picture.chars().take(60)));
    let runs =
        runs(picture.as_bytes()).ok_or_else(|| refuse("needs a count from 1 in each pair of brackets"))?;
    let size = runs.iter().fold(0_usize, |size, (_, count)| size.saturating_add(*count));
    let has_only = |symbols: &[u8]| runs.iter().all(|(symbol, _)| symbols.contains(symbol));
    let has_any = |symbols: &[u8]| runs.iter().any(|(symbol, _)| symbols.contains(symbol));
    if size > MAX_WIDTH {
        return Err(refuse(&format!("is wider than {MAX_WIDTH}")));
    }
    // A date such as 99/99/99 would lose its meaning as a number.
    if has_any(b"XA/0") && has_only(b"XA9B0/Z") {
        return Ok(Picture::Text { size });
    }
    if has_any(b"NGUE1") {
        return Err(refuse(
            "is not supported: national, double-byte, bit and floating-point pictures are not read",
        ));
    }
    if size > MAX_EDITED_SYMBOLS {
        return Err(refuse(&format!("has more than {MAX_DIGITS} digits")));
    }
    let symbols: Vec<u8> =
        runs.iter().flat_map(|&(symbol, count)| std::iter::repeat_n(symbol, count)).collect();
    let (picture, digits) = if has_only(b"S9VP") {
        let digits = number(&symbols).ok_or_else(|| refuse("has S, V or P out of place, or no 9"))?;
        (Picture::Number(digits), digits)
    } else {
        let edited = Edited::new(&symbols, point).map_err(refuse)?;
        let digits = edited.digits;
        (Picture::Edited(edited), digits)
    };
    if digits.precision() as usize > MAX_DIGITS {
        return Err(refuse(&format!("has more than {MAX_DIGITS} digits")));
    }
    Ok(picture)
}

/// Each symbol, with how often it is repeated.
fn runs(mut rest: &[u8]) -> Option<Vec<(u8, usize)>> {
    let mut runs = Vec::new();
    while let [symbol, after @ ..] = rest {
        let mut count = 1;
        rest = after;
        if let [b'(', inside @ ..] = after {
            let end = inside.iter().position(|&byte| byte == b')')?;
            count = str::from_utf8(&inside[..end]).ok()?.parse().ok().filter(|&count| count > 0)?;
            rest = &inside[end + 1..];
        }
        runs.push((*symbol, count));
    }
    Some(runs)
}

fn number(symbols: &[u8]) -> Option<Digits> {
    let mut rest = symbols;
    let mut take = |wanted: u8| {
        let count = rest.iter().take_while(|&&symbol| symbol == wanted).count();
        rest = &rest[count..];
        count as u32
    };
    let [signs, whole, zeros, points, leading, fraction] = b"S9PVP9".map(&mut take);
    let (scale, zeros) = match (whole, zeros, points, leading, fraction) {
        (0, 1.., 0, 0, 1..) => (zeros + fraction, 0),
        (0, 0, 1, _, 1..) | (1.., 0, ..=1, 0, _) => (leading + fraction, 0),
        (1.., _, ..=1, 0, 0) => (0, zeros),
        _ => return None,
    };
    (rest.is_empty() && signs <= 1).then_some(Digits {
        stored: whole + fraction,
        scale,
        zeros,
        is_signed: signs == 1,
    })
}
