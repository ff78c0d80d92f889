//! Some rows of a vector, not yet copied.

use std::rc::Rc;

use super::{NO_ROW, Vector, bit, bits, both_valid};
use crate::value::Value;

/// Row numbers that several views share.
pub type Picks = Rc<Vec<u32>>;

#[derive(Debug, Clone)]
pub enum Rows {
    All,
    /// A constant: the vector's only row, as often as is needed.
    Repeated,
    Picked(Picks),
}

#[derive(Debug, Clone)]
pub struct View {
    pub base: Rc<Vector>,
    pub rows: Rows,
}

impl From<Vector> for View {
    fn from(vector: Vector) -> Self {
        Self::all(Rc::new(vector))
    }
}

impl View {
    pub fn all(base: Rc<Vector>) -> Self {
        Self { base, rows: Rows::All }
    }

    pub fn picked(base: Rc<Vector>, picks: Vec<u32>) -> Self {
        Self { base, rows: Rows::Picked(Rc::new(picks)) }
    }

    /// As [`Self::picked`], and [`NO_ROW`] gives a null.
    pub fn picked_or_null(base: &Rc<Vector>, picks: Vec<u32>) -> Self {
        if picks.contains(&NO_ROW) {
            base.gather_or_null(&picks).into()
        } else {
            Self::picked(base.clone(), picks)
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.rows, Rows::Repeated)
    }

    /// Where a row lies in the base.
    #[inline(always)]
    pub fn index(&self, row: usize) -> usize {
        match &self.rows {
            Rows::All => row,
            Rows::Repeated => 0,
            Rows::Picked(picks) => picks[row] as usize,
        }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.base.is_null(self.index(row))
    }

    pub fn value(&self, row: usize) -> Value<'_> {
        self.base.value(self.index(row))
    }

    /// The `len` rows as a vector.
    pub fn flat(&self, len: usize) -> Rc<Vector> {
        match &self.rows {
            Rows::All => self.base.clone(),
            Rows::Repeated => Rc::new(self.base.gather(&vec![0; len])),
            Rows::Picked(picks) => Rc::new(self.base.gather(picks)),
        }
    }

    pub fn validity(&self, len: usize) -> Option<Vec<u8>> {
        let validity = self.base.validity.as_ref()?;
        Some(self.spread(validity, len))
    }

    /// A bit for each row in which a boolean is `wanted`, and so not null.
    pub fn rows_that_are(&self, wanted: bool, len: usize) -> Vec<u8> {
        let mut found = self.spread(&self.base.values, len);
        if !wanted {
            found.iter_mut().for_each(|byte| *byte = !*byte);
        }
        both_valid(Some(found), self.validity(len).as_deref()).unwrap_or_default()
    }

    /// Turns a bit for each row of the base into one for each row of the view.
    fn spread(&self, source: &[u8], len: usize) -> Vec<u8> {
        match &self.rows {
            Rows::All => source.to_vec(),
            Rows::Repeated => vec![if bit(source, 0) { u8::MAX } else { 0 }; len.div_ceil(8)],
            Rows::Picked(picks) => bits(len, |row| bit(source, picks[row] as usize)),
        }
    }

    /// A struct's field, null wherever the struct is.
    pub fn field(&self, index: usize) -> Self {
        let mut child = self.base.children[index].clone();
        if self.base.has_nulls() {
            let child = Rc::make_mut(&mut child);
            child.validity = both_valid(child.validity.take(), self.base.validity.as_deref());
        }
        Self { base: child, rows: self.rows.clone() }
    }
}
