//! Runs a program: one pass over a message, straight into columns.
//!
//! It handles messages as libraries write them, in which nothing is given twice. Any other is first
//! rewritten by [`settle`], so that the rules for merging cost this loop only a stamp for each field.

use super::buffer::Buffer;
use super::convert::{Converted, convert};
use super::fault::{Budget, Fault, check_text};
use super::json::Printer;
use super::options::Mapping;
use super::program::{Action, Check, Place, Plan, Program, Step};
use super::settle::settle;
use super::table::ROW;
use super::unknown::Unknowns;
use crate::schema::Number;
use crate::wire::{self, FIXED32, FIXED64};

pub struct Failure {
    pub fault: Fault,
    pub slot: usize,
}

/// Boxed, so that success is returned in a register.
type Ran = Result<(), Box<Failure>>;

#[cold]
#[inline(never)]
fn fail(fault: impl Into<Fault>, slot: usize) -> Box<Failure> {
    Box::new(Failure { fault: fault.into(), slot })
}

pub struct Machine {
    mapping: Mapping,
    unknowns: Unknowns,
    /// For each singular field or oneof, the last message that had it.
    stamps: Vec<u64>,
    /// How many messages, nested ones too, it has begun.
    serial: u64,
    budget: Budget,
}

impl Machine {
    pub fn new(mapping: Mapping) -> Self {
        let unknowns = Unknowns::new(mapping.unknown_fields);
        Self { mapping, unknowns, stamps: Vec::new(), serial: 0, budget: Budget::new() }
    }

    /// Writes the last row, or leaves no trace of it.
    #[inline]
    pub fn read_row(&mut self, program: &Program, buffers: &mut [Buffer], row: usize, input: &[u8]) -> Ran {
        let Err(first) = self.attempt(program, buffers, row, input) else { return Ok(()) };
        // Whatever the fault, a later part of the message may overwrite or complete the part that had it.
        match settle(&program.model, program.root.message, input) {
            Ok(settled) => self.attempt(program, buffers, row, &settled),
            Err(fault) if first.fault == Fault::Overwritten => Err(fail(fault, ROW)),
            Err(_) => Err(first),
        }
    }

    #[inline]
    fn attempt(&mut self, program: &Program, buffers: &mut [Buffer], row: usize, input: &[u8]) -> Ran {
        if self.stamps.len() < program.stamps {
            self.stamps.resize(program.stamps, 0);
        }
        self.budget = Budget::new();
        let ran = match self.budget.spend(program.table.slots[ROW].row_bytes) {
            Ok(()) => Run { machine: self, program, buffers }.message(&program.root, input, row),
            Err(fault) => Err(fail(fault, ROW)),
        };
        self.unknowns.end_record(ran.is_ok());
        if ran.is_err() {
            program.table.erase(buffers, ROW, row..row + 1);
        }
        ran
    }
}

struct Run<'a> {
    machine: &'a mut Machine,
    program: &'a Program,
    buffers: &'a mut [Buffer],
}

