//! Binds one expression.

use cofferdam_sdk::Schema;

use super::scope::{RECORD_TYPE, Scope};
use crate::cast::{cast, number};
use crate::coerce::condition;
use crate::error::{Refusal, Result, refuse};
use crate::expr::{Expr, Op};
use crate::functions::compare::{case, compare, connect};
use crate::functions::{self, FILTERS, TRANSFORMS, list, map};
use crate::syntax::{Form, MAX_DEPTH, Term};
use crate::types::{BIGINT, BOOLEAN, DOUBLE, HUGEINT, INTEGER, Kind, TEXT, Type};
use crate::value::Value;

/// Each use of an alias repeats its expression, so a short query can double it many times.
const MAX_OPERATIONS: usize = 100_000;

impl Scope {
    pub fn bind(&mut self, term: &Term) -> Result<Expr> {
        let expr = match &term.form {
            Form::Name(parts) => self.resolve(parts),
            Form::Null => Ok(Expr::null()),
            Form::Boolean(value) => Ok(Expr::constant(&(*value).into(), BOOLEAN)),
            Form::Number(digits) => number_literal(digits),
            Form::Text(text) => Ok(Expr::literal(&text.as_str().into(), TEXT)),
            Form::Call(name) => self.call(name, &term.args),
            Form::Field(name) => map::field(&self.bind(&term.args[0])?, name),
            Form::Cast { to, lenient } => cast(&self.bind(&term.args[0])?, to, *lenient),
            Form::And => self.connective(&term.args, false),
            Form::Or => self.connective(&term.args, true),
            Form::Case { has_operand } => self.case(&term.args, *has_operand),
            Form::Struct(names) => map::pack(names.iter().cloned().zip(self.bind_all(&term.args)?).collect()),
            Form::Lambda(_) => refuse!("only `list_transform` and `list_filter` take a lambda"),
            Form::Unnest { recursive } => {
                self.bind(&term.args[0]).and_then(|list| self.unnest(&list, *recursive))
            }
        }?;
        if expr.size > MAX_OPERATIONS || expr.depth > 2 * MAX_DEPTH {
            refuse!(
                "an expression is too large once its aliases are written out; split it into two transforms"
            );
        }
        if expr.ty.depth() > Schema::MAX_DEPTH || expr.ty.fields() > Schema::MAX_FIELDS {
            refuse!("an expression's type is nested too deeply, or has too many fields");
        }
        Ok(expr)
    }

    fn bind_all(&mut self, terms: &[Term]) -> Result<Vec<Expr>> {
        terms.iter().map(|term| self.bind(term)).collect()
    }

    fn call(&mut self, name: &str, args: &[Term]) -> Result<Expr> {
        match name {
            "if" if args.len() == 3 => self.case(args, false),
            _ if TRANSFORMS.contains(&name) || FILTERS.contains(&name) => self.with_lambda(name, args),
            _ => functions::bind(name, self.bind_all(args)?),
        }
    }

    /// Binds what not every row reaches, and where `unnest` therefore cannot be.
    fn bind_branch(&mut self, term: &Term) -> Result<Expr> {
        let unnests = self.unnests.take();
        let expr = self.bind(term);
        self.unnests = unnests;
        expr
    }

    /// AND, for which `decisive` is false, or OR. Where `_type` decides it, the rest need not fit the schema.
    fn connective(&mut self, terms: &[Term], decisive: bool) -> Result<Expr> {
        let operands: Vec<Result<Expr>> = terms.iter().map(|term| condition(&self.bind(term)?)).collect();
        let mut unknown = false;
        for (term, operand) in terms.iter().zip(&operands) {
            match operand.as_ref().ok().and_then(|operand| by_type(&[term], operand)) {
                Some(Value::Bool(value)) if value == decisive => {
                    return Ok(Expr::constant(&value.into(), BOOLEAN));
                }
                Some(Value::Null) => unknown = !decisive,
                _ => {}
            }
        }
        match operands.into_iter().collect::<Result<Vec<_>>>() {
            Ok(operands) => connect(if decisive { Op::Or } else { Op::And }, &operands),
            // Records of no named type: this AND cannot be true for them.
            Err(_) if unknown => Ok(Expr::constant(&Value::Null, BOOLEAN)),
            Err(refusal) => Err(refusal),
        }
    }

