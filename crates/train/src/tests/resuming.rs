//! Stopping a run and going on with it.

use super::*;

/// What must not depend on where a run was stopped.
fn results(folder: &Path) -> impl PartialEq + use<> {
    let files = ["model.safetensors", "checkpoint.safetensors", "config.toml"]
        .map(|name| read(folder, name));
    let steps: Vec<_> = steps(folder)
        .iter()
        .map(|step| (step.step, step.loss.to_bits(), step.lr))
        .collect();
    let epochs: Vec<_> = epochs(folder)
        .iter()
        .map(|epoch| (epoch.step, epoch.train_loss, epoch.skipped, epoch.best))
        .collect();
    (files, steps, epochs)
}

#[test]
fn a_run_that_is_stopped_anywhere_ends_with_the_same_bytes() {
    let plateau = TrainSettings {
        schedule: Schedule::Plateau,
        decay_epochs: 1,
        patience: 3,
        accumulate: 2,
        average: 2,
        lr: 0.4,
        ..settings(30)
    };
    let refit = TrainSettings {
        keep: crate::Keep::Last,
        refit: 0.5,
        average: 4,
        ..settings(4)
    };
    for (settings, poisoned) in [(settings(2), vec![]), (plateau, vec![3]), (refit, vec![])] {
        let task = || Toy {
            poisoned: poisoned.clone(),
            ..Toy::new()
        };
        let whole = scratch();
        let user = User::default();
        let outcome = task().resume(&settings, whole.path(), &user).unwrap();
        assert_eq!(outcome.epochs < settings.epochs, settings.patience > 0);
        for stop_at in 1..=user.asked.into_inner() {
            let (folder, user) = (scratch(), User::default());
            let stopped = task().resume(&settings, folder.path(), &User::stopping_at(stop_at));
            assert!(matches!(stopped, Err(Error::Interrupted { .. })));
            task().resume(&settings, folder.path(), &user).unwrap();
            assert!(
                results(folder.path()) == results(whole.path()),
                "stopped at {stop_at}"
            );
            assert!(!user.warnings().contains("beginning"));
        }
    }
}

#[test]
fn a_refit_saves_its_last_model_and_reports_the_scores_from_before_it() {
    let (folder, task) = (scratch(), Toy::new());
    let settings = TrainSettings {
        keep: crate::Keep::Last,
        refit: 0.5,
        ..settings(6)
    };
    let outcome = task.train(&settings, folder.path()).unwrap();
    assert!(outcome.is_refitted && outcome.best.epoch == 3);
    let records = epochs(folder.path());
    assert!(
        records
            .iter()
            .map(|record| record.valid.values().all(|score| score.is_nan()))
            .eq([false, false, false, true, true, true])
    );
    assert_eq!(records[5].step, 3 * records[2].step);

    let (model, again) = (read(folder.path(), "model.safetensors"), Toy::new());
    std::fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    again
        .resume(&settings, folder.path(), &User::default())
        .unwrap();
    assert!(read(folder.path(), "model.safetensors") == model && again.weights() == task.weights());
}

#[test]
fn what_a_kill_leaves_beside_the_checkpoint_is_mended() {
    let (whole, folder) = (scratch(), scratch());
    Toy::new().train(&settings(3), whole.path()).unwrap();
    Toy::new()
        .resume(&settings(3), folder.path(), &User::stopping_at(8))
        .unwrap_err();
    let write = |name, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    write("metrics.jsonl", &read(whole.path(), "metrics.jsonl"));
    write(
        "steps.csv",
        &[&read(folder.path(), "steps.csv")[..], b"8,2,0.12"].concat(),
    );
    write("checkpoint.safetensors.partial", b"half");
    std::fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    assert!(matches!(
        load_model::<()>(folder.path(), APPLICATION),
        Err(Error::Unfinished(_))
    ));

    Toy::new()
        .resume(&settings(3), folder.path(), &User::stopping_at(1))
        .unwrap_err();
    load_model::<()>(folder.path(), APPLICATION).unwrap();
    for _ in 0..2 {
        Toy::new()
            .resume(&settings(3), folder.path(), &User::default())
            .unwrap();
        assert!(results(folder.path()) == results(whole.path()));
    }
}

#[test]
fn changes_are_listed_and_only_those_of_when_to_stop_are_taken() {
    let (folder, user) = (scratch(), User::default());
    Toy::new().train(&settings(2), folder.path()).unwrap();
    let before = results(folder.path());
    let changes = |task: Toy, settings| match task.resume(&settings, folder.path(), &user) {
        Err(Error::Changed { changes, .. }) => changes.join("; "),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        changes(
            Toy {
                examples: 11,
                ..Toy::new()
            },
            TrainSettings {
                lr: 0.2,
                ..settings(2)
            }
        ),
        "train.lr was 0.1, and is now 0.2; 1 training example added: example 10"
    );
    let larger = Toy::new();
    Linear::without_bias(1, 1, larger.parameters.builder().pp("spare")).unwrap();
    assert!(changes(larger, settings(3)).contains("spare.weight is missing"));
    let fewer = Toy::new()
        .resume(&settings(1), folder.path(), &user)
        .unwrap_err();
    assert!(fewer.to_string().ends_with("has reached epoch 2"));
    assert!(results(folder.path()) == before);

    let user = User::default();
    assert_eq!(
        Toy::new()
            .resume(&settings(3), folder.path(), &user)
            .unwrap()
            .epochs,
        3
    );
    assert!(
        user.warnings()
            .starts_with("train.epochs was 2, and is now 3")
    );
}

