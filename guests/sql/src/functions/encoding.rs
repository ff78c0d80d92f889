//! Hashes, and the encodings of bytes as text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::Md5;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Function, fixed};
use crate::cast::unhex;
use crate::error::Fault;
use crate::types::{BIGINT, BLOB, TEXT, UBIGINT};
use crate::value::{Computed, Value};

pub const FUNCTIONS: &[Function] = &[
    fixed("md5", &[TEXT], TEXT, hash::<Md5>),
    fixed("md5", &[BLOB], TEXT, hash::<Md5>),
    fixed("sha1", &[TEXT], TEXT, hash::<Sha1>),
    fixed("sha1", &[BLOB], TEXT, hash::<Sha1>),
    fixed("sha256", &[TEXT], TEXT, hash::<Sha256>),
    fixed("sha256", &[BLOB], TEXT, hash::<Sha256>),
    fixed("md5_number_lower", &[TEXT], UBIGINT, |a| {
        Ok(Value::Int((u128::from_le_bytes(Md5::digest(a[0].bytes()).into()) >> 64) as i128))
    }),
    fixed("hex to_hex", &[TEXT], TEXT, |a| Ok(hex(a[0].bytes(), UPPER).into())),
    fixed("hex to_hex", &[BLOB], TEXT, |a| Ok(hex(a[0].bytes(), UPPER).into())),
    fixed("hex to_hex", &[BIGINT], TEXT, |a| Ok(format!("{:X}", a[0].long()).into())),
    fixed("hex to_hex", &[UBIGINT], TEXT, |a| Ok(format!("{:X}", a[0].long()).into())),
    fixed("unhex from_hex", &[TEXT], BLOB, |a| {
        let even = "0".repeat(a[0].text().len() % 2) + a[0].text();
        unhex(&even).map(Value::from).ok_or(Fault::INVALID)
    }),
    fixed("base64 to_base64", &[BLOB], TEXT, |a| Ok(BASE64.encode(a[0].bytes()).into())),
    fixed("from_base64", &[TEXT], BLOB, |a| {
        BASE64.decode(a[0].bytes()).map(Value::from).map_err(|_| Fault::INVALID)
    }),
    fixed("encode", &[TEXT], BLOB, |a| Ok(a[0].bytes().into())),
    fixed("decode", &[BLOB], TEXT, |a| str::from_utf8(a[0].bytes()).map(Value::from).map_err(|_| NOT_UTF8)),
    fixed("url_encode", &[TEXT], TEXT, |a| {
        Ok(utf8_percent_encode(a[0].text(), ESCAPED_IN_URL).to_string().into())
    }),
    fixed("url_decode", &[TEXT], TEXT, |a| {
        percent_decode_str(a[0].text()).decode_utf8().map(Value::Text).map_err(|_| NOT_UTF8)
    }),
];

const NOT_UTF8: Fault = Fault::new("the bytes are not UTF-8");
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const LOWER: &[u8; 16] = b"0123456789abcdef";
const UPPER: &[u8; 16] = b"0123456789ABCDEF";

fn hash<'a, Hash: Digest>(args: &'a [Value<'a>]) -> Computed<'a> {
    Ok(hex(&Hash::digest(args[0].bytes()), LOWER).into())
}

fn hex(bytes: &[u8], digits: &[u8; 16]) -> String {
    let mut out = String::with_capacity(bytes.len() * 2);
    for byte in bytes {
        out.extend([byte >> 4, byte & 15].map(|nibble| char::from(digits[usize::from(nibble)])));
    }
    out
}
