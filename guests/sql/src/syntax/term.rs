//! Lowers sqlparser's expressions.

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, FunctionArg,
    FunctionArgExpr, FunctionArguments, InTarget, Subscript, TrimWhereField, UnaryOperator, Value,
};

use super::{Form, MAX_DEPTH, Term, type_name};
use crate::error::{Refusal, Result, refuse};
use crate::functions::check_name;
use crate::types::Kind;

pub fn lower(expr: &Expr) -> Result<Term> {
    Lowering { depth: 0 }.term(expr)
}

pub fn name_parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.clone()).collect()
}

fn no_subqueries() -> Refusal {
    Refusal(
        "subqueries in expressions are not supported: a transform sees one record of `input` at a time"
            .to_owned(),
    )
}

fn text(text: impl ToString) -> Term {
    Term::leaf(Form::Text(text.to_string()))
}

fn number(digits: &str) -> Term {
    Term::leaf(Form::Number(digits.replace('_', "")))
}

fn negate(negated: bool, term: Term) -> Term {
    if negated { Term::call("NOT", vec![term]) } else { term }
}

#[derive(Clone, Copy)]
struct Lowering {
    depth: usize,
}

impl Lowering {
    fn deeper(self, levels: usize) -> Result<Self> {
        if self.depth + levels > MAX_DEPTH {
            refuse!("an expression is nested over {MAX_DEPTH} deep; split it into two transforms");
        }
        Ok(Self { depth: self.depth + levels })
    }

    fn terms(self, exprs: &[&Expr]) -> Result<Vec<Term>> {
        exprs.iter().map(|expr| self.term(expr)).collect()
    }

    fn call(self, name: &str, args: &[&Expr]) -> Result<Term> {
        Ok(Term::call(name, self.terms(args)?))
    }

    fn call_with(self, name: &str, args: &[&Expr], last: &Option<Box<Expr>>) -> Result<Term> {
        self.call(name, &[args, last.as_deref().as_slice()].concat())
    }

