//! Evaluates an expression for all the rows of a frame, one operation at a time.
//!
//! A row that fails is noted and becomes null, and the rest go on. A branch sees only the rows that take it.

use std::rc::Rc;

use crate::cast::quote;
use crate::error::Fault;
use crate::expr::{Call, Expr, Op, repeated};
use crate::types::{BIGINT, Kind};
use crate::value::Value;
use crate::vector::{Builder, NO_ROW, Picks, Rows, Vector, View, bit, gather_slice, set_bits};

/// Rows and reasons. A row may appear again, and its first reason counts.
pub type Failures = Vec<(u32, String)>;

pub struct Frame {
    pub len: usize,
    pub slots: Vec<View>,
}

impl Frame {
    pub fn new(len: usize, slots: Vec<View>) -> Self {
        Self { len, slots }
    }

    /// These rows of every slot. Only row numbers are copied, once for all the slots that share them.
    pub fn pick(&self, picks: &Picks) -> Self {
        let mut composed: Vec<(&Picks, Picks)> = Vec::new();
        let mut slots = Vec::with_capacity(self.slots.len());
        for slot in &self.slots {
            let rows = match &slot.rows {
                Rows::All => Rows::Picked(picks.clone()),
                Rows::Repeated => Rows::Repeated,
                Rows::Picked(earlier) => {
                    let known = composed.iter().position(|(seen, _)| Rc::ptr_eq(seen, earlier));
                    let at = known.unwrap_or_else(|| {
                        composed.push((earlier, compose(earlier, picks)));
                        composed.len() - 1
                    });
                    Rows::Picked(composed[at].1.clone())
                }
            };
            slots.push(View { base: slot.base.clone(), rows });
        }
        Self { len: picks.len(), slots }
    }

    /// Slots that this passes over belong to lambdas or later steps, which set them before any use.
    pub fn set(&mut self, slot: usize, view: View) {
        if slot >= self.slots.len() {
            self.slots.resize(slot + 1, view);
        } else {
            self.slots[slot] = view;
        }
    }

    pub fn eval(&self, expr: &Expr, failures: &mut Failures) -> View {
        match &expr.op {
            Op::Slot(slot) => self.slots[*slot].clone(),
            Op::Constant(vector) => repeated(vector),
            Op::Field(index) => self.eval(&expr.args[0], failures).field(*index),
            Op::Call(call) => {
                let args: Vec<View> = expr.args.iter().map(|arg| self.eval(arg, failures)).collect();
                once_for_each_value(call, expr, &args, self.len)
                    .unwrap_or_else(|| apply(call, expr, &args, self.len, failures))
            }
            Op::And => self.connect(&expr.args, false, failures),
            Op::Or => self.connect(&expr.args, true, failures),
            Op::Case => self.case(&expr.args, failures),
            Op::Coalesce => self.coalesce(&expr.args, failures),
            Op::Try => self.or_null(&expr.args[0]),
            Op::Lambda(slot) => self.each_element(&expr.args, *slot, failures),
        }
    }

    /// Evaluates for these rows alone, which ascend.
    fn eval_some(&self, expr: &Expr, rows: &Picks, failures: &mut Failures) -> View {
        if rows.len() == self.len || matches!(expr.op, Op::Constant(_)) {
            return self.eval(expr, failures);
        }
        self.pick(rows).eval_for(expr, rows, failures)
    }

    /// Evaluates in a frame whose rows stand for these of another, and notes failures against those.
    fn eval_for(&self, expr: &Expr, outer_rows: &[u32], failures: &mut Failures) -> View {
        let known = failures.len();
        let view = self.eval(expr, failures);
        failures[known..].iter_mut().for_each(|(row, _)| *row = outer_rows[*row as usize]);
        view
    }

