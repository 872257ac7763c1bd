//! The columns of anything that offers Arrow's stream interface.

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::types::*;
use arrow_array::{Array, RecordBatchReader, downcast_integer_array};
use arrow_schema::{DataType, TimeUnit};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use refrain_data::Column;

const SECOND: i128 = 1_000_000_000;

/// Takes the stream out of a capsule from `__arrow_c_stream__`.
pub fn columns(capsule: &Bound<PyCapsule>) -> Result<Vec<(String, Column)>> {
    let stream = capsule
        .pointer_checked(Some(c"arrow_array_stream"))?
        .cast::<FFI_ArrowArrayStream>();
    // SAFETY: a capsule of that name holds a valid stream, which nothing else uses while this
    // thread has the GIL. It is left released, as the capsule's destructor expects.
    let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) }?;
    let empty = |kind: &DataType| match kind {
        DataType::Float64 => Column::Numbers(Vec::new()),
        _ => Column::Texts(Vec::new()),
    };
    let mut all = Vec::from_iter(
        reader
            .schema()
            .fields()
            .iter()
            .map(|own| (own.name().clone(), empty(own.data_type()))),
    );
    for batch in reader {
        for ((name, column), array) in all.iter_mut().zip(batch?.columns()) {
            match column {
                Column::Texts(all) => {
                    all.extend(texts(array).with_context(|| format!("column {name:?}"))?)
                }
                Column::Numbers(all) => all.extend(
                    array
                        .as_primitive::<Float64Type>()
                        .iter()
                        .map(|own| own.unwrap_or(f64::NAN)),
                ),
                _ => unreachable!("no other kind is made"),
            }
        }
    }
    Ok(all)
}

fn written(cells: impl IntoIterator<Item = Option<impl ToString>>) -> Vec<String> {
    let text = |cell: Option<_>| cell.as_ref().map(ToString::to_string).unwrap_or_default();
    cells.into_iter().map(text).collect()
}

/// Counts of so many nanoseconds since 1970, by the clock of a zone or by none. A duration is written in seconds.
fn times<T: ArrowPrimitiveType<Native: Into<i128>>>(
    array: &dyn Array,
    unit: i128,
    zone: Option<&str>,
) -> Result<Vec<String>> {
    let zone = zone
        .map(|own| DateTimeParser::new().parse_time_zone(own))
        .transpose()?;
    let text = |count: T::Native| {
        let moment = Timestamp::from_nanosecond(unit * count.into())?;
        anyhow::Ok(match &zone {
            Some(zone) => moment
                .to_zoned(zone.clone())
                .strftime("%F %T%.f%:z")
                .to_string(),
            None if T::DATA_TYPE == DataType::Date32 => moment.strftime("%F").to_string(),
            None if matches!(T::DATA_TYPE, DataType::Time64(_)) => {
                moment.strftime("%T%.f").to_string()
            }
            None if matches!(T::DATA_TYPE, DataType::Duration(_)) => {
                moment.as_duration().as_secs_f64().to_string()
            }
            None => moment.strftime("%F %T%.f").to_string(),
        })
    };
    array
        .as_primitive::<T>()
        .iter()
        .map(|own| own.map_or(Ok(String::new()), text))
        .collect()
}

/// The cells as a Parquet file of them reads. Lists and structs have no values.
fn texts(array: &dyn Array) -> Result<Vec<String>> {
    Ok(downcast_integer_array! {
        array => written(array),
        DataType::Float16 => written(array.as_primitive::<Float16Type>()),
        DataType::Float32 => written(array.as_primitive::<Float32Type>()),
        DataType::Float64 => written(array.as_primitive::<Float64Type>()),
        DataType::Decimal128(..) => {
            let all = array.as_primitive::<Decimal128Type>();
            written((0..all.len()).map(|row| all.is_valid(row).then(|| all.value_as_string(row))))
        }
        DataType::Boolean => written(array.as_boolean().iter().map(|own| own.map(|own| if own { "True" } else { "False" }))),
        DataType::Utf8 => written(array.as_string::<i32>()),
        DataType::LargeUtf8 => written(array.as_string::<i64>()),
        DataType::Utf8View => written(array.as_string_view()),
        DataType::Date32 => times::<Date32Type>(array, 86_400 * SECOND, None)?,
        DataType::Date64 => times::<Date64Type>(array, 1_000_000, None)?,
        DataType::Timestamp(unit, zone) => match unit {
            TimeUnit::Second => times::<TimestampSecondType>(array, SECOND, zone.as_deref())?,
            TimeUnit::Millisecond => times::<TimestampMillisecondType>(array, 1_000_000, zone.as_deref())?,
            TimeUnit::Microsecond => times::<TimestampMicrosecondType>(array, 1000, zone.as_deref())?,
            TimeUnit::Nanosecond => times::<TimestampNanosecondType>(array, 1, zone.as_deref())?,
        },
        DataType::Time64(TimeUnit::Microsecond) => times::<Time64MicrosecondType>(array, 1000, None)?,
        DataType::Time64(_) => times::<Time64NanosecondType>(array, 1, None)?,
        DataType::Duration(unit) => match unit {
            TimeUnit::Second => times::<DurationSecondType>(array, SECOND, None)?,
            TimeUnit::Millisecond => times::<DurationMillisecondType>(array, 1_000_000, None)?,
            TimeUnit::Microsecond => times::<DurationMicrosecondType>(array, 1000, None)?,
            TimeUnit::Nanosecond => times::<DurationNanosecondType>(array, 1, None)?,
        },
        DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let all = array.as_any_dictionary();
            let (values, keys) = (texts(all.values())?, all.normalized_keys());
            written((0..keys.len()).map(|row| all.is_valid(row).then(|| &values[keys[row]])))
        }
        kind if kind.is_nested() || matches!(kind, DataType::Null | DataType::Dictionary(..)) => vec![String::new(); array.len()],
        kind => bail!("its type, {kind}, is not read; convert it to numbers, times or text, or drop it"),
    })
}
