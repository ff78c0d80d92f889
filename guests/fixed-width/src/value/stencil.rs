//! Reads dates and times that are written exactly like a sample, with SIMD.
//!
//! A column almost always keeps to one form. The careful parser vouches for one cell; any other that
//! differs from it only in the digits of its date and time then needs no parsing, only arithmetic.

use cofferdam_sdk::TimeUnit;
use cofferdam_spelling::temporal::{SECONDS_IN_DAY, Temporal, TemporalFormat, days_since_1970};
use wide::bytemuck::cast;
use wide::{i8x16, i16x8, u8x16, u16x8};

use crate::cell::{BLOCK, Cell};

/// Digits are gathered in two vectors: YYYYMMDDhhmmss at the start of one, and the fraction, in the
/// type's unit, at the end of the other.
const TIME_LANE: usize = 8;
const CLOCK_LANES: usize = 14;
const LANES: usize = 16;

#[derive(Clone)]
pub struct Stencil {
    len: usize,
    /// The sample, with `0` for each digit that may vary.
    text: [u8x16; 2],
    /// The greatest difference from `text` that each byte may have.
    leeway: [u8x16; 2],
    /// For each half of a cell, which byte goes to each lane.
    clock_sources: [i8x16; 2],
    fraction_sources: [i8x16; 2],
    /// The date of a time that has none.
    default_date: i8x16,
    first_year: u32,
    more_years: u32,
    per_day: i64,
    per_second: i64,
    /// Undoes the sample's offset from UTC.
    correction: i64,
}

impl Stencil {
    /// `None` for a sample that is not valid, or in a form that a stencil cannot hold.
    pub fn new(format: &TemporalFormat, sample: Cell) -> Option<Self> {
        let text = sample.trim_start();
        let (start, text) = (sample.len() - text.len(), text.trim_end().bytes());
        let (value, clock_bytes) = format.parse_built_in(text).filter(|_| sample.len() <= BLOCK)?;
        let (first_lane, unit) = match format.temporal {
            Temporal::Date => (0, TimeUnit::Second),
            Temporal::Time(unit) => (TIME_LANE, unit),
            Temporal::Instant(unit) | Temporal::Local(unit) => (0, unit),
        };
        let (mut template, mut leeway) = (*sample.block(), [u8::MAX; BLOCK]);
        leeway[..sample.len()].fill(0);
        let mut sources = [[[-1_i8; LANES]; 2]; 2];
        // Digits past the unit's are zeros, and like those of an offset, must stay as they are.
        let fraction_lanes = 2 * LANES - unit.digits() as usize..2 * LANES;
        let digits = (start..start + clock_bytes).filter(|&at| sample.block()[at].is_ascii_digit());
        for (at, lane) in digits.zip((first_lane..CLOCK_LANES).chain(fraction_lanes)) {
            (template[at], leeway[at]) = (b'0', 9);
            sources[lane / LANES][at / LANES][lane % LANES] = (at % LANES) as i8;
        }
        let mut default_date = [0_i8; LANES];
        default_date[..first_lane].copy_from_slice(&[1, 9, 7, 0, 0, 1, 0, 1][..first_lane]);
        let (first_year, last_year) = if unit == TimeUnit::Nano { (1678, 2261) } else { (0, 9999) };
        let mut stencil = Self {
            len: sample.len(),
            text: cast(template),
            leeway: cast(leeway),
            clock_sources: cast(sources[0]),
            fraction_sources: cast(sources[1]),
            default_date: cast(default_date),
            first_year,
            more_years: last_year - first_year,
            per_day: if format.temporal == Temporal::Date { 1 } else { SECONDS_IN_DAY * unit.per_second() },
            per_second: unit.per_second(),
            correction: 0,
        };
        stencil.correction = value - stencil.read(sample)?;
        Some(stencil)
    }

