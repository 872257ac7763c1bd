//! Steps that are not finite, missing gradients and logs that cannot be written.

use super::*;

#[test]
fn a_step_that_is_not_finite_is_skipped_and_its_example_named() {
    let task = Toy {
        poisoned: vec![7],
        ..Toy::new()
    };
    let folder = scratch();
    let outcome = task.train(&settings(6), folder.path()).unwrap();
    let [warning] = &outcome.warnings[..] else {
        panic!("{:?}", outcome.warnings)
    };
    assert!(
        warning.ends_with("the loss is not finite for example 7"),
        "{warning}"
    );
    // Were the NaN carried on, the rest of each epoch would be skipped too.
    assert!(
        epochs(folder.path())
            .iter()
            .all(|epoch| epoch.skipped == 1 && epoch.train_loss.is_finite())
    );
    let resumed = Toy::new()
        .resume(&settings(6), folder.path(), &User::default())
        .unwrap();
    assert_eq!(resumed.warnings, outcome.warnings);
    assert!(
        task.weights()
            .concat()
            .iter()
            .all(|value| value.is_finite())
    );
}

#[test]
fn a_run_of_such_steps_stops_training_with_the_last_good_model() {
    for (max_skips, last_step) in [(2, 8), (100, 10)] {
        let task = Toy {
            sound_epochs: 1,
            ..Toy::new()
        };
        let folder = scratch();
        let error = task
            .train(
                &TrainSettings {
                    max_skips,
                    ..settings(9)
                },
                folder.path(),
            )
            .unwrap_err();
        assert!(
            matches!(error, Error::Diverged { step, kept: Some(1), .. } if step == last_step),
            "{error}"
        );
        let (_, saved) = load_model::<()>(folder.path(), APPLICATION).unwrap();
        assert_eq!(
            saved["body.bias"].to_vec1::<f32>().unwrap(),
            task.weights()[0]
        );
        assert!(
            String::from_utf8(read(folder.path(), "report.html"))
                .unwrap()
                .contains("diverged")
        );
    }
}

#[test]
fn a_best_epoch_too_quick_for_a_checkpoint_is_saved_when_the_run_fails() {
    let models = [60.0, 0.0].map(|checkpoint_seconds| {
        let (mut task, mut settings, folder) = (Toy::new(), settings(9), scratch());
        (task.sound_epochs, task.scripted) = (4, vec![1.0, 2.0, 3.0, 0.0]);
        settings.checkpoint_seconds = checkpoint_seconds;
        let error = task.train(&settings, folder.path()).unwrap_err();
        assert!(
            matches!(error, Error::Diverged { kept: Some(3), .. }),
            "{error}"
        );
        read(folder.path(), "model.safetensors")
    });
    assert!(models[0] == models[1]);
}

#[test]
fn weights_that_overflow_are_never_saved_and_the_folder_is_left_free() {
    let folder = scratch();
    let settings = TrainSettings {
        lr: 1e300,
        batch_size: 10,
        ..settings(3)
    };
    let error = Toy::new()
        .train(&settings, folder.path())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("body.bias is not finite; no model was saved"),
        "{error}"
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_parameter_without_a_gradient_is_named_once() {
    for epochs in [1, 4] {
        let (task, folder) = (Toy::new(), scratch());
        Linear::without_bias(1, 1, task.parameters.builder().pp("spare")).unwrap();
        let warnings = task
            .train(&settings(epochs), folder.path())
            .unwrap()
            .warnings;
        assert!(
            warnings.len() == 1 && warnings[0].contains("steps: spare.weight."),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_zero_gradient_counts_only_if_it_stays_zero() {
    for (freeze, expected) in [(vec![], 0), (vec!["head.weight".to_owned()], 1)] {
        let (task, folder) = (Toy::new(), scratch());
        let head = &task.parameters.vars()[3];
        head.set(&head.zeros_like().unwrap()).unwrap();
        let warnings = task
            .train(
                &TrainSettings {
                    freeze,
                    ..settings(3)
                },
                folder.path(),
            )
            .unwrap()
            .warnings;
        assert_eq!(warnings.len(), expected);
        assert!(
            warnings
                .iter()
                .all(|warning| warning.contains("body.bias, body.weight."))
        );
    }
}

#[test]
fn logs_that_cannot_be_written_cost_only_themselves() {
    let (folder, user) = (scratch(), User::default());
    Toy::new()
        .resume(&settings(2), folder.path(), &User::stopping_at(2))
        .unwrap_err();
    for name in ["steps.csv", "report.html"] {
        std::fs::remove_file(folder.path().join(name)).unwrap();
        std::fs::create_dir(folder.path().join(name)).unwrap();
    }
    let outcome = Toy::new()
        .resume(&settings(2), folder.path(), &user)
        .unwrap();
    assert_eq!(
        (outcome.epochs, outcome.warnings.len()),
        (2, 2),
        "{}",
        user.warnings()
    );
}
