//! A layout file or a copybook, from which records are taken by name.

use std::sync::Arc;

use cofferdam_sdk::OptionFile;

use crate::code::Codes;
use crate::copybook::{Copybook, Dialect, column_name};
use crate::layout::{Kind, Layout};
use crate::options::{Discriminator, Options};
use crate::record_type::RecordType;
use crate::{Format, avro_layout};

pub enum Book {
    Layouts { path: String, layouts: Vec<Layout> },
    Copybook(Copybook),
}

impl Book {
    /// `None` if neither option is set.
    pub fn read(layout: Option<&OptionFile>, copybook: Option<&OptionFile>) -> Result<Option<Self>, String> {
        Ok(match (layout, copybook) {
            (Some(_), Some(_)) => return Err("set `layout` or `copybook`, not both".into()),
            (Some(file), None) => {
                Some(Self::Layouts { path: file.path.clone(), layouts: avro_layout::read(file)? })
            }
            (None, Some(file)) => Some(Self::Copybook(Copybook::read(file)?)),
            (None, None) => None,
        })
    }

    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Layouts { layouts, .. } => layouts.iter().map(|layout| layout.name().to_owned()).collect(),
            Self::Copybook(copybook) => copybook.names(),
        }
    }

    /// Whether the user's name for a record means the one with this full name.
    pub fn means(&self, given: &str, full_name: &str) -> bool {
        match self {
            Self::Layouts { .. } => {
                full_name.strip_suffix(given).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            Self::Copybook(_) => column_name(given) == full_name,
        }
    }

    pub fn record(
        &self,
        name: &str,
        options: &Options,
        codes: &Codes,
        rules: &[Discriminator],
    ) -> Result<RecordType, String> {
        let (path, layouts) = match self {
            Self::Layouts { path, layouts } => (path, layouts),
            Self::Copybook(copybook) => {
                return copybook
                    .record(name, &Dialect::new(options, codes.is_ebcdic()), rules)
                    .map(RecordType::Cobol);
            }
        };
        let found: Vec<&Layout> = layouts.iter().filter(|layout| self.means(name, layout.name())).collect();
        let [layout] = found[..] else {
            let names = self.names().join(", ");
            return Err(format!("{path} must have one record named `{name}`; its records are {names}"));
        };
        let mut bytes =
            layout.slots().iter().filter(|slot| matches!(slot.kind, Kind::Bytes | Kind::FixedBytes(_)));
        if let Some(slot) = bytes.find(|slot| slot.nullable && codes.is_ebcdic()) {
            return Err(format!("{path}: field `{}`: in EBCDIC, bytes cannot be nullable", slot.name));
        }
        Ok(RecordType::Avro(Format {
            layout: layout.clone(),
            schema: Arc::new(layout.schema()),
            charsets: codes.charsets.clone(),
            unit: options.width_unit.unwrap_or_default(),
            trim: options.trim,
            records: options.records,
            header_lines: options.header_lines,
        }))
    }
}
