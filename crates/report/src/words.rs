//! Counts, lists and quantities as they stand in a sentence.

/// How many items a message names before it only counts them.
const MOST_NAMED: usize = 5;

/// `1 speaker` or `2,000 speakers`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(count as f64))
}

/// The first few of `names`, and how many more there are.
pub fn a_few(names: &[String]) -> String {
    let named = names[..names.len().min(MOST_NAMED)].join(", ");
    match names.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// A whole number with commas: `12,345`.
fn grouped(value: f64) -> String {
    let digits = format!("{:.0}", value.abs());
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A value to three significant digits: `0.00123`, `12.3` or `12,300`.
pub fn number(value: f64) -> String {
    let scientific = format!("{value:.2e}");
    match scientific.parse::<f64>().unwrap_or(value) {
        0.0 => "0".into(),
        rounded if (1e3..1e9).contains(&rounded.abs()) => grouped(rounded),
        rounded if (1e-4..1e3).contains(&rounded.abs()) => rounded.to_string(),
        _ => scientific,
    }
}

/// A time in the unit that suits it: `1.25 ms`, `48.1 s`, `12.5 min` or `3.2 h`.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..1.0 => (seconds * 1e3, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    format!("{} {unit}", number(value))
}

/// `part` of `whole`: `12%`, or `<1%`.
pub fn percent(part: f64, whole: f64) -> String {
    match 100.0 * part / whole {
        share @ 0.5.. => format!("{share:.0}%"),
        share if share > 0.0 => "<1%".into(),
        _ => "0%".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_keep_three_digits() {
        assert_eq!(
            [0.001234, -0.0, 999.9, -1234567.0, 3e-7, f64::NAN].map(number),
            ["0.00123", "0", "1,000", "-1,230,000", "3.00e-7", "NaN"]
        );
        assert_eq!(
            [0.00125, 48.12, 750.0, 11520.0].map(duration),
            ["1.25 ms", "48.1 s", "12.5 min", "3.2 h"]
        );
        assert_eq!(
            [(1.0, 3.0), (1.0, 900.0), (0.0, 0.0)].map(|(a, b)| percent(a, b)),
            ["33%", "<1%", "0%"]
        );
        assert_eq!(
            [1, 12345].map(|count| counted(count, "step")),
            ["1 step", "12,345 steps"]
        );
    }
}
