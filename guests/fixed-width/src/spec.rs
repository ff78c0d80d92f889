//! All that the options settle, for the decoder and the encoder alike.

use std::sync::Arc;

use cofferdam_sdk::{DataType, Error, Field, Layout, Reject, Result, Schema};
use cofferdam_spelling::charset::{Bom, Units};

use crate::book::Book;
use crate::code::{Code, Codes};
use crate::control::Control;
use crate::copybook::column_name;
use crate::framing::Framing;
use crate::keys::Keys;
use crate::options::{Discriminator, Edge, TypesAs};
use crate::probe::Probe;
use crate::record_type::RecordType;
use crate::totals::Term;
use crate::{Format, Options, Records, WidthUnit};

const MAX_TYPES: usize = 256;

/// In a schema with a struct for each type, the column that names the row's. Routing knows it by this name.
pub const TYPE_COLUMN: &str = "_type";

pub struct Spec {
    pub options: Options,
    pub codes: Codes,
    /// Of the rows.
    pub types: Vec<RecordType>,
    pub chooser: Option<(Probe, Keys)>,
    /// `None` if each type has its own.
    pub schema: Option<Arc<Schema>>,
    pub header: Option<Control>,
    pub trailer: Option<Control>,
    /// What the header's and the trailer's sums add up.
    pub terms: Vec<Term>,
    /// The greatest width of any record.
    pub longest: usize,
    pub has_binary: bool,
    pub starts_with_binary: bool,
}

impl Spec {
    pub fn new(options: Options) -> Result<Self> {
        let in_option = |option: &'static str| move |message: String| Error::bad_option(option, message);
        let in_book = in_option(if options.copybook.is_some() { "copybook" } else { "layout" });
        let book = Book::read(options.layout.as_ref(), options.copybook.as_ref()).map_err(in_book)?;
        let book = book.ok_or_else(|| {
            in_book("set `layout` to an Avro schema, or `copybook` to a COBOL copybook".into())
        })?;
        let codes = Codes::new(options.encoding.as_deref()).map_err(in_option("encoding"))?;
        let record = |name: &String| book.record(name, &options, &codes, &options.redefines);
        let types = type_names(&book, &options)?
            .iter()
            .map(record)
            .collect::<Result<Vec<_>, _>>()
            .map_err(in_book)?;
        let chooser = options.record_types.as_ref().map(|rule| chooser(rule, &book, &types));
        let chooser = chooser.transpose().map_err(in_option("record_types"))?;
        let schema = match (&chooser, options.types_as) {
            (None, _) => Some(types[0].schema().clone()),
            (Some(_), TypesAs::Structs) => Some(structs(&types).map_err(in_option("record_types"))?),
            (Some(_), TypesAs::Schemas) => None,
        };
        let mut terms = Vec::new();
        let mut control = |edge: Edge| {
            Control::new(edge, &options, &codes, &book, &types, &mut terms).map_err(in_option(edge.option()))
        };
        let (header, trailer) = (control(Edge::Header)?, control(Edge::Trailer)?);
        let all = || types.iter().chain(header.iter().chain(&trailer).map(|control| &control.record));
        let spec = Self {
            longest: all().map(RecordType::width).max().unwrap_or(1),
            has_binary: all().any(RecordType::has_binary),
            starts_with_binary: all().any(RecordType::starts_with_binary),
            options,
            codes,
            chooser,
            schema,
            terms,
            types,
            header,
            trailer,
        };
        spec.check()?;
        Ok(spec)
    }

    /// The rows', the header's and the trailer's.
    pub fn all_types(&self) -> impl Iterator<Item = &RecordType> {
        self.types.iter().chain(self.controls().map(|control| &control.record))
    }

    pub fn controls(&self) -> impl Iterator<Item = &Control> {
        self.header.iter().chain(&self.trailer)
    }

    /// Whether a record's end can be found only once its type is known.
    pub fn frames_by_type(&self) -> bool {
        match self.options.records {
            Records::Lines => self.all_types().any(|record| record.binary_end() > 0),
            records => records == Records::Unpadded,
        }
    }

