//! Runs a bound query on a batch, and accounts for each of its records.

use std::rc::Rc;
use std::sync::Arc;

use cofferdam_sdk::{Batch, Outcome, Payload, Reject, Rows, Schema};

use crate::eval::{Failures, Frame, compose, ordinals};
use crate::expr::Expr;
use crate::vector::{self, NO_ROW, Picks, Vector, View, set_bits};

/// A query as it runs on one schema.
pub struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) output: Arc<Schema>,
}

pub enum Step {
    Filter(Expr),
    Unnest(Unnest),
    /// Replaces all slots with these columns.
    Project(Vec<(String, Expr)>),
}

/// Makes a row for each element. Several lists advance together, and the shorter ones end in nulls.
#[derive(Default)]
pub struct Unnest {
    /// Each list, and the slot for its elements.
    pub lists: Vec<(Expr, usize)>,
    /// The slot for the elements' numbers.
    pub ordinality: Option<usize>,
    /// A row without elements stays, with a null.
    pub keep_empty: bool,
}

impl Plan {
    pub(crate) fn run(&self, input: Rows) -> Outcome {
        let Rows { schema, len, columns } = input;
        let slots = columns.into_iter().zip(&schema.fields);
        let slots = slots.map(|(column, field)| Vector::from_column(column, field).into()).collect();
        let mut run = Run {
            frame: Frame::new(len, slots),
            origins: Rc::new((0..len as u32).collect()),
            rejected: vec![false; len],
            rejects: Vec::new(),
        };
        for step in &self.steps {
            let known = run.rejects.len();
            match step {
                Step::Filter(condition) => run.filter(condition),
                Step::Unnest(unnest) => run.unnest(unnest),
                Step::Project(columns) => {
                    run.frame.slots = columns.iter().map(|(name, expr)| run.eval(expr, Some(name))).collect();
                }
            }
            if run.rejects.len() > known {
                let survives = |&row: &u32| !run.rejected[run.origins[row as usize] as usize];
                run.keep((0..run.frame.len as u32).filter(survives).collect());
            }
        }
        run.finish(&self.output)
    }
}

struct Run {
    frame: Frame,
    /// For each row, its input record.
    origins: Picks,
    /// For each input record.
    rejected: Vec<bool>,
    rejects: Vec<Reject>,
}

impl Run {
    fn eval(&mut self, expr: &Expr, column: Option<&String>) -> View {
        let mut failures = Failures::new();
        let view = self.frame.eval(expr, &mut failures);
        for (row, reason) in failures {
            let index = self.origins[row as usize];
            if !std::mem::replace(&mut self.rejected[index as usize], true) {
                self.rejects.push(Reject { index, column: column.cloned(), reason });
            }
        }
        view
    }

    fn pick(&mut self, rows: &Picks) {
        self.frame = self.frame.pick(rows);
        self.origins = compose(&self.origins, rows);
    }

    fn keep(&mut self, rows: Vec<u32>) {
        if rows.len() < self.frame.len {
            self.pick(&Rc::new(rows));
        }
    }

    fn filter(&mut self, condition: &Expr) {
        let len = self.frame.len;
        let holds = self.eval(condition, None).rows_that_are(true, len);
        self.keep(set_bits(&holds, len));
    }

    fn unnest(&mut self, unnest: &Unnest) {
        let lists: Vec<View> = unnest.lists.iter().map(|(list, _)| self.eval(list, None)).collect();
        let (mut parents, mut elements) = (Vec::new(), vec![Vec::new(); lists.len()]);
        for row in 0..self.frame.len {
            let entries = |list: &View| list.base.entries(list.index(row));
            let longest = lists.iter().map(|list| entries(list).len()).max().unwrap_or(0);
            parents.resize(parents.len() + longest.max(unnest.keep_empty.into()), row as u32);
            for (list, elements) in lists.iter().zip(&mut elements) {
                elements.extend(entries(list).map(|element| element as u32));
                elements.resize(parents.len(), NO_ROW);
            }
        }
        let parents = Rc::new(parents);
        self.pick(&parents);
        if let Some(slot) = unnest.ordinality {
            let number = |(row, &element): (usize, _)| if element == NO_ROW { NO_ROW } else { row as u32 };
            let numbered = elements[0].iter().enumerate().map(number).collect();
            self.frame.set(slot, View::picked_or_null(&ordinals(&parents).base, numbered));
        }
        for ((list, elements), (_, slot)) in lists.iter().zip(elements).zip(&unnest.lists) {
            let items = &list.base.children[0];
            // Lists in their own order, and without padding, give ascending elements.
            let in_order = matches!(list.rows, vector::Rows::All) && lists.len() == 1 && !unnest.keep_empty;
            let whole = in_order && elements.len() == items.len;
            self.frame.set(
                *slot,
                if whole { View::all(items.clone()) } else { View::picked_or_null(items, elements) },
            );
        }
    }

    fn finish(self, schema: &Arc<Schema>) -> Outcome {
        let Self { frame: Frame { len, slots }, origins, rejected: mut accounted, mut rejects } = self;
        origins.iter().for_each(|&origin| accounted[origin as usize] = true);
        let skipped = (0..accounted.len() as u32).filter(|&record| !accounted[record as usize]).collect();
        rejects.sort_unstable_by_key(|reject| reject.index);
        // With the views gone, a column that is selected once has one owner, and moves.
        let vectors: Vec<Rc<Vector>> = slots.into_iter().map(|view| view.flat(len)).collect();
        let columns = vectors.into_iter().zip(&schema.fields);
        let columns = columns.map(|(vector, field)| vector.into_column(field, false)).collect();
        let payload = Payload::Rows(Rows { schema: schema.clone(), len, columns });
        let batch = (len > 0).then(|| Batch { payload, origins: Rc::unwrap_or_clone(origins) });
        Outcome { batches: batch.into_iter().collect(), rejects, skipped }
    }
}