#[test]
fn a_folder_is_taken_only_if_nothing_can_be_lost() {
    let folder = scratch();
    let open = |name: &str, resume: bool| match resume {
        true => Run::resume(folder.path().join(name), APPLICATION),
        false => Run::create(folder.path().join(name), APPLICATION),
    };
    let with_files = |name: &str, files: &[&str]| {
        std::fs::create_dir(folder.path().join(name)).unwrap();
        files
            .iter()
            .for_each(|file| std::fs::write(folder.path().join(name).join(file), "").unwrap());
    };
    Toy::new()
        .train(&settings(1), &folder.path().join("done"))
        .unwrap();
    assert!(matches!(open("done", false), Err(Error::Exists(_))));
    let _held = [open("new", false).unwrap(), open("done", true).unwrap()];
    with_files("mine", &["config.toml"]);
    with_files(
        "tidied",
        &[".refrain.lock", "config.toml", "model.safetensors"],
    );
    for resume in [false, true] {
        assert!(
            ["new", "done"]
                .iter()
                .all(|name| matches!(open(name, resume), Err(Error::Locked(_))))
        );
        assert!(
            ["mine", "tidied"]
                .iter()
                .all(|name| matches!(open(name, resume), Err(Error::Occupied(_))))
        );
    }
    assert_eq!(
        ["mine", "tidied"].map(|name| folder.path().join(name).read_dir().unwrap().count()),
        [1, 3]
    );
    with_files(
        "killed early",
        &[
            ".refrain.lock",
            "config.toml",
            "checkpoint.safetensors.partial",
        ],
    );
    open("killed early", false).unwrap();
    assert!(Run::exists(&folder.path().join("killed early")));
    open("killed early", true).unwrap();
}

#[test]
fn no_changed_digit_of_a_checkpoint_panics() {
    let folder = scratch();
    Toy::new()
        .resume(&settings(2), folder.path(), &User::stopping_at(8))
        .unwrap_err();
    let bytes = read(folder.path(), "checkpoint.safetensors");
    let path = folder.path().join("checkpoint.safetensors");
    let start = bytes
        .windows(8)
        .position(|window| window == b"standing")
        .unwrap();
    let end = bytes
        .windows(8)
        .position(|window| window == b"plateaus")
        .unwrap()
        + 12;
    let mut refused = 0;
    for (at, digit) in (start..end)
        .filter(|&at| bytes[at].is_ascii_digit() && !bytes[at - 1].is_ascii_digit())
        .flat_map(|at| [(at, b'0'), (at, b'7')])
    {
        let mut changed = bytes.clone();
        changed[at] = digit;
        std::fs::write(&path, changed).unwrap();
        refused += usize::from(
            Toy::new()
                .resume(&settings(2), folder.path(), &User::default())
                .is_err(),
        );
    }
    assert!(refused >= 4, "{refused}");
}

#[test]
fn averaging_keeps_the_mean_of_the_epochs_and_leaves_training_as_it_was() {
    let saved = |epochs, average| {
        let folder = scratch();
        let constant = TrainSettings {
            schedule: Schedule::Constant,
            // So low that each epoch is the best so far.
            lr: 1e-3,
            warmup: 0.0,
            average,
            ..settings(epochs)
        };
        assert_eq!(
            Toy::new()
                .train(&constant, folder.path())
                .unwrap()
                .best
                .epoch,
            epochs
        );
        let tensors = candle_core::safetensors::load(
            folder.path().join("checkpoint.safetensors"),
            &candle_core::Device::Cpu,
        )
        .unwrap();
        ["weights.", "best."].map(|prefix| {
            let group: std::collections::BTreeMap<_, _> = tensors
                .iter()
                .filter(|(name, _)| name.starts_with(prefix))
                .collect();
            Vec::from_iter(
                group
                    .values()
                    .flat_map(|tensor| tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap()),
            )
        })
    };
    let [[first, _], [second, _], [third, _], [live, kept]] =
        [saved(1, 1), saved(2, 1), saved(3, 1), saved(3, 2)];
    assert!(live == third && kept != third);
    for (index, kept) in kept.iter().enumerate() {
        assert!((kept - (first[index] + second[index] + 2.0 * third[index]) / 4.0).abs() < 1e-6);
    }
}
