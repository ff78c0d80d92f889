//! The functions and operators, in one table a subject.

mod arithmetic;
pub mod compare;
mod date;
mod encoding;
pub mod json;
pub mod list;
pub mod map;
mod number;
mod pattern;
mod reduce;
mod template;
mod text;

use crate::coerce::{coerce, fits};
use crate::error::{Refusal, Result, nearest, refuse};
use crate::expr::{Call, Expr};
use crate::types::Kind;
use crate::value::{Computed, Value};
use crate::vector::View;

const TABLES: [&[Function]; 12] = [
    arithmetic::FUNCTIONS,
    compare::FUNCTIONS,
    date::FUNCTIONS,
    encoding::FUNCTIONS,
    json::FUNCTIONS,
    list::FUNCTIONS,
    map::FUNCTIONS,
    number::FUNCTIONS,
    pattern::FUNCTIONS,
    reduce::FUNCTIONS,
    template::FUNCTIONS,
    text::FUNCTIONS,
];

/// Those that take a lambda, and that the binder therefore handles itself.
pub const TRANSFORMS: [&str; 4] = ["list_transform", "array_transform", "list_apply", "apply"];
pub const FILTERS: [&str; 3] = ["list_filter", "array_filter", "filter"];

const AGGREGATES: &str = "\
    count sum avg mean min max first last any_value list array_agg string_agg group_concat listagg \
    bool_and bool_or bit_and bit_or bit_xor arg_min arg_max min_by max_by median mode product stddev \
    stddev_pop stddev_samp variance var_pop var_samp quantile quantile_cont quantile_disc \
    approx_count_distinct approx_quantile histogram count_if countif corr json_group_array \
    json_group_object";
const UNREPEATABLE: &str = "\
    now today random uuid uuidv4 uuidv7 gen_random_uuid current_date current_time current_timestamp \
    localtime localtimestamp get_current_time get_current_timestamp transaction_timestamp nextval \
    currval setseed";

type ByRow = for<'a> fn(&'a [Value<'a>]) -> Computed<'a>;
type ByColumn = fn(&[View], usize) -> Option<View>;
type Bind = fn(&'static str, Vec<Expr>) -> Result<Expr>;

/// One form of a function. The first form that takes a call's arguments is the one that it gets.
pub struct Function {
    /// With spaces between them.
    names: &'static str,
    least: usize,
    most: usize,
    form: Form,
    by_column: Option<ByColumn>,
}

enum Form {
    Fixed { takes: &'static [Kind], gives: Kind, by_row: ByRow },
    Generic(Bind),
}

/// A function of these types alone, which gives null if an argument is null.
const fn fixed(names: &'static str, takes: &'static [Kind], gives: Kind, by_row: ByRow) -> Function {
    let form = Form::Fixed { takes, gives, by_row };
    Function { names, least: takes.len(), most: takes.len(), form, by_column: None }
}

/// A function that works out its own types.
const fn generic(names: &'static str, least: usize, most: usize, bind: Bind) -> Function {
    Function { names, least, most, form: Form::Generic(bind), by_column: None }
}

const MANY: usize = usize::MAX;

impl Function {
    const fn last_is_optional(self) -> Self {
        Self { least: self.least - 1, ..self }
    }

    const fn with_loop(self, by_column: ByColumn) -> Self {
        Self { by_column: Some(by_column), ..self }
    }

    fn takes(&self, args: &[Expr]) -> bool {
        (self.least..=self.most).contains(&args.len())
            && match self.form {
                Form::Fixed { takes, .. } => args.iter().zip(takes).all(|(arg, kind)| fits(arg, *kind)),
                Form::Generic(_) => true,
            }
    }
}

fn all() -> impl Iterator<Item = (&'static str, &'static Function)> {
    TABLES
        .into_iter()
        .flatten()
        .flat_map(|function| function.names.split(' ').map(move |name| (name, function)))
}

/// The name of each function that a query can call.
pub fn names() -> Vec<&'static str> {
    let callable =
        all().map(|(name, _)| name).filter(|name| name.starts_with(|first: char| first.is_ascii_lowercase()));
    callable.chain(TRANSFORMS).chain(FILTERS).collect()
}

/// Refuses a name that is no function, before any schema is known.
pub fn check_name(name: &str) -> Result<()> {
    let names = names();
    if names.contains(&name) {
        return Ok(());
    }
    if AGGREGATES.split(' ').any(|aggregate| aggregate == name) {
        refuse!(
            "aggregates such as `{name}` are not supported, because a transform sees one record at a time; \
             aggregate in the destination, or over a list with a function such as `list_sum`"
        );
    }
    if UNREPEATABLE.split(' ').any(|unrepeatable| unrepeatable == name) {
        refuse!(
            "`{name}` is not supported, because a record that is read again must give the same row; \
             use the source's `_timestamp` or `_offset`, or a default in the destination"
        );
    }
    if name == "hash" {
        refuse!("`hash` is not supported, because DuckDB's changes between versions; use `md5_number_lower`");
    }
    match nearest(name, &names) {
        Some(nearest) => refuse!("there is no function `{name}`; did you mean `{nearest}`?"),
        None => refuse!("there is no function `{name}`"),
    }
}

pub fn bind(name: &str, args: Vec<Expr>) -> Result<Expr> {
    let Some((name, function)) = all().find(|(known, function)| *known == name && function.takes(&args))
    else {
        return Err(mismatch(name, &args));
    };
    match function.form {
        Form::Generic(bind) => bind(name, args),
        Form::Fixed { takes, gives, by_row } => {
            let args = args.iter().zip(takes).map(|(arg, kind)| coerce(arg, *kind)).collect::<Result<_>>()?;
            let mut call = Call::new(name, by_row);
            if let Some(by_column) = function.by_column {
                call = call.with_loop(by_column);
            }
            Ok(call.bind(args, gives))
        }
    }
}

fn mismatch(name: &str, args: &[Expr]) -> Refusal {
    let given: Vec<String> = args.iter().map(|arg| arg.ty.to_string()).collect();
    let form = |(_, function): (_, &Function)| match function.form {
        Form::Fixed { takes, .. } => Some(takes.iter().map(Kind::to_string).collect::<Vec<_>>().join(", ")),
        Form::Generic(_) => None,
    };
    let forms: Option<Vec<String>> = all().filter(|(known, _)| *known == name).map(form).collect();
    let advice = match forms.filter(|forms| !forms.is_empty()) {
        Some(forms) => format!("it takes ({})", forms.join(") or (")),
        None => "check the arguments, or add a cast".to_owned(),
    };
    Refusal(format!("`{name}` does not take ({}); {advice}", given.join(", ")))
}

/// Casts the arguments to these kinds, as a function of fixed types would.
fn taking(name: &str, args: &[Expr], kinds: &[Kind]) -> Result<Vec<Expr>> {
    let take = |(arg, kind): (&Expr, &Kind)| {
        if fits(arg, *kind) { coerce(arg, *kind) } else { Err(mismatch(name, args)) }
    };
    args.iter().zip(kinds).map(take).collect()
}

/// An argument that decides a function's type or its plan, and so cannot vary by row.
fn constant_text(name: &str, what: &str, arg: &Expr) -> Result<String> {
    match arg.as_constant() {
        Some(Value::Text(text)) => Ok(text.into_owned()),
        _ => refuse!("the {what} of `{name}` must be a constant string"),
    }
}