    fn check(&self) -> Result<()> {
        let (Options { records, width_unit, redefines, .. }, refuse) = (&self.options, Error::bad_option);
        let code = self.codes.choose(None).ok();
        for record in self.all_types() {
            match (record, code) {
                (RecordType::Avro(format), Some(code)) => {
                    Framing::new(format, code.charset)
                        .map_err(|message| Error::bad_option("width_unit", message))?;
                }
                (RecordType::Cobol(record), _)
                    if *records == Records::Lines && record.has_counters() && record.binary_end() > 0 =>
                {
                    let advice = "set `records` to fixed, unpadded or rdw";
                    return Err(refuse(
                        "records",
                        format!("lines cannot hold both binary fields and DEPENDING ON; {advice}"),
                    ));
                }
                _ => {}
            }
        }
        let counts_wide_characters =
            *width_unit == Some(WidthUnit::Chars) && !code.is_some_and(Code::is_single_byte);
        if self.options.copybook.is_some()
            && counts_wide_characters
            && (self.has_binary || *records == Records::Unpadded)
        {
            return Err(refuse(
                "width_unit",
                "with binary fields or `records: unpadded`, a copybook counts bytes".into(),
            ));
        }
        let is_followed = |rule| {
            self.types
                .iter()
                .any(|record| matches!(record, RecordType::Cobol(record) if record.follows_rule(rule)))
        };
        if let Some(rule) = (0..redefines.len()).find(|&rule| !is_followed(rule)) {
            let field = &redefines[rule].field;
            return Err(refuse(
                "redefines",
                format!("the values of `{field}` name no view of a REDEFINES that is read"),
            ));
        }
        if self.frames_by_type() && self.trailer.as_ref().is_some_and(|trailer| trailer.values.is_empty()) {
            return Err(refuse(
                "trailer",
                "its end cannot be found before it is recognised; give it `values`".into(),
            ));
        }
        if *records == Records::Unpadded && self.options.header_lines > 0 {
            return Err(refuse(
                "header_lines",
                "with `records: unpadded`, a header's length is unknown; set `header`".into(),
            ));
        }
        Ok(())
    }

    /// The layout, if there is nothing to a file but its lines or fixed records.
    pub fn quick_format(&self) -> Option<&Format> {
        let is_plain = self.chooser.is_none() && self.controls().next().is_none() && !self.codes.is_ebcdic();
        match (&self.types[..], self.options.records) {
            ([RecordType::Avro(format)], Records::Lines | Records::Fixed) if is_plain => Some(format),
            _ => None,
        }
    }

    /// The byte-order mark that starts this input, unless data could look like one.
    pub fn bom(&self, start: &[u8]) -> Option<Bom> {
        let is_text =
            !self.codes.is_ebcdic() && !self.starts_with_binary && self.options.records.prefix_bytes() == 0;
        Bom::at_start_of(start).filter(|_| is_text)
    }

    pub fn code(&self, bom: Option<Bom>) -> Result<Code<'_>, String> {
        let (code, Options { copybook, records, width_unit, .. }) = (self.codes.choose(bom)?, &self.options);
        let needs_bytes =
            self.has_binary || *records == Records::Unpadded || *width_unit == Some(WidthUnit::Bytes);
        if copybook.is_some() && code.charset.units() != Units::Bytes && needs_bytes {
            return Err(
                "this copybook counts bytes, which UTF-16 does not keep; get the original file".into()
            );
        }
        Ok(code)
    }

    pub fn unit(&self, code: Code) -> WidthUnit {
        let counts_bytes = self.options.copybook.is_some() && code.charset.units() == Units::Bytes;
        self.options.width_unit.unwrap_or(if counts_bytes { WidthUnit::Bytes } else { WidthUnit::Chars })
    }

    /// The index of the record's type. `key` is room to work in.
    pub fn type_of(&self, record: &[u8], code: Code, key: &mut Vec<u8>) -> Result<usize, Reject> {
        let Some((probe, keys)) = &self.chooser else { return Ok(0) };
        let is_read = probe.read(record, code, self.unit(code), key);
        keys.get(is_read.then_some(key)).ok_or_else(|| {
            let value = code.quote(probe.bytes(record, code, self.unit(code)));
            let advice = "add it to `record_types`, or set `header` or `trailer` if it is one of those";
            Reject::new(0, format!("{value} stands for no record type; {advice}")).in_column(&probe.name)
        })
    }

    /// About how many bytes a row may take in columns.
    pub fn weight(&self) -> usize {
        let null_bytes = |(_, field): (_, &Field)| {
            if let Layout::Fixed(width) = field.data_type.layout() { width } else { 4 }
        };
        let shared = self.schema.as_ref().filter(|_| self.chooser.is_some());
        let nulls: usize = shared.iter().flat_map(|schema| schema.flatten()).map(null_bytes).sum();
        self.types.iter().map(RecordType::weight).max().unwrap_or(1) + nulls
    }
}

