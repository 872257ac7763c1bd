//! Dates and times as people write them, read by jiff.

use jiff::civil::Weekday;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

/// What comes first in a date such as `03/04/2021`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DateOrder {
    /// The day.
    Dmy,
    /// The month.
    Mdy,
}

/// A two-digit year on its own is among the hundred from this one.
pub(crate) const FIRST_YEAR: i16 = 1940;
/// Digits alone are only a date in these years. Others are counts of steps or seconds.
const COMPACT_YEARS: std::ops::Range<&str> = "1700".."2200";

/// The formats of dates, by the shapes of their parts: `Y` is four digits, `j` three, `n` fewer,
/// `b` a word, and `Q` and `W` are those letters.
const DATES: [(&str, &str); 18] = [
    ("Ynn", "%Y %m %d"),
    ("Ybn", "%Y %b %d"),
    ("Yn", "%Y %m"),
    ("Yb", "%Y %b"),
    ("Yj", "%Y %j"),
    ("YQn", "%Y q %m"),
    ("QnY", "q %m %Y"),
    ("YWn", "%G w %V"),
    ("YWnn", "%G w %V %u"),
    ("nY", "%m %Y"),
    ("bY", "%b %Y"),
    ("bn", "%b %y"),
    ("nbY", "%d %b %Y"),
    ("nbn", "%d %b %y"),
    ("bnY", "%b %d %Y"),
    ("bnn", "%b %d %y"),
    ("nnY", "%d %m %Y"),
    ("nnn", "%d %m %y"),
];

/// A date that has been read.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// Since 1970, in UTC if there is an offset.
    pub seconds: f64,
    pub offset: Option<i32>,
    /// The year, if it has only two digits.
    pub short_year: Option<i16>,
    /// Whether its day and month are told by their order alone.
    pub is_ordered: bool,
}

/// The seconds since 1970 of a date with an optional time of day and offset: `2021-06-12`,
/// `2021-06`, `2021-163`, `2021Q2`, `2021-W23`, `12.6.2021 15:30`, `6/12/21 3:30 PM`,
/// `12 Jun 2021`, `2021-06-12T15:30:00+02:00` or `202106121530`.
pub fn parse_date(text: &str, order: DateOrder) -> Option<f64> {
    Some(moment(text, order, FIRST_YEAR)?.seconds)
}

/// Whether `text` is a date that says how far it is from UTC.
pub fn has_offset(text: &str) -> bool {
    let orders = [DateOrder::Dmy, DateOrder::Mdy].into_iter();
    orders
        .filter_map(|order| moment(text, order, FIRST_YEAR))
        .any(|own| own.offset.is_some())
}

/// A year of two digits is among the hundred from `first_year`.
pub(crate) fn moment(text: &str, order: DateOrder, first_year: i16) -> Option<Moment> {
    let mut text = text.trim().to_ascii_lowercase();
    let compact = text.replacen('t', "", usize::from(text.find('t') == Some(8)));
    if compact.bytes().all(|byte| byte.is_ascii_digit())
        && COMPACT_YEARS.contains(&compact.get(..4)?)
    {
        let full = format!("{compact:0<14}");
        let [month, day, hour, minute, second] = [4, 6, 8, 10, 12].map(|at| &full[at..at + 2]);
        text = match compact.len() {
            6 | 7 => format!("{}-{}", &full[..4], &compact[4..]),
            8 | 10 | 12 | 14 => format!("{}-{month}-{day} {hour}:{minute}:{second}", &full[..4]),
            _ => return None,
        };
    }
    let is_digit = |character: char| character.is_ascii_digit();
    let (date, (clock, offset)) = match text.find(':') {
        Some(colon) => {
            let date = text[..colon].trim_end_matches(is_digit);
            let day = date.strip_suffix('t').filter(|day| day.ends_with(is_digit));
            (day.unwrap_or(date), time_of_day(&text[date.len()..])?)
        }
        None => (&*text, (0.0, None)),
    };
    let (mut fields, format) = fields_of(date, order)?;
    let is_short = format.contains("%y");
    let short_year = fields.year().filter(|_| is_short).map(|year| year % 100);
    if let Some(year) = short_year {
        let year = first_year + (year - first_year).rem_euclid(100);
        fields.set_year(Some(year)).ok()?;
    }
    let date = fields.to_date().ok()?;
    let midnight = Offset::UTC.to_timestamp(date.into()).ok()?;
    Some(Moment {
        seconds: midnight.as_second() as f64 + (clock - f64::from(offset.unwrap_or(0))),
        offset,
        short_year,
        is_ordered: format.starts_with("%d %m") || format.starts_with("%m %d"),
    })
}