    /// What the careful parser would give, or `None` to leave the cell to it.
    #[inline(always)]
    pub fn read(&self, cell: Cell) -> Option<i64> {
        let halves: [u8x16; 2] = cast(*cell.block());
        let digits = [halves[0] ^ self.text[0], halves[1] ^ self.text[1]];
        let excess = digits[0].saturating_sub(self.leeway[0]) | digits[1].saturating_sub(self.leeway[1]);
        let clock = pairs(gather(digits, &self.clock_sources) | self.default_date);
        let excess = excess
            | cast::<_, u8x16>(clock.saturating_sub(u16x8::from_array([99, 99, 12, 31, 23, 59, 59, 0])));
        let [year, _, hours_and_minutes, second] = cast::<_, [u32; 4]>(
            cast::<_, i16x8>(clock).dot(i16x8::from_array([100, 1, 0, 0, 3600, 60, 1, 0])),
        );
        let fits = excess.simd_eq(u8x16::ZERO).to_bitmask() == 0xffff && cell.len() == self.len;
        if !fits || year.wrapping_sub(self.first_year) > self.more_years {
            return None;
        }
        let [_, _, month, day, ..] = clock.to_array();
        let days = days_since_1970(year, month.into(), day.into())?;
        let fraction = cast::<_, i16x8>(pairs(gather(digits, &self.fraction_sources)));
        let [_, high, middle, low] =
            cast::<_, [u32; 4]>(fraction.dot(i16x8::from_array([0, 0, 0, 1, 100, 1, 100, 1])));
        let fraction = i64::from(high * 100_000_000 + middle * 10_000 + low);
        let seconds = i64::from(hours_and_minutes + second);
        Some(i64::from(days) * self.per_day + seconds * self.per_second + fraction + self.correction)
    }
}

#[inline(always)]
fn gather(digits: [u8x16; 2], sources: &[i8x16; 2]) -> i8x16 {
    cast::<_, i8x16>(digits[0]).shuffle_zeroing(cast(sources[0]))
        | cast::<_, i8x16>(digits[1]).shuffle_zeroing(cast(sources[1]))
}

/// The number that each two digits make.
#[inline(always)]
fn pairs(digits: i8x16) -> u16x8 {
    (cast::<_, u16x8>(digits) * u16x8::splat(10 << 8 | 1)) >> 8_u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};

    use super::*;
    use crate::cell::with_cell;

    const DATE: &str = "(19|20)[0-9]{2}(-0[1-9]-|0[1-9])[12][0-8]";
    const TIME: &str =
        "1[0-9](:[0-5][0-9]|((\\.[0-5][0-9]){2}|(:[0-5][0-9]){2}|([0-5][0-9]){2})([.,][0-9]{1,3}0{0,7})?)";

    fn samples() -> impl Strategy<Value = (Temporal, String)> {
        let texts = |form: String| prop::string::string_regex(&format!(" ?{form} ?")).unwrap();
        let units = || select(&[TimeUnit::Milli, TimeUnit::Micro, TimeUnit::Nano][..]);
        prop_oneof![
            (Just(Temporal::Date), texts(DATE.into())),
            (units().prop_map(Temporal::Time), texts(TIME.into())),
            (units().prop_map(Temporal::Local), texts(format!("{DATE}[-T ]?{TIME}"))),
            (units().prop_map(Temporal::Instant), texts(format!("{DATE}[-T ]{TIME}(Z|[-+]0[0-9](:?30)?)?"))),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(10_000))]

        #[test]
        fn a_stencil_agrees_with_the_careful_parser(
            (temporal, sample) in samples(),
            changes in prop::collection::vec((any::<Index>(), prop_oneof![9 => b'0'..=b'9', 1 => any::<u8>()]), 0..4),
        ) {
            let format = TemporalFormat::new(temporal, None).unwrap();
            let stencil = with_cell(sample.as_bytes(), |cell| Stencil::new(&format, cell));
            prop_assert_eq!(stencil.is_some(), sample.len() <= BLOCK);
            let mut text = sample.into_bytes();
            changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut text) = byte);
            if let Some(quick) = stencil.and_then(|stencil| with_cell(&text, |cell| stencil.read(cell))) {
                prop_assert_eq!(Ok(quick), with_cell(&text, |cell| format.parse(cell.trim().bytes())));
            }
        }
    }

    #[test]
    fn every_digit_of_the_date_and_time_may_vary() {
        let format = TemporalFormat::new(Temporal::Instant(TimeUnit::Nano), None).unwrap();
        let stencil =
            with_cell(b"2020-07-09T09:08:07.000000000+02", |cell| Stencil::new(&format, cell)).unwrap();
        assert_eq!(
            with_cell(b"1969-12-31T23:59:59.987654321+02", |cell| stencil.read(cell)),
            Some(-7_200_012_345_679)
        );
    }
}
