//! A JSON value as a tree. Unlike `serde_json::Value` it keeps each number as it is spelt, so none is rounded
//! on the way, and it notices a key that is repeated.

use std::collections::BTreeMap;

use super::fault::Fault;
use crate::MAX_TABLE_DEPTH;
use crate::lexer::{Lexer, Token};

/// Between two tables there may be a vector and a union, and in the last of them structs and arrays.
const MAX_DEPTH: usize = 3 * MAX_TABLE_DEPTH + 32;

pub enum Json<'a> {
    /// A number, `true`, `false` or `null`.
    Word(&'a str),
    Text(String),
    Array(Vec<Self>),
    Object(BTreeMap<String, Self>),
}

impl<'a> Json<'a> {
    /// The host has checked that a JSON column holds JSON.
    pub fn parse(document: &'a [u8]) -> Result<Self, Fault> {
        let mut lexer = Lexer::new(str::from_utf8(document).map_err(|_| Fault::NotUtf8)?);
        lexer.take()?;
        Self::read(&mut lexer, 0)
    }

    fn read(lexer: &mut Lexer<'a>, depth: usize) -> Result<Self, Fault> {
        match lexer.take()? {
            _ if depth > MAX_DEPTH => Err(Fault::TooDeep),
            Token::Word(word) => Ok(Self::Word(word)),
            Token::Text(text) => Ok(Self::Text(text)),
            Token::Mark('[') => {
                let mut items = Vec::new();
                while !lexer.accept(']')? {
                    items.push(Self::read(lexer, depth + 1)?);
                    lexer.accept(',')?;
                }
                Ok(Self::Array(items))
            }
            Token::Mark('{') => {
                let mut entries = BTreeMap::new();
                while !lexer.accept('}')? {
                    let key = lexer.text()?;
                    if entries.contains_key(&key) {
                        return Err(Fault::RepeatedKey(key));
                    }
                    lexer.expect(':')?;
                    entries.insert(key, Self::read(lexer, depth + 1)?);
                    lexer.accept(',')?;
                }
                Ok(Self::Object(entries))
            }
            _ => Err(lexer.unexpected("a value").into()),
        }
    }
}