/// What a date says, with the first day of a longer period, and its format.
fn fields_of(text: &str, order: DateOrder) -> Option<(BrokenDownTime, String)> {
    let (mut shape, mut spaced, mut is_long) = (String::new(), Vec::new(), false);
    let words = text.split(['-', '/', '.', ',', ' ']).map(str::as_bytes);
    let are_alike = |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit();
    for part in words.flat_map(|word| word.chunk_by(are_alike)) {
        let part = if part == b"sept" { b"sep" } else { part };
        shape.push(match (part[0], part.len()) {
            (b'0'..=b'9', 4) => 'Y',
            (b'0'..=b'9', 3) => 'j',
            (b'0'..=b'9', _) => 'n',
            (b'q', 1) => 'Q',
            (b'w', 1) => 'W',
            _ => 'b',
        });
        is_long |= shape.ends_with('b') && part.len() > 3;
        spaced.extend([part, b" "].into_iter().flatten());
    }
    // `2021.06` and `2 021` are numbers, and `mar3` is a name.
    let is_number = ["Yn", "Yj", "nY"].contains(&&*shape) && !text.contains(['-', '/'])
        || text.starts_with('-');
    let is_name = shape == "bn" && !text.contains(['-', '/', '.', ' ']);
    let is_date = !is_number && !is_name;
    let (_, format) = DATES.iter().find(|(own, _)| *own == shape && is_date)?;
    let format = match order {
        _ if is_long => format.replace("%b", "%B"),
        DateOrder::Mdy => format.replace("%d %m", "%m %d"),
        DateOrder::Dmy => (*format).to_owned(),
    };
    let mut fields = strtime::parse(&format, spaced.trim_ascii_end()).ok()?;
    if format.ends_with("%y") && spaced.rsplit(|&byte| byte == b' ').nth(1)?.len() != 2 {
        return None;
    } else if shape.contains('Q') {
        fields.set_month(Some(3 * fields.month()? - 2)).ok()?;
    }
    if shape.contains('W') {
        fields.set_weekday(fields.weekday().or(Some(Weekday::Monday)));
    } else if shape != "Yj" {
        fields.set_day(fields.day().or(Some(1))).ok()?;
    }
    Some((fields, format))
}

/// The seconds from midnight, and those of the offset from UTC.
fn time_of_day(text: &str) -> Option<(f64, Option<i32>)> {
    let text = text.replace(' ', "");
    // Loggers write the end of a day as 24:00.
    let late = text.strip_prefix("24:").map(|rest| format!("00:{rest}"));
    let text = late.as_ref().unwrap_or(&text);
    let formats = match text.contains("am") || text.contains("pm") {
        true => ["%I:%M:%S%.f%p", "%I:%M%p"],
        false => ["%H:%M:%S%.f", "%H:%M"],
    };
    let text = text.replace(',', ".");
    let parse = |format| BrokenDownTime::parse_prefix(format, &text).ok();
    let (fields, end) = formats.into_iter().find_map(parse)?;
    let (time, zone) = (fields.to_time().ok()?, &text[end..]);
    let after_name = |name| zone.strip_prefix(name);
    let named = ["z", "utc", "gmt"].into_iter().find_map(after_name);
    let offset = match named.unwrap_or(zone) {
        "" => named.map(|_| 0),
        offset => {
            let (sign, size) = offset.split_at_checked(1)?;
            let size = size.replace(':', "");
            let full = match size.len() {
                ..=2 => format!("{sign}{size:0>2}00"),
                _ => format!("{sign}{size:0>4}"),
            };
            Some(strtime::parse("%z", full).ok()?.offset()?.seconds())
        }
    };
    let whole =
        3600 * i32::from(time.hour()) + 60 * i32::from(time.minute()) + i32::from(time.second());
    let seconds = f64::from(whole) + f64::from(time.subsec_nanosecond()) / 1e9;
    match late {
        Some(_) => (seconds == 0.0).then_some((86_400.0, offset)),
        None => Some((seconds, offset)),
    }
}
