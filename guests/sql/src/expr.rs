//! Bound expressions: every name is a slot, and every argument has the type that its function takes.

use std::ops::Deref;
use std::rc::Rc;

use crate::eval::{Failures, Frame};
use crate::types::{Kind, Type};
use crate::value::{Computed, Value};
use crate::vector::{Builder, Rows, Vector, View};

#[derive(Clone)]
pub struct Expr(Rc<Node>);

pub struct Node {
    pub op: Op,
    pub args: Vec<Expr>,
    pub ty: Type,
    /// An integer or a string as the query wrote it, which takes the type that its use asks for.
    pub literal: bool,
    /// It cannot fail, and is so quick that leaving rows out would cost more than it saves.
    pub light: bool,
    /// How many rounds of the select list's `unnest` must come first.
    pub level: usize,
    /// Shared subtrees count each time, as they do in evaluation.
    pub size: usize,
    pub depth: usize,
}

pub enum Op {
    Slot(usize),
    Constant(Rc<Vector>),
    /// A struct's field.
    Field(usize),
    Call(Call),
    And,
    Or,
    /// Conditions and results in turn, and then the result for all other rows.
    Case,
    Coalesce,
    /// Null for the rows in which its argument fails.
    Try,
    /// A list and a lambda's body, which finds each element in this slot and its number in the next.
    Lambda(usize),
}

impl Deref for Expr {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl Node {
    fn new(op: Op, args: Vec<Expr>, ty: Type) -> Self {
        let light = match &op {
            Op::Slot(_) | Op::Constant(_) | Op::Field(_) | Op::And | Op::Or => true,
            Op::Call(call) => call.light,
            Op::Case | Op::Coalesce | Op::Try | Op::Lambda(_) => false,
        };
        Self {
            light: light && args.iter().all(|arg| arg.light),
            level: args.iter().map(|arg| arg.level).max().unwrap_or(0),
            size: args.iter().fold(1, |size, arg| arg.size.saturating_add(size)),
            depth: 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0),
            literal: false,
            op,
            args,
            ty,
        }
    }
}

impl Expr {
    /// Folds constants. One that fails stays as it is, because no row may ever reach it.
    pub fn new(op: Op, args: Vec<Self>, ty: Type) -> Self {
        let expr = Self(Rc::new(Node::new(op, args, ty)));
        if expr.args.iter().all(|arg| matches!(arg.op, Op::Constant(_))) {
            let mut failures = Failures::new();
            let vector = Frame::new(1, Vec::new()).eval(&expr, &mut failures).flat(1);
            if failures.is_empty() {
                return Self::of_vector(vector, expr.ty.clone(), false);
            }
        }
        expr
    }

    pub fn slot(slot: usize, ty: Type, level: usize) -> Self {
        Self(Rc::new(Node { level, ..Node::new(Op::Slot(slot), Vec::new(), ty) }))
    }

    pub fn constant(value: &Value, ty: impl Into<Type>) -> Self {
        Self::of_value(value, ty.into(), false)
    }

    pub fn literal(value: &Value, kind: Kind) -> Self {
        Self::of_value(value, kind.into(), true)
    }

    pub fn null() -> Self {
        Self::constant(&Value::Null, Kind::Null)
    }

    fn of_value(value: &Value, ty: Type, literal: bool) -> Self {
        let mut builder = Builder::new(&ty);
        builder.push(value);
        Self::of_vector(Rc::new(builder.finish()), ty, literal)
    }

    fn of_vector(mut vector: Rc<Vector>, ty: Type, literal: bool) -> Self {
        let is_null = vector.is_null(0);
        if !is_null {
            Rc::make_mut(&mut vector).validity = None;
        }
        let node = Node::new(Op::Constant(vector), Vec::new(), ty.with_nulls(is_null));
        Self(Rc::new(Node { literal, ..node }))
    }

    /// The kind of its values, however they are stored.
    pub fn kind(&self) -> Kind {
        match self.ty.decoded().kind {
            Kind::FixedBlob(_) => Kind::Blob,
            kind => kind,
        }
    }

    pub fn as_constant(&self) -> Option<Value<'_>> {
        if let Op::Constant(vector) = &self.op { Some(vector.value(0)) } else { None }
    }

    pub fn is_text_literal(&self) -> bool {
        self.literal && self.ty.kind == Kind::Text
    }

    /// Whether it is a column, or a field of one, with nothing done to it.
    pub fn is_column(&self) -> bool {
        match self.op {
            Op::Slot(_) => true,
            Op::Field(_) => self.args[0].is_column(),
            _ => false,
        }
    }
}

pub fn repeated(vector: &Rc<Vector>) -> View {
    View { base: vector.clone(), rows: Rows::Repeated }
}

type ByRow = dyn for<'a> Fn(&'a [Value<'a>]) -> Computed<'a>;
type ByColumn = dyn Fn(&[View], usize) -> Option<View>;

/// How a function is computed: by a loop of its own if it has one that succeeds, else row by row.
pub struct Call {
    pub name: &'static str,
    pub by_row: Box<ByRow>,
    pub by_column: Option<Box<ByColumn>>,
    /// A null argument makes the result null.
    pub strict: bool,
    light: bool,
}

impl Call {
    pub fn new(
        name: &'static str,
        by_row: impl for<'a> Fn(&'a [Value<'a>]) -> Computed<'a> + 'static,
    ) -> Self {
        Self { name, by_row: Box::new(by_row), by_column: None, strict: true, light: false }
    }

    /// A function that only rearranges its arguments' buffers, and so cannot fail.
    pub fn of_columns(name: &'static str, by_column: impl Fn(&[View], usize) -> View + 'static) -> Self {
        Self::new(name, |_| Ok(Value::Null)).with_loop(move |args, len| Some(by_column(args, len)))
    }

    pub fn with_loop(self, by_column: impl Fn(&[View], usize) -> Option<View> + 'static) -> Self {
        Self { by_column: Some(Box::new(by_column)), ..self }
    }

    pub fn taking_nulls(self) -> Self {
        Self { strict: false, ..self }
    }

    /// See [`Node::light`].
    pub fn light(self, light: bool) -> Self {
        Self { light, ..self }
    }

    pub fn bind(self, args: Vec<Expr>, result: impl Into<Type>) -> Expr {
        self.bind_as(args, result.into())
    }

    fn bind_as(self, args: Vec<Expr>, mut result: Type) -> Expr {
        result.nullable |= self.strict && args.iter().any(|arg| arg.ty.nullable);
        Expr::new(Op::Call(self), args, result)
    }
}
