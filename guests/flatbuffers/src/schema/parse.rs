//! Reads one `.fbs` file.
//!
//! planus, the one maintained Rust parser of the language, has neither arrays nor user attributes.

use std::rc::Rc;

use super::syntax::{Attributes, Body, Case, Count, Declaration, Document, FieldSyntax, Literal, Place};
use super::{MAX_NAME_BYTES, SchemaError, literal};
use crate::lexer::{Lexer, SyntaxError, Token};

type Result<T> = std::result::Result<T, SyntaxError>;

/// The file's own declarations, and the names that it includes.
pub fn parse(file: &str, text: &str) -> std::result::Result<(Document, Vec<(Place, String)>), SchemaError> {
    let mut parser = Parser {
        lexer: Lexer::new(text),
        file: file.into(),
        namespace: "".into(),
        document: Document::default(),
        includes: Vec::new(),
    };
    parser.statements().map_err(|error| parser.place().error(error))?;
    Ok((parser.document, parser.includes))
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    file: Rc<str>,
    namespace: Rc<str>,
    document: Document,
    includes: Vec<(Place, String)>,
}

impl<'a> Parser<'a> {
    fn place(&self) -> Place {
        Place { file: self.file.clone(), line: Some(self.lexer.line), namespace: self.namespace.clone() }
    }

    fn statements(&mut self) -> Result<()> {
        self.lexer.take()?;
        loop {
            let place = self.place();
            match self.lexer.token {
                Token::End => return Ok(()),
                Token::Mark(';') => _ = self.lexer.take()?,
                Token::Word(keyword @ ("table" | "struct" | "enum" | "union")) => {
                    self.declaration(keyword, place)?;
                }
                Token::Word("rpc_service") => self.service()?,
                Token::Word(
                    keyword @ ("include" | "native_include" | "namespace" | "attribute" | "root_type"
                    | "file_identifier" | "file_extension"),
                ) => self.setting(keyword, place)?,
                _ => return Err(self.lexer.unexpected("a FlatBuffers declaration such as `table`")),
            }
        }
    }

    fn setting(&mut self, keyword: &str, place: Place) -> Result<()> {
        self.lexer.take()?;
        match (keyword, &self.lexer.token) {
            ("include", _) => self.includes.push((place, self.lexer.text()?)),
            ("namespace", Token::Mark(';')) => self.namespace = "".into(),
            ("namespace", _) => self.namespace = self.dotted_name("a namespace")?.into(),
            ("root_type", _) => {
                self.document.root = Some((place, self.dotted_name("a table's name")?.into()))
            }
            ("file_identifier", Token::Text(text)) if text.len() == 4 => {
                self.document.identifier = self.lexer.text()?.into_bytes().try_into().ok();
            }
            ("file_identifier", _) => return Err(self.lexer.unexpected("a string of exactly four bytes")),
            ("attribute", Token::Word(_)) => _ = self.lexer.take()?,
            _ => _ = self.lexer.text()?,
        }
        self.lexer.expect(';')
    }

    fn declaration(&mut self, keyword: &str, place: Place) -> Result<()> {
        self.lexer.take()?;
        let name = match (self.name(&format!("the {keyword}'s name"))?, &*self.namespace) {
            (name, "") => name.to_owned(),
            (name, namespace) => format!("{namespace}.{name}"),
        };
        let has_base = keyword == "enum" || (keyword == "union" && self.lexer.token == Token::Mark(':'));
        let base = if !has_base {
            "ubyte".to_owned()
        } else if self.lexer.accept(':')? {
            self.name("an integer type")?.to_owned()
        } else {
            return Err(self.lexer.unexpected("the enum's integer type, such as `: short`"));
        };
        let attributes = self.attributes()?;
        self.lexer.expect('{')?;
        let body = match keyword {
            "table" => Body::Table(self.fields()?),
            "struct" => Body::Struct { fields: self.fields()?, force_align: attributes.force_align },
            "enum" => Body::Enum { base, is_flags: attributes.bit_flags, cases: self.cases(false)? },
            _ => Body::Union { base, cases: self.cases(true)? },
        };
        self.document.declarations.push(Declaration { place, name, body });
        Ok(())
    }