    /// Only what chains is here, so that a long chain has small frames.
    fn term(self, expr: &Expr) -> Result<Term> {
        let inner = self.deeper(1)?;
        match expr {
            Expr::Nested(expr) => inner.term(expr),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                inner.connective(expr, op)
            }
            Expr::BinaryOp { left, op, right } => inner.binary(left, op, right),
            _ => inner.deeper(1)?.other(expr),
        }
    }

    fn connective(self, mut expr: &Expr, connective: &BinaryOperator) -> Result<Term> {
        let mut operands = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expr
            && op == connective
        {
            operands.push(&**right);
            expr = left;
        }
        operands.push(expr);
        operands.reverse();
        Ok(Term::new(
            if *connective == BinaryOperator::And { Form::And } else { Form::Or },
            self.terms(&operands)?,
        ))
    }

    fn binary(self, left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Term> {
        let symbol = op.to_string();
        let (name, negated) = match symbol.as_str() {
            "<>" => ("!=", false),
            "<@" => return self.call("@>", &[right, left]),
            "IN" | "NOT IN" => return Ok(negate(symbol != "IN", self.call("contains", &[right, left])?)),
            "~*" | "!~*" => {
                let args = [self.terms(&[left, right])?, vec![text("i")]].concat();
                return Ok(negate(symbol != "~*", Term::call("regexp_matches", args)));
            }
            "~" | "!~" => ("regexp_matches", symbol == "!~"),
            "!~~" | "!~~*" => (&symbol[1..], true),
            "+" | "-" | "*" | "/" | "//" | "%" | "^" | "&" | "|" | "<<" | ">>" | "||" | "=" | "<" | "<="
            | ">" | ">=" | "->" | "->>" | "@>" | "&&" | "^@" | "~~" | "~~*" => (symbol.as_str(), false),
            _ => refuse!("the operator {symbol} is not supported"),
        };
        Ok(negate(negated, self.call(name, &[left, right])?))
    }

    #[inline(never)]
    fn other(self, expr: &Expr) -> Result<Term> {
        match expr {
            Expr::Identifier(name) => Ok(Term::leaf(Form::Name(vec![name.value.clone()]))),
            Expr::CompoundIdentifier(parts) => {
                self.deeper(parts.len())?;
                Ok(Term::leaf(Form::Name(parts.iter().map(|part| part.value.clone()).collect())))
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let inner = self.deeper(access_chain.len())?;
                access_chain.iter().try_fold(inner.term(root)?, |term, access| inner.access(term, access))
            }
            Expr::Value(value) => literal(&value.value),
            Expr::TypedString(typed) => {
                let form = Form::Cast { to: type_name::lower(&typed.data_type, 0)?, lenient: false };
                Ok(Term::new(form, vec![literal(&typed.value.value)?]))
            }
            Expr::Cast { kind, expr, data_type, format: None } => {
                let lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                Ok(Term::new(
                    Form::Cast { to: type_name::lower(data_type, 0)?, lenient },
                    self.terms(&[expr])?,
                ))
            }
            Expr::UnaryOp { op, expr } => match (op, self.term(expr)?) {
                (UnaryOperator::Minus, Term { form: Form::Number(digits), .. })
                    if !digits.starts_with('-') =>
                {
                    Ok(number(&format!("-{digits}")))
                }
                (_, operand) => Ok(Term::call(&op.to_string(), vec![operand])),
            },
            Expr::Case { operand, conditions, else_result, .. } => {
                let arms = conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]);
                let mut args = self.terms(&operand.as_deref().into_iter().chain(arms).collect::<Vec<_>>())?;
                args.push(
                    else_result.as_ref().map_or(Ok(Term::leaf(Form::Null)), |result| self.term(result))?,
                );
                Ok(Term::new(Form::Case { has_operand: operand.is_some() }, args))
            }
            Expr::Function(function) => self.function(function, None),
            Expr::Lambda(lambda) => {
                let names = lambda.params.iter().map(|parameter| parameter.name.value.clone()).collect();
                Ok(Term::new(Form::Lambda(names), self.terms(&[&lambda.body])?))
            }
            Expr::Array(array) => self.call("list_value", &array.elem.iter().collect::<Vec<_>>()),
            Expr::Dictionary(fields) => {
                let values = self.terms(&fields.iter().map(|field| &*field.value).collect::<Vec<_>>())?;
                Ok(Term::new(
                    Form::Struct(fields.iter().map(|field| field.key.value.clone()).collect()),
                    values,
                ))
            }
            Expr::Map(map) => {
                let (keys, values): (Vec<_>, Vec<_>) =
                    map.entries.iter().map(|entry| (&*entry.key, &*entry.value)).unzip();
                Ok(Term::call(
                    "map",
                    vec![self.call("list_value", &keys)?, self.call("list_value", &values)?],
                ))
            }
            Expr::Exists { .. } | Expr::Subquery(_) => Err(no_subqueries()),
            _ => self.predicate(expr),
        }
    }

    #[inline(never)]
    fn predicate(self, expr: &Expr) -> Result<Term> {
        let (negated, term) = match expr {
            Expr::IsNull(expr) | Expr::IsUnknown(expr) => (false, self.call("IS_NULL", &[expr])),
            Expr::IsNotNull(expr) | Expr::IsNotUnknown(expr) => (false, self.call("IS_NOT_NULL", &[expr])),
            Expr::IsTrue(expr) => (false, self.call("IS_TRUE", &[expr])),
            Expr::IsNotTrue(expr) => (true, self.call("IS_TRUE", &[expr])),
            Expr::IsFalse(expr) => (false, self.call("IS_FALSE", &[expr])),
            Expr::IsNotFalse(expr) => (true, self.call("IS_FALSE", &[expr])),
            Expr::IsDistinctFrom(a, b) => (false, self.call("IS_DISTINCT_FROM", &[a, b])),
            Expr::IsNotDistinctFrom(a, b) => (false, self.call("IS_NOT_DISTINCT_FROM", &[a, b])),
            Expr::Between { expr, negated, low, high } => {
                (*negated, self.call("BETWEEN", &[expr, low, high]))
            }
            Expr::In { expr, target: InTarget::List(choices), negated, .. } => {
                (*negated, self.call("IN", &[&**expr].into_iter().chain(choices).collect::<Vec<_>>()))
            }
            Expr::In { .. } => return Err(no_subqueries()),
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                (false, self.call("ANY", &[left, right]))
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                (true, self.call("ANY", &[left, right]))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                (*negated, self.call_with("~~", &[expr, pattern], escape_char))
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                (*negated, self.call_with("~~*", &[expr, pattern], escape_char))
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
                (*negated, self.call("regexp_full_match", &[expr, pattern]))
            }
            _ => (false, self.special_function(expr)),
        };
        Ok(negate(negated, term?))
    }

    /// The functions that have a syntax of their own.
    #[inline(never)]
    fn special_function(self, expr: &Expr) -> Result<Term> {
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            Expr::Extract { field, expr, .. } => Ok(Term::call(
                "date_part",
                vec![text(field.to_string().trim_matches('\'')), self.term(expr)?],
            )),
            Expr::Ceil { expr, field } if *field == WHOLE => self.call("ceil", &[expr]),
            Expr::Floor { expr, field } if *field == WHOLE => self.call("floor", &[expr]),
            Expr::Position { expr, r#in } => self.call("position", &[r#in, expr]),
            Expr::AtTimeZone { timestamp, time_zone } => self.call("timezone", &[time_zone, timestamp]),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let mut call = self.call_with("substring", &[expr], substring_for)?;
                call.args.insert(1, substring_from.as_ref().map_or(Ok(number("1")), |from| self.term(from))?);
                Ok(call)
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let args = [&**expr].into_iter().chain(trim_characters.iter().flatten());
                self.call_with(name, &args.collect::<Vec<_>>(), trim_what)
            }
            Expr::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => {
                Ok(match leading_field {
                    Some(unit) => Term::call("INTERVAL", vec![self.term(value)?, text(unit)]),
                    None => Term::new(
                        Form::Cast { to: Kind::Interval.into(), lenient: false },
                        self.terms(&[value])?,
                    ),
                })
            }
            Expr::Tuple(_) => refuse!("a struct needs names for its fields, as in {{'a': 1, 'b': 2}}"),
            Expr::AnyOp { .. } | Expr::AllOp { .. } => {
                refuse!("of ANY and ALL, only `= ANY` and `<> ALL` are supported")
            }
            Expr::Collate { .. } => refuse!("COLLATE is not supported; compare with lower()"),
            _ => refuse!("an expression has a form that is not supported; see the manual's page on SQL"),
        }
    }

    fn access(self, mut term: Term, access: &AccessExpr) -> Result<Term> {
        match access {
            AccessExpr::Dot(Expr::Identifier(field)) => {
                let Form::Name(parts) = &mut term.form else {
                    return Ok(Term::new(Form::Field(field.value.clone()), vec![term]));
                };
                parts.push(field.value.clone());
                Ok(term)
            }
            AccessExpr::Dot(Expr::Function(function)) => self.function(function, Some(term)),
            AccessExpr::Subscript(Subscript::Index { index }) => {
                Ok(Term::call("array_extract", vec![term, self.term(index)?]))
            }
            AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                let bound = |bound: &Option<Expr>, default| {
                    bound.as_ref().map_or(Ok(number(default)), |bound| self.term(bound))
                };
                Ok(Term::call("array_slice", vec![term, bound(lower_bound, "1")?, bound(upper_bound, "-1")?]))
            }
            AccessExpr::Subscript(_) => refuse!("a slice with a step is not supported"),
            AccessExpr::Dot(_) => refuse!("a field's name or a function must follow a dot"),
        }
    }

    /// In `x.f(y)`, `x` is the first argument.
    #[inline(never)]
    fn function(self, function: &ast::Function, receiver: Option<Term>) -> Result<Term> {
        let mut parts = name_parts(&function.name);
        let name = parts.pop().unwrap_or_default().to_ascii_lowercase();
        if function.over.is_some() {
            refuse!(
                "window functions such as `{name}` are not supported, because a transform sees one record \
                 at a time"
            );
        }
        let cast = (name == "date").then(|| Kind::Date.into());
        if !matches!(name.as_str(), "unnest" | "struct_pack") && cast.is_none() {
            check_name(&name)?;
        }
        let FunctionArguments::List(list) = &function.args else { return Err(no_subqueries()) };
        let modified = function.filter.is_some()
            || function.null_treatment.is_some()
            || !function.within_group.is_empty();
        if modified
            || list.duplicate_treatment.is_some()
            || !list.clauses.is_empty()
            || !matches!(function.parameters, FunctionArguments::None)
        {
            refuse!("`{name}` is not an aggregate, and takes no DISTINCT, FILTER or ORDER BY");
        }
        let first = receiver.or((!parts.is_empty()).then(|| Term::leaf(Form::Name(parts))));
        let (mut args, mut names, mut named) = (Vec::from_iter(first), Vec::new(), Vec::new());
        for arg in &list.args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => args.push(self.term(expr)?),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
                    names.push(name.value.clone());
                    named.push(self.term(expr)?);
                }
                _ => refuse!("`{name}` does not take `*`"),
            }
        }
        match (name.as_str(), args.len(), named.as_slice(), cast) {
            (_, 1, [], Some(to)) => Ok(Term::new(Form::Cast { to, lenient: false }, args)),
            ("unnest", 1, [], _) => Ok(Term::new(Form::Unnest { recursive: false }, args)),
            ("unnest", 1, &[Term { form: Form::Boolean(recursive), .. }], _)
                if names[0].eq_ignore_ascii_case("recursive") =>
            {
                Ok(Term::new(Form::Unnest { recursive }, args))
            }
            ("unnest", ..) => refuse!("`unnest` takes one list or struct, and perhaps `recursive := true`"),
            ("struct_pack", 0, ..) => Ok(Term::new(Form::Struct(names), named)),
            ("struct_pack", ..) => refuse!("`struct_pack` takes named arguments, as in `a := 1`"),
            ("struct_insert", ..) => {
                Ok(Term::call(&name, [args, vec![Term::new(Form::Struct(names), named)]].concat()))
            }
            (_, _, [], _) => Ok(Term::call(&name, args)),
            _ => refuse!("`{name}` takes no named arguments"),
        }
    }
}

fn literal(value: &Value) -> Result<Term> {
    Ok(match value {
        Value::Null => Term::leaf(Form::Null),
        Value::Boolean(value) => Term::leaf(Form::Boolean(*value)),
        Value::Number(digits, false) => number(digits),
        Value::SingleQuotedString(value) | Value::EscapedStringLiteral(value) => text(value),
        Value::DollarQuotedString(quoted) => text(&quoted.value),
        _ => refuse!("the literal {value} is not supported"),
    })
}
