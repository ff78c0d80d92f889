//! What a plan declares, and what it refuses.

use std::sync::Arc;

use cofferdam_sdk::{Column, DataType, Error, Field, Rows, Schema, SourceColumn, Transform};
use serde_json::json;

use crate::{lines, message, open, orders, planned, rows, run};

fn of_type(mut input: Rows, name: &str) -> Rows {
    Arc::make_mut(&mut input.schema).metadata.push((Schema::RECORD_TYPE.to_owned(), name.to_owned()));
    input
}

#[test]
fn only_what_can_be_null_is_nullable() {
    let query = "\
        SELECT amount // 2 AS a, coalesce(note, '') AS b, upper(note) AS c, note IS NULL AS d, items[1] \
        AS e, CASE WHEN amount > 0 THEN 1 ELSE 2 END AS f, CASE WHEN amount > 0 THEN 1 END AS g, \
        [amount] AS h, TRY_CAST(amount AS TINYINT) AS i, concat(note) AS j, list_sum(items) AS k, x FROM \
        input, UNNEST(items) t(x)";
    assert_eq!(
        planned(query, &orders()).unwrap().to_string(),
        "\
        a: int64, b: text, c: text?, d: boolean, e: int32?, f: int32, g: int32?, h: list<int64>, i: \
        int8?, j: text, k: decimal(38,0)?, x: int32"
    );
}

