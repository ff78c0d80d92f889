//! Between day numbers and dates. Calendar crates stop at some year, and a timestamp may lie past it.

const DAYS_IN_CYCLE: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01. Counting years from March puts the leap day last.
const EPOCH_SHIFT: i64 = 719_468;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn checked(year: i64, month: i64, day: i64) -> Option<Self> {
        let date = Self { year, month, day };
        let exists = i32::try_from(year).is_ok() && (1..=12).contains(&month);
        (exists && (1..=date.month_length()).contains(&day)).then_some(date)
    }

    pub fn of(days: i64) -> Self {
        let days = days + EPOCH_SHIFT;
        let (cycle, day_of_cycle) = (days.div_euclid(DAYS_IN_CYCLE), days.rem_euclid(DAYS_IN_CYCLE));
        let century = (day_of_cycle / 36_524).min(3);
        let day_of_century = day_of_cycle - century * 36_524;
        let (olympiad, day_of_olympiad) = (day_of_century / 1461, day_of_century % 1461);
        let year_of_olympiad = (day_of_olympiad / 365).min(3);
        let day_of_year = day_of_olympiad - year_of_olympiad * 365;
        let since_march = (5 * day_of_year + 2) / 153;
        Self {
            year: cycle * 400 + century * 100 + olympiad * 4 + year_of_olympiad + since_march / 10,
            month: (since_march + 2) % 12 + 1,
            day: day_of_year - (153 * since_march + 2) / 5 + 1,
        }
    }

    /// The first day of a month that is counted from January of the year 0.
    pub fn of_month(months: i64) -> Self {
        Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 }
    }

    pub fn months(self) -> i64 {
        self.year * 12 + self.month - 1
    }

    /// Since 1970-01-01.
    pub fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1 - EPOCH_SHIFT
    }

    pub fn month_length(self) -> i64 {
        Self::of_month(self.months() + 1).days() - Self { day: 1, ..self }.days()
    }

    /// From 1.
    pub fn day_of_year(self) -> i64 {
        self.days() - Self::of_month(self.year * 12).days() + 1
    }

    /// A day past the end of the new month becomes its last.
    pub fn plus_months(self, months: i64) -> Self {
        let first = Self::of_month(self.months() + months);
        Self { day: self.day.min(first.month_length()), ..first }
    }
}

/// Sunday is 0.
pub fn weekday(days: i64) -> i64 {
    (days + 4).rem_euclid(7)
}

pub fn monday_of(days: i64) -> i64 {
    days - (weekday(days) + 6) % 7
}

/// The year and the week by ISO 8601, which are those of the week's Thursday.
pub fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Date::of(monday_of(days) + 3);
    (thursday.year, (thursday.day_of_year() - 1) / 7 + 1)
}
