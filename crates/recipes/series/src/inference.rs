//! Finding the role of each column in the data of a new model.

use std::collections::HashSet;

use refrain_data::{Array, Table};
use refrain_dataset::{
    Free, Input, Layout, SITE, SITES, axes, check_categorical, check_excluded, fold, targets_of,
};
use refrain_recipes_core::{Result, ensure_data, ensure_settings};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;

use crate::source::{Series, Source};
use crate::{ColumnSettings, Settings};

/// The number in a name such as `moisture_3` or `moisture10`. That in `Moisture 2.5cm` or
/// `moisture_1m` is in centimetres. AmeriFlux's `TS_1_2_1` has it between a place and a replicate.
fn layer_number(column: &str, prefix: &str) -> Option<f64> {
    let column = fold(column);
    let rest = column.strip_prefix(&fold(prefix))?;
    let rest = rest.trim_start_matches(['_', '.']);
    if let [place, depth, replicate] = Vec::from_iter(rest.split('_'))[..] {
        let is_position =
            place.parse::<u8>().is_ok() && (replicate == "a" || replicate.parse::<u8>().is_ok());
        let depth = depth.parse::<u8>().ok().filter(|_| is_position);
        return depth.map(f64::from);
    }
    let (number, size) = [("cm", 1.0), ("mm", 0.1), ("m", 100.0), ("", 1.0)]
        .into_iter()
        .find_map(|(unit, size)| Some((rest.strip_suffix(unit)?, size)))?;
    let number = Some(number.trim_end_matches('_'))
        .filter(|number| number.starts_with(|first: char| first.is_ascii_digit()))?;
    Some(size * number.parse::<f64>().ok()?)
}

fn layered(free: &mut Free, table: &Table, prefix: &str, is_static: bool) -> Result<Option<Input>> {
    let numbered = |column: usize| Some((layer_number(&table.columns()[column], prefix)?, column));
    let mut layers = Vec::from_iter(free.all().filter_map(numbered));
    layers.sort_by(|a, b| a.0.total_cmp(&b.0));
    for pair in layers.windows(2) {
        let [one, other] = [0, 1].map(|place| &table.columns()[pair[place].1]);
        ensure_data!(
            pair[0].0 != pair[1].0 || fold(one).matches('_').count() <= 2,
            "{}: {one:?} and {other:?} are at one depth; leave one out with `columns.exclude`",
            table.header_location()
        );
    }
    let taken = layers.into_iter().map(|(_, column)| free.take(column));
    let columns: Vec<String> = taken.collect::<Result<_, _>>()?;
    Ok((!columns.is_empty()).then(|| Input {
        name: prefix.to_owned(),
        columns,
        is_categorical: false,
        is_static,
    }))
}

/// The `given` names of `count` things, or else `stem` and a number.
fn names(
    array: &Array,
    setting: &str,
    given: &[String],
    stem: &str,
    count: usize,
) -> Result<Vec<String>> {
    let given = or_numbered(given, stem, count);
    let distinct = given.iter().collect::<HashSet<_>>().len();
    ensure_data!(
        (given.len(), distinct) == (count, count),
        "{}: it has shape {:?}, so {setting} takes {count} different names, not {}",
        array.path().display(),
        array.shape(),
        given.join(",")
    );
    Ok(given)
}

/// The `given` names, or else `count` that begin with `stem`.
pub(crate) fn or_numbered(given: &[String], stem: &str, count: usize) -> Vec<String> {
    match (given, count) {
        ([], 1) => vec![stem.to_owned()],
        ([], _) => (0..count).map(|index| format!("{stem}{index}")).collect(),
        _ => given.to_vec(),
    }
}