fn type_names(book: &Book, options: &Options) -> Result<Vec<String>> {
    let all = book.names();
    if let Some(rule) = &options.record_types {
        // In the file's order, and each once however it is spelt.
        let known = |name: &String| all.iter().position(|full_name| book.means(name, full_name));
        let mut names: Vec<_> = rule.targets().map(|name| (known(name), name.clone())).collect();
        names.sort_by_cached_key(|(position, name)| (*position, column_name(name)));
        names.dedup_by(|one, other| {
            one.0 == other.0 && (one.0.is_some() || column_name(&one.1) == column_name(&other.1))
        });
        return match (names.len(), &options.record) {
            (_, Some(_)) => Err(Error::bad_option("record", "set `record` or `record_types`, not both")),
            (1..=MAX_TYPES, _) => Ok(names.into_iter().map(|(_, name)| name).collect()),
            _ => {
                Err(Error::bad_option("record_types", format!("`values` must name 1 to {MAX_TYPES} records")))
            }
        };
    }
    let controls = options
        .header
        .iter()
        .chain(&options.trailer)
        .filter(|control| control.layout.is_none() && control.copybook.is_none());
    let taken: Vec<&String> = controls.filter_map(|control| control.record.as_ref()).collect();
    let left = all.iter().filter(|name| all.len() == 1 || !taken.iter().any(|taken| book.means(taken, name)));
    match (&options.record, &Vec::from_iter(left)[..]) {
        (Some(name), _) | (None, &[name]) => Ok(vec![name.clone()]),
        _ => Err(Error::bad_option(
            if options.copybook.is_some() { "copybook" } else { "layout" },
            format!(
                "it has the records {}; choose one with `record`, or several with `record_types`",
                all.join(", ")
            ),
        )),
    }
}

/// The field may be in any of the types, and is looked for at the same position in all.
fn chooser(rule: &Discriminator, book: &Book, types: &[RecordType]) -> Result<(Probe, Keys), String> {
    let name = &rule.field;
    let probes = types.iter().filter_map(|record| Probe::new(record, name).transpose());
    let probe = match &probes.collect::<Result<Vec<_>, _>>()?[..] {
        [] => return Err(format!("none of the records has a field `{name}`")),
        [first, others @ ..] if others.iter().all(|other| other.span == first.span) => first.clone(),
        _ => {
            return Err(format!(
                "`{name}` has different positions in the records; write it as RECORD.{name}"
            ));
        }
    };
    let index_of = |name: &str| {
        types
            .iter()
            .position(|record| book.means(name, record.name()))
            .ok_or_else(|| format!("`{name}` is no record"))
    };
    let keys = Keys::new(rule, probe.is_number(), index_of)?;
    Ok((probe, keys))
}

fn structs(types: &[RecordType]) -> Result<Arc<Schema>, String> {
    let of_type = |record: &RecordType| {
        Field::new(record.short_name(), DataType::Struct)
            .nullable()
            .with_children(record.schema().fields.clone())
    };
    let schema = Schema::new(
        [Field::new(TYPE_COLUMN, DataType::Text)].into_iter().chain(types.iter().map(of_type)).collect(),
    );
    let fault = match schema.check() {
        Ok(()) if schema.flatten().len() <= Schema::MAX_FIELDS => return Ok(Arc::new(schema)),
        Ok(()) => format!("they have over {} fields", Schema::MAX_FIELDS),
        Err(fault) => fault.to_string(),
    };
    Err(format!("the types cannot share a schema, because {fault}; set `types_as: schemas`"))
}
