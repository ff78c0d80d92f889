//! Schema resolution: compiles a writer's schema against a reader's.

use std::collections::HashMap;
use std::rc::Rc;

use cofferdam_sdk::{DataType, I256};

use super::cursor::Padded;
use super::program::{Conversion, Op, Program, Routine, Step};
use super::table::Table;
use crate::schema::{AvroSchema, Id, Logical, Node, RecordField, SchemaError, Type, pair_fields, split_name};

/// Several of a writer's branches may resolve to one of the reader's, at every level.
const MAX_WORK: usize = 500_000;

type Compiled = Result<(), SchemaError>;

/// `table` holds the reader's columns.
pub fn compile(
    writer: &Rc<AvroSchema>,
    reader: &AvroSchema,
    table: &Rc<Table>,
) -> Result<Program, SchemaError> {
    let mut compiler = Compiler {
        writer,
        reader,
        in_default: false,
        table: table.clone(),
        steps: Vec::new(),
        constants: Vec::new(),
        json_records: Vec::new(),
        work: 0,
    };
    compiler.root()?;
    let mut routines = vec![compiler.end_routine()];
    while let Some(&JsonRecord { from, to, in_default }) = compiler.json_records.get(routines.len() - 1) {
        compiler.table = Table::new(reader, to, reader.shallow_row_schema(to)?);
        compiler.in_default = in_default;
        compiler.or_fail(0, |compiler| compiler.record(from, to, None));
        compiler.spend(compiler.table.slots.len())?;
        routines.push(compiler.end_routine());
    }
    compiler.spend(0)?;
    let mut constants = Padded::default();
    constants.set(&compiler.constants);
    Ok(Program { writer: writer.clone(), routines, constants })
}

#[derive(Clone, Copy, PartialEq)]
struct JsonRecord {
    from: Id,
    to: Id,
    in_default: bool,
}

/// In its methods `from` is a node of the writer's, and `to` one of the reader's.
struct Compiler<'a> {
    writer: &'a AvroSchema,
    reader: &'a AvroSchema,
    /// A default is a datum that the reader's schema wrote.
    in_default: bool,
    table: Rc<Table>,
    steps: Vec<Step>,
    constants: Vec<u8>,
    /// One for each routine after the first.
    json_records: Vec<JsonRecord>,
    work: usize,
}

