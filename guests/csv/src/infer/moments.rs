//! The dates and times of a column, read both with the day first and with the month first.

use cofferdam_sdk::{DataType, TimeUnit};
use cofferdam_spelling::temporal::SECONDS_IN_DAY;

use super::Witness;
use crate::decode::Settings;
use crate::value::moment::{self, Order};
use crate::value::quick::{self, Cell, Stamp};

const DATE: u8 = 1;
const TIME: u8 = 2;
const LOCAL: u8 = 4;
const INSTANT: u8 = 8;

#[derive(Debug, Default)]
pub struct Moments {
    pub count: u64,
    /// A bit for each kind that was seen.
    kinds: u8,
    needs_nanoseconds: bool,
    exceeds_nanoseconds: bool,
    /// The first date that exists only with the day first, and only with the month first.
    pub only_day_first: Option<Witness>,
    pub only_month_first: Option<Witness>,
    /// The first that is a different day each way.
    pub doubtful: Option<Witness>,
    pub short_year: Option<Witness>,
}

impl Moments {
    #[inline(always)]
    fn add(&mut self, kind: u8, seconds: i64, nanoseconds: u32) {
        self.count += 1;
        self.kinds |= kind;
        self.needs_nanoseconds |= !nanoseconds.is_multiple_of(1000);
        self.exceeds_nanoseconds |= seconds.abs() > Stamp::NANOSECOND_REACH - 366 * SECONDS_IN_DAY;
    }

    /// `None` if it needs a closer look.
    #[inline(always)]
    pub fn note_usual(&mut self, cell: Cell) -> Option<()> {
        if let Some(days) = quick::date(cell) {
            self.add(DATE, i64::from(days) * SECONDS_IN_DAY, 0);
        } else {
            let stamp = quick::timestamp(cell)?;
            self.add(if stamp.has_offset { INSTANT } else { LOCAL }, stamp.seconds, stamp.nanoseconds);
        }
        Some(())
    }

    /// `None` if it is no date or time.
    pub fn note(&mut self, text: &[u8], line: u64, settings: &Settings) -> Option<()> {
        let moment = moment::read(text).filter(|_| text[0].is_ascii_alphanumeric())?;
        let clock = moment.clock.unwrap_or_default();
        let Some(date) = moment.date else {
            // `12:30` may as well be a score, or minutes and seconds.
            return (clock.has_seconds && clock.offset.is_none())
                .then(|| self.add(TIME, 0, clock.nanoseconds));
        };
        let pattern = settings.date_pattern.as_ref();
        let [day_first, month_first] = [Order::DayFirst, Order::MonthFirst].map(|order| {
            date.days(order)
                .filter(|_| pattern.and_then(|pattern| pattern.order).is_none_or(|known| known == order))
        });
        let kind = moment.clock.map_or(DATE, |clock| if clock.offset.is_some() { INSTANT } else { LOCAL });
        self.add(kind, day_first.or(month_first)? * SECONDS_IN_DAY, clock.nanoseconds);
        let witness = match (day_first, month_first) {
            _ if date.has_short_year && !pattern.is_some_and(|it| it.has_short_year) => &mut self.short_year,
            (Some(_), None) => &mut self.only_day_first,
            (None, Some(_)) => &mut self.only_month_first,
            _ if day_first != month_first => &mut self.doubtful,
            _ => return Some(()),
        };
        witness.get_or_insert_with(|| Witness::new(line, text));
        Some(())
    }

    /// The order that its dates have shown, unless they have shown both.
    pub fn shown_order(&self) -> Option<Order> {
        match (&self.only_day_first, &self.only_month_first) {
            (Some(_), None) => Some(Order::DayFirst),
            (None, Some(_)) => Some(Order::MonthFirst),
            _ => None,
        }
    }

    pub fn data_type(&self) -> Option<DataType> {
        let unit = if self.needs_nanoseconds { TimeUnit::Nano } else { TimeUnit::Micro };
        match self.kinds {
            _ if self.needs_nanoseconds && self.exceeds_nanoseconds => None,
            DATE => Some(DataType::Date),
            TIME => Some(DataType::Time(unit)),
            INSTANT => Some(DataType::Timestamp(unit)),
            kinds => (kinds & !DATE == LOCAL).then_some(DataType::LocalTimestamp(unit)),
        }
    }
}
