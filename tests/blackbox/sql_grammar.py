"""Random expressions over the table of `sql_table`.

In a template, `$kind` stands for any expression of that kind, and `<<a|b>>` for each of its choices.
A line has several templates, with ` ; ` between them.
"""

import random
import re

LEAVES = {
    "bool": "b ; b2 ; true ; (n > 0) ; (s IS NULL)",
    "small": "n ; n ; 0 ; 1 ; 2 ; (-1) ; (-3) ; st.n",
    "long": "i8 ; i16 ; i32 ; i64 ; i64 ; u8 ; u16 ; u32 ; n ; 7 ; 1000 ; 3000000000",
    "int": "$long ; $long ; $long ; u64",
    "float": "f32 ; f64 ; f64 ; g64 ; 25e-1",
    "decimal": "d9 ; d18 ; d38 ; 0.5 ; 12.125",
    "exact": "$int ; $decimal",
    "number": "$int ; $float ; $decimal",
    "text": "s ; s ; s2 ; color ; numeral ; st.s ; 'a' ; ',' ; '' ; 'b'",
    "blob": "bl ; fx",
    "date": "d ; DATE '2020-01-31'",
    "time": "tm ; TIME '23:59:59.5'",
    "stamp": "ts ; ts ; tms ; TIMESTAMP '2020-03-31 12:00:00'",
    "instant": "tz",
    "moment": "$date ; $stamp ; $instant",
    "interval": """
        INTERVAL 1 MONTH ; INTERVAL '1 year 2 days 03:04:05.5' ; INTERVAL (n) DAY ; INTERVAL '-90 minutes'
    """,
    "json": "j",
    "path": "'a' ; '$.a' ; '$.b.c[1]' ; '$.b.c[#-1]' ; '$[1]' ; '/b/c/0' ; '$.\"a b\"' ; '$' ; 'e' ; '$.b.d'",
    "regex": r"'a' ; '(a)(b)?' ; '^\w+' ; '[b-l]+' ; '(\d+)\.?(\d*)' ; '\s|,' ; '.' ; '(?i)abc$'",
    "like": "'a%' ; '%b%' ; '_' ; '%a_b%c' ; 'a!%b!_c' ; '%é' ; s2",
    "unit": """
        'year' ; 'quarter' ; 'month' ; 'week' ; 'day' ; 'hour' ; 'minute' ; 'second' ; 'millisecond'
        'decade'
    """,
    "ints": "li ; li ; [1, 2, 3] ; [n, i32]",
    "texts": "ls ; st.tags ; ['a', s]",
    "map": "m",
    "struct": "st ; events[1] ; events[n]",
    # Not a long decimal, whose digits DuckDB loses when it reads the JSON again.
    "item": "$bool ; $long ; d9 ; $text ; $blob ; $moment ; $time ; $json ; $ints ; $map ; $struct ; u",
    "any": "$bool ; $exact ; $text ; $blob ; $moment ; $time ; $json ; $ints ; $texts ; $map ; $struct ; u",
}

COMPARE = "<<=|!=|<|<=|>|>=|IS DISTINCT FROM|IS NOT DISTINCT FROM>>"
INTEGERS = "<<TINYINT|SMALLINT|INTEGER|BIGINT|UTINYINT|USMALLINT|UINTEGER>>"

