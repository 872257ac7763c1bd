//! Parquet's plain columns. Lists and structs are left out.

use std::fs::File;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::{Type, TypePtr};

use super::sink::{Outcome, Sink};

/// For a column of moments: the nanoseconds in its unit, and whether it is in UTC.
fn clock(column: &Type) -> Option<(i128, bool)> {
    let LogicalType::Timestamp(own) = column.get_basic_info().logical_type_ref()? else {
        return None;
    };
    let unit = match own.unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    Some((unit, own.is_adjusted_to_u_t_c))
}

fn cell(field: Field, column: &Type) -> Outcome<String> {
    Ok(match (field, clock(column)) {
        (
            Field::Long(count) | Field::TimestampMillis(count) | Field::TimestampMicros(count),
            Some((unit, is_utc)),
        ) => {
            let time =
                Offset::UTC.to_datetime(Timestamp::from_nanosecond(unit * i128::from(count))?);
            format!(
                "{} {}{}",
                time.date(),
                time.time(),
                if is_utc { "Z" } else { "" }
            )
        }
        (Field::Null, _) => String::new(),
        (Field::Str(text), _) => text,
        (Field::Bytes(bytes), _) => String::from_utf8_lossy(bytes.data()).replace('\0', ""),
        (Field::Float(number), _) => number.to_string(),
        (Field::Double(number), _) => number.to_string(),
        (other, _) => other.to_string(),
    })
}

/// pandas makes up a name for its index, which has none in its CSV.
fn name(column: &TypePtr) -> &str {
    match column.name().starts_with("__index_level_") {
        true if clock(column).is_some() => "time",
        true => "",
        false => column.name(),
    }
}

pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    let reader = SerializedFileReader::new(File::open(path)?)?;
    let schema = reader.metadata().file_metadata().schema();
    let mut columns = schema.get_fields().to_vec();
    columns.retain(|column| column.is_primitive());
    let mut least = 0u64;
    for group in reader.metadata().row_groups() {
        let cells = (group.num_rows() as u64).saturating_mul(columns.len() as u64);
        least = least.saturating_add(cells.max(group.total_byte_size() as u64 / 8));
    }
    sink.expect(least)?;
    sink.row(columns.iter().map(name))?;
    let plain = Type::group_type_builder(schema.name()).with_fields(columns.clone());
    for row in reader.get_row_iter(Some(plain.build()?))? {
        let fields = row?.into_columns().into_iter().zip(&columns);
        let cells = fields.map(|((_, field), column)| cell(field, column));
        sink.row(cells.collect::<Outcome<Vec<_>>>()?)?;
    }
    Ok(())
}
