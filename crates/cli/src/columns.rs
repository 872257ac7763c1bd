//! The flags of applications that read tables of rows in time.

use clap::Args;
use refrain_data::DateOrder;
use refrain_train::Overrides;

/// Parses one of a list of names with commas between.
pub fn names(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .ok_or("expected names with commas between")
}

#[derive(Clone, Debug)]
struct Codes(Vec<f64>);

fn codes(text: &str) -> Result<Codes, &'static str> {
    let codes = text
        .split(',')
        .filter(|code| !code.is_empty() && *code != "none");
    let numbers = codes.map(|code| {
        code.trim()
            .parse()
            .ok()
            .filter(|code: &f64| code.is_finite())
    });
    numbers
        .collect::<Option<_>>()
        .map(Codes)
        .ok_or("expected numbers with commas between, or none")
}

/// `--dates`.
#[derive(Args, Clone, Debug)]
pub struct DatesFlag {
    /// Whether the day or the month comes first, where the dates do not show it
    #[arg(long, value_parser = ["dmy", "mdy"])]
    dates: Option<String>,
}

impl DatesFlag {
    /// The order that the user gave.
    pub fn order(&self) -> Option<DateOrder> {
        self.dates.as_ref().map(|order| {
            if order == "dmy" {
                DateOrder::Dmy
            } else {
                DateOrder::Mdy
            }
        })
    }
}

/// How `train` is to read some columns.
#[derive(Args, Clone, Debug)]
pub struct ColumnFlags {
    /// The column of times [default: time or date]
    #[arg(long, value_name = "COL")]
    time: Option<String>,
    /// Inputs whose numbers are codes of categories. Text is known without this
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    categorical: Option<Vec<String>>,
    /// Numbers that stand for a missing value, or none [default: -9999]
    #[arg(long, value_name = "CODES", allow_hyphen_values = true, value_parser = codes)]
    missing: Option<Codes>,
}

impl ColumnFlags {
    /// Sets these and the `dates` in the section `columns`.
    pub fn set(self, dates: &DatesFlag, overrides: &mut Overrides) {
        overrides.set("columns", "time", self.time);
        overrides.set("columns", "categorical", self.categorical);
        overrides.set("columns", "missing", self.missing.map(|codes| codes.0));
        overrides.set("columns", "dates", dates.dates.as_deref());
    }
}
