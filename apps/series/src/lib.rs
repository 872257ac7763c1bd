//! The commands of `refrain-series`, for its binary and for the Python package.
//! Rust programs use `refrain-recipes` instead.

mod flags;
mod scores;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
#[doc(hidden)]
pub use flags::Flags;
use flags::{Command, Eval, Input, Train};
use refrain_cli::{
    CsvOutput, Given, HardwareFlags, Held, Program, check_output, conclude, print,
    suggest_prediction, write_file,
};
use refrain_data::write_npy;
use refrain_recipes_series::{
    self as series, APPLICATION, Data, Origins, Predictor, Selection, Settings, sample_table,
};
use refrain_train::{Progress, Ranks, Run};
use scores::{print_scores, print_steps};

/// `train` lists the scores of this many sites at most, and `eval` those of all.
const MOST_SITES: usize = 12;

impl Program for Flags {
    fn hardware(&self) -> HardwareFlags {
        let training = match &self.command {
            Command::Train(flags) => Some(&flags.common),
            _ => None,
        };
        self.hardware
            .for_training::<Settings>(training, APPLICATION)
    }

    fn execute(self, held: Held, progress: &dyn Progress) -> Result<()> {
        match self.command {
            Command::Train(flags) => train(*flags, held, progress),
            Command::Completions(flags) => flags.print::<Self>(),
            Command::Import(flags) => flags.run(series::import, progress),
            Command::Export(flags) => flags.run(series::export),
            Command::Eval(flags) => evaluate(flags, held, progress),
            Command::Predict {
                input,
                out,
                last,
                after,
            } => {
                let usual = if last { Origins::Last } else { Origins::All };
                predict(
                    input,
                    held,
                    &after.map_or(usual, Origins::After),
                    out.as_deref(),
                    progress,
                )
            }
        }
    }
}

/// Tables or an array of inputs, with any array of `targets` and tables of `attributes`.
fn data_of(
    mut inputs: Vec<Given>,
    mut targets: Vec<Given>,
    attributes: Vec<Given>,
) -> Result<Data> {
    let is_array = |own: &mut Given| matches!(own, Given::Array(_));
    let is_alone = inputs.len() == 1;
    let mut data =
        if let Some(Given::Array(inputs)) = inputs.pop_if(|own| is_alone && is_array(own)) {
            match targets.pop_if(is_array) {
                Some(Given::Array(targets)) => Data::from_arrays(inputs, Some(targets)),
                _ => Data::from_arrays(inputs, None),
            }
        } else {
            match Given::divide(inputs)? {
                (paths, tables) if tables.is_empty() => Data::new(paths),
                (_, tables) => Data::from_tables(tables),
            }
        };
    ensure!(
        targets.iter().all(|own| matches!(own, Given::File(_))),
        "--targets goes with an array of inputs; name a table's columns with --target"
    );
    let (paths, tables) = Given::divide(attributes)?;
    (data.targets, data.attributes) = (Given::divide(targets)?.0.pop(), paths);
    Ok(tables.into_iter().fold(data, Data::with_attributes))
}