impl Run<'_> {
    fn message(&mut self, plan: &Plan, mut input: &[u8], row: usize) -> Ran {
        self.machine.serial += 1;
        let serial = self.machine.serial;
        for &slot in &plan.marks {
            self.buffers[slot].touch(row);
        }
        while !input.is_empty() {
            let start = input;
            let (number, wire) = wire::tag(&mut input).map_err(|damage| fail(damage, plan.slot))?;
            let index = match plan.direct.get(number as usize) {
                Some(&index) => index as usize,
                None => self.program.model[plan.message].index_of(number).unwrap_or(usize::MAX),
            };
            let Some(step) = plan.steps.get(index).filter(|step| step.wire == wire) else {
                input = &start[self.other_field(plan, index, start, row)?..];
                continue;
            };
            let slot = step.slot;
            let row = match step.place {
                Place::Once { stamp } => {
                    if std::mem::replace(&mut self.machine.stamps[stamp], serial) == serial {
                        return Err(fail(Fault::Overwritten, slot));
                    }
                    row
                }
                Place::Entry { list, entry_bytes } => {
                    self.machine.budget.spend(entry_bytes).map_err(|fault| fail(fault, list))?;
                    self.buffers[list].add_entries(row, 1)
                }
            };
            if let Action::Number(kind) = step.action {
                let value = read_number(&mut input, kind, wire, slot)?;
                self.buffers[slot].set(row, value);
                continue;
            }
            let content = wire::content(&mut input, number, wire).map_err(|damage| fail(damage, slot))?;
            self.content(step, content, row)?;
        }
        if plan.checks.is_empty() { Ok(()) } else { self.check(plan, row, serial) }
    }

    #[inline(always)]
    fn content(&mut self, step: &Step, content: &[u8], row: usize) -> Ran {
        match &step.action {
            Action::Text => check_text(content).map_err(|fault| fail(fault, step.slot))?,
            Action::Bytes => {}
            Action::Message(plan) => return self.message(plan, content, row),
            _ => return self.whole_message(step, content, row).map_err(|fault| fail(fault, step.slot)),
        }
        self.buffers[step.slot].append(row, content);
        Ok(())
    }

    /// A message that is one value of its column.
    #[inline(never)]
    fn whole_message(&mut self, step: &Step, content: &[u8], row: usize) -> Result<(), Fault> {
        let (model, buffer) = (&*self.program.model, &mut self.buffers[step.slot]);
        let Machine { mapping, unknowns, budget, .. } = &mut *self.machine;
        match step.action {
            Action::Convert(id, known) => match convert(&model[id], known, content, *mapping, unknowns)? {
                Converted::Number(value) => buffer.set_wide(row, value),
                Converted::Text(text) => {
                    budget.spend(text.len())?;
                    buffer.append(row, text.as_bytes());
                }
            },
            Action::Json { message, depth } => {
                let before = buffer.bytes.len();
                let printed = Printer::new(model, *mapping, unknowns, budget, &mut buffer.bytes)
                    .print(message, content, depth);
                // Counted even after a fault, which is how it is erased.
                buffer.lengthen(row, buffer.bytes.len() - before);
                printed?;
            }
            _ => unreachable!("only these actions take a whole message"),
        }
        Ok(())
    }

    /// A field that is unknown, packed or of the wrong type. Returns its length.
    #[inline(never)]
    fn other_field(
        &mut self,
        plan: &Plan,
        index: usize,
        mut input: &[u8],
        row: usize,
    ) -> Result<usize, Box<Failure>> {
        let (message, step) = (&self.program.model[plan.message], plan.steps.get(index));
        let slot = step.map_or(plan.slot, |step| step.slot);
        let field = wire::field(&mut input).map_err(|damage| fail(damage, slot))?;
        match (step, plan.unknown) {
            (None, Some(unknown)) => self.buffers[unknown].append(row, field.whole),
            (None, None) => {
                self.machine.unknowns.pass_over(message, field.number).map_err(|fault| fail(fault, slot))?
            }
            (
                Some(&Step {
                    action: Action::Number(kind),
                    place: Place::Entry { list, entry_bytes },
                    wire,
                    ..
                }),
                _,
            ) if field.wire == wire::DELIMITED => {
                let mut packed = field.content;
                let count = match wire {
                    FIXED64 => packed.len() / 8,
                    FIXED32 => packed.len() / 4,
                    _ => packed.iter().filter(|&&byte| byte < 0x80).count(),
                };
                self.machine
                    .budget
                    .spend(count.saturating_mul(entry_bytes))
                    .map_err(|fault| fail(fault, list))?;
                let (mut entry, items) =
                    (self.buffers[list].add_entries(row, count), &mut self.buffers[slot]);
                while !packed.is_empty() {
                    items.set(entry, read_number(&mut packed, kind, wire, slot)?);
                    entry += 1;
                }
            }
            (Some(_), _) => return Err(fail(Fault::wrong_wire(&message.fields[index], field.wire), slot)),
        }
        Ok(field.whole.len())
    }

    #[inline(never)]
    fn check(&mut self, plan: &Plan, row: usize, serial: u64) -> Ran {
        for (index, check) in &plan.checks {
            let step = &plan.steps[*index];
            match (check, step.place) {
                (_, Place::Once { stamp }) if self.machine.stamps[stamp] == serial => {}
                (Check::Required, _) => {
                    return Err(fail(
                        Fault::missing(&self.program.model[plan.message].fields[*index]),
                        step.slot,
                    ));
                }
                (Check::DistinctKeys, Place::Entry { list, .. }) => {
                    let (count, end) = (self.buffers[list].length(row), self.buffers[list].entries);
                    let holds_text =
                        self.program.table.slots[step.slot].data_type == cofferdam_sdk::DataType::Text;
                    if count > 1 && self.buffers[step.slot].has_duplicates(end - count..end, holds_text) {
                        return Err(fail(Fault::Overwritten, list));
                    }
                }
                _ => self.content(step, &[], row)?,
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn read_number(input: &mut &[u8], kind: Number, wire: u8, slot: usize) -> Result<u64, Box<Failure>> {
    let bits = wire::bits(input, wire).map_err(|damage| fail(damage, slot))?;
    kind.value(bits).ok_or_else(|| fail(Fault::out_of_range(kind, bits), slot))
}