impl<'a> Compiler<'a> {
    fn writer(&self) -> &'a AvroSchema {
        if self.in_default { self.reader } else { self.writer }
    }

    fn spend(&mut self, work: usize) -> Compiled {
        self.work += work;
        if self.work > MAX_WORK {
            Err(SchemaError::new("the schemas are too complex to resolve"))
        } else {
            Ok(())
        }
    }

    fn emit(&mut self, op: Op, slot: usize) -> usize {
        self.steps.push(Step { op, slot });
        self.steps.len() - 1
    }

    fn end_routine(&mut self) -> Routine {
        self.emit(Op::Return, 0);
        Routine { steps: std::mem::take(&mut self.steps), table: self.table.clone() }
    }

    /// What only some records hold is an error only for those.
    fn or_fail(&mut self, slot: usize, compile: impl FnOnce(&mut Self) -> Compiled) {
        let start = self.steps.len();
        if let Err(error) = compile(self) {
            self.steps.truncate(start);
            self.emit(Op::Fail(error.to_string().into()), slot);
        }
    }

    fn root(&mut self) -> Compiled {
        let (from, to) = (self.writer.root, self.reader.root);
        if !matches!(self.reader[to].kind, Type::Record { .. }) {
            return self.value(from, to, 0);
        }
        let record = |compiler: &mut Self, from| {
            compiler.choose(from, to).and_then(|_| compiler.record(from, to, None))
        };
        match &self.writer[from].kind {
            Type::Union(branches) => self.branch(branches, 0, record),
            _ => record(self, from),
        }
    }

    fn value(&mut self, from: Id, to: Id, slot: usize) -> Compiled {
        let writer = self.writer();
        let Type::Union(branches) = &writer[from].kind else { return self.single(from, to, slot) };
        match *branches.as_slice() {
            [first, second]
                if writer[first].is_null() != writer[second].is_null() && self.table.slots[slot].nullable =>
            {
                let (null, from) = if writer[first].is_null() { (0, second) } else { (1, first) };
                let start = self.emit(Op::Return, slot);
                self.or_fail(slot, |compiler| compiler.not_null(from, to, slot));
                self.steps[start].op =
                    Op::Optional { null, filler: self.table.slots[slot].filler(), end: self.steps.len() };
                Ok(())
            }
            _ => self.branch(branches, slot, |compiler, from| compiler.single(from, to, slot)),
        }
    }

    fn branch(
        &mut self,
        branches: &[Id],
        slot: usize,
        compile: impl Fn(&mut Self, Id) -> Compiled,
    ) -> Compiled {
        self.spend(branches.len())?;
        let start = self.emit(Op::Return, slot);
        let (mut targets, mut exits) = (Vec::new(), Vec::new());
        for &from in branches {
            targets.push(self.steps.len());
            self.or_fail(slot, |compiler| compile(compiler, from));
            exits.push(self.emit(Op::Return, slot));
        }
        self.steps[start].op = Op::Branch(targets.into());
        for exit in exits {
            self.steps[exit].op = Op::Jump { to: self.steps.len() };
        }
        Ok(())
    }

    /// `from` is not a union.
    fn single(&mut self, from: Id, to: Id, slot: usize) -> Compiled {
        if self.writer()[from].is_null() {
            if !self.reader.value_branches(to).1 {
                return Err(self.mismatch(from, to));
            }
            self.emit(Op::Null, slot);
            return Ok(());
        }
        if self.table.slots[slot].nullable {
            self.emit(Op::Present, slot);
        }
        self.not_null(from, to, slot)
    }

    fn not_null(&mut self, from: Id, to: Id, slot: usize) -> Compiled {
        self.spend(1)?;
        let (branches, index) = self.choose(from, to)?;
        let mut target = slot;
        if branches.len() > 1 {
            target = self.table.children(Some(slot)).nth(index).ok_or_else(|| self.mismatch(from, to))?;
            self.emit(Op::NullOthers(target), slot);
            self.emit(Op::Present, target);
        }
        self.plain(from, branches[index], target)
    }

    /// The reader's branches but null, and which of them fits best.
    fn choose(&self, from: Id, to: Id) -> Result<(Vec<Id>, usize), SchemaError> {
        let (branches, _) = self.reader.value_branches(to);
        let fits = branches.iter().map(|&branch| fit(&self.writer()[from], &self.reader[branch]));
        let best = fits.enumerate().filter_map(|(index, fit)| Some((fit?, index))).min();
        best.map(|(_, index)| (branches, index)).ok_or_else(|| self.mismatch(from, to))
    }

    /// Neither is a union, and they fit.
    fn plain(&mut self, from: Id, to: Id, slot: usize) -> Compiled {
        let (writer, reader) = (&self.writer()[from], &self.reader[to]);
        let convert = |conversion| Op::Convert(Box::new(conversion));
        let size = if let Type::Fixed { size, .. } = writer.kind { Some(size) } else { None };
        let op = match (self.table.slots[slot].data_type, &writer.kind, &reader.kind) {
            (DataType::Json, ..) => {
                let record = JsonRecord { from, to, in_default: self.in_default };
                let known = self.json_records.iter().position(|known| *known == record);
                self.json_records.extend(known.is_none().then_some(record));
                Op::Json(known.map_or(self.json_records.len(), |index| index + 1))
            }
            (_, Type::Record { .. }, _) => return self.record(from, to, Some(slot)),
            (_, Type::Array(from), Type::Array(to)) => return self.entries(*from, *to, slot, false),
            (_, Type::Map(from), Type::Map(to)) => return self.entries(*from, *to, slot, true),
            (_, Type::Enum { symbols: from, .. }, Type::Enum { symbols: to, .. }) => {
                self.spend((from.len() + to.len()) / 64)?;
                symbols(from, to, reader)
            }
            // The three parts of a duration lie on the wire as they do in their columns.
            (DataType::Struct, ..) => {
                (1..=3).for_each(|part| _ = self.emit(convert(Conversion::Fixed(4)), slot + part));
                return Ok(());
            }
            (DataType::Boolean, ..) => Op::Boolean,
            (DataType::Int32 | DataType::Date, ..) => Op::Int,
            (DataType::Int64, ..) => Op::Long,
            (DataType::Time(unit) | DataType::Timestamp(unit) | DataType::LocalTimestamp(unit), ..) => {
                let shift = match writer.logical {
                    Some(Logical::Time(from) | Logical::Timestamp(from) | Logical::LocalTimestamp(from)) => {
                        unit.digits() as i32 - from.digits() as i32
                    }
                    _ => 0,
                };
                let day =
                    matches!(reader.logical, Some(Logical::Time(_))).then(|| 86_400 * unit.per_second());
                if shift == 0 && day.is_none() { Op::Long } else { convert(Conversion::Ticks { shift, day }) }
            }
            (DataType::Float32, Type::Float, _) => Op::Float,
            (DataType::Float32, ..) => convert(Conversion::IntegerToFloat),
            (DataType::Float64, Type::Double, _) => Op::Double,
            (DataType::Float64, Type::Float, _) => convert(Conversion::FloatToDouble),
            (DataType::Float64, ..) => convert(Conversion::IntegerToDouble),
            (DataType::Text, ..) => Op::Text,
            (DataType::Bytes, ..) => Op::Bytes,
            (DataType::Decimal { precision, .. }, ..) => {
                convert(Conversion::Decimal { size, precision, bound: I256::new(10).pow(precision.into()) })
            }
            (DataType::Uuid | DataType::FixedBytes(_), ..) => {
                convert(size.map_or(Conversion::UuidFromText, Conversion::Fixed))
            }
            _ => return Err(self.mismatch(from, to)),
        };
        self.emit(op, slot);
        Ok(())
    }

    fn entries(&mut self, from: Id, to: Id, slot: usize, has_keys: bool) -> Compiled {
        let weightless = !has_keys && self.writer()[from].weightless;
        let start = self.emit(Op::Return, slot);
        if has_keys {
            self.emit(Op::Text, slot + 1);
        }
        self.value(from, to, slot + 1 + usize::from(has_keys))?;
        self.emit(Op::NextEntry { body: start + 1, weightless }, slot);
        self.steps[start].op = Op::BeginEntries { end: self.steps.len(), weightless };
        Ok(())
    }

    /// `parent` is the record's struct, or `None` where its fields are the row's columns.
    fn record(&mut self, from: Id, to: Id, parent: Option<usize>) -> Compiled {
        let (Type::Record { fields: written, .. }, Type::Record { fields: wanted, .. }) =
            (&self.writer()[from].kind, &self.reader[to].kind)
        else {
            return Err(self.mismatch(from, to));
        };
        self.spend(written.len() + wanted.len())?;
        let slots: Vec<_> = self.table.children(parent).collect();
        let mut targets = vec![None; written.len()];
        for ((field, source), slot) in wanted.iter().zip(pair_fields(written, wanted)).zip(slots) {
            match source {
                Some(source) => targets[source] = Some((field, slot)),
                None => self.default(field, slot).map_err(|error| error.within(&field.name))?,
            }
        }
        for (source, target) in written.iter().zip(targets) {
            match target {
                Some((field, slot)) => {
                    self.value(source.node, field.node, slot).map_err(|error| error.within(&field.name))?;
                }
                None => _ = self.emit(Op::Skip(source.node), parent.unwrap_or(usize::MAX)),
            }
        }
        Ok(())
    }

    fn default(&mut self, field: &RecordField, slot: usize) -> Compiled {
        if field.default().is_some_and(serde_json::Value::is_null) && self.reader.value_branches(field.node).1
        {
            self.emit(Op::Null, slot);
            return Ok(());
        }
        let missing =
            || Err(SchemaError::new("the writer's schema lacks it, and the reader's gives it no default"));
        let datum = self.reader.default_datum(field).unwrap_or_else(missing)?;
        self.spend(datum.len() / 16)?;
        let start = self.constants.len();
        self.constants.extend(datum);
        self.emit(Op::BeginDefault(start..self.constants.len()), slot);
        // A schema lacks no field of its own, so defaults never nest.
        self.in_default = true;
        let compiled = self.value(field.node, field.node, slot);
        self.in_default = false;
        self.emit(Op::EndDefault, slot);
        compiled
    }

    fn mismatch(&self, from: Id, to: Id) -> SchemaError {
        let (from, to) = (self.writer().describe(from), self.reader.describe(to));
        SchemaError::new(format!("the writer's {from} cannot be read as the reader's {to}"))
    }
}

