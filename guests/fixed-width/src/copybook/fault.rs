//! What is wrong with a record, and where.

use cofferdam_sdk::Reject;

use super::number::NotNumber;
use super::read::Input;
use super::record::Record;
use crate::code::hexadecimal;
use crate::hints;

/// Why a record, or one view of it, does not parse. It is worded only if it rejects the record.
#[derive(Debug, Clone, Copy)]
pub struct Fault {
    pub field: usize,
    pub at: usize,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Missing,
    NotText,
    NotNumber(NotNumber),
    Count { most: usize },
    NoView,
}

impl Fault {
    #[cold]
    pub fn reject(self, record: &Record, Input { bytes, code, may_be_short, .. }: Input) -> Reject {
        let (place, length) = (record.place(self.field), bytes.len());
        let content = &bytes[self.at.min(length)..length.min(self.at + place.size)];
        let content = if place.form.is_binary() { hexadecimal(content) } else { code.quote(content) };
        let span = format!("bytes {}-{}", self.at + 1, self.at + place.size);
        let reason = match self.kind {
            Kind::Missing => {
                let advice = if may_be_short { "" } else { ", or whether the input is cut short" };
                format!(
                    "the record has {length} bytes, so this field ({span}) is incomplete; check the copybook{advice}"
                )
            }
            Kind::NotText if hints::looks_like_ebcdic(bytes) => {
                format!("{content} ({span}) is not valid {}; {}", code.charset.name(), hints::EBCDIC)
            }
            Kind::NotText => format!(
                "{content} ({span}) is not valid {}; set `encoding` to the input's own",
                code.charset.name()
            ),
            Kind::NotNumber(cause) => format!("{content} ({span}) {cause}"),
            Kind::Count { most } => {
                format!("{content} ({span}) is no count from 0 to {most}, as its OCCURS needs")
            }
            Kind::NoView => {
                format!("{content} ({span}) chooses no view; add it to `redefines`, or set `otherwise`")
            }
        };
        Reject::new(0, reason).in_column(place.column())
    }
}
