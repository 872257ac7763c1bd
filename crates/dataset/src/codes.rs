//! Columns of numbers, without the codes that stand for no value.

use refrain_data::{Error, Table, TableError};
use refrain_report::Progress;
use refrain_report::words::{a_few, counted};
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure, unfit};

/// What loggers most often write for no value.
pub const MISSING_CODE: Code = Code::Number(-9999.0);
/// Larger values would overflow their squares' sums, and are fill values rather than measurements.
pub(crate) const LARGEST: f64 = 1e30;
/// What they write besides nines, with either sign.
const USUAL: [f64; 10] = [
    888.,
    6999.,
    7777.,
    7999.,
    8888.,
    9998.,
    32767.,
    32768.,
    65535.,
    2147483647.,
];
/// How far such a number must lie beyond all others, in their range or size, to be in doubt, to be
/// a code if it recurs, and to be one in any case.
const DISTANCES: [f64; 3] = [1.0, 3.0, 10.0];
const RECURRING: usize = 3;

/// What stands for no value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Code {
    /// Such as -9999.
    Number(f64),
    /// Such as `Ice`, in any case.
    Word(String),
}

impl Code {
    /// Whether a config can hold it, as it cannot NaN.
    pub fn is_sound(&self) -> bool {
        !matches!(self, Self::Number(number) if !number.is_finite())
    }
}

pub(crate) fn is_word_of(codes: &[Code], cell: &str) -> bool {
    let is_it = |code: &Code| matches!(code, Code::Word(word) if word.eq_ignore_ascii_case(cell));
    codes.iter().any(is_it)
}

/// Whether a number is such as 99, -999 or 9999.9.
fn is_usual(value: f64) -> bool {
    let size = value.abs();
    let is_nines = || (2..10).any(|digits| size.trunc() + 1.0 == 10f64.powi(digits));
    let ends_in = |fraction: &f64| (size.fract() - fraction).abs() < 1e-4;
    size >= 99.0
        && (is_nines() && [0.0, 0.9, 0.99, 0.999].iter().any(ends_in) || USUAL.contains(&size))
}

/// Whether most other values end in a nine too, as prices do.
fn are_prices(all: &[f64]) -> bool {
    let others = all.iter().filter(|&&own| own > 0.0 && !is_usual(own));
    let vote = |own: &f64| 2 * i64::from(own.to_string().ends_with('9')) - 1;
    others.map(vote).sum::<i64>() > 1
}

/// Adds what to do about a word among numbers.
fn with_advice(error: Error) -> Error {
    match &error {
        Error::Table {
            cause: TableError::NotANumber(_),
            ..
        } => {
            unfit!("{error}. If it stands for no value, pass it to `columns.missing`")
        }
        _ => error,
    }
}

/// The numbers of the column `name` in all `tables`, with NaN for empty cells and for the codes that
/// are `missing`. With `found`, other codes are looked for, and described there.
pub(crate) fn numbers(
    tables: &[Table],
    name: &str,
    missing: &[Code],
    found: Option<&mut Vec<String>>,
) -> Result<Vec<f64>> {
    let mut all = Vec::new();
    for table in tables {
        let column = table.column(&[name])?;
        let values = table.values(column, |cell| is_word_of(missing, cell));
        let mut values = values.map_err(with_advice)?;
        for (row, value) in table.rows().zip(&mut values) {
            if missing.contains(&Code::Number(*value)) {
                *value = f64::NAN;
            }
            ensure!(
                value.is_nan() || value.abs() < LARGEST,
                "{}: {:?} in column {name:?} is too large; if it stands for no value, pass it to `columns.missing`",
                row.location(),
                row.cell(column)
            );
        }
        match all.is_empty() {
            true => all = values,
            false => all.append(&mut values),
        }
    }
    if let Some(found) = found {
        mask_codes(tables, name, &mut all, found)?;
    }
    Ok(all)
}

/// Replaces loggers' usual codes by NaN in `all` the values of a column, and describes them in `found`.
fn mask_codes(
    tables: &[Table],
    name: &str,
    all: &mut [f64],
    found: &mut Vec<String>,
) -> Result<()> {
    let (mut suspects, mut least, mut most) = (Vec::<(f64, usize)>::new(), f64::MAX, f64::MIN);
    for &value in &*all {
        match suspects.iter_mut().find(|(own, _)| *own == value) {
            Some((_, count)) => *count += 1,
            None if is_usual(value) => suspects.push((value, 1)),
            None => (least, most) = (least.min(value), most.max(value)),
        }
    }
    if suspects.iter().any(|&(code, _)| code > 0.0) && least < most && are_prices(all) {
        suspects.retain(|&(code, _)| code < 0.0);
    }
    for (code, count) in suspects {
        let distance = (least - code).max(code - most) / (most - least).max(most).max(-least);
        // A column of 0 and 99 may be a switch, and one that is 99 throughout a constant.
        let is_switch = least >= most && (0.0..999.0).contains(&code);
        let needed = DISTANCES[if count >= RECURRING { 1 } else { 2 }];
        if !is_switch && (least > most || code < 0.0 && least >= 0.0 || distance > needed) {
            let coded = all.iter_mut().filter(|value| **value == code);
            coded.for_each(|value| *value = f64::NAN);
            found.push(format!("{code} in {} of {name:?}", counted(count, "row")));
        } else if !is_switch && count >= RECURRING && distance > DISTANCES[0] {
            let mut rows = tables.iter().flat_map(Table::rows).zip(&*all);
            let (row, _) = rows.find(|own| *own.1 == code).expect("it was counted");
            return Err(unfit!(
                "{}: column {name:?} has {code} in {count} rows, and otherwise runs from {least} to {most}, so that may stand for no value; train with all such codes in `columns.missing`, or with none there",
                row.location()
            ));
        }
    }
    Ok(())
}

/// Names the codes that were `found` in a file.
pub(crate) fn report_codes(file: &str, found: &[String], progress: &dyn Progress) {
    if !found.is_empty() {
        progress.warn(&format!(
            "{file}: taking these for a logger's codes for no value: {}; if they are measurements, train with `columns.missing = none`",
            a_few(found)
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_told_from_a_measurement_or_refused() {
        let masked = |cells: &str| {
            let table =
                Table::parse("t.csv", &format!("x\n{}", cells.replace(' ', "\n")), &["x"]).unwrap();
            let values = numbers(
                &[table],
                "x",
                &[Code::Word("ice".into())],
                Some(&mut Vec::new()),
            );
            values
                .map(|values| values.iter().filter(|value| value.is_nan()).count())
                .map_err(|error| error.to_string())
        };
        for (cells, expected) in [
            ("-5.5 30 -999 Ice", 2),
            ("0 5000 -999 -99.9", 2),
            ("950 1050 9999 9999 9999 999.9", 3),
            ("-6999 -6999", 2),
            ("90 98 99 99 99", 0),
            ("0 20 99", 0),
            ("200 9000 9999 9999 9999", 0),
            ("-80 40 -99", 0),
            ("0 99 0 99 99", 0),
            ("4.99 9.99 19.99 99.99 99.99 99.99 -999", 1),
            ("19 49 79 0 999 999 999", 0),
            ("0 0.12 0.39 1.5 99.99 99.99 99.99", 3),
        ] {
            assert_eq!(masked(cells), Ok(expected), "{cells}");
        }
        let message = masked("270 310 999 999 999").unwrap_err();
        assert!(message.starts_with("t.csv, line 4") && message.contains("columns.missing"));
    }
}
