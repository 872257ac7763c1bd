//! NetCDF's series: the variables over time, or over time and one dimension of sites.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::Offset;
use netcdf_reader::{NcDimension, NcFile, NcType, NcVariable};

use super::sink::{Outcome, Sink};
use crate::{DateOrder, parse_date};

/// The dimensions that a variable changes along.
fn axes(variable: &NcVariable) -> impl Iterator<Item = &NcDimension> {
    variable.dimensions().iter().filter(|axis| axis.size != 1)
}

fn is_text(variable: &NcVariable) -> bool {
    matches!(variable.dtype(), NcType::Char | NcType::String)
}

fn attribute(variable: &NcVariable, name: &str) -> Option<String> {
    variable.attribute(name)?.value.as_string()
}

/// In C order, with NaN for a fill value.
fn numbers(file: &NcFile, variable: &NcVariable) -> Outcome<Vec<f64>> {
    let values = file.read_variable_unpacked_masked(variable.name())?;
    // Without `_FillValue`, what was never written holds about 9.97e36.
    let masked = |&value: &f64| {
        if value as f32 == 9.969_21e36 {
            f64::NAN
        } else {
            value
        }
    };
    Ok(values.iter().map(masked).collect())
}

/// The times of a variable whose units are such as `days since 1981-01-01`.
fn times(file: &NcFile, variable: &NcVariable, units: &str) -> Outcome<Vec<String>> {
    let calendar = attribute(variable, "calendar")
        .unwrap_or("standard".into())
        .to_lowercase();
    let refusal = || {
        format!(
            "its times are in {units:?} of the {calendar} calendar, which is not read; xarray's convert_calendar(\"standard\") converts them"
        )
    };
    let (unit, origin) = units.split_once(" since ").ok_or_else(refusal)?;
    let seconds = match unit.trim().to_lowercase().trim_end_matches('s') {
        "day" => 86_400.0,
        "hour" => 3600.0,
        "minute" => 60.0,
        "second" => 1.0,
        "millisecond" => 1e-3,
        "microsecond" => 1e-6,
        "nanosecond" => 1e-9,
        _ => return Err(refusal().into()),
    };
    // The standard calendar is Julian before October 1582.
    let fits = |origin: &f64| match &*calendar {
        "standard" | "gregorian" => *origin > -1.22e10,
        other => other == "proleptic_gregorian",
    };
    let origin = parse_date(origin, DateOrder::Dmy)
        .filter(fits)
        .ok_or_else(refusal)?;
    let moments = Vec::from_iter(
        numbers(file, variable)?
            .iter()
            .map(|count| origin + count * seconds),
    );
    let is_daily = moments.iter().all(|moment| moment % 86_400.0 == 0.0);
    let text = |&moment: &f64| {
        let milliseconds = if moment.is_nan() {
            i64::MAX
        } else {
            (moment * 1e3).round() as i64
        };
        let timestamp = Timestamp::from_millisecond(milliseconds).map_err(|_| {
            format!(
                "{:?} has a time that is missing or out of range",
                variable.name()
            )
        })?;
        let time = Offset::UTC.to_datetime(timestamp);
        Ok(match is_daily {
            true => time.date().to_string(),
            false => format!("{} {}", time.date(), time.time()),
        })
    };
    moments.iter().map(text).collect()
}

/// The names of the sites along `axis`, or else their numbers.
fn sites(file: &NcFile, axis: &NcDimension) -> Outcome<Vec<String>> {
    let names_them = |variable: &&NcVariable| {
        variable.name() == axis.name
            || attribute(variable, "cf_role").as_deref() == Some("timeseries_id")
    };
    Ok(match file.variables()?.iter().find(names_them) {
        Some(names) if is_text(names) => file.read_variable_as_strings(names.name())?,
        Some(ids) => numbers(file, ids)?.iter().map(f64::to_string).collect(),
        None => (0..axis.size).map(|site| site.to_string()).collect(),
    })
}

pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    let file = NcFile::open(path)?;
    let clocks = file.variables()?.iter().filter_map(|variable| {
        let units = attribute(variable, "units").filter(|units| units.contains(" since "))?;
        (variable.ndim() == 1).then_some((variable, units))
    });
    let (clock, units) = clocks.min_by_key(|(variable, _)| !variable.is_coordinate_variable()).ok_or(
        "it has no variable of times, with units such as \"days since 2000-01-01\"; save its series as CSV",
    )?;
    let time = &clock.dimensions()[0];
    let mut series = Vec::from_iter(file.variables()?.iter().filter(|variable| {
        let is_bounds = attribute(clock, "bounds").as_deref() == Some(variable.name());
        variable.name() != clock.name()
            && !is_bounds
            && !is_text(variable)
            && variable
                .dimensions()
                .iter()
                .any(|axis| axis.name == time.name)
    }));
    series.sort_by_key(|variable| variable.name());
    let mut others = series
        .iter()
        .flat_map(|variable| axes(variable))
        .filter(|axis| axis.name != time.name);
    let site = others.next();
    if let (Some(one), Some(other)) = (
        site,
        others.find(|axis| site.is_some_and(|site| site.name != axis.name)),
    ) {
        return Err(format!("its variables change along {:?} and {:?} as well as time, and only series at sites are read; select some with xarray's sel", one.name, other.name).into());
    }
    let rows = time.size.saturating_mul(site.map_or(1, |site| site.size));
    sink.expect(rows.saturating_mul(series.len() as u64 + 8))?;
    let times = times(&file, clock, &units)?;
    let names = site.map_or(Ok(vec![String::new()]), |site| sites(&file, site))?;
    let mut columns = Vec::new();
    for variable in &series {
        // How far apart neighbouring times and sites are.
        let strides = match Vec::from_iter(axes(variable).map(|axis| axis.name == time.name))[..] {
            [true, false] => [names.len(), 1],
            [false, true] | [false] => [1, times.len()],
            [true] | [] => [1, 0],
            _ => return Err(format!("{:?} has a dimension twice", variable.name()).into()),
        };
        columns.push((
            numbers(&file, variable)?,
            strides,
            *variable.dtype() == NcType::Float,
        ));
    }
    let header = [site.map(|_| "site"), Some("time")].into_iter().flatten();
    sink.row(header.chain(series.iter().map(|variable| variable.name())))?;
    for (place, name) in names.iter().enumerate() {
        for (step, time) in times.iter().enumerate() {
            let cells = columns.iter().map(|(values, strides, is_single)| {
                let value = values[step * strides[0] + place * strides[1]];
                if *is_single {
                    (value as f32).to_string()
                } else {
                    value.to_string()
                }
            });
            sink.row(
                site.map(|_| name)
                    .into_iter()
                    .chain([time])
                    .cloned()
                    .chain(cells),
            )?;
        }
    }
    Ok(())
}