    /// The results that `_type` rules out need not fit the schema.
    fn case(&mut self, terms: &[Term], has_operand: bool) -> Result<Expr> {
        let (operand_term, arms) = terms.split_at(has_operand.into());
        let operand = operand_term.first().map(|operand| self.bind_branch(operand)).transpose()?;
        let mut args = Vec::new();
        for arm in arms.chunks(2) {
            let [test, result] = arm else {
                args.push(self.bind_branch(&arm[0])?);
                break;
            };
            let mut holds = self.bind_branch(test)?;
            if let Some(operand) = &operand {
                holds = compare("=", vec![operand.clone(), holds])?;
            }
            let holds = condition(&holds)?;
            let verdict =
                by_type(&[test, operand_term.first().unwrap_or(test)], &holds).map(|value| value.is_true());
            match verdict {
                Some(false) => {}
                Some(true) => {
                    args.push(self.bind_branch(result)?);
                    break;
                }
                None => args.extend([holds, self.bind_branch(result)?]),
            }
        }
        case(args)
    }

    fn with_lambda(&mut self, name: &str, args: &[Term]) -> Result<Expr> {
        let [list, Term { form: Form::Lambda(names), args: body }] = args else {
            refuse!("`{name}` takes a list and a lambda, as in {name}(items, lambda x: x > 0)");
        };
        if names.len() > 2 {
            refuse!("a lambda takes an element, and perhaps its number");
        }
        let (list, _) = list::as_list(name, &self.bind(list)?)?;
        let (slot, outer) = (self.new_slots(2), self.parameters.len());
        let values =
            [Expr::slot(slot, list.ty.children[0].clone(), 0), Expr::slot(slot + 1, BIGINT.into(), 0)];
        self.parameters.extend(names.iter().cloned().zip(values));
        let body = self.bind_branch(&body[0]);
        self.parameters.truncate(outer);
        let filters = FILTERS.contains(&name);
        let body = if filters { condition(&body?)? } else { body? };
        let ty = Type::list(body.ty.clone().without_identity()).with_nulls(list.ty.nullable);
        let results = Expr::new(Op::Lambda(slot), vec![list.clone(), body], ty);
        Ok(if filters { list::select(list, results) } else { results })
    }
}

/// A condition's value, if it is a constant that `_type` had a part in.
fn by_type<'a>(terms: &[&Term], condition: &'a Expr) -> Option<Value<'a>> {
    condition.as_constant().filter(|_| terms.iter().any(|term| term.mentions(RECORD_TYPE)))
}

fn number_literal(text: &str) -> Result<Expr> {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let kind = match (text.parse::<i128>(), text.split_once('.')) {
        (Ok(value), _) => {
            let magnitude = value.saturating_abs();
            let kind = [INTEGER, BIGINT]
                .into_iter()
                .find(|kind| kind.holds(if *kind == INTEGER { magnitude } else { value }));
            return Ok(Expr::literal(&Value::Int(value), kind.unwrap_or(HUGEINT)));
        }
        (_, Some((_, fraction))) if digits <= 38 && !text.contains(['e', 'E']) => {
            Kind::Decimal(digits as u8, fraction.len() as u8)
        }
        (_, None) if digits <= 76 && !text.contains(['e', 'E']) => Kind::Decimal(digits as u8, 0),
        _ => DOUBLE,
    };
    let value = number::parse(text, kind).map_err(|_| Refusal(format!("{text} is not a number")))?;
    Ok(Expr::constant(&value, kind))
}