fn symbols(written: &[String], wanted: &[String], reader: &Node) -> Op {
    let indexes: HashMap<&str, u32> = wanted.iter().map(String::as_str).zip(0..).collect();
    let default = reader.attributes.get("default").and_then(|symbol| indexes.get(symbol.as_str()?));
    let index = |symbol: &String| {
        let found = indexes.get(symbol.as_str()).or(default).copied();
        found.ok_or_else(|| format!("the reader's enum has neither the symbol {symbol} nor a default").into())
    };
    Op::Symbol(written.iter().map(index).collect())
}

/// From the best to the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Same,
    SameBase,
    Renamed,
    Promoted,
}

/// How well one type that is not a union is read as another, leaving aside what they hold.
fn fit(writer: &Node, reader: &Node) -> Option<Fit> {
    use Type::{Bytes, Double, Fixed, Float, Int, Long, String};
    // The specification compares base types alone, which would read a date as a timestamp.
    match (writer.logical, reader.logical) {
        (Some(Logical::Decimal { scale: from, .. }), Some(Logical::Decimal { scale: to, .. }))
            if from != to =>
        {
            return None;
        }
        (Some(from), Some(to)) if std::mem::discriminant(&from) != std::mem::discriminant(&to) => {
            return None;
        }
        (Some(_), Some(_)) if writer.kind.label() != reader.kind.label() => return Some(Fit::Promoted),
        (Some(_), Some(_)) => {
            return Some(if writer.logical == reader.logical { Fit::Same } else { Fit::SameBase });
        }
        _ => {}
    }
    match (&writer.kind, &reader.kind) {
        (Fixed { size: from, .. }, Fixed { size: to, .. }) if from != to => None,
        (Int, Long | Float | Double) | (Long, Float | Double) | (Float, Double) => Some(Fit::Promoted),
        (String, Bytes) | (Bytes, String) if writer.logical.or(reader.logical).is_none() => {
            Some(Fit::Promoted)
        }
        (from, to) if from.keyword() != to.keyword() => None,
        (from, to) if from.label() == to.label() => {
            Some(if writer.logical == reader.logical { Fit::Same } else { Fit::SameBase })
        }
        (from, to) => (split_name(from.label()).1 == split_name(to.label()).1
            || reader.has_alias(from.label()))
        .then_some(Fit::Renamed),
    }
}