    /// AND, for which `decisive` is false, or OR. An operand does not see the rows that are decided.
    fn connect(&self, operands: &[Expr], decisive: bool, failures: &mut Failures) -> View {
        let bytes = self.len.div_ceil(8);
        let (mut open, mut unanimous) = (vec![u8::MAX; bytes], vec![u8::MAX; bytes]);
        for operand in operands {
            if operand.light {
                let view = self.eval(operand, failures);
                let decides = view.rows_that_are(decisive, self.len);
                open.iter_mut().zip(decides).for_each(|(open, decides)| *open &= !decides);
                let agrees = view.rows_that_are(!decisive, self.len);
                unanimous.iter_mut().zip(agrees).for_each(|(unanimous, agrees)| *unanimous &= agrees);
                continue;
            }
            let rows = Rc::new(set_bits(&open, self.len));
            let view = self.eval_some(operand, &rows, failures);
            let (decides, agrees) =
                (view.rows_that_are(decisive, rows.len()), view.rows_that_are(!decisive, rows.len()));
            for (at, &row) in rows.iter().enumerate() {
                open[row as usize / 8] &= !(u8::from(bit(&decides, at)) << (row % 8));
                unanimous[row as usize / 8] &= !(u8::from(!bit(&agrees, at)) << (row % 8));
            }
        }
        let validity = open.iter().zip(&unanimous).map(|(open, unanimous)| !open | unanimous).collect();
        let values = if decisive { open.iter().map(|open| !open).collect() } else { unanimous };
        Vector::new(Kind::Boolean, self.len, Some(validity), values).into()
    }

    fn case(&self, args: &[Expr], failures: &mut Failures) -> View {
        let (mut merge, mut open) = (Merge::new(self.len), Rc::new((0..self.len as u32).collect::<Vec<_>>()));
        for arm in args.chunks(2) {
            let mut taking = open.clone();
            if let [condition, _] = arm {
                let holds = self.eval_some(condition, &open, failures).rows_that_are(true, open.len());
                let fails: Vec<u8> = holds.iter().map(|byte| !byte).collect();
                taking = compose(&open, &set_bits(&holds, open.len()));
                open = compose(&open, &set_bits(&fails, open.len()));
            }
            merge.add(self.eval_some(&arm[arm.len() - 1], &taking, failures), &taking);
        }
        merge.finish()
    }

    fn coalesce(&self, args: &[Expr], failures: &mut Failures) -> View {
        let (mut merge, mut open) = (Merge::new(self.len), Rc::new((0..self.len as u32).collect::<Vec<_>>()));
        for arg in args {
            let view = self.eval_some(arg, &open, failures);
            let nulls = view.validity(open.len()).map_or_else(Vec::new, |mut validity| {
                validity.iter_mut().for_each(|byte| *byte = !*byte);
                set_bits(&validity, open.len())
            });
            if nulls.is_empty() && open.len() == self.len {
                return view;
            }
            merge.add(view, &open);
            open = compose(&open, &nulls);
        }
        merge.finish()
    }

    fn or_null(&self, expr: &Expr) -> View {
        let mut failures = Failures::new();
        let view = self.eval(expr, &mut failures);
        if failures.is_empty() {
            return view;
        }
        let mut picks: Vec<u32> = (0..self.len).map(|row| view.index(row) as u32).collect();
        failures.iter().for_each(|(row, _)| picks[*row as usize] = NO_ROW);
        View::picked_or_null(&view.base, picks)
    }

