use std::path::Path;
use std::sync::Mutex;

use candle_core::{Device, Module, Tensor};
use refrain_tensor::{Linear, Loss, Parameters, Seed, mse};

use super::*;

/// A task whose validation scores are given, and which records what the trainer hands it.
struct Scripted {
    parameters: Parameters,
    line: Linear,
    accuracies: Mutex<Vec<f64>>,
    poisoned_step: Option<usize>,
    seen: Mutex<Vec<(Seed, bool)>>,
}

impl Scripted {
    fn new(accuracies: &[f64], poisoned_step: Option<usize>) -> Self {
        let parameters = Parameters::seeded(1);
        let line = Linear::new(1, 1, parameters.builder()).unwrap();
        Self {
            parameters,
            line,
            accuracies: Mutex::new(accuracies.to_vec()),
            poisoned_step,
            seen: Mutex::default(),
        }
    }

    fn run(&self, folder: &Path) -> Result<EpochRecord, Error> {
        let settings = TrainSettings {
            epochs: self.accuracies.lock().unwrap().len(),
            ..TrainSettings::default()
        };
        train(
            self,
            &settings,
            &RunFolder::create(folder, &settings)?,
            &Quiet,
        )
    }
}

impl Task for Scripted {
    type Batch = ();

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, _: usize, _: Seed) -> Vec<Vec<usize>> {
        vec![vec![0], vec![1]]
    }

    fn load(&self, _: &[usize], _: Seed) -> TaskResult<()> {
        Ok(())
    }

    fn loss(&self, (): (), step: &mut Step) -> TaskResult<Loss> {
        let mut seen = self.seen.lock().unwrap();
        let x = Tensor::new(
            &[[if self.poisoned_step == Some(seen.len()) {
                f32::NAN
            } else {
                1.0
            }]],
            &Device::Cpu,
        )?;
        assert!(
            step.carried("output")
                .is_none_or(|carried| !carried.track_op())
        );
        seen.push((step.seed(), step.carried("output").is_some()));
        let output = self.line.forward(&x)?;
        step.carry("output", &output)?;
        Ok(mse(&output, &x)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        vec![vec![2]]
    }

    fn validate(&self, _: &[usize], tally: &mut Tally) -> TaskResult<()> {
        tally.add(
            "accuracy",
            2.0 * self.accuracies.lock().unwrap().remove(0),
            2.0,
        );
        Ok(())
    }

    fn goals(&self) -> &[Goal] {
        &[Goal::Highest("accuracy")]
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(save_model(
            path,
            "scripted",
            self.seen.lock().unwrap().len(),
            &self.parameters,
        )?)
    }
}

#[test]
fn the_best_epoch_is_kept_and_steps_get_their_own_seeds() {
    let (folder, task) = (
        tempfile::tempdir().unwrap(),
        Scripted::new(&[f64::NAN, 0.5, 0.9, 0.7], None),
    );
    let best = task.run(folder.path()).unwrap();
    assert_eq!((best.epoch, best.step, best.valid["accuracy"]), (3, 6, 0.9));
    assert_eq!(load_model::<usize>(folder.path(), "scripted").unwrap().0, 6);
    assert_eq!(
        std::fs::read_to_string(folder.path().join("metrics.jsonl"))
            .unwrap()
            .lines()
            .count(),
        4
    );

    let (seeds, carried): (std::collections::HashSet<_>, Vec<_>) =
        task.seen.lock().unwrap().iter().copied().unzip();
    assert_eq!((seeds.len(), carried), (8, [false, true].repeat(4)));
    assert!(matches!(
        Scripted::new(&[1.0], None).run(folder.path()),
        Err(Error::Occupied(_))
    ));
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_before_it_reaches_the_weights() {
    let (folder, task) = (
        tempfile::tempdir().unwrap(),
        Scripted::new(&[0.1, 0.2], Some(3)),
    );
    assert!(matches!(
        task.run(folder.path()),
        Err(Error::Diverged { epoch: 2, step: 2 })
    ));
    assert!(task.line.weight().to_vec2::<f32>().unwrap()[0][0].is_finite());
    assert_eq!(load_model::<usize>(folder.path(), "scripted").unwrap().0, 2);

    let fruitless = folder.path().join("fruitless");
    assert!(Scripted::new(&[0.1], Some(0)).run(&fruitless).is_err());
    assert!(Scripted::new(&[0.1], None).run(&fruitless).is_ok());
}

#[test]
fn the_learning_rate_rises_and_then_falls_to_zero() {
    let settings = TrainSettings {
        lr: 2.0,
        warmup: 0.2,
        ..TrainSettings::default()
    };
    for (done, expected) in [(0.1, 1.0), (0.2, 2.0), (0.6, 1.0), (1.0, 0.0)] {
        assert!((settings.learning_rate(done) - expected).abs() < 1e-12);
    }
}

#[test]
fn flags_beat_the_file_and_the_file_beats_the_defaults() {
    #[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Settings {
        train: TrainSettings,
    }

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    std::fs::write(&path, "\u{feff}[train]\r\nepochs = 3\r\nlr = 1\r\n").unwrap();
    let mut overrides = Overrides::read::<Settings>(&path).unwrap();
    overrides.set("train", "epochs", Some(4));
    overrides.set("train", "seed", None::<i64>);
    let defaults = TrainSettings {
        seed: 9,
        ..TrainSettings::default()
    };
    assert_eq!(
        overrides
            .apply(&Settings { train: defaults })
            .unwrap()
            .train,
        TrainSettings {
            epochs: 4,
            lr: 1.0,
            ..defaults
        }
    );

    std::fs::write(&path, "[train]\n\nepocs = 3\n").unwrap();
    let message = Overrides::read::<Settings>(&path).unwrap_err().to_string();
    assert!(
        ["config.toml", "line 3", "epocs"]
            .iter()
            .all(|part| message.contains(part)),
        "{message}"
    );
}