fn train(flags: Train, mut held: Held, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags
        .common
        .open_with::<Settings>(APPLICATION, &held, |overrides| {
            overrides.set_path("files", "targets", flags.companions.targets.as_deref());
            overrides.set_path("files", "valid_targets", flags.valid_targets.as_deref());
            overrides.set_paths("files", "static", &flags.companions.attributes);
            overrides.set("columns", "target", flags.target);
            flags.columns.set(&flags.companions.dates, overrides);
            overrides.set("columns", "site", flags.site);
            overrides.set("columns", "inputs", flags.inputs);
            overrides.set("columns", "layered", flags.layered);
            overrides.set("split", "valid_sites", flags.valid_sites);
            overrides.set("split", "valid_after", flags.valid_after);
            overrides.set("split", "test_sites", flags.test_sites);
            overrides.set("split", "test_after", flags.test_after);
            overrides.set("series", "horizon", flags.horizon);
            overrides.set("columns", "known", flags.known);
            overrides.set("series", "fill", flags.fill.then_some(true));
            overrides.set("series", "interval", flags.interval);
            overrides.set("series", "window", flags.window);
            overrides.set("series", "transform", flags.transform);
            overrides.set("model", "kind", flags.model);
        })?;
    let folder = run.path().to_owned();
    let is_sample = held.data.is_empty() && overrides.run()?.data.is_empty();
    let trained = if held.data.is_empty() {
        series::train(&overrides, run, progress)?
    } else {
        let mut take = |name| held.take(name, &[]);
        let data = data_of(take("data"), take("targets"), take("static"))?;
        let valid = Some(take("valid")).filter(|own| !own.is_empty());
        let valid = valid
            .map(|own| data_of(own, take("valid_targets"), Vec::new()))
            .transpose()?;
        series::train_on(&data, valid.as_ref(), &overrides, run, progress)?
    };
    if !Ranks::current().is_first() {
        return Ok(());
    }
    let most_sites = trained.test.as_ref().map_or(MOST_SITES, |_| 0);
    print_scores("validation value", &trained.valid, most_sites)?;
    if let Some(test) = &trained.test {
        print("")?;
        print_scores("test value", test, MOST_SITES)?;
    }
    print("")?;
    let valid = &trained.valid.summary;
    let (pooled, median) = (valid.overall.model.nse, valid.median.model.nse);
    let mut scores = match pooled.is_nan() {
        true => "no held-out NSE, since the held-out values are too few or all alike".into(),
        false => format!("held-out NSE {pooled:.3}"),
    };
    if valid.sites.len() > 1 && !pooled.is_nan() && !median.is_nan() {
        scores += &format!(" pooled and {median:.3} at the median site");
    }
    conclude(&scores, &trained.outcome, &folder, progress)?;
    suggest_prediction(&folder, is_sample.then(sample_table))
}

fn open(input: Input, mut held: Held) -> Result<(Arc<Predictor>, Data)> {
    let (mut predictor, given) = (held.open(&input.run, Predictor::open)?, input.companions);
    let (inputs, targets) = (
        held.take("data", &input.data),
        held.take("targets", given.targets.as_slice()),
    );
    let mut data = data_of(inputs, targets, held.take("static", &given.attributes))?;
    data.dates = given.dates.order();
    if let Some(steps) = input.window {
        predictor = Arc::unwrap_or_clone(predictor)
            .window(steps as usize)
            .into();
    }
    Ok((predictor, data))
}

fn evaluate(flags: Eval, held: Held, progress: &dyn Progress) -> Result<()> {
    let ((predictor, data), mut selection) = (open(flags.input, held)?, Selection::default());
    (selection.sites, selection.after, selection.before) = (flags.sites, flags.after, flags.before);
    let evaluation = predictor.evaluate(&data, &selection, progress)?;
    if !flags.json {
        print_steps(&evaluation)?;
        return print_scores("value", &evaluation, usize::MAX);
    }
    for line in evaluation.losses() {
        progress.warn(&line);
    }
    print(&serde_json::to_string(&evaluation)?)
}

fn predict(
    input: Input,
    held: Held,
    origins: &Origins,
    out: Option<&Path>,
    progress: &dyn Progress,
) -> Result<()> {
    let extension = out.and_then(Path::extension).unwrap_or_default();
    let has_extension = |name: &str| out.filter(|_| extension.eq_ignore_ascii_case(name));
    if let Some(out) = out {
        let model = Run::model_of(&input.run);
        let mut read = Vec::from_iter(&input.data);
        read.extend(&input.companions.targets);
        read.extend(&input.companions.attributes);
        read.push(&model);
        check_output(out, &read)?;
        ensure!(
            has_extension("npz").is_none(),
            "{}: predictions are one array, so name the file .npy",
            out.display()
        );
    }
    let (predictor, data) = open(input, held)?;
    let predictions = predictor.predict_from(&data, origins, progress)?;
    if let Some(out) = has_extension("npy") {
        let (shape, values) = predictions
            .array()
            .context("the predictions for a table are a table, so name the file .csv")
            .with_context(|| out.display().to_string())?;
        return write_file(out, |file| write_npy(file, &shape, values));
    }

    let mut output = CsvOutput::new(out, &predictions.header())?;
    predictions.each_row(|cells| output.row(cells))?;
    output.finish()
}
