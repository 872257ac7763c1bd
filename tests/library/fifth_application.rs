//! An application needs only its data, its model, its task and its scores.

use std::path::Path;

use candle_core::{Device, Module, Tensor};
use candle_nn::VarBuilder;
use refrain_recipes_core::{
    Context, Description, Error, Format, ImportSettings, Model, Recipe, Result, Trainee,
    Validation, export, train,
};
use refrain_tensor::{Linear, Loss, Seed, mse};
use refrain_train::{
    Inventory, Outcome, Overrides, Quiet, Run, RunSettings, Step, Tally, Task, TaskResult,
    TrainSettings, save_model,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Settings {
    run: RunSettings,
    train: TrainSettings,
    model: Line,
    import: ImportSettings,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Line {
    unit: f64,
}

impl Description for Line {
    const APPLICATION: &str = "line";
    type Network = Linear;

    fn build(&self, builder: VarBuilder) -> Result<Linear> {
        Ok(Linear::new(1, 1, builder)?)
    }
}

/// Values of x and y, of which the last is validated on.
struct Points(Vec<[f32; 2]>);

impl Recipe for Points {
    type Settings = Settings;
    type Description = Line;
    type Input<'a> = &'a [[f32; 2]];
    type Divided = Self;
    type Trained = Outcome;

    fn sections(settings: &mut Settings) -> (&mut TrainSettings, &ImportSettings) {
        (&mut settings.train, &settings.import)
    }

    fn validate(settings: &Settings) -> Result<()> {
        Ok(settings.train.validate()?)
    }

    fn lend(earlier: &Line, settings: &mut Settings) {
        settings.model = earlier.clone();
    }

    fn read(points: &[[f32; 2]], context: &mut Context<Self>) -> Result<Self> {
        let Settings { model, train, .. } = &mut context.defaults;
        (model.unit, train.epochs, train.lr) = (points.len() as f64, 200, 0.2);
        Ok(Self(points.to_vec()))
    }

    fn validation(&mut self, _: &Settings) -> Validation {
        Validation {
            is_held_out: false,
            is_few: true,
            averages: false,
        }
    }

    fn split(self, _: &mut Context<Self>) -> Result<(Self, Inventory)> {
        Ok((self, Inventory::default()))
    }

    fn learn(points: Self, context: Context<Self>, run: Run) -> Result<Outcome> {
        let (settings, progress) = (context.settings, context.progress);
        let trainee = Trainee::new(settings.model, &settings.train, run.path())?;
        context.start.load(&trainee.parameters)?;
        Ok(refrain_train::train(
            &Fitting(points, trainee),
            &settings.train,
            run,
            progress,
        )?)
    }
}

struct Fitting(Points, Trainee<Line>);

impl Fitting {
    fn error(&self, points: &Tensor) -> TaskResult<Loss> {
        let x = (points.narrow(1, 0, 1)? / self.1.model.description.unit)?;
        Ok(mse(
            &self.1.network.forward(&x)?,
            &points.narrow(1, 1, 1)?.contiguous()?,
        )?)
    }
}

impl Task for Fitting {
    type Batch = Tensor;

    fn parameters(&self) -> &refrain_tensor::Parameters {
        &self.1.parameters
    }
    fn batches(&self, _: usize, _: Seed) -> Vec<Vec<usize>> {
        vec![(0..self.0.0.len() - 1).collect()]
    }
    fn load(&self, examples: &[usize], _: Seed) -> TaskResult<Tensor> {
        let values = examples.iter().flat_map(|&index| self.0.0[index]);
        Ok(Tensor::from_iter(values, &Device::Cpu)?.reshape(((), 2))?)
    }
    fn loss(&self, points: Tensor, _: &mut Step) -> TaskResult<Loss> {
        self.error(&points)
    }
    fn validation_batches(&self) -> Vec<Vec<usize>> {
        vec![vec![self.0.0.len() - 1]]
    }
    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        Ok(tally.add_loss(&self.error(&self.load(examples, Seed::new(0))?)?)?)
    }
    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(
            path,
            Line::APPLICATION,
            &self.1.model.description,
            &self.1.parameters,
        )?)
    }
}

#[test]
fn a_new_application_trains_opens_and_starts_from_its_own_model() {
    let scratch = tempfile::tempdir().unwrap();
    let points = Vec::from_iter((0..8u8).map(|x| [f32::from(x), f32::from(x) / 4.0]));
    let fit = |name, points, overrides: &Overrides| {
        let run = Run::create(scratch.path().join(name), Line::APPLICATION).unwrap();
        train::<Points>(points, overrides, run, &Quiet)
    };
    let (first, mut overrides) = (scratch.path().join("first"), Overrides::default());
    assert!(fit("first", &points, &overrides).unwrap().best.valid["loss"] < 1e-3);
    assert_eq!(Model::<Line>::open(&first).unwrap().description.unit, 8.0);
    assert_eq!(
        export::<Points>(&first, Format::Safetensors).unwrap(),
        std::fs::read(Run::model_of(&first)).unwrap()
    );

    overrides.set_path("run", "init", Some(&first));
    overrides.set("train", "epochs", Some(1));
    overrides.set("train", "lr", Some(1e-6));
    assert!(fit("second", &points[..5], &overrides).unwrap().best.valid["loss"] < 1e-3);
    overrides.set("model", "unit", Some(5.0));
    assert!(
        matches!(fit("third", &points, &overrides), Err(Error::Settings(text)) if text.contains("model.unit was 8.0"))
    );
}