/// The layout that the settings ask of the first of `files`.
pub(crate) fn infer(files: &Source, given: &Settings, progress: &dyn Progress) -> Result<Layout> {
    let mut columns = given.columns.clone();
    let mut layout = Layout {
        site: columns.site.clone(),
        missing: columns.missing.clone(),
        finds_codes: columns.find_codes,
        ..Layout::default()
    };
    let table = files.attributes.first();
    let mut all = Vec::from_iter(table);
    let is_attribute = |name: &mut String| table.is_some_and(|table| table.column(&[name]).is_ok());
    let is_listed = !columns.inputs.is_empty();
    for name in &columns.known {
        let is_in = |names: &[String]| names.iter().any(|own| fold(own) == fold(name));
        ensure_settings!(
            !is_in(&columns.target),
            "`columns.known` names the target {name:?}, whose future is what is forecast"
        );
        if is_listed && !is_in(&columns.inputs) {
            columns.inputs.push(name.clone());
        }
    }
    if let Series::Tables(tables) = &files.series {
        all.push(&tables[0]);
        let usual = tables[0].find_column(&SITES)?;
        let usual = usual.map(|column| tables[0].columns()[column].clone());
        let mut others = columns.target.iter().chain(&columns.exclude);
        let is_free = |name: &String| !others.any(|own| fold(own) == fold(name));
        layout.site = layout.site.or(usual.filter(is_free));
    }
    check_excluded(&files.name(), &columns.exclude, &all)?;
    let (site, mut reads_site) = (fold(layout.site.as_deref().unwrap_or(SITE)), false);
    for names in [&mut columns.inputs, &mut columns.categorical] {
        reads_site |= names.extract_if(.., |name| fold(name) == site).count() > 0;
    }
    let attributes = Vec::from_iter(columns.inputs.extract_if(.., is_attribute));
    match &files.series {
        Series::Tables(tables) => {
            // These read their targets whether or not they are listed.
            if given.series.reads_targets() {
                let targets = Vec::from_iter(columns.target.iter().map(|target| fold(target)));
                columns.inputs.retain(|name| !targets.contains(&fold(name)));
            }
            infer_columns(&mut layout, &tables[0], &columns, is_listed, progress)?;
            layout.files_are_sites =
                layout.site.is_none() && (tables.len() > 1 || table.is_some() || reads_site);
            let mut site = Input::numbers(layout.site.as_deref().unwrap_or(SITE), 1);
            site.is_categorical = true;
            layout.inputs.extend(reads_site.then_some(site));
        }
        Series::Arrays { inputs, targets } => {
            infer_axes(&mut layout, inputs, targets.as_deref(), &columns)?
        }
    }
    if let Some(table) = table {
        let mut free = Free::new(table, true, &columns.exclude, &columns.missing);
        free.take(layout.site_column(table)?)?;
        for prefix in &columns.layered {
            if layout.inputs.iter().all(|input| input.name != *prefix) {
                let input = layered(&mut free, table, prefix, true)?;
                layout.inputs.extend(input);
            }
        }
        let named = Vec::from_iter(&attributes);
        let named = (!named.is_empty()).then_some(&named[..]);
        let plain = free.plain(named, &columns.categorical, progress)?;
        layout.inputs.extend(plain);
    }
    check(&layout, &files.name(), &columns)?;
    Ok(layout)
}

/// `is_listed` says whether the plain inputs are only those in the settings.
fn infer_columns(
    layout: &mut Layout,
    table: &Table,
    settings: &ColumnSettings,
    is_listed: bool,
    progress: &dyn Progress,
) -> Result<()> {
    let mut free = Free::new(table, false, &settings.exclude, &settings.missing);
    // Prophet and Nixtla's libraries call the times ds, and the target y.
    let has_usual_target = ["ds", "y"].iter().all(|name| table.column(&[name]).is_ok());
    let mut targets = settings.target.clone();
    if targets.is_empty() && has_usual_target {
        targets.push("y".into());
    }
    ensure_data!(
        !targets.is_empty(),
        "{}: name the column to predict with `columns.target`; the header has {}",
        table.header_location(),
        a_few(table.columns())
    );
    for name in &targets {
        layout.targets.push(free.take(table.column(&[name])?)?);
    }
    layout.site = free.given_or_usual(layout.site.as_deref(), &[])?;
    let may_be_split = |name: &str| {
        let lists = [&settings.inputs, &settings.categorical, &settings.known];
        let mut named = lists.into_iter().flatten();
        settings.find_calendar && !named.any(|own| fold(own) == fold(name))
    };
    let (time, site) = (settings.time.as_deref(), layout.site.as_deref());
    layout.time = free.time(time, site, may_be_split)?;
    for prefix in &settings.layered {
        let input = layered(&mut free, table, prefix, false)?;
        layout.inputs.extend(input);
    }
    let taken = layout.inputs.iter().flat_map(|input| &input.columns);
    let taken = HashSet::<_>::from_iter(taken.chain(&settings.layered));
    let is_plain = |name: &&String| !taken.contains(name);
    let named: Vec<&String> = settings.inputs.iter().filter(is_plain).collect();
    let plain = free.plain(is_listed.then_some(&named), &settings.categorical, progress)?;
    layout.inputs.extend(plain);
    Ok(())
}

