//! Runs a program: one datum in, one row out.

use cofferdam_sdk::I256;
use cofferdam_sdk::text::write_json_row;

use super::cursor::Cursor;
use super::fault::{Fault, MAX_FILLER_BYTES};
use super::program::{Conversion, Filler, Op, Program, Routine, Step};
use super::skip::skip;
use super::sprint::sprint;
use super::table::Buffers;
use crate::convert::{excerpt, parse_uuid, rescale};
use crate::schema::MAX_VALUE_DEPTH;
use crate::wire::SLACK;

/// What an item that takes no input counts as, against [`MAX_FILLER_BYTES`].
const WEIGHTLESS_ITEM_BYTES: usize = 16;

/// A fault, and the slot that was being filled.
pub struct Failure {
    pub fault: Fault,
    pub slot: Option<usize>,
}

/// Returns the cursor after the datum. After a failure the buffers hold part of a row.
///
/// Without `check_text`, the caller must find out whether the text is UTF-8.
#[inline]
pub fn read_row<'a>(
    program: &Program,
    input: Cursor<'a>,
    buffers: &mut [Buffers],
    check_text: bool,
) -> Result<Cursor<'a>, Failure> {
    let mut machine = Machine { program, check_text, filler_left: MAX_FILLER_BYTES, depth: 0 };
    let mut after = input;
    let length = machine.run(&program.routines[0], input, buffers)?;
    after.take(length).map_err(|fault| Failure { fault, slot: None })?;
    Ok(after)
}

struct Machine<'p> {
    program: &'p Program,
    check_text: bool,
    filler_left: usize,
    depth: usize,
}

impl Machine<'_> {
    /// Returns how many bytes it read.
    ///
    /// This defines every op. `sprint` only gets ahead of it where nothing is unusual.
    fn run(&mut self, routine: &Routine, start: Cursor, buffers: &mut [Buffers]) -> Result<usize, Failure> {
        let (program, table, steps) = (self.program, &*routine.table, routine.steps.as_slice());
        let (mut input, mut suspended, mut next) = (start, start, 0);
        loop {
            if !self.check_text {
                next = sprint(steps, next, &mut input, buffers);
            }
            let Step { op, slot } = &steps[next];
            let slot = *slot;
            next += 1;
            macro_rules! attempt {
                ($result:expr) => {
                    match $result {
                        Ok(value) => value,
                        Err(fault) => return Err(Failure { fault, slot: Some(slot) }),
                    }
                };
            }
            match op {
                Op::Return => return Ok(start.remaining() - input.remaining()),
                Op::Boolean => {
                    let [byte] = attempt!(input.array());
                    attempt!(if byte > 1 { Err(Fault::NotABoolean(byte)) } else { Ok(()) });
                    buffers[slot].values.push(byte);
                }
                Op::Int => put(&mut buffers[slot], attempt!(input.int()).to_le_bytes()),
                Op::Long => put(&mut buffers[slot], attempt!(input.long()).to_le_bytes()),
                Op::Float => put::<4>(&mut buffers[slot], attempt!(input.array())),
                Op::Double => put::<8>(&mut buffers[slot], attempt!(input.array())),
                Op::Text | Op::Bytes => {
                    let (own, bytes) = (&mut buffers[slot], attempt!(input.bytes()));
                    own.values.reserve(bytes.len() + 2 * SLACK);
                    own.values.extend_from_slice(bytes);
                    own.offsets.push(own.values.len() as u32);
                    if self.check_text && matches!(op, Op::Text) {
                        attempt!(check_text(bytes));
                    }
                }
                Op::Symbol(indexes) => {
                    let index = &indexes[attempt!(input.index(indexes.len(), Fault::NoSymbol))];
                    let index = attempt!(index.as_ref().map_err(|reason| Fault::Value(reason.clone())));
                    put(&mut buffers[slot], index.to_le_bytes());
                }
                Op::Null => {
                    attempt!(self.spend(table.slots[slot].filler_bytes));
                    table.push_null(buffers, slot);
                }
                Op::Present => buffers[slot].present.push(1),
                Op::NullOthers(chosen) => {
                    attempt!(self.spend(table.slots[slot].filler_bytes - table.slots[*chosen].filler_bytes));
                    let others = table.children(Some(slot)).filter(|child| child != chosen);
                    others.for_each(|child| table.push_null(buffers, child));
                }
                Op::Optional { null, filler, end } => {
                    if attempt!(input.index(2, Fault::NoBranch)) == usize::from(*null) {
                        if let Filler::Large = filler {
                            attempt!(self.spend(table.slots[slot].filler_bytes));
                        }
                        table.push_null(buffers, slot);
                        next = *end;
                    } else {
                        buffers[slot].present.push(1);
                    }
                }
                Op::Branch(targets) => next = targets[attempt!(input.index(targets.len(), Fault::NoBranch))],
                Op::Jump { to } => next = *to,
                Op::BeginEntries { end, weightless } => {
                    let own = &mut buffers[slot];
                    own.entries_left = attempt!(self.block_count(&mut input, *weightless));
                    own.offsets.push(own.offsets[own.offsets.len() - 1] + own.entries_left);
                    if own.entries_left == 0 {
                        next = *end;
                    }
                }
                Op::NextEntry { body, weightless } => {
                    let own = &mut buffers[slot];
                    own.entries_left -= 1;
                    if own.entries_left == 0 {
                        own.entries_left = attempt!(self.block_count(&mut input, *weightless));
                        if own.entries_left == 0 {
                            continue;
                        }
                        let last = own.offsets.len() - 1;
                        own.offsets[last] += own.entries_left;
                    }
                    next = *body;
                }
                Op::BeginDefault(constant) => {
                    attempt!(self.spend(constant.len() + table.slots[slot].filler_bytes));
                    suspended = std::mem::replace(&mut input, program.constants.cursor(constant.clone()));
                }
                Op::EndDefault => input = suspended,
                Op::Convert(conversion) => {
                    input = attempt!(convert(conversion, input, &mut buffers[slot].values))
                }
                Op::Skip(id) => input = attempt!(skip(&program.writer, *id, input, self.depth)),
                Op::Json(routine) => input = attempt!(self.json(*routine, input, &mut buffers[slot])),
                Op::Fail(reason) => attempt!(Err(Fault::Value(reason.clone()))),
            }
        }
    }

    #[inline(always)]
    fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        match self.filler_left.checked_sub(bytes) {
            Some(left) => self.filler_left = left,
            None => return Err(Fault::TooMuchFiller),
        }
        Ok(())
    }

    #[inline(always)]
    fn block_count(&mut self, input: &mut Cursor, weightless: bool) -> Result<u32, Fault> {
        let count = input.block_count()?;
        if weightless {
            self.spend((count as usize).saturating_mul(WEIGHTLESS_ITEM_BYTES))?;
        } else if count as usize > input.remaining() {
            return Err(Fault::Truncated);
        }
        Ok(count)
    }

    /// The record goes through columns of its own, so that it is spelled as any row is.
    #[inline(never)]
    fn json<'a>(
        &mut self,
        routine: usize,
        mut input: Cursor<'a>,
        out: &mut Buffers,
    ) -> Result<Cursor<'a>, Fault> {
        // A record can hold itself only through a union, an array or a map, which makes two levels.
        if self.depth + 2 > MAX_VALUE_DEPTH {
            return Err(Fault::TooDeep);
        }
        let routine = &self.program.routines[routine];
        self.spend(routine.steps.len())?;
        let mut buffers = routine.table.new_buffers();
        let mut inner = Machine { check_text: true, depth: self.depth + 2, ..*self };
        input.take(inner.run(routine, input, &mut buffers).map_err(|failure| failure.fault)?)?;
        self.filler_left = inner.filler_left;
        let row = routine
            .table
            .finish(buffers, 1)
            .ok_or_else(|| Fault::value(format_args!("text is not UTF-8")))?;
        write_json_row(&mut out.values, &row, 0);
        out.offsets.push(out.values.len() as u32);
        Ok(input)
    }
}