    fn each_element(&self, args: &[Expr], slot: usize, failures: &mut Failures) -> View {
        let list = self.eval(&args[0], failures);
        let (mut parents, mut elements, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        for row in 0..self.len {
            elements.extend(list.base.entries(list.index(row)).map(|element| element as u32));
            parents.resize(elements.len(), row as u32);
            offsets.push(elements.len() as u32);
        }
        let parents = Rc::new(parents);
        let mut inner = self.pick(&parents);
        inner.set(slot, View::picked(list.base.children[0].clone(), elements));
        inner.set(slot + 1, ordinals(&parents));
        let children = vec![inner.eval_for(&args[1], &parents, failures).flat(inner.len)];
        let empty = Vector::new(Kind::List, self.len, list.validity(self.len), Vec::new());
        Vector { offsets, children, ..empty }.into()
    }
}

pub fn compose(earlier: &[u32], picks: &[u32]) -> Picks {
    Rc::new(gather_slice(earlier, picks))
}

/// Each element's number within its parent, from 1.
pub fn ordinals(parents: &[u32]) -> View {
    let mut number = 0_i64;
    let numbers = (0..parents.len()).map(|at| {
        number = if at > 0 && parents[at - 1] == parents[at] { number + 1 } else { 1 };
        number.to_le_bytes()
    });
    Vector::new(BIGINT, parents.len(), None, numbers.collect::<Vec<_>>().into_flattened()).into()
}

/// Puts the results of branches back in the order of their rows. A later branch overrides an earlier one.
struct Merge {
    parts: Vec<Rc<Vector>>,
    picks: Vec<u32>,
}

impl Merge {
    fn new(len: usize) -> Self {
        Self { parts: Vec::new(), picks: vec![0; len] }
    }

    fn add(&mut self, mut view: View, rows: &[u32]) {
        if view.base.len > rows.len() {
            view = View::all(view.flat(rows.len()));
        }
        let start: usize = self.parts.iter().map(|part| part.len).sum();
        for (at, &row) in rows.iter().enumerate() {
            self.picks[row as usize] = (start + view.index(at)) as u32;
        }
        self.parts.push(view.base);
    }

    fn finish(self) -> View {
        let parts: Vec<&Vector> = self.parts.iter().map(Rc::as_ref).collect();
        View::picked(Rc::new(Vector::concat(&parts)), self.picks)
    }
}

/// A dictionary's rows, and a parent's after UNNEST, repeat a few values: computes those alone. Gives up if
/// one fails, since no row may hold it.
fn once_for_each_value(call: &Call, expr: &Expr, args: &[View], len: usize) -> Option<View> {
    let mut varying = args.iter().filter(|arg| !arg.is_constant());
    let (Some(only), None) = (varying.next(), varying.next()) else { return None };
    if only.base.len * 2 >= len {
        return None;
    }
    let whole = |arg: &View| if arg.is_constant() { arg.clone() } else { View::all(arg.base.clone()) };
    let mut failures = Failures::new();
    let view = apply(call, expr, &args.iter().map(whole).collect::<Vec<_>>(), only.base.len, &mut failures);
    failures.is_empty().then(|| View { base: view.flat(only.base.len), rows: only.rows.clone() })
}

fn apply(call: &Call, expr: &Expr, args: &[View], len: usize, failures: &mut Failures) -> View {
    if let Some(view) = call.by_column.as_ref().and_then(|by_column| by_column(args, len)) {
        return view;
    }
    let mut out = Builder::new(&expr.ty);
    let mut values: Vec<Value> =
        args.iter().map(|arg| if arg.is_constant() { arg.value(0) } else { Value::Null }).collect();
    for row in 0..len {
        if call.strict && args.iter().any(|arg| arg.is_null(row)) {
            out.push_null();
            continue;
        }
        for (value, arg) in values.iter_mut().zip(args).filter(|(_, arg)| !arg.is_constant()) {
            *value = arg.value(row);
        }
        match (call.by_row)(&values).and_then(|value| value.within(expr.ty.kind)) {
            Ok(value) => out.push(&value),
            Err(fault) => {
                failures.push((row as u32, describe(&fault, call.name, expr, &values)));
                out.push_null();
            }
        }
    }
    out.finish().into()
}

#[cold]
fn describe(fault: &Fault, name: &str, expr: &Expr, values: &[Value]) -> String {
    let shown: Vec<String> =
        values.iter().zip(&expr.args).map(|(value, arg)| quote(value, &arg.ty)).collect();
    match shown.as_slice() {
        [value] if name == "cast" => format!("cannot cast {value} to {}: {fault}", expr.ty),
        [a, b] if !name.starts_with(char::is_alphabetic) => format!("cannot compute {a} {name} {b}: {fault}"),
        _ => format!("cannot compute {name}({}): {fault}", shown.join(", ")),
    }
}