fn infer_axes(
    layout: &mut Layout,
    inputs: &Array,
    targets: Option<&Array>,
    settings: &ColumnSettings,
) -> Result<()> {
    let [_, _, features, layers] = axes(inputs)?;
    let (targets, count) = targets_of(inputs, targets)?;
    ensure_data!(
        settings.time.is_none(),
        "{}: an array's times are its first axis; leave out `columns.time`",
        inputs.path().display()
    );
    // A table that this model reads later has a column of times.
    layout.time = Some("time".into());
    layout.targets = names(targets, "`columns.target`", &settings.target, "y", count)?;
    for name in names(inputs, "`columns.inputs`", &settings.inputs, "x", features)? {
        layout.inputs.push(Input::numbers(&name, layers));
    }
    Ok(())
}

/// Whether all that the settings name was found.
fn check(layout: &Layout, file: &str, settings: &ColumnSettings) -> Result<()> {
    let is_layered = |input: &&Input| input.columns != [input.name.clone()];
    let layered = || layout.inputs.iter().filter(is_layered);
    for prefix in &settings.layered {
        ensure_data!(
            layered().any(|input| input.name == *prefix),
            "{file}: `columns.layered` names {prefix:?}, but there are no columns such as {prefix}_1 and {prefix}_2"
        );
    }
    check_categorical(file, &settings.categorical, &layout.inputs)?;
    let counts = layered().map(|input| {
        let layers = counted(input.columns.len(), "layer");
        format!("{} has {layers}", input.name)
    });
    ensure_data!(
        layered().all(|input| input.columns.len() == layout.layers()),
        "{file}: layered inputs need the same number of layers, but {}; those left out of `columns.layered` are still inputs",
        a_few(&Vec::from_iter(counts))
    );
    Ok(())
}

/// The layout of an earlier model, with the names that this data has for its targets, sites and times.
pub(crate) fn inherit(earlier: &Layout, columns: &ColumnSettings) -> Result<Layout> {
    ensure_settings!(
        columns.target.len() == earlier.targets.len(),
        "the `run.init` model predicts {}, so `columns.target` takes as many names",
        a_few(&earlier.targets)
    );
    let named = [&columns.inputs, &columns.layered, &columns.categorical];
    earlier.check_inputs(named.into_iter().flatten())?;
    Ok(Layout {
        site: columns.site.clone().or(earlier.site.clone()),
        time: columns.time.clone().or(earlier.time.clone()),
        missing: columns.missing.clone(),
        finds_codes: columns.find_codes,
        targets: columns.target.clone(),
        ..earlier.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_known_by_a_number_after_their_prefix() {
        let names = [
            "Soil temp 10",
            "soil_temp_2.5cm",
            "soil_temp_0.03m",
            "soil_temp_top",
            "soil_temp",
            "soil_temp_1_qc",
            "soil_temperature_1",
            "SOIL_TEMP_1_2_1",
        ];
        assert_eq!(
            names.map(|name| layer_number(name, "soil_temp")),
            [
                Some(10.0),
                Some(2.5),
                Some(3.0),
                None,
                None,
                None,
                None,
                Some(2.0)
            ]
        );
    }
}
