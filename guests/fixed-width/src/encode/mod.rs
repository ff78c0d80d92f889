//! Rows to records. A value that its field would change is a reject.

mod output;
mod rows;
mod slots;
mod source;
mod value;

use cofferdam_sdk::host::{self, Level};
use cofferdam_sdk::{
    Batch, Block, Column, Description, Encoder, Error, Footer, Group, Kind, Messages, Outcome, Payload,
    Planned, Reject, Result, Rows, Shape, Target,
};
use cofferdam_spelling::charset::{Charset, Units};

use self::output::Output;
use self::rows::{Plan, RecordWriter, write_control};
pub use self::source::{Given, Link, Source};
pub use self::value::{Misfit, Value};
use crate::code::Code;
use crate::control::Control;
use crate::decode::describe;
use crate::options::{LineEnding, TypesAs};
use crate::record_type::{Ending, Located, RecordType};
use crate::spec::Spec;
use crate::totals::{Tally, Totals};
use crate::{Options, WidthUnit};

/// The metadata of a column that the encoder can do without. Its value says why.
pub const OPTIONAL: &str = "fixed_width.optional";

/// Groups serve only to carry totals to the trailer, so they need not be large.
const GROUP_BYTES: u32 = 1 << 20;
/// What one call may make. Short values in wide fields grow without bound.
const MAX_OUTPUT_BYTES: usize = 96 << 20;

const EXAMPLE: &str = r#"{
    "options": { "layout": { "path": "row.avsc", "text": { "type": "record", "name": "row", "fields": [
        { "name": "id", "type": { "type": "long", "len": 8 } },
        { "name": "name", "type": { "type": "string", "len": 24 } }
    ] } } }
}"#;

pub struct FixedWidthEncoder {
    spec: Spec,
    target: Target,
}

impl Encoder for FixedWidthEncoder {
    type Options = Options;
    type Plan = Plan;

    fn describe() -> Description {
        Description::new("fixed_width", env!("CARGO_PKG_VERSION"), "Writes fixed-width and COBOL records")
            .produces(&[Kind::Raw])
            .example(EXAMPLE)
    }

    fn open(options: Options, target: Target) -> Result<Self> {
        let encoder = Self { spec: Spec::new(options)?, target };
        encoder.check_options()?;
        for control in encoder.spec.controls() {
            let written = encoder.control(control, &Totals::new(&encoder.spec));
            written.map_err(|error| Error::bad_option(control.edge.option(), error))?;
        }
        Ok(encoder)
    }

    fn plan(&mut self, input: &Shape) -> Result<(Plan, Planned)> {
        let Shape::Rows(schema) = input else { return Err(not_rows()) };
        let plan = Plan::new(&self.spec, schema, matches!(self.target, Target::Keys { .. }))
            .map_err(Error::fatal)?;
        self.warn_of_signs();
        let types_as = if matches!(plan, Plan::Structs(_)) { TypesAs::Structs } else { TypesAs::Schemas };
        let options =
            Options { types_as, width_unit: Some(self.spec.unit(self.code()?)), ..self.spec.options.clone() };
        // Views that were null would read back with values. The writer has compared those that were not.
        let is_one_way =
            |record: &RecordType| matches!(record, RecordType::Cobol(record) if record.has_open_views());
        let reader_options = serde_json::to_value(options).map_err(Error::fatal)?;
        let reader_options = Some(reader_options).filter(|_| !self.spec.types.iter().any(is_one_way));
        Ok((plan, Planned { output: Shape::Raw, reader_options }))
    }

    fn encode_messages(&mut self, plan: &mut Plan, input: &Payload) -> Result<Outcome> {
        let (mut offsets, mut origins) = (vec![0], Vec::new());
        let Block { bytes, rejects, .. } = self.encode(plan, &[input], |row, _, end| {
            origins.push(row);
            offsets.push(end as u32);
            Ok(())
        })?;
        let values = Column { len: origins.len(), offsets, values: bytes, ..Column::default() };
        Ok(Outcome {
            rejects,
            ..Batch { payload: Payload::Raw(Messages { values, ..Messages::default() }), origins }.into()
        })
    }

    fn file_header(&mut self, _: &mut Plan, _: &[u8; 16], _: &[(String, String)]) -> Result<Vec<u8>> {
        self.spec
            .header
            .as_ref()
            .map_or(Ok(Vec::new()), |header| self.control(header, &Totals::new(&self.spec)))
    }

    fn encode_block(&mut self, plan: &mut Plan, input: &Payload, _: &[u8; 16]) -> Result<Block> {
        self.encode(plan, &[input], |_, _, _| Ok(()))
    }

    fn group_bytes(&self) -> Option<u32> {
        self.spec.trailer.as_ref().map(|_| GROUP_BYTES)
    }

    fn encode_group(&mut self, plan: &mut Plan, inputs: Vec<Payload>) -> Result<Group> {
        let (spec, code, mut tally) = (&self.spec, self.code()?, Tally::new(&self.spec));
        let block = self.encode(plan, &Vec::from_iter(&inputs), |row, bytes, _| {
            tally.add(spec, u64::from(row) + 1, Located { index: row, bytes, code, ending: Ending::Exact })
        })?;
        Ok(Group { block, summary: tally.settle(spec, code).map_err(Error::fatal)?.to_bytes() })
    }

