//! Reads typed values out of the parsed file.

use std::path::PathBuf;
use std::time::Duration;

use super::diagnostic::{Diagnostic, Place, invisible_character, suggest};
use super::scalar::{Scalar, Secret};

pub type Read<T> = Result<T, Diagnostic>;

#[derive(Debug, Clone)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<(Key, Node)>),
}

#[derive(Debug, Clone)]
pub struct Key {
    pub name: String,
    pub place: Place,
}

impl Node {
    pub fn error(&self, message: impl ToString) -> Diagnostic {
        self.place.error(message)
    }

    /// Does not repeat the value, which may be a secret: the line that is shown has it, masked.
    pub fn expected(&self, what: &str) -> Diagnostic {
        self.error(match &self.value {
            // YAML takes `{ a: decimal(9,2) }` for two keys, the second without a value.
            Value::Null if what.contains("text") => {
                format!(
                    "expected {what}, but there is no value; inside `{{ }}`, text with a comma needs quotes"
                )
            }
            Value::Null => format!("expected {what}, but there is no value"),
            Value::Scalar(_) => {
                let line = self.place.document.text.lines().nth(self.place.line.saturating_sub(1));
                match line.and_then(invisible_character) {
                    Some(character) => format!("expected {what}; this line has {character}"),
                    None => format!("expected {what}"),
                }
            }
            Value::List(_) => format!("expected {what}, not a list"),
            // YAML takes `{topic}` for a key without a value.
            Value::Map(entries) if matches!(&entries[..], [(_, Node { value: Value::Null, .. })]) => {
                format!("expected {what}, not keys and values; text that starts with `{{` needs quotes")
            }
            Value::Map(_) => format!("expected {what}, not keys and values"),
        })
    }

    pub fn secret(&self) -> Read<Secret> {
        let Value::Scalar(scalar) = &self.value else { return Err(self.expected("text")) };
        // A file that is missing is reported now, with its line.
        scalar.content.read().map_err(|why| self.error(why))?;
        Ok(scalar.content.clone())
    }

    pub fn text(&self) -> Read<String> {
        let Value::Scalar(scalar) = &self.value else { return Err(self.expected("text")) };
        scalar.content.read().map_err(|why| self.error(why))
    }

    /// Text that is not empty, and that C libraries can take.
    pub fn name(&self) -> Read<String> {
        let text = self.text()?;
        if text.trim().is_empty() || text.contains('\0') {
            Err(self.expected("text that is not blank"))
        } else {
            Ok(text)
        }
    }

    pub fn path(&self) -> Read<PathBuf> {
        match self.name()? {
            path if self.confinement().is_some() && super::is_hosts_own(&path) => {
                Err(self.error("the host keeps this name for its own files; choose another"))
            }
            path if self.confinement().is_some() && !super::confinement::is_cheap_glob(&path) => {
                Err(self.error("a tenant's glob may have one `**`"))
            }
            path if self.confinement().is_some() && !super::is_confined_path(&path) => Err(self.error(
                "a tenant's path is relative, and no part of it starts with a dot; `apply` uploads the files that lie \
                 in the pipeline's folder",
            )),
            path if path == "~" || path.starts_with("~/") => {
                Err(self.error("only a shell knows `~`; write `${HOME}`"))
            }
            path => Ok(self.place.document.folder.join(path)),
        }
    }

