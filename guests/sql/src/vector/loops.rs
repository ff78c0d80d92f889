//! Typed loops for the commonest operations. One that meets a row it cannot compute gives `None`, and the
//! row-by-row form of the function then finds the row and the reason.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{Vector, View, bit, bits, both_valid};
use crate::types::Kind;
use crate::value::compare_floats;

/// Rows in order. A constant keeps its one row, which the mask makes every row's.
struct Operand {
    vector: Rc<Vector>,
    mask: usize,
}

impl Operand {
    fn new(view: &View, len: usize) -> Self {
        match view.is_constant() {
            true => Self { vector: view.base.clone(), mask: 0 },
            false => Self { vector: view.flat(len), mask: usize::MAX },
        }
    }

    fn pair(args: &[View], len: usize) -> (Self, Self, Option<Vec<u8>>) {
        let (a, b) = (Self::new(&args[0], len), Self::new(&args[1], len));
        let validity = |operand: &Self, view: &View| match operand.mask {
            0 => view.validity(len),
            _ => operand.vector.validity.clone(),
        };
        let validity = both_valid(validity(&a, &args[0]), validity(&b, &args[1]).as_deref());
        (a, b, validity)
    }
}

fn is_valid(validity: Option<&Vec<u8>>, row: usize) -> bool {
    validity.is_none_or(|validity| bit(validity, row))
}

#[inline(always)]
pub fn map<const FROM: usize, const TO: usize>(
    view: &View,
    len: usize,
    kind: Kind,
    compute: impl Fn([u8; FROM]) -> Option<[u8; TO]>,
) -> Option<View> {
    let source = view.flat(len);
    let mut out = vec![[0; TO]; len];
    for (row, (out, value)) in out.iter_mut().zip(source.values.as_chunks().0).enumerate() {
        match compute(*value) {
            Some(value) => *out = value,
            None if source.is_null(row) => {}
            None => return None,
        }
    }
    Some(Vector::new(kind, len, source.validity.clone(), out.into_flattened()).into())
}

#[inline(always)]
pub fn zip<const WIDTH: usize>(
    args: &[View],
    len: usize,
    compute: impl Fn([u8; WIDTH], [u8; WIDTH]) -> Option<[u8; WIDTH]>,
) -> Option<View> {
    let (a, b, validity) = Operand::pair(args, len);
    let (left, right) = (a.vector.values.as_chunks().0, b.vector.values.as_chunks().0);
    let mut out = vec![[0; WIDTH]; len];
    for (row, out) in out.iter_mut().enumerate() {
        match compute(left[row & a.mask], right[row & b.mask]) {
            Some(value) => *out = value,
            None if is_valid(validity.as_ref(), row) => return None,
            None => {}
        }
    }
    Some(Vector::new(a.vector.kind, len, validity, out.into_flattened()).into())
}

/// `i64::checked_mul` is a call in WebAssembly, and most factors are small.
#[inline(always)]
pub fn multiply(a: i64, b: i64) -> Option<i64> {
    if i32::try_from(a).is_ok() && i32::try_from(b).is_ok() { Some(a * b) } else { a.checked_mul(b) }
}

/// The orderings for which a comparison is true: a bit each for less, equal and greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Comparison(u8);

impl Comparison {
    pub fn of(operator: &str) -> Self {
        Self(match operator {
            "<" => 0b001,
            "<=" => 0b011,
            ">" => 0b100,
            ">=" => 0b110,
            "!=" => 0b101,
            _ => 0b010,
        })
    }

    #[inline(always)]
    pub fn holds(self, order: Ordering) -> bool {
        self.0 >> (order as i8 + 1) & 1 == 1
    }

    pub fn is_equality(self) -> bool {
        self.holds(Ordering::Less) == self.holds(Ordering::Greater)
    }

    /// Compares two views of one type.
    pub fn apply(self, args: &[View], len: usize) -> Option<View> {
        let kind = args[0].base.kind;
        if kind.is_nested() {
            return None;
        }
        let (a, b, validity) = Operand::pair(args, len);
        macro_rules! by {
            ($number:ty, $order:expr) => {{
                let (left, right) = (a.vector.values.as_chunks().0, b.vector.values.as_chunks().0);
                let read = <$number>::from_le_bytes;
                bits(len, |row| self.holds($order(read(left[row & a.mask]), read(right[row & b.mask]))))
            }};
            ($number:ty) => {
                by!($number, |a: $number, b| a.cmp(&b))
            };
        }
        let texts = |row| (a.vector.bytes(row & a.mask), b.vector.bytes(row & b.mask));
        let values = match kind {
            Kind::Int(4) | Kind::Date => by!(i32),
            Kind::Int(8) | Kind::Time(_) | Kind::Timestamp(_) | Kind::Instant(_) => by!(i64),
            Kind::Uint(8) => by!(u64),
            Kind::Decimal(..=38, _) => by!(i128),
            Kind::Float => by!(f32, |a: f32, b: f32| compare_floats(a.into(), b.into())),
            Kind::Double => by!(f64, compare_floats),
            Kind::Text | Kind::Blob if self.is_equality() => {
                let wanted = self.holds(Ordering::Equal);
                bits(len, |row| matches!(texts(row), (a, b) if a == b) == wanted)
            }
            Kind::Text | Kind::Blob => bits(len, |row| matches!(texts(row), (a, b) if self.holds(a.cmp(b)))),
            _ => return None,
        };
        Some(Vector::new(Kind::Boolean, len, validity, values).into())
    }
}