    fn file_footer(&mut self, _: &mut Plan, summaries: &[Vec<u8>], _: &[(String, String)]) -> Result<Footer> {
        let mut totals = Totals::new(&self.spec);
        let added = summaries.iter().try_for_each(|summary| totals.add_bytes(summary));
        added.ok_or_else(|| Error::fatal("a sum has too many digits"))?;
        let bytes =
            self.spec.trailer.as_ref().map_or(Ok(Vec::new()), |trailer| self.control(trailer, &totals))?;
        Ok(Footer { bytes, columns: Vec::new() })
    }
}

impl FixedWidthEncoder {
    fn code(&self) -> Result<Code<'_>> {
        self.spec.code(None).map_err(|message| Error::bad_option("encoding", message))
    }

    /// GnuCOBOL takes the default form for other digits, and does not complain.
    fn warn_of_signs(&self) {
        let (Spec { options, codes, .. }, mut types) = (&self.spec, self.spec.all_types());
        if options.signs.is_none()
            && options.compiler.is_none()
            && !codes.is_ebcdic()
            && types.any(|record| matches!(record, RecordType::Cobol(record) if record.has_embedded_signs()))
        {
            let advice = "for GnuCOBOL or Micro Focus set `compiler`, or else set `signs: overpunch`";
            host::log(
                Level::Warn,
                &format!("signed numbers are written with overpunch, as in 12L for -123; {advice}"),
            );
        }
    }

    fn check_options(&self) -> Result<()> {
        let (Spec { options, header, .. }, code) = (&self.spec, self.code()?);
        let is_wide = code.charset.units() != Units::Bytes || options.width_unit == Some(WidthUnit::Chars);
        let (option, fault) = match self.spec.controls().next() {
            Some(control) if self.target != Target::File => {
                (control.edge.option(), "only a file has one; remove it")
            }
            _ if header.as_ref().is_some_and(|header| !header.totals.is_empty()) => {
                ("header", "it is written before the rows are known; put counts and sums in a `trailer`")
            }
            _ if options.header_lines > 0 => {
                ("header_lines", "the encoder writes a header only from `header`")
            }
            _ if options.line_ending == Some(LineEnding::Nl) && code.page.is_none() => {
                ("line_ending", "only EBCDIC has nl")
            }
            _ if options.copybook.is_some() && is_wide && !code.is_single_byte() => {
                ("width_unit", "the encoder counts a copybook's widths in bytes, and so cannot write UTF-16")
            }
            _ if matches!(code.charset, Charset::MultiByte(_)) && !code.charset.extends_ascii() => {
                ("encoding", "the encoder cannot write an encoding that shifts between states")
            }
            _ => return Ok(()),
        };
        Err(Error::bad_option(option, fault))
    }

    /// `note` is told of each record: its row among all the inputs, its bytes, and the output's length after it.
    fn encode(
        &self,
        plan: &Plan,
        inputs: &[&Payload],
        mut note: impl FnMut(u32, &[u8], usize) -> Result<(), String>,
    ) -> Result<Block> {
        let code = self.code()?;
        let (mut writer, mut output) =
            (RecordWriter::new(&self.spec, code), Output::new(&self.spec, code, self.target == Target::File));
        let inputs: Vec<&Rows> =
            inputs.iter().map(|input| input.rows().ok_or_else(not_rows)).collect::<Result<_>>()?;
        let mut block = Block::default();
        for ((rows, row), index) in
            inputs.iter().flat_map(|rows| (0..rows.len).map(move |row| (rows, row))).zip(0..)
        {
            match writer.write(plan, rows, row, &mut output) {
                Ok(record) => {
                    block.records += 1;
                    note(index, record, output.len()).map_err(Error::fatal)?;
                }
                Err(reject) => block.rejects.push(Reject { index, ..reject }),
            }
            if output.len() > MAX_OUTPUT_BYTES {
                let limit = MAX_OUTPUT_BYTES >> 20;
                return Err(Error::fatal(format!(
                    "one batch of rows makes over {limit} MiB of records; narrow the fields"
                )));
            }
        }
        Ok(Block { bytes: output.into_bytes(), ..block })
    }

    fn control(&self, control: &Control, totals: &Totals) -> Result<Vec<u8>> {
        let refuse =
            |fault: String| Error::fatal(format!("the {} cannot be written: {fault}", control.edge.option()));
        let totals =
            control.totals.iter().map(|(probe, total)| Ok((probe, total.value(&self.spec, totals)?)));
        let totals = totals.collect::<Result<Vec<_>, String>>().map_err(refuse)?;
        write_control(&self.spec, self.code()?, control, &totals).map_err(|reject| refuse(describe(&reject)))
    }
}

fn not_rows() -> Error {
    Error::fatal("fixed_width encodes rows")
}
