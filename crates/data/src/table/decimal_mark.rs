//! Reading one number with a decimal point or a decimal comma.

/// Marks that only ever group thousands.
const GROUP_MARKS: [char; 6] = [' ', '\u{A0}', '\u{2009}', '\u{202F}', '\'', '\u{2019}'];

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl DecimalMark {
    /// Whether `cell` is a number with either mark.
    pub fn reads(cell: &str) -> bool {
        Self::Point.parse(cell).is_some() || Self::Comma.parse(cell).is_some()
    }

    /// The decimal mark, then the thousands mark that goes with it.
    pub(super) fn characters(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }

    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let (decimal, thousands) = self.characters();
        let (sign, digits) = match cell.strip_prefix(['-', '\u{2212}']) {
            Some(digits) => (-1.0, digits),
            None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
        };
        if !digits.starts_with(|first: char| first.is_ascii_digit() || first == decimal) {
            return None;
        }
        let groups = |character| character == thousands || GROUP_MARKS.contains(&character);
        let (whole, fraction) = digits.split_at(digits.find(decimal).unwrap_or(digits.len()));
        let value: f64 = if whole.contains(groups) {
            let parts: Vec<&str> = whole.split(groups).collect();
            let is_digits = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
            let regular = parts[0].len() <= 3
                && !parts[0].starts_with('0')
                && parts[1..].iter().all(|part| part.len() == 3)
                && parts.iter().all(is_digits);
            let plain = regular.then(|| parts.concat() + &fraction.replace(decimal, "."))?;
            plain.parse().ok()?
        } else if self == Self::Point {
            digits.parse().ok()?
        } else {
            digits.replace(decimal, ".").parse().ok()?
        };
        value.is_finite().then_some(sign * value)
    }

    /// The mark that `cell` must be using, if it is a number under only one.
    pub(super) fn shown_by(cell: &str) -> Option<Self> {
        match (Self::Point.parse(cell), Self::Comma.parse(cell)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}
