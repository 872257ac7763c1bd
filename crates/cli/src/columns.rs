//! The flags of applications that read tables of rows in time.

use clap::Args;
use refrain_data::DateOrder;
use refrain_train::Overrides;
use toml::Value;

/// Parses one of a list of names with commas between.
pub fn names(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .ok_or("expected names with commas between")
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
        self.dates.as_deref().map(|order| match order {
            "dmy" => DateOrder::Dmy,
            _ => DateOrder::Mdy,
        })
    }
}

/// How `train` is to read some columns.
#[derive(Args, Clone, Debug)]
pub struct ColumnFlags {
    /// The column of times, or those of a year and its parts [default: time or date]
    #[arg(long, value_name = "COLS")]
    time: Option<String>,
    /// Inputs whose numbers are codes of categories. Text is known without this
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    categorical: Option<Vec<String>>,
    /// Columns that are no inputs
    #[arg(long, value_name = "COLS", value_delimiter = ',', value_parser = names)]
    exclude: Option<Vec<String>>,
    /// Numbers or words that stand for a missing value, or none [default: -9999, and codes such as -999 that lie far from a column's values]
    #[arg(long, value_name = "CODES", allow_hyphen_values = true)]
    missing: Option<String>,
}

impl ColumnFlags {
    /// Sets these and the `dates` in the section `columns`.
    pub fn set(self, dates: &DatesFlag, overrides: &mut Overrides) {
        overrides.set("columns", "time", self.time);
        overrides.set("columns", "categorical", self.categorical);
        overrides.set("columns", "exclude", self.exclude);
        if let Some(text) = &self.missing {
            let all = text.split(',').map(str::trim);
            let given = all.filter(|code| !["", "none"].contains(code));
            let mut codes = Vec::from_iter(given.map(|code| match code.parse::<f64>() {
                Ok(number) if number.is_finite() => Value::from(number),
                _ => Value::from(code),
            }));
            // Words alone say nothing of the numbers, which keep their default.
            match !codes.is_empty() && codes.iter().all(Value::is_str) {
                true => codes.push((-9999.0).into()),
                false => overrides.set("columns", "find_codes", Some(false)),
            }
            overrides.set("columns", "missing", Some(codes));
        }
        overrides.set("columns", "dates", dates.dates.as_deref());
    }
}
