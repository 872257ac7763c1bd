//! `refrain-series`: regress, forecast and fill time series with recurrent networks.

mod flags;
mod scores;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use flags::{Command, Eval, Flags, Input, Train};
use refrain_cli::{CsvOutput, check_output, conclude, print, suggest_prediction, write_file};
use refrain_data::write_npy;
use refrain_recipes_series::{
    self as series, APPLICATION, Data, Origins, Predictor, Selection, Settings, sample_table,
};
use refrain_tensor::Recycler;
use refrain_train::{Progress, Ranks, Run};
use scores::{print_scores, print_steps};

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

/// `train` lists the scores of this many sites at most, and `eval` those of all.
const MOST_SITES: usize = 12;

fn main() -> ExitCode {
    let flags = Flags::parse();
    let training = match &flags.command {
        Command::Train(flags) => Some(&flags.common),
        _ => None,
    };
    let hardware = flags
        .hardware
        .for_training::<Settings>(training, APPLICATION);
    refrain_cli::run(hardware, |progress| match flags.command {
        Command::Train(flags) => train(*flags, progress),
        Command::Completions(flags) => flags.print::<Flags>(),
        Command::Import(flags) => flags.run(series::import, progress),
        Command::Export(flags) => flags.run(series::export),
        Command::Eval(flags) => evaluate(flags, progress),
        Command::Predict {
            input,
            out,
            last,
            after,
        } => {
            let usual = if last { Origins::Last } else { Origins::All };
            predict(
                input,
                &after.map_or(usual, Origins::After),
                out.as_deref(),
                progress,
            )
        }
    })
}

fn train(flags: Train, progress: &dyn Progress) -> Result<()> {
    let (run, overrides) = flags.common.open::<Settings>(APPLICATION, |overrides| {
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
    let trained = series::train(&overrides, run, progress)?;
    if !Ranks::current().is_first() {
        return Ok(());
    }
    let most_sites = trained.test.as_ref().map_or(MOST_SITES, |_| 0);
    print_scores("validation values", &trained.valid, most_sites)?;
    if let Some(test) = &trained.test {
        print("")?;
        print_scores("test values", test, MOST_SITES)?;
    }
    print("")?;
    let valid = &trained.valid.summary;
    let mut scores = format!("held-out NSE {:.3}", valid.overall.model.nse);
    if valid.sites.len() > 1 {
        let median = valid.median.model.nse;
        scores += &format!(" pooled and {median:.3} at the median site");
    }
    conclude(&scores, &trained.outcome, &folder, progress)?;
    suggest_prediction(&folder, overrides.run()?.data.is_empty().then(sample_table))
}

fn open(input: Input) -> Result<(Predictor, Data)> {
    let (mut predictor, mut data) = (Predictor::open(&input.run)?, Data::new(input.data));
    (data.targets, data.attributes) = (input.companions.targets, input.companions.attributes);
    data.dates = input.companions.dates.order();
    if let Some(steps) = input.window {
        predictor = predictor.window(steps as usize);
    }
    Ok((predictor, data))
}

fn evaluate(flags: Eval, progress: &dyn Progress) -> Result<()> {
    let ((predictor, data), mut selection) = (open(flags.input)?, Selection::default());
    (selection.sites, selection.after, selection.before) = (flags.sites, flags.after, flags.before);
    let evaluation = predictor.evaluate(&data, &selection, progress)?;
    if !flags.json {
        print_steps(&evaluation)?;
        return print_scores("values", &evaluation, usize::MAX);
    }
    for line in evaluation.losses() {
        progress.warn(&line);
    }
    print(&serde_json::to_string(&evaluation)?)
}

fn predict(
    input: Input,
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
    let (predictor, data) = open(input)?;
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