#[test]
fn a_plain_column_keeps_its_type_id_and_metadata() {
    let color =
        Field::new("color", DataType::Dictionary).with_children(vec![Field::new("values", DataType::Text)]);
    let color = Field { id: Some(7), ..color.with_metadata("doc", "paint") };
    let mut input = of_type(rows(vec![color.clone()], &[json!([1]), json!([0])]), "shop.Car");
    ["red", "blue"].iter().for_each(|name| input.columns[0].children[0].push_bytes(name.as_bytes()));
    let query = "SELECT color, color, upper(color) AS loud FROM input";
    let output = planned(query, &input).unwrap();
    let again = Field { name: "color_1".to_owned(), id: None, ..color.clone() };
    assert_eq!(output.fields, [color, again, Field::new("loud", DataType::Text)]);
    assert_eq!(output.metadata, input.schema.metadata);
    assert_eq!(lines(&run(query, &input))[0], r#"{"color":"blue","color_1":"blue","loud":"BLUE"}"#);
}

#[test]
fn source_columns_are_asked_for_and_left_out_of_a_star() {
    let query = "SELECT *, input._offset FROM input WHERE _OFFSET = 1 AND '_topic' <> ''";
    assert_eq!(open(query).unwrap().source_columns(), [SourceColumn::Offset]);
    let input = rows(
        vec![Field::new("a", DataType::Int32), SourceColumn::Offset.field()],
        &[json!([5, 0]), json!([6, 1])],
    );
    assert_eq!(planned(query, &input).unwrap().fields[1], Field::new("_offset", DataType::Int64));
    assert_eq!(lines(&run(query, &input)), [r#"{"a":6,"_offset":1}"#]);
}

#[test]
fn what_the_type_rules_out_need_not_fit() {
    let (order, click) =
        (of_type(orders(), "shop.Order"), of_type(rows(Vec::new(), &[json!([])]), "shop.Click"));
    let untyped = rows(Vec::new(), &[json!([])]);
    for (filter, kept) in [
        ("_type = 'shop.Order' AND amount > 5", [2, 0, 0]),
        ("amount > 5 AND _type IN ('shop.Order', 'shop.Refund')", [2, 0, 0]),
        ("(_type LIKE '%Order' AND amount = 0) OR (_type = 'shop.Refund' AND reason = '')", [1, 0, 0]),
        ("_type IS DISTINCT FROM 'shop.Order' OR amount = 4", [1, 1, 1]),
        (
            "CASE _type WHEN 'shop.Order' THEN amount > 0 WHEN 'shop.Refund' THEN reason = '' ELSE true END",
            [3, 1, 1],
        ),
    ] {
        let count = |input| lines(&run(json!({ "filter": filter }), input)).len();
        assert_eq!([&order, &click, &untyped].map(count), kept, "{filter}");
    }
    let query = "SELECT amount, x FROM input, UNNEST(items) t(x) WHERE _type = 'shop.Order'";
    assert_eq!((lines(&run(query, &order)).len(), run(query, &click).skipped), (6, vec![0]));
    for filter in ["_type = 'shop.Order' AND amont > 5", "false AND amont > 5"] {
        assert!(message(planned(json!({ "filter": filter }), &order).unwrap_err()).contains("`amount`"));
    }
}

#[test]
fn expressions_may_be_names_that_do_not_parse() {
    let input = rows(
        vec![Field::new("net qty (kg", DataType::Int32), Field::new("a-b", DataType::Int32)],
        &[json!([1, 2])],
    );
    let options = json!({ "expressions": ["net qty (kg", "a-b", "\"a-b\" + 1", "\"a-b\" AS other", "a-b"] });
    assert_eq!(
        lines(&run(options, &input)),
        [r#"{"net qty (kg":1,"a-b":2,"(\"a-b\" + 1)":3,"other":2,"a-b_1":2}"#]
    );
    for (expression, reason) in
        [("net qty (", "syntax error"), ("unnest([1, 2])", "one value a row"), ("*", "one value a row")]
    {
        assert!(
            message(planned(json!({ "expressions": [expression] }), &input).unwrap_err()).contains(reason)
        );
    }
}

#[test]
fn what_needs_no_schema_is_refused_at_once() {
    for (query, reason) in [
        ("SELECT a FROM input JOIN other ON a = b", "joins are not supported"),
        ("SELECT a FROM input, input AS again", "joins are not supported"),
        ("SELECT a FROM input LEFT JOIN UNNEST(b) t(c) ON c > 0", "joins are not supported"),
        ("SELECT count(*) FROM input", "aggregates such as `count`"),
        ("SELECT a FROM input GROUP BY a", "GROUP BY"),
        ("SELECT a FROM input GROUP BY ALL", "GROUP BY"),
        ("SELECT row_number() OVER () FROM input", "window functions"),
        ("SELECT DISTINCT a FROM input", "DISTINCT"),
        ("SELECT a FROM input ORDER BY a", "ORDER BY"),
        ("SELECT a FROM input LIMIT 1", "LIMIT"),
        ("SELECT a FROM input TABLESAMPLE (10 PERCENT)", "FROM must begin"),
        ("SELECT a FROM input UNION ALL SELECT a FROM input", "UNION"),
        ("SELECT a FROM input WHERE a IN (SELECT b FROM other)", "subqueries"),
        ("SELECT a FROM (SELECT a FROM other)", "no table `other`"),
        ("SELECT * FROM read_csv('a.csv')", "FROM must begin"),
        ("SELECT now() FROM input", "the same row"),
        ("SELECT current_timestamp FROM input", "the same row"),
        ("SELECT uper(a) FROM input", "did you mean `upper`"),
        ("SELECT a::INTEGR FROM input", "did you mean `INTEGER`"),
        ("SELECT a,\n  (b FROM input", "line 2, column 6"),
        ("SELECT a FROM input; SELECT b FROM input", "syntax error"),
        ("DELETE FROM input", "a SELECT"),
        ("SELECT 1", "FROM input"),
        ("", "syntax error"),
    ] {
        let found = message(open(query).err().unwrap_or_else(|| panic!("{query} was taken")));
        assert!(found.contains(reason), "{query}: {found}");
    }
    assert!(
        matches!(open(json!({ "filter": "a >" })), Err(Error::BadOption { path, .. }) if path == ["filter"])
    );
    assert!(message(open(json!({ "filter": "a", "query": "b" })).err().unwrap()).contains("exactly one"));
}

#[test]
fn what_does_not_fit_the_schema_is_refused() {
    for (list, reason) in [
        ("amont", "there is no column `amont`; did you mean `amount`?"),
        ("input.zzz", "there is no column `zzz`; there are only `amount`, `note`, `items`"),
        ("* EXCLUDE (nott)", "did you mean `note`"),
        ("upper(amount)", "`upper` does not take (BIGINT); it takes (VARCHAR)"),
        ("note + 1", "`+` does not take (VARCHAR, INTEGER)"),
        ("coalesce(note, amount)", "cannot mix VARCHAR and BIGINT"),
        ("amount > 'many'", "'many' is not a valid BIGINT"),
        ("amount::DATE", "no cast from BIGINT to DATE"),
        ("items.first", "UNNEST it"),
        ("regexp_matches(note, '(')", "not a regular expression"),
        ("list_transform(items, x -> x + 1)", "lambda x:"),
        ("INTERVAL (amount) DAY AS wait", "`wait` holds an INTERVAL"),
    ] {
        let found = message(planned(format!("SELECT {list} FROM input"), &orders()).unwrap_err());
        assert!(found.contains(reason), "{list}: {found}");
    }
}

#[test]
fn columns_may_have_the_names_of_other_dialects_keywords() {
    for name in
        ["cluster", "exclude", "exists", "interval", "sort", "top", "trim", "values", "view", "date", "key"]
    {
        let input = rows(vec![Field::new(name, DataType::Int32)], &[json!([1])]);
        let query = format!("SELECT {name} AS a, {name} + 1 AS b, {name} FROM input WHERE {name} > 0");
        assert_eq!(lines(&run(query, &input)), [format!(r#"{{"a":1,"b":2,"{name}":1}}"#)]);
    }
}

#[test]
fn a_column_of_nulls_takes_any_type() {
    let nothing = Field::new("nothing", DataType::Null);
    let input =
        Rows { len: 1, columns: vec![Column { len: 1, ..Column::default() }], ..rows(vec![nothing], &[]) };
    let outcome = run(
        "SELECT nothing, nothing IS NULL AS a, coalesce(nothing, 1) AS b, upper(nothing) AS c FROM input",
        &input,
    );
    assert_eq!(lines(&outcome), [r#"{"nothing":null,"a":true,"b":1,"c":null}"#]);
}
