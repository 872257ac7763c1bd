//! The steps of a training run: settle, read, split, build, train and judge.

use refrain_train::{
    Evidence, LoadSaved, Outcome, Overrides, Progress, Run, Schedule, Task, TrainSettings,
    differences, train_and_judge,
};

use crate::foreign_weights::is_foreign;
use crate::holdout::fit_to_few;
use crate::{
    Context, Description, Error, ForeignWeights, Model, Recipe, Result, Start, ensure_settings,
};

/// Trains a model of the application `R` in `run`, or goes on with it.
pub fn train<R: Recipe>(
    input: R::Input<'_>,
    overrides: &Overrides,
    mut run: Run,
    progress: &dyn Progress,
) -> Result<R::Trained> {
    let (start, overrides) = begin::<R>(&mut run, overrides, progress)?;
    let defaults = R::defaults(&input, &overrides, progress)?;
    let settings = settle::<R>(&overrides, &defaults, start.earlier())?;
    let mut context = Context::<R> {
        settings,
        defaults,
        start,
        progress,
    };
    let settle = |own: &Context<R>| settle::<R>(&overrides, &own.defaults, own.start.earlier());

    let mut data = R::read(input, &mut context)?;
    context.settings = settle(&context)?;

    let validation = data.validation(&context.settings);
    let (asked, _) = R::sections(&mut context.settings);
    let (defaults, _) = R::sections(&mut context.defaults);
    if validation.averages {
        defaults.average = averaged(asked);
    }
    if validation.is_few {
        fit_to_few(defaults, asked, validation.is_held_out);
    }
    context.settings = settle(&context)?;

    let (data, inventory) = data.split(&mut context)?;
    context.settings = settle(&context)?;
    run.declare(&context.settings, &inventory)?;
    drop(inventory);
    R::learn(data, context, run)
}

/// Trains `task`, and calls `judge` with the validated weights in place. That gives the evidence
/// for the verdict, and whatever else it has found.
pub fn teach<T>(
    task: &impl Task,
    settings: &TrainSettings,
    run: Run,
    progress: &dyn Progress,
    judge: impl FnOnce(LoadSaved) -> Result<(Evidence, T)>,
) -> Result<(Outcome, T)> {
    let mut found = None;
    let outcome = train_and_judge(task, settings, run, progress, |load_saved| {
        let (evidence, own) = judge(load_saved)?;
        found = Some(own);
        Ok::<_, Error>(evidence)
    })?;
    Ok((outcome, found.expect("a finished run has been judged")))
}

/// What a run starts from. The sizes of weights without a description lie under the overrides.
fn begin<R: Recipe>(
    run: &mut Run,
    overrides: &Overrides,
    progress: &dyn Progress,
) -> Result<(Start<R::Description>, Overrides)> {
    let Some(copy) = run.initial_model(overrides)? else {
        return Ok((Start::Fresh, overrides.clone()));
    };
    if !is_foreign(&copy, R::Description::APPLICATION) {
        let (model, weights) = Model::open_with_weights(&copy)?;
        return Ok((Start::Model(model.description, weights), overrides.clone()));
    }
    let mut given = overrides.apply(&R::Settings::default())?;
    let (_, import) = R::sections(&mut given);
    ensure_settings!(
        !import.describes_data(),
        "of [import], training takes rename and ignore alone; import the weights first, and give that run to `run.init`"
    );
    let name = overrides.run()?.init;
    let foreign = ForeignWeights::read(&copy, name.as_ref().unwrap_or(&copy), import)?;
    progress.note("`run.init` has weights alone, so scalers, symbols and the order of classes come from this data; to keep the earlier ones, import the weights first");
    let mut all = R::sizes(&foreign);
    foreign.check_cell(&all, overrides)?;
    all.extend(overrides);
    Ok((Start::Foreign(foreign), all))
}

/// The user's settings over those of an `earlier` model, over the defaults. Fails where its weights
/// would mean nothing under them.
fn settle<R: Recipe>(
    overrides: &Overrides,
    defaults: &R::Settings,
    earlier: Option<&R::Description>,
) -> Result<R::Settings> {
    let lent = |settings: &R::Settings| {
        let mut lent = settings.clone();
        earlier.inspect(|earlier| R::lend(earlier, &mut lent));
        lent
    };
    let settings = overrides.apply(&lent(defaults))?;
    R::validate(&settings)?;
    let mut changes = differences(&lent(&settings), &settings)?;
    changes.retain(|change| !R::FREE.iter().any(|free| change.starts_with(free)));
    ensure_settings!(
        changes.is_empty(),
        "the layers and what they read must be those of the `run.init` model, but {}; leave those settings out",
        changes.join("; ")
    );
    Ok(settings)
}

/// The default for `train.average`. Under a schedule that does not depend on the number of epochs
/// it does not either, so that an extended run ends as a longer one would have.
fn averaged(asked: &TrainSettings) -> usize {
    match asked.schedule {
        Schedule::Cosine => (asked.epochs / 8).max(1),
        _ => 3,
    }
}
