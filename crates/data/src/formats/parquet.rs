//! Parquet's plain columns. Those of lists and structs are given without values.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use parquet::basic::{Compression, LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::sink::{Outcome, Sink};

const SECOND: i128 = 1_000_000_000;

/// What the integers of a column count since 1970.
enum Unit {
    /// So many nanoseconds, by the clock of a zone or by none.
    Nanoseconds(i128, Option<TimeZone>),
    Days,
    Months,
    Quarters,
    Years,
}

impl Unit {
    /// `about` is what pandas notes of the column: its zone, or that it holds periods.
    fn of(column: &Type, about: &Value) -> Outcome<Option<Self>> {
        if let Some(LogicalType::Timestamp(own)) = column.get_basic_info().logical_type_ref() {
            let unit = match own.unit {
                TimeUnit::MILLIS => 1_000_000,
                TimeUnit::MICROS => 1000,
                TimeUnit::NANOS => 1,
            };
            let zone = about["metadata"]["timezone"].as_str().unwrap_or("UTC");
            let zone = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(zone);
            let zone = Some(zone.unwrap_or(TimeZone::UTC)).filter(|_| own.is_adjusted_to_u_t_c);
            return Ok(Some(Self::Nanoseconds(unit, zone)));
        }
        let numpy_type = about["numpy_type"].as_str().unwrap_or_default();
        let Some(period) = numpy_type.strip_prefix("period[") else {
            return Ok(None);
        };
        let mut words = period.split(|own: char| !own.is_alphabetic());
        Ok(Some(match words.find(|word| !word.is_empty()).unwrap_or_default() {
            "Y" | "A" => Self::Years,
            "Q" => Self::Quarters,
            "M" => Self::Months,
            "D" => Self::Days,
            "h" | "H" => Self::Nanoseconds(3600 * SECOND, None),
            "min" | "T" => Self::Nanoseconds(60 * SECOND, None),
            _ => return Err(format!("column {:?} has periods of a length that is not read; convert them with pandas' to_timestamp", column.name()).into()),
        }))
    }

    fn text(&self, count: i64) -> Outcome<String> {
        let year = |parts| 1970i64.saturating_add(count.div_euclid(parts));
        let part = |parts| count.rem_euclid(parts) + 1;
        let moment = |unit: i128| Timestamp::from_nanosecond(unit * i128::from(count));
        Ok(match self {
            Self::Years => year(1).to_string(),
            Self::Quarters => format!("{}Q{}", year(4), part(4)),
            Self::Months => format!("{}-{:02}", year(12), part(12)),
            Self::Days => moment(86_400 * SECOND)?.strftime("%F").to_string(),
            Self::Nanoseconds(unit, None) => moment(*unit)?.strftime("%F %T%.f").to_string(),
            Self::Nanoseconds(unit, Some(zone)) => moment(*unit)?
                .to_zoned(zone.clone())
                .strftime("%F %T%.f%:z")
                .to_string(),
        })
    }
}

fn cell(field: Field, unit: Option<&Unit>) -> Outcome<String> {
    Ok(match (field, unit) {
        (
            Field::Long(count) | Field::TimestampMillis(count) | Field::TimestampMicros(count),
            Some(unit),
        ) => unit.text(count)?,
        (Field::Null, _) => String::new(),
        (Field::Bool(value), _) => if value { "True" } else { "False" }.into(),
        (Field::Str(text), _) => text,
        (Field::Bytes(bytes), _) => String::from_utf8_lossy(bytes.data()).replace('\0', ""),
        (Field::Float(number), _) => number.to_string(),
        (Field::Double(number), _) => number.to_string(),
        (other, _) => other.to_string(),
    })
}

pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    let reader = SerializedFileReader::new(File::open(path)?)?;
    let file = reader.metadata().file_metadata();
    let mut notes = file.key_value_metadata().into_iter().flatten();
    let pandas = notes.find(|note| note.key == "pandas");
    let pandas = pandas.and_then(|note| note.value.as_deref());
    let pandas: Value = serde_json::from_str(pandas.unwrap_or_default()).unwrap_or_default();
    let described = pandas["columns"].as_array().into_iter().flatten();
    let described =
        HashMap::<_, _>::from_iter(described.map(|own| (own["field_name"].as_str(), own)));

    let (mut plain, mut units) = (Vec::new(), Vec::new());
    let (mut header, mut nested) = (Vec::new(), Vec::new());
    for column in file.schema().get_fields() {
        let name = column.name();
        let unit = Unit::of(column, described.get(&Some(name)).unwrap_or(&&Value::Null))?;
        // pandas makes up a name for its index, which is only of use if it holds times.
        let is_index = name.starts_with("__index_level_");
        if !column.is_primitive() {
            nested.push(name);
        } else if !is_index || unit.is_some() {
            header.push(if is_index { "time" } else { name });
            plain.push(column.clone());
            units.push(unit);
        }
    }
    let mut least = 0u64;
    for group in reader.metadata().row_groups() {
        let cells = (group.num_rows() as u64).saturating_mul(plain.len().max(1) as u64);
        least = least.saturating_add(cells.max(group.total_byte_size() as u64 / 8));
        let mut kinds = group.columns().iter().map(|own| own.compression());
        if kinds.any(|kind| matches!(kind, Compression::BROTLI(_) | Compression::LZO)) {
            return Err("Brotli and LZO are not read; save it with Snappy or Zstandard".into());
        }
    }
    sink.expect(least)?;
    sink.row(header.iter().chain(&nested))?;
    let plain = Type::group_type_builder(file.schema().name()).with_fields(plain);
    for row in reader.get_row_iter(Some(plain.build()?))? {
        let fields = row?.into_columns().into_iter().zip(&units);
        let cells = fields.map(|((_, field), unit)| cell(field, unit.as_ref()));
        let cells = cells.chain(nested.iter().map(|_| Ok(String::new())));
        sink.row(cells.collect::<Outcome<Vec<_>>>()?)?;
    }
    Ok(())
}