    fn parsed<T>(&self, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Read<T> {
        let Value::Scalar(_) = self.value else { return Err(self.expected(what)) };
        parse(self.text()?.trim()).ok_or_else(|| self.expected(what))
    }

    pub fn boolean(&self) -> Read<bool> {
        self.parsed("`true` or `false`", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub fn count(&self) -> Read<usize> {
        self.parsed("a whole number from 1 to 4294967295", |text| {
            text.replace('_', "").parse::<u32>().ok().filter(|&count| count > 0).map(|count| count as usize)
        })
    }

    pub fn duration(&self) -> Read<Duration> {
        let sensible = Duration::from_millis(1)..=Duration::from_secs(365 * 86_400);
        self.parsed("a duration from 1ms to a year, such as `500ms` or `5s`", |text| {
            humantime::parse_duration(text).ok().filter(|duration| sensible.contains(duration))
        })
    }

    pub fn size(&self) -> Read<usize> {
        self.parsed("a size such as `256MiB`", |text| {
            let bytes = text.parse::<bytesize::ByteSize>().ok()?.as_u64();
            usize::try_from(bytes).ok().filter(|bytes| (1..1 << 50).contains(bytes))
        })
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Read<T> {
        let text = self.text()?;
        match choices.iter().find(|(name, _)| *name == text) {
            Some((_, value)) => Ok(*value),
            None => Err(self.not_among(&text, choices.iter().map(|(name, _)| *name))),
        }
    }

    pub fn not_among<'a>(&self, text: &str, choices: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        let shown = match &self.value {
            Value::Scalar(Scalar { replaced: false, .. }) => format!("`{text}`"),
            _ => "this".to_owned(),
        };
        self.error(format!("{shown} is not a valid value here; {}", suggest(text, choices)))
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::Null => &[],
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> Read<&[(Key, Node)]> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected("keys and values")),
        }
    }

    /// None, unless it is keys and values.
    pub(super) fn entries_mut(&mut self) -> impl Iterator<Item = (&str, &mut Node)> {
        let entries = if let Value::Map(entries) = &mut self.value { &mut entries[..] } else { &mut [] };
        entries.iter_mut().map(|(key, node)| (key.name.as_str(), node))
    }

    /// For a look at one key, whatever the others are.
    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        Table { place: &self.place, entries: self.entries().ok()? }.get(name)
    }

    /// The entries, once each key is known to be one of `keys`.
    pub fn table(&self, keys: &[&str]) -> Read<Table<'_>> {
        if let (Value::Scalar(_), [first, ..]) = (&self.value, keys) {
            return Err(self.expected(&format!("keys and values, such as `{{ {first}: ... }}`")));
        }
        let entries = self.entries()?;
        match entries.iter().find(|(key, _)| !keys.contains(&key.name.as_str())) {
            Some((key, _)) => Err(key.unknown(keys.iter().copied())),
            None => Ok(Table { place: &self.place, entries }),
        }
    }

    /// The node that these keys lead to, or the last one that they reach.
    pub fn descend(&self, path: &[String]) -> &Node {
        path.first().and_then(|name| self.get(name)).map_or(self, |node| node.descend(&path[1..]))
    }
}

impl Key {
    /// YAML takes such a character for part of the name, and after a colon, the value too.
    pub(super) fn refuse_invisible(&self) -> Read<()> {
        invisible_character(&self.name).map_or(Ok(()), |character| {
            Err(self
                .place
                .error(format!("this key has {character}; delete it, or type a plain space instead")))
        })
    }

    pub fn unknown<'a>(&self, valid: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        if let Err(invisible) = self.refuse_invisible() {
            return invisible;
        }
        // Without a space after its colon, a value is part of the key, and it may be a secret.
        match self.name.split_once(':') {
            Some((name, _)) => self.place.error(format!("put a space after `{name}:`")),
            None => self.place.error(format!("unknown key `{}`; {}", self.name, suggest(&self.name, valid))),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub place: &'a Place,
    pub entries: &'a [(Key, Node)],
}

impl<'a> Table<'a> {
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.entries.iter().find(|(key, _)| key.name == name).map(|(_, node)| node)
    }

    /// As [`Node::items`]. A key that is absent has none.
    pub fn items(&self, name: &str) -> &'a [Node] {
        self.get(name).map_or(&[][..], Node::items)
    }

    pub fn require(&self, name: &str) -> Read<&'a Node> {
        self.get(name).ok_or_else(|| self.place.error(format!("`{name}` is missing")))
    }

    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&'a Node) -> Read<T>) -> Read<Option<T>> {
        self.get(name).map(read).transpose()
    }
}
