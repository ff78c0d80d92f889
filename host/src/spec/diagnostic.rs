//! Errors that show their line of the pipeline file.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::confinement::Confinement;
use super::masking::mask_secrets;
use crate::terminal::one_line;

pub(super) const MAX_SHOWN_CHARS: usize = 200;

#[derive(Debug, Default)]
pub struct Document {
    pub name: String,
    pub text: String,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// The host wrote it from a command line, so its lines would mean nothing to the user.
    pub generated: bool,
    /// For `${NAME}`, before the environment.
    pub variables: Vec<(String, String)>,
    /// It is a connection's, and only the host and the built-ins may see its values.
    pub is_granted: bool,
    /// For a tenant's file.
    pub confinement: Option<Arc<Confinement>>,
}

#[derive(Clone)]
pub struct Place {
    pub document: Arc<Document>,
    /// Both count from 1.
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn error(&self, message: impl ToString) -> Diagnostic {
        Diagnostic { place: self.clone(), message: message.to_string() }
    }
}

/// The document is left out, because it may hold passwords.
impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.document.name, self.line, self.column)
    }
}

#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub place: Place,
    pub message: String,
}

impl std::error::Error for Diagnostic {}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { document, line, column } = &self.place;
        if document.is_granted {
            return write!(
                f,
                "the connection's options, line {line}: {}; only the operator can change them",
                self.message
            );
        }
        if document.generated {
            return f.write_str(&self.message);
        }
        write!(f, "{}, line {line}: {}", document.name, self.message)?;
        if let Some(text) = document.text.lines().nth(line.saturating_sub(1)) {
            let shown = one_line(&mask_secrets(text).replace('\t', " "), MAX_SHOWN_CHARS);
            let (gutter, indent) = (line.to_string().len(), (*column).min(MAX_SHOWN_CHARS + 1));
            write!(f, "\n  {line} | {shown}\n  {:gutter$} | {:>indent$}", "", "^")?;
        }
        Ok(())
    }
}

/// Ends a message about an unknown name with the nearest valid one, or else all of them.
pub fn suggest<'a>(unknown: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    match nearest(unknown, &valid) {
        Some(near) => format!("did you mean `{near}`?"),
        None if valid.is_empty() => "there are none here".to_owned(),
        None => format!("expected one of `{}`", valid.join("`, `")),
    }
}

/// Names the first character that looks like a space or like nothing, which text pasted from a web page often has.
pub(super) fn invisible_character(text: &str) -> Option<String> {
    text.chars().filter(|character| !character.is_ascii()).find_map(|character| {
        let kind = match character {
            '\u{a0}' | '\u{202f}' => "a no-break space",
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => "an invisible character",
            _ if character.is_whitespace() => "an unusual space",
            _ => return None,
        };
        Some(format!("{kind} (U+{:04X})", u32::from(character)))
    })
}

pub fn nearest<'a>(unknown: &str, valid: &[&'a str]) -> Option<&'a str> {
    let unknown = unknown.to_lowercase();
    let distance = |name: &&str| strsim::osa_distance(&unknown, &name.to_lowercase());
    let close =
        |name: &&str| unknown.len() <= 200 && name.len() <= 200 && distance(name) <= (name.len() / 3).max(1);
    valid.iter().copied().filter(close).min_by_key(distance)
}
