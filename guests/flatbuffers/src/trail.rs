//! A fault, and the way to the field that has it.

use std::fmt::Display;

use cofferdam_sdk::Reject;

/// Enough to find a field. A recursive value's whole path could fill a page.
const MAX_NAMES: usize = 8;

/// Boxed, so that results stay small on the paths where nothing is wrong.
#[derive(Debug)]
pub struct Trail<F>(Box<(F, Vec<String>)>);

impl<F> From<F> for Trail<F> {
    #[cold]
    fn from(fault: F) -> Self {
        Self(Box::new((fault, Vec::new())))
    }
}

impl<F: Display> Trail<F> {
    #[cold]
    pub fn within(mut self, name: &str) -> Self {
        self.0.1.push(name.to_owned());
        self
    }

    pub fn fault(&self) -> &F {
        &self.0.0
    }

    /// Such as `route.stops.name`.
    pub fn path(&self) -> String {
        let outermost: Vec<&str> = self.0.1.iter().rev().take(MAX_NAMES).map(String::as_str).collect();
        outermost.join(".") + if self.0.1.len() > MAX_NAMES { "..." } else { "" }
    }

    pub fn reject(&self, index: usize) -> Reject {
        match self.0.1.as_slice() {
            [] => Reject::new(index, self.fault()),
            [column] => Reject::new(index, self.fault()).in_column(column),
            [.., column] => {
                Reject::new(index, format!("in `{}`, {}", self.path(), self.fault())).in_column(column)
            }
        }
    }
}
