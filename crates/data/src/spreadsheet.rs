//! Text cells that a spreadsheet will not run.

use std::borrow::Cow;

/// Puts an apostrophe before text that a spreadsheet would take for a formula.
///
/// Signed numbers are left alone. The result still needs CSV quoting.
///
/// ```
/// use refrain_data::spreadsheet_safe;
///
/// assert_eq!(spreadsheet_safe("=1+1"), "'=1+1");
/// assert_eq!(spreadsheet_safe(" @SUM(A1)"), "' @SUM(A1)");
/// assert_eq!(spreadsheet_safe("-2+3"), "'-2+3");
/// assert_eq!(spreadsheet_safe("-2.5"), "-2.5");
/// assert_eq!(spreadsheet_safe("a=b"), "a=b");
/// ```
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if formula && !text.parse().is_ok_and(f64::is_finite) {
        Cow::Owned(format!("'{text}"))
    } else {
        Cow::Borrowed(text)
    }
}