#[inline(always)]
fn put<const N: usize>(buffers: &mut Buffers, bytes: [u8; N]) {
    buffers.values.extend_from_slice(&bytes);
}

#[inline(never)]
fn check_text(bytes: &[u8]) -> Result<(), Fault> {
    str::from_utf8(bytes).map(drop).map_err(|error| {
        let at = error.valid_up_to();
        Fault::value(format_args!("the string is not UTF-8 from its byte {at}: {}", excerpt(&bytes[at..])))
    })
}

#[inline(never)]
fn convert<'a>(
    conversion: &Conversion,
    mut input: Cursor<'a>,
    out: &mut Vec<u8>,
) -> Result<Cursor<'a>, Fault> {
    match *conversion {
        Conversion::Fixed(size) => out.extend_from_slice(input.take(size)?),
        Conversion::IntegerToFloat => out.extend((input.long()? as f32).to_le_bytes()),
        Conversion::IntegerToDouble => out.extend((input.long()? as f64).to_le_bytes()),
        Conversion::FloatToDouble => out.extend(f64::from(f32::from_le_bytes(input.array()?)).to_le_bytes()),
        Conversion::UuidFromText => {
            let text = input.bytes()?;
            out.extend(
                parse_uuid(text)
                    .ok_or_else(|| Fault::value(format_args!("{} is not a UUID", excerpt(text))))?,
            );
        }
        Conversion::Decimal { size, precision, bound } => {
            let bytes = if let Some(size) = size { input.take(size)? } else { input.bytes()? };
            if bytes.is_empty() {
                return Err(Fault::value(format_args!("the decimal has no bytes")));
            }
            let number = big_endian(bytes).filter(|&number| -bound < number && number < bound);
            let number = number
                .ok_or_else(|| Fault::value(format_args!("the decimal has over {precision} digits")))?;
            if precision <= 38 {
                out.extend(number.as_i128().to_le_bytes())
            } else {
                out.extend(number.to_le_bytes())
            }
        }
        Conversion::Ticks { shift, day } => {
            let written = input.long()?;
            let ticks = rescale(written.into(), shift).and_then(|ticks| i64::try_from(ticks).ok());
            let ticks = ticks
                .ok_or_else(|| Fault::value(format_args!("{written} does not fit the reader's unit")))?;
            if day.is_some_and(|day| !(0..day).contains(&ticks)) {
                return Err(Fault::value(format_args!("the time {written} is not within a day")));
            }
            out.extend(ticks.to_le_bytes());
        }
    }
    Ok(input)
}

/// A two's complement number of at least one byte, unless it is wider than 256 bits.
fn big_endian(bytes: &[u8]) -> Option<I256> {
    let sign = (bytes[0] as i8 >> 7) as u8;
    if bytes.len() <= 8 {
        return Some(
            bytes.iter().fold(i64::from(sign as i8), |number, &byte| number << 8 | i64::from(byte)).into(),
        );
    }
    let (excess, digits) = bytes.split_at(bytes.len().saturating_sub(32));
    let mut wide = [sign; 32];
    wide[32 - digits.len()..].copy_from_slice(digits);
    (excess.iter().all(|&byte| byte == sign) && (wide[0] ^ sign) < 0x80).then(|| I256::from_be_bytes(wide))
}