    fn fields(&mut self) -> Result<Vec<FieldSyntax>> {
        let mut fields = Vec::new();
        while !self.lexer.accept('}')? {
            let (place, name) = (self.place(), self.name("a field's name or `}`")?.to_owned());
            self.lexer.expect(':')?;
            let (type_name, count) = self.field_type()?;
            let default = if self.lexer.accept('=')? { Some(self.default()?) } else { None };
            let attributes = self.attributes()?;
            self.lexer.expect(';')?;
            fields.push(FieldSyntax { place, name, type_name: type_name.into(), count, default, attributes });
        }
        Ok(fields)
    }

    fn field_type(&mut self) -> Result<(&'a str, Count)> {
        if !self.lexer.accept('[')? {
            return Ok((self.dotted_name("a type")?, Count::One));
        }
        let items = self.dotted_name("the items' type, which cannot be a vector")?;
        let count = if self.lexer.accept(':')? { Count::Array(self.integer()?) } else { Count::Vector };
        self.lexer.expect(']')?;
        Ok((items, count))
    }

    fn default(&mut self) -> Result<Literal> {
        match self.lexer.token {
            Token::Word(word) => self.lexer.take().map(|_| Literal::Word(word.to_owned())),
            Token::Text(_) => self.lexer.text().map(Literal::Text),
            Token::Mark('[') => {
                self.lexer.take()?;
                self.lexer.expect(']').map(|()| Literal::EmptyVector)
            }
            _ => Err(self.lexer.unexpected("a default value")),
        }
    }

    fn cases(&mut self, is_union: bool) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        while !self.lexer.accept('}')? {
            let place = self.place();
            let name =
                if is_union { self.dotted_name("a type or `}`")? } else { self.name("a name or `}`")? };
            let type_name = match is_union {
                true if self.lexer.accept(':')? => self.dotted_name("a type")?,
                true => name,
                false => "",
            };
            let value = if self.lexer.accept('=')? { Some(self.integer()?) } else { None };
            self.attributes()?;
            cases.push(Case { place, name: name.replace('.', "_"), value, type_name: type_name.into() });
            if self.lexer.token != Token::Mark('}') {
                self.lexer.expect(',')?;
            }
        }
        Ok(cases)
    }

    fn attributes(&mut self) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        if !self.lexer.accept('(')? {
            return Ok(attributes);
        }
        loop {
            let name = match self.lexer.token {
                Token::Text(_) => self.lexer.text()?,
                _ => self.name("an attribute")?.to_owned(),
            };
            match name.as_str() {
                "id" => attributes.id = Some(self.attribute_number()?),
                "force_align" => attributes.force_align = Some(self.attribute_number()?),
                "required" => attributes.required = true,
                "deprecated" => attributes.deprecated = true,
                "key" => attributes.key = true,
                "bit_flags" => attributes.bit_flags = true,
                "offset64" | "vector64" => attributes.offset64 = true,
                _ => {}
            }
            if self.lexer.accept(':')? {
                self.default()?;
            }
            if !self.lexer.accept(',')? {
                return self.lexer.expect(')').map(|()| attributes);
            }
        }
    }

    fn attribute_number(&mut self) -> Result<i128> {
        self.lexer.expect(':')?;
        self.integer()
    }

    /// Calls say nothing about the bytes, so it is passed over.
    fn service(&mut self) -> Result<()> {
        while !self.lexer.accept('}')? {
            if self.lexer.take()? == Token::End {
                return Err(self.lexer.unexpected("the `}` that ends the service"));
            }
        }
        Ok(())
    }

    fn integer(&mut self) -> Result<i128> {
        let number = match &self.lexer.token {
            Token::Word(word) => literal::integer(word),
            Token::Text(text) => literal::integer(text),
            _ => None,
        };
        let number = number.ok_or_else(|| self.lexer.unexpected("a whole number"))?;
        self.lexer.take().map(|_| number)
    }

    fn name(&mut self, wanted: &str) -> Result<&'a str> {
        match self.lexer.token {
            Token::Word(word) if !word.contains('.') => self.dotted_name(wanted),
            _ => Err(self.lexer.unexpected(wanted)),
        }
    }

    fn dotted_name(&mut self, wanted: &str) -> Result<&'a str> {
        let is_name = |part: &str| {
            part.starts_with(|first: char| !first.is_ascii_digit()) && !part.contains(['+', '-'])
        };
        match self.lexer.token {
            Token::Word(word) if word.len() > MAX_NAME_BYTES => {
                Err(self.lexer.unexpected(&format!("a name of at most {MAX_NAME_BYTES} bytes")))
            }
            Token::Word(word) if word.split('.').all(is_name) => self.lexer.take().map(|_| word),
            _ => Err(self.lexer.unexpected(wanted)),
        }
    }
}
