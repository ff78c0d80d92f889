//! The imports, beside `google/protobuf`, that Confluent's clients register no reference for.

/// Each file's imports and declarations. A message is its name and its fields, which are numbered from 1.
fn declarations(name: &str) -> Option<String> {
    let message = |name: &str, fields: &str| {
        let numbered = fields.split(", ").zip(1..).map(|(field, number)| format!("{field} = {number};"));
        format!("message {name} {{ {} }}", numbered.collect::<String>())
    };
    let symbols = |name: &str, symbols: &str| {
        let numbered = symbols.split(' ').zip(0..).map(|(symbol, number)| format!("{symbol} = {number};"));
        format!("enum {name} {{ {} }}", numbered.collect::<String>())
    };
    let import = |file: &str| format!("import 'google/protobuf/{file}.proto';");
    Some(match name {
        // It declares only options, which are not read.
        "confluent/meta" => String::new(),
        "confluent/type/decimal" => message("Decimal", "bytes value, uint32 precision, int32 scale"),
        "confluent/types/decimal" => "import public 'confluent/type/decimal.proto';".into(),
        "confluent/type/variant" => message("Variant", "bytes metadata, bytes value"),
        "google/type/calendar_period" => symbols(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "google/type/color" => {
            import("wrappers")
                + &message("Color", "float red, float green, float blue, google.protobuf.FloatValue alpha")
        }
        "google/type/date" => message("Date", "int32 year, int32 month, int32 day"),
        "google/type/datetime" => {
            import("duration")
                + "message DateTime {
                     int32 year = 1; int32 month = 2; int32 day = 3;
                     int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
                     oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
                   }"
                + &message("TimeZone", "string id, string version")
        }
        "google/type/dayofweek" => symbols(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "google/type/decimal" => message("Decimal", "string value"),
        "google/type/expr" => {
            message("Expr", "string expression, string title, string description, string location")
        }
        "google/type/fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "google/type/interval" => {
            import("timestamp")
                + &message(
                    "Interval",
                    "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time",
                )
        }
        "google/type/latlng" => message("LatLng", "double latitude, double longitude"),
        "google/type/localized_text" => message("LocalizedText", "string text, string language_code"),
        "google/type/money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "google/type/month" => symbols(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER \
             DECEMBER",
        ),
        "google/type/phone_number" => format!(
            "message PhoneNumber {{
               {}
               oneof kind {{ string e164_number = 1; ShortCode short_code = 2; }}
               string extension = 3;
             }}",
            message("ShortCode", "string region_code, string number")
        ),
        "google/type/postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, \
             string sorting_code, string administrative_area, string locality, string sublocality, \
             repeated string address_lines, repeated string recipients, string organization",
        ),
        "google/type/quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "google/type/timeofday" => {
            message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos")
        }
        _ => return None,
    })
}

pub fn text(file: &str) -> Option<String> {
    let (declarations, (folder, _)) = (declarations(file.strip_suffix(".proto")?)?, file.rsplit_once('/')?);
    Some(format!("syntax = 'proto3'; package {}; {declarations}", folder.replace('/', ".")))
}