TEMPLATES = {
    "bool": rf"""
        $int {COMPARE} $int ; $number {COMPARE} $number ; $text {COMPARE} $text ; $moment <<=|<|>=>> $moment
        $bool <<=|<>> $bool ; $blob <<=|<>> $blob ; $time < $time ; $interval <<=|<>> $interval
        $ints <<=|<>> $ints ; u > '80000000-0000-0000-0000-000000000000' ; $struct <<=|<>> $struct
        d >= '2000-01-01' ; numeral = n ; $bool <<AND|OR>> b ; b2 AND (b OR n > 2) ; NOT $bool
        $any IS <<NULL|NOT NULL>> ; $bool IS <<TRUE|FALSE|NOT TRUE|NOT FALSE>>
        $number <<BETWEEN|NOT BETWEEN>> n AND 50 ; $text BETWEEN 'a' AND s2 ; $int <<IN|NOT IN>> (1, n, i8)
        $int <<IN|NOT IN>> (0, 1, 2, 3, 100, <<-1|NULL>>) ; $text IN ('a', 'abc', 'red', '', '日本語')
        n IN li ; n <<= ANY|!= ALL>> (li) ; 'a' <<IN|NOT IN>> <<s|m>>
        $text <<LIKE|NOT LIKE|ILIKE|NOT ILIKE>> $like ; $text LIKE $like ESCAPE '!' ; $text ^@ $text
        $text <<SIMILAR TO|~|!~>> $regex
        <<regexp_matches|regexp_full_match>>($text, $regex<<|, 'i'|, 's'|, 'l'>>)
        <<contains|starts_with|prefix|ends_with|suffix>>($text, $text) ; <<isnan|isinf|isfinite>>($float)
        <<list_contains|list_has|array_contains|array_has|contains>>($ints, $long)
        list_contains($texts, $text)
        <<list_has_any|array_has_any|list_has_all|array_has_all>>($ints, $ints) ; $ints <<&&|@>|<@>> $ints
        json_contains($json, <<'1'|'{{"c": [2.5]}}'|'[3]'|'"x"'|j>>) ; s <<~~|!~~|~*|!~*>> 'A%?'
        (j -> 'a') > 0 ; map_contains($map, $text) ; json_exists($json, $path) ; json_valid($text)
        $number::BOOLEAN ; <<CAST|TRY_CAST>>(numeral AS BOOLEAN) ; CASE WHEN $bool THEN $bool END
    """,
    "long": rf"""
        $long <<+|-|*|//|%|&>> $long ; $long | $long ; <<xor|mod|gcd>>($long, $long) ; <<-|~|+>> $long
        abs($long) ; $long << $small ; $long >> $small ; sign($number) ; bit_count($int)
        <<round|trunc>>(i32<<|, -1|, n>>) ; <<CAST|TRY_CAST>>(<<$number|numeral|$bool>> AS {INTEGERS})
        <<coalesce|ifnull|nullif>>($long, $long) ; <<greatest|least>>($long, $long, $long)
        if($bool, $long, $long) ; try($long)
        CASE WHEN $bool THEN $long WHEN $bool THEN $long ELSE $long END
        CASE n WHEN 1 THEN $long WHEN 2 THEN 0 END
        <<length|len|char_length|character_length|strlen|ascii|unicode|ord>>($text) ; octet_length($blob)
        <<strpos|instr>>($text, $text) ; position($text IN $text)
        <<length|len|array_length|list_count>>($ints) ; <<list_first|list_last>>($ints)
        <<list_aggregate|list_aggr|array_aggregate>>($ints, <<'max'|'count'>>) ; lcm($long, $long)
        bit_length($text) ; $ints[$small] ; <<list_extract|list_element|array_extract>>($ints, $small)
        <<list_min|list_max>>($ints) ; <<list_position|list_indexof|array_position>>($ints, $small)
        $map[$text] ; m.a ; map_extract_value($map, 'a') ; $struct.n ; $struct['n']
        struct_extract($struct, 'n') ; <<CAST|TRY_CAST>>($json -> 'a' AS INTEGER)
        <<year|quarter|month|week|weekofyear|day|dayofmonth|dayofweek|weekday|isodow|dayofyear>>($moment)
        <<isoyear|yearweek|decade|century|millennium>>($moment) ; <<date_part|datepart>>($unit, $moment)
        <<hour|minute|second|millisecond|microsecond>>(<<$moment|$time|$interval>>)
        <<year|month|day>>($interval) ; extract(<<year|dow|doy|minute>> FROM $moment)
        <<epoch_us|epoch_ns>>(<<$moment|$time|$interval>>) ; epoch_ms(<<ts|$date|$instant|$time|$interval>>)
        <<date_diff|datediff|date_sub|datesub>>($unit, $stamp, <<$stamp|$date>>) ; $date - $date
    """,
    "int": """
        $int <<+|-|*|//|%>> $int ; coalesce($int, $int) ; CAST($number AS UBIGINT) ; list_sum($ints) ; ~u64
        cardinality($map) ; <<list_unique|array_unique>>($ints) ; json_array_length($json<<|, $path>>)
        md5_number_lower($text)
    """,
    "float": """
        $float <<+|-|*|/|//|%>> <<$float|$int|d9>> ; $int / $int ; d9 <</|//>> d18 ; - $float ; abs($float)
        <<round|trunc|floor|ceil|ceiling>>($float) ; <<round|trunc>>($float, $small) ; floor($int)
        sqrt($float) ; CAST(<<$int|$float|d9|numeral>> AS <<FLOAT|DOUBLE>>) ; coalesce($float, $int)
        greatest($float, $float) ; epoch(<<$date|$stamp|$time|$interval>>) ; date_part('epoch', $stamp)
        pi() ; list_sum([f64, g64])
    """,
    "decimal": """
        $decimal <<+|-|*|%>> <<$decimal|$long>> ; - $decimal ; abs($decimal)
        <<floor|ceil|round|trunc>>($decimal) ; <<round|trunc>>($decimal, <<1|-1|9>>)
        coalesce($decimal, $exact) ; least($decimal, $decimal)
        <<CAST|TRY_CAST>>(<<$exact|f64|numeral>> AS DECIMAL<<(4,1)|(7,2)|(18,3)|(38,10)>>)
        list_sum([d9, 1.5])
    """,
    "text": r"""
        <<upper|ucase|lower|lcase|reverse|trim|ltrim|rtrim|url_encode|url_decode>>($text) ; $text || $any
        <<trim|ltrim|rtrim>>($text, $text) ; trim(<<LEADING|TRAILING|BOTH>> 'a' FROM $text)
        s.upper().reverse() ; <<substring|substr>>($text, $small<<|, $small>>)
        substring($text FROM 2 FOR $small) ; s[$small] ; s[$small:$small] ; s2[<<2:|:-2>>]
        <<left|right|repeat>>($text, $small) ; <<lpad|rpad>>($text, $small, $text)
        <<replace|translate>>($text, $text, $text) ; split_part($text, $text, $small) ; chr(i32)
        format('{} {{{}}} {}', $text, $int, <<$bool|$date|d9|g64>>)
        format('{1:>4}{0:05d} {0:x} {2:+.2f}', n, color, g64)
        printf('%s: %-4d %+06d %8.3f%% %X', $text, n, $long, g64, u8) ; regexp_escape($text) ; E'a\n\\' || s
        concat($text, $exact, $bool) ; concat_ws($text, $text, $int, $text)
        array_to_string(<<$texts|$ints>>, '-') ; regexp_replace($text, $regex, <<'[\0]'|''>><<|, 'g'>>)
        regexp_replace($text, '(a)(b)?', '\2\\\1', 'gi') ; regexp_extract($text, $regex<<|, 1|, 2>>)
        <<md5|sha1|sha256|hex|to_hex>>(<<$text|$blob>>) ; hex($long) ; <<base64|to_base64|decode>>($blob)
        CAST(<<$any|$interval|events>> AS VARCHAR) ; $texts[$small] ; $struct.s
        <<coalesce|nullif|greatest>>($text, $text) ; CASE WHEN $bool THEN $text ELSE $text END
        typeof($any) ; <<dayname|monthname>>($moment) ; $json ->> $path ; json_type($json<<|, $path>>)
        json_value($json, $path) ; <<json_extract_string|json_extract_path_text>>($json, $path)
        CASE WHEN n > 5 THEN error(s2) ELSE s END
        strftime($moment, <<'%Y-%m-%dT%H:%M:%S.%f'|'%a %A %b %B %-d %y %%'>>)
        strftime($moment, <<'%j %U %W %V %G %u %w'|'%I %p %g %c %z'>>)
    """,
    "blob": """
        encode($text) ; <<unhex|from_hex>>(<<numeral|hex($blob)>>) ; from_base64(<<'abc'|base64($blob)>>)
        $blob || $blob ; CAST(<<s2|u|bl::VARCHAR>> AS BLOB) ; coalesce($blob, $blob)
    """,
    "date": """
        $date <<+|->> $small ; n + $date ; <<CAST|TRY_CAST>>(<<$moment|dated>> AS DATE) ; last_day($moment)
        make_date(i16) ; make_date(2000 + n, $small, i8) ; time_bucket(INTERVAL <<3 DAY|5 MONTH>>, $date)
        date($stamp)
    """,
    "time": """
        $time <<+|->> $interval ; CAST($stamp AS TIME) ; make_time(n, u8, 1.25) ; CAST(tm::VARCHAR AS TIME)
    """,
    "stamp": """
        <<$stamp|$date>> <<+|->> $interval ; $interval + $stamp ; date_add($stamp, $interval)
        $date + $time ; <<date_trunc|datetrunc>>($unit, <<$stamp|$date>>)
        time_bucket(INTERVAL <<15 MINUTE|1 WEEK|1 YEAR>>, $stamp)
        <<CAST|TRY_CAST>>(<<$moment|dated>> AS <<TIMESTAMP|TIMESTAMP_MS|TIMESTAMP_S>>)
        tz AT TIME ZONE 'UTC' ; <<epoch_ms|make_timestamp_ms|make_timestamp>>(i32::BIGINT * 1000)
        make_timestamp(2020, n, 29, 1, u8, 3.5)
        <<strptime|try_strptime>>(dated, <<'%Y-%m-%d'|'%Y-%m-%d %H:%M:%S.%f'|['%Y/%m/%d', '%Y-%m-%d %H:%M']>>)
        strptime(strftime(ts, '%a %d %B %y %I:%M %p'), '%a %d %B %y %I:%M %p') ; coalesce($stamp, $date)
    """,
    "instant": """
        $instant <<+|->> INTERVAL (n) <<MONTH|HOUR>> ; date_trunc($unit, $instant)
        to_timestamp(<<i32|g64>>) ; timezone('UTC', ts)
        <<CAST|TRY_CAST>>(<<$moment|dated>> AS TIMESTAMPTZ) ; try_strptime(dated, '%Y-%m-%d %H:%M:%S%z')
    """,
    "interval": """
        $interval <<+|->> $interval ; - $interval ; $interval * <<n|1.5>> ; $interval / 4
        ts - <<$stamp|$date>>
        <<to_years|to_months|to_weeks|to_days|to_hours|to_minutes|to_microseconds>>($small)
        <<to_seconds|to_milliseconds>>(<<n|d9>>) ; INTERVAL ($small) <<YEAR|WEEK|HOUR|SECOND>>
        CAST(<<'1.5 days'|'2 weeks ago'|'1:30'|'1.5 years'|'3 mons 250 ms'|'0.25 hours'>> AS INTERVAL)
    """,
    "json": """
        $json -> <<$path|0|-1>> ; <<json_extract|json_extract_path>>($json, $path) ; j.b.c ; j[1]
        json($json) ; <<to_json|json_quote>>(<<$item|g64>>) ; json_array($item, $item)
        json_object('k', $item, 'l', $item) ; json_merge_patch($json, $json) ; <<CAST|TRY_CAST>>(s2 AS JSON)
        CAST($struct AS JSON)
    """,
    "ints": """
        [$small, $small] ; <<list_value|list_pack>>(i32, n) ; $ints[$small:$small] ; $ints || $ints
        <<list_slice|array_slice>>($ints, $small, $small)
        <<list_concat|list_cat|array_concat|array_cat>>($ints, $ints)
        <<list_append|array_append>>($ints, $small) ; <<list_prepend|array_prepend>>($small, $ints)
        <<list_reverse|array_reverse|list_sort|array_sort|list_reverse_sort|array_reverse_sort>>($ints)
        <<array_pop_front|array_pop_back>>($ints)
        list_sort(<<list_intersect|array_intersect>>($ints, $ints))
        list_sort($ints, 'DESC', 'NULLS FIRST') ; list_sort(<<list_distinct|array_distinct>>($ints))
        <<range|generate_series>>(n<<|, 5|, -4, $small>>) ; flatten([$ints, $ints]) ; map_values($map)
        <<list_transform|array_transform|list_apply|apply>>($ints, lambda x: x + n)
        <<map_extract|element_at>>($map, $text)
        <<list_filter|array_filter|filter>>($ints, lambda x, i: x > i)
        list_transform(events, lambda e: e.n) ; <<CAST|TRY_CAST>>(<<[numeral]|$json>> AS INTEGER[])
        coalesce($ints, [0]) ; CASE WHEN $bool THEN $ints END
    """,
    "texts": """
        <<string_split|str_split|split|string_to_array>>($text, $text) ; regexp_extract_all($text, $regex)
        <<regexp_split_to_array|string_split_regex|str_split_regex>>($text, $regex) ; map_keys($map)
        regexp_extract_all($text, '(a)|b', 1) ; json_keys($json<<|, $path>>) ; $json ->> '$.list[*].k'
        list_sort($texts) ; list_transform($texts, lambda x: upper(x)) ; $struct.tags
        CAST($ints AS VARCHAR[])
    """,
    "map": """
        MAP {'a': i32, 'b': n} ; map($texts, li) ; map(['x', s2], [n, 1])
        map_from_entries(map_entries($map)) ; map_concat($map, MAP {'a': n}) ; coalesce($map, MAP {})
    """,
    "struct": """
        {'n': n, 's': $text, 'tags': $texts} ; struct_pack(n := i32, s := s, tags := ls)
        coalesce($struct, st)
    """,
    # Their last digits, or their text, differ between platforms, so nothing is computed from these.
    "rounded": """
        <<cbrt|exp|ln|log|log10|log2|sin|cos|tan|asin|acos|atan|degrees|radians>>($number) ; list_avg($ints)
        <<pow|power|atan2|log>>($number, $number) ; $long <<^|**>> n ; $number <<+|*|/>> $number
        $decimal::DOUBLE ; epoch($instant)
    """,
    "other": """
        to_json($exact)
        struct_insert(st, extra := $any) ; map_entries($map) ; regexp_extract($text, '(.)(.)', ['x', 'y'])
        <<from_json|json_transform>>($json, '{"a": "INTEGER", "b": {"c": ["VARCHAR"]}}')
        $json -> ['a', 'e'] ; CAST($struct AS STRUCT(s VARCHAR, n TINYINT))
        CAST($map AS MAP(VARCHAR, DECIMAL(3,1))) ; CAST(u::VARCHAR AS UUID) ; make_timestamp_ns(i64 // 2)
        CAST(ts AS TIMESTAMP_NS) ; CAST(numeral AS HUGEINT) ; [[$int], []] ; i8 + NULL ; 1 + n * 2 ^ 2
        - n ^ 2 ; n + 1 || 'a' ; 1 | n & 4 ; 1 << n + 6 ; ~ n + 1 ; NOT n = 1 IS NULL ; b = s LIKE 'a%'
    """,
}


def choices(template: str) -> list[str]:
    found = re.search(r"<<(?! )(.*?)>>(?!>)", template)
    if not found:
        return [template]
    before, after = template[: found.start()], template[found.end() :]
    return [whole for choice in found[1].split("|") for whole in choices(before + choice + after)]


def forms(lines: str) -> list[list[str]]:
    return [choices(form) for line in lines.strip().splitlines() for form in line.strip().split(" ; ")]


FORMS = {kind: forms(lines) for kind, lines in TEMPLATES.items()}
EVERY_FORM = [choice for of_kind in FORMS.values() for form in of_kind for choice in form]


def fill(rng: random.Random, template: str, depth: int) -> str:
    """Replaces each `$kind` with an expression of at most this depth."""

    def expression(found: re.Match[str]) -> str:
        if depth > 0 and found[1] in FORMS and rng.random() < 0.7:
            return f"({fill(rng, rng.choice(rng.choice(FORMS[found[1]])), depth - 1)})"
        return fill(rng, rng.choice(forms(LEAVES[found[1]]))[0], depth)

    return re.sub(r"\$([a-z]+)", expression, template)
