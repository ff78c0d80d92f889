//! sqlparser's dialect of DuckDB, corrected where it reads a query otherwise than DuckDB does.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::error::{Refusal, Result, refuse};

const MAX_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 64;
/// sqlparser reads a chain of operators in a loop, but drops its tree by recursion.
const MAX_OPERATORS: usize = 2500;

const OTHER_OPERATOR: u8 = 25;

/// Reads the whole text as one thing. That is never dropped: it is made once for an instance, and the code
/// to drop a tree of sqlparser's would be a tenth of the component.
pub fn parse<T>(text: &str, read: fn(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<&'static T> {
    let parser = Parser::new(&DuckDb).with_recursion_limit(MAX_NESTING);
    let mut parser = parser.with_tokens_with_locations(tokens(text)?);
    let parsed = read(&mut parser).and_then(|parsed| {
        let parsed = &*Box::leak(Box::new(parsed));
        while parser.consume_token(&Token::SemiColon) {}
        parser.expect_token(&Token::EOF).map(|_| parsed)
    });
    parsed.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => Refusal(format!("the SQL is nested over {MAX_NESTING} deep")),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => syntax_error(&message),
    })
}

fn syntax_error(message: &str) -> Refusal {
    let message =
        message.replace("Expected: ", "expected ").replace("found: ", "found ").replace("EOF", "the end");
    Refusal(format!(
        "syntax error: {}",
        message.replace(" at Line: ", " at the SQL's line ").replace("Column: ", "column ")
    ))
}

fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        refuse!("the SQL is longer than 1 MiB");
    }
    let tokens = Tokenizer::new(&DuckDb, text.trim_start_matches('\u{feff}')).tokenize_with_location();
    let tokens = respell(tokens.map_err(|error| syntax_error(&error.to_string()))?);
    let may_chain = |token: &&TokenWithSpan| match &token.token {
        Token::Word(word) => {
            !matches!(word.keyword, Keyword::NoKeyword | Keyword::AS | Keyword::WHEN | Keyword::THEN)
        }
        Token::Number(..) | Token::SingleQuotedString(_) => false,
        token => {
            !matches!(token, Token::Comma | Token::Period | Token::LParen | Token::RParen | Token::RBracket)
        }
    };
    if tokens.iter().filter(may_chain).count() > MAX_OPERATORS {
        refuse!("the SQL has over {MAX_OPERATORS} operators and keywords; use IN, or two transforms");
    }
    Ok(tokens)
}

/// Respells what sqlparser lacks: `**`, `^@`, `&&`, IN without parentheses, `E'...'`, and some names.
fn respell(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let (mut out, mut tokens) = (Vec::<TokenWithSpan>::new(), tokens.into_iter().peekable());
    // For each open parenthesis, whether it is that of `position(a IN b)`.
    let mut in_position = Vec::new();
    while let Some(mut next) = tokens.next() {
        let is_bare_in = is(Some(&next), Keyword::IN)
            && in_position.last() != Some(&true)
            && tokens.peek().is_some_and(|after| after.token != Token::LParen);
        if let Token::Word(word) = &mut next.token
            && is_plain_name(word.keyword, out.last(), tokens.peek())
        {
            word.keyword = Keyword::NoKeyword;
        }
        match next.token {
            Token::EscapedStringLiteral(text) => next.token = Token::SingleQuotedString(text),
            Token::LParen => in_position.push(is(out.last(), Keyword::POSITION)),
            Token::RParen => drop(in_position.pop()),
            Token::Mul if tokens.next_if(|after| after.token == Token::Mul).is_some() => {
                next.token = Token::Caret
            }
            Token::CaretAt | Token::Overlap => {
                next.token = Token::CustomBinaryOperator(next.token.to_string())
            }
            _ if is_bare_in => {
                let negated = out.pop_if(|before| is(Some(before), Keyword::NOT)).is_some();
                next.token = Token::CustomBinaryOperator(if negated { "NOT IN" } else { "IN" }.to_owned());
            }
            _ => {}
        }
        out.push(next);
    }
    out
}

fn is(token: Option<&TokenWithSpan>, keyword: Keyword) -> bool {
    matches!(token, Some(TokenWithSpan { token: Token::Word(word), .. }) if word.keyword == keyword)
}

/// Whether DuckDB takes for a column's name what sqlparser would take for a keyword.
fn is_plain_name(keyword: Keyword, before: Option<&TokenWithSpan>, after: Option<&TokenWithSpan>) -> bool {
    let (before, after) = (before.map(|before| &before.token), after.map(|after| &after.token));
    match keyword {
        Keyword::CLUSTER
        | Keyword::DISTRIBUTE
        | Keyword::EXPLAIN
        | Keyword::MINUS
        | Keyword::SORT
        | Keyword::TOP
        | Keyword::VIEW => true,
        Keyword::EXCLUDE => before != Some(&Token::Mul),
        Keyword::EXISTS | Keyword::TRIM | Keyword::VALUES => after != Some(&Token::LParen),
        Keyword::INTERVAL => {
            !matches!(after, Some(Token::LParen | Token::Number(..) | Token::SingleQuotedString(_)))
        }
        _ => false,
    }
}

#[derive(Debug)]
struct DuckDb;

macro_rules! supports {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for DuckDb {
    fn dialect(&self) -> TypeId {
        DuckDbDialect.dialect()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        DuckDbDialect.is_identifier_part(letter)
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        letter == '"'
    }

    // Not `supports_lambda_functions`, which would take `doc -> 'key'` for a lambda.
    supports! {
        allow_extract_custom allow_extract_single_quotes support_map_literal_syntax
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_comma_separated_trim
        supports_cte_materialization supports_dictionary_syntax supports_filter_during_aggregation
        supports_from_first_select supports_group_by_expr supports_lambda_keyword_syntax
        supports_map_typedef_with_parentheses
        supports_named_fn_args_with_assignment_operator supports_nested_comments supports_notnull_operator
        supports_numeric_literal_underscores supports_order_by_all supports_select_expr_star
        supports_select_wildcard_exclude supports_select_wildcard_rename supports_select_wildcard_replace
        supports_string_escape_constant supports_tilde_like_match_operator supports_trailing_commas
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match &parser.peek_token_ref().token {
            Token::CustomBinaryOperator(name) if name.ends_with("IN") => self.prec_value(Precedence::Between),
            Token::Caret => 45,
            Token::Mul | Token::Div | Token::DuckIntDiv | Token::Mod => 40,
            Token::Plus | Token::Minus => 30,
            Token::StringConcat | Token::ShiftLeft | Token::ShiftRight | Token::Tilde => OTHER_OPERATOR,
            _ => return None,
        }))
    }

    /// The operators that `get_next_precedence` knows are not asked for here, but their levels are: as
    /// those of the signs (`MulDivModOp`) and of `~` (`PlusMinus`).
    fn prec_value(&self, level: Precedence) -> u8 {
        match level {
            Precedence::MulDivModOp => 47,
            Precedence::AtTz => 46,
            Precedence::PlusMinus | Precedence::Ampersand | Precedence::Pipe | Precedence::PgOther => {
                OTHER_OPERATOR
            }
            Precedence::Like => DuckDbDialect.prec_value(Precedence::Between),
            Precedence::Eq => 18,
            Precedence::Colon => 0,
            _ => DuckDbDialect.prec_value(level),
        }
    }
}
