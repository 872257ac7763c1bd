//! NetCDF's series: the variables over time and perhaps sites, with a column for each layer.

use std::path::Path;

use jiff::Timestamp;
use jiff::tz::Offset;
use netcdf_reader::{NcDimension, NcFile, NcType, NcVariable};

use super::sink::{Outcome, Sink};
use crate::{DateOrder, parse_date};

/// Parts of the names of dimensions.
const SITES: [&str; 7] = [
    "site",
    "station",
    "basin",
    "gauge",
    "catchment",
    "location",
    "hru",
];
const LAYERS: [&str; 6] = ["depth", "lev", "layer", "height", "soil", "band"];

/// The dimensions that a variable changes along. The last of characters is their length.
fn axes(variable: &NcVariable) -> impl DoubleEndedIterator<Item = &NcDimension> + Clone {
    let is_text = *variable.dtype() == NcType::Char;
    let count = variable.ndim().saturating_sub(usize::from(is_text));
    let all = variable.dimensions()[..count].iter();
    all.filter(|axis| axis.size != 1)
}

fn is_along(variable: &NcVariable, axis: &NcDimension) -> bool {
    let mut all = variable.dimensions().iter();
    all.any(|own| own.name == axis.name)
}

fn attribute(variable: &NcVariable, name: &str) -> Option<String> {
    variable.attribute(name)?.value.as_string()
}

/// In C order, with NaN for a fill value.
fn numbers(file: &NcFile, variable: &NcVariable) -> Outcome<Vec<f64>> {
    let values = file.read_variable_unpacked_masked(variable.name())?;
    // Without `_FillValue`, what was never written holds about 9.97e36.
    let is_unwritten = |value: f64| value as f32 == 9.969_21e36;
    let masked = |&value: &f64| if is_unwritten(value) { f64::NAN } else { value };
    Ok(values.iter().map(masked).collect())
}

/// The times of a variable whose units are such as `days since 1981-01-01`.
fn times(file: &NcFile, variable: &NcVariable, units: &str) -> Outcome<Vec<String>> {
    let calendar = attribute(variable, "calendar").unwrap_or("standard".into());
    let (name, calendar) = (variable.name(), calendar.to_lowercase());
    let refusal = || {
        format!(
            "its times are in {units:?} of the {calendar} calendar, which is not read; save it again after xarray's convert_calendar(\"standard\") and drop_encoding()"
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
    let origin = parse_date(origin, DateOrder::Dmy).filter(fits);
    let origin = origin.ok_or_else(refusal)?;
    let moment = |count: &f64| origin + count * seconds;
    let moments = Vec::from_iter(numbers(file, variable)?.iter().map(moment));
    let is_daily = moments.iter().all(|moment| moment % 86_400.0 == 0.0);
    let text = |&moment: &f64| {
        let timestamp = Timestamp::from_millisecond((moment * 1e3).round() as i64).ok();
        let unfit = || format!("{name:?} has a time that is missing or out of range");
        let timestamp = timestamp.filter(|_| !moment.is_nan()).ok_or_else(unfit)?;
        let time = Offset::UTC.to_datetime(timestamp);
        Ok(match is_daily {
            true => time.date().to_string(),
            false => format!("{} {}", time.date(), time.time()),
        })
    };
    moments.iter().map(text).collect()
}

/// A variable's values, in C order.
enum Cells {
    Texts(Vec<String>),
    Numbers(Vec<f64>, fn(f64) -> String),
}

impl Cells {
    fn of(file: &NcFile, variable: &NcVariable) -> Outcome<Self> {
        let text: fn(f64) -> String = match variable.dtype() {
            NcType::Char | NcType::String => {
                return Ok(Self::Texts(file.read_variable_as_strings(variable.name())?));
            }
            NcType::Float => |value| (value as f32).to_string(),
            _ if attribute(variable, "dtype").as_deref() == Some("bool") => {
                |value| if value == 0.0 { "False" } else { "True" }.into()
            }
            _ => |value| value.to_string(),
        };
        Ok(Self::Numbers(numbers(file, variable)?, text))
    }

    fn get(&self, index: usize) -> String {
        match self {
            Self::Texts(texts) => texts[index].clone(),
            Self::Numbers(values, text) => text(values[index]),
        }
    }
}

fn is_id(variable: &NcVariable) -> bool {
    attribute(variable, "cf_role").as_deref() == Some("timeseries_id")
}

/// The names of the places along `axis`, or else their numbers.
fn labels(file: &NcFile, axis: &NcDimension) -> Outcome<Vec<String>> {
    let all = file.variables()?.iter().filter(|own| is_along(own, axis));
    let naming = all.filter(|own| is_id(own) || own.name() == axis.name);
    let named = naming.min_by_key(|own| !is_id(own));
    let cells = named.map(|own| Cells::of(file, own)).transpose()?;
    let label = |index: usize| match &cells {
        Some(cells) => cells.get(index),
        None => index.to_string(),
    };
    Ok((0..axis.size as usize).map(label).collect())
}

/// The dimension that is marked or named as sites, or else the only one that all `series` have
/// besides `time`, unless it is named as layers.
fn site_axis<'a>(
    all: &[NcVariable],
    series: &[&'a NcVariable],
    time: &NcDimension,
) -> Option<&'a NcDimension> {
    let used = series.iter().flat_map(|own| axes(own));
    let mut others = used.filter(|axis| axis.name != time.name);
    let is_named = |axis: &NcDimension, parts: &[&str]| {
        let name = axis.name.to_lowercase();
        parts.iter().any(|part| name.contains(part))
    };
    let is_marked = |axis| all.iter().any(|own| is_id(own) && is_along(own, axis));
    let is_site = |&axis: &&'a NcDimension| is_named(axis, &SITES) || is_marked(axis);
    let known = others.clone().find(is_site);
    known.or(others.next().filter(|first| {
        others.all(|axis| axis.name == first.name)
            && series.iter().all(|own| is_along(own, first))
            && !is_named(first, &LAYERS)
    }))
}

/// How far apart a variable's neighbouring times, sites and layers are, and the axis of its layers.
fn strides<'a>(
    variable: &'a NcVariable,
    time: &NcDimension,
    site: Option<&NcDimension>,
) -> Outcome<([usize; 3], Option<&'a NcDimension>)> {
    let (name, mut strides, mut size, mut layers) = (variable.name(), [0; 3], 1u64, None);
    for axis in axes(variable).rev() {
        let place = match site {
            _ if axis.name == time.name => 0,
            Some(site) if axis.name == site.name => 1,
            _ => match layers.replace(axis) {
                None => 2,
                Some(other) => return Err(format!("{name:?} changes along both {:?} and {:?}, and a grid is not read; select some places with xarray's sel", axis.name, other.name).into()),
            },
        };
        (strides[place], size) = (size as usize, size.saturating_mul(axis.size));
    }
    Ok((strides, layers))
}

pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    let file = NcFile::open(path)?;
    let all = file.variables()?;
    let clocks = all.iter().filter_map(|variable| {
        let units = attribute(variable, "units").filter(|units| units.contains(" since "))?;
        (variable.ndim() == 1).then_some((variable, units))
    });
    let (clock, units) = clocks.min_by_key(|(variable, _)| !variable.is_coordinate_variable()).ok_or(
        "it has no variable of times, with units such as \"days since 2000-01-01\"; save its series as CSV",
    )?;
    let (time, bounds) = (&clock.dimensions()[0], attribute(clock, "bounds"));
    let mut variables = Vec::from_iter(all.iter().filter(|own| {
        let first = own.dimensions().first();
        let is_label = first.is_some_and(|axis| axis.name == own.name()) || is_id(own);
        own.name() != clock.name() && bounds.as_deref() != Some(own.name()) && !is_label
    }));
    let series = Vec::from_iter(variables.iter().copied().filter(|own| is_along(own, time)));
    let site = site_axis(all, &series, time);
    variables.retain(|own| is_along(own, time) || site.is_some_and(|site| is_along(own, site)));
    variables.sort_by_key(|own| own.name());

    let rows = time.size.saturating_mul(site.map_or(1, |site| site.size));
    let mut header = Vec::from_iter(site.map(|_| "site".to_owned()));
    header.push("time".into());
    let mut columns = Vec::new();
    for variable in variables {
        let (name, (strides, layers)) = (variable.name(), strides(variable, time, site)?);
        let width = layers.map_or(1, |axis| axis.size);
        let row_bytes = width.saturating_add(header.len() as u64 + 8);
        sink.expect(rows.max(1).saturating_mul(row_bytes))?;
        let layer_name = |label: &String| format!("{name}_{label}");
        match layers {
            Some(axis) => header.extend(labels(&file, axis)?.iter().map(layer_name)),
            None => header.push(name.into()),
        }
        columns.push((Cells::of(&file, variable)?, strides, width as usize));
    }
    sink.expect(rows.saturating_mul(8))?;
    let times = times(&file, clock, &units)?;
    let names = site.map_or(Ok(vec![String::new()]), |site| labels(&file, site))?;
    sink.row(header)?;
    for (place, name) in names.iter().enumerate() {
        for (step, time) in times.iter().enumerate() {
            let cells = columns.iter().flat_map(|(cells, strides, width)| {
                let first = step * strides[0] + place * strides[1];
                (0..*width).map(move |layer| cells.get(first + layer * strides[2]))
            });
            let keys = site.map(|_| name).into_iter().chain([time]);
            sink.row(keys.cloned().chain(cells))?;
        }
    }
    Ok(())
}
