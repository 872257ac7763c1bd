//! What a run that is left alone does and writes.

use std::collections::HashSet;

use super::*;

#[test]
fn the_best_epoch_is_kept_and_batches_get_their_own_seeds() {
    let constant = |epochs| TrainSettings {
        schedule: Schedule::Constant,
        warmup: 0.0,
        ..settings(epochs)
    };
    let [(long, long_folder), (short, short_folder)] = [4, 3].map(|epochs| {
        let task = Toy {
            scripted: vec![f64::NAN, 0.5, 0.9, 0.7],
            ..Toy::new()
        };
        let folder = scratch();
        let best = task.train(&constant(epochs), folder.path()).unwrap().best;
        assert_eq!((best.epoch, best.step, best.valid["score"]), (3, 15, 0.9));
        (task, folder)
    });
    assert_eq!(long.weights(), short.weights());
    assert_eq!(
        read(long_folder.path(), "model.safetensors"),
        read(short_folder.path(), "model.safetensors")
    );
    let logged: Vec<_> = epochs(long_folder.path())
        .iter()
        .map(|epoch| epoch.best)
        .collect();
    assert_eq!(logged, [true, true, true, false]);

    let (seeds, carried): (HashSet<_>, Vec<_>) =
        long.seen.into_inner().unwrap().into_iter().unzip();
    assert_eq!(
        (seeds.len(), carried),
        (20, [false, true, true, true, true].repeat(4))
    );
}

#[test]
fn plateaus_lower_the_rate_and_patience_ends_the_run() {
    let task = Toy {
        scripted: vec![5., 1., 1., 1., 6., 1., 1., 1., 1., 1., 9.],
        ..Toy::new()
    };
    let folder = scratch();
    let settings = TrainSettings {
        schedule: Schedule::Plateau,
        decay_epochs: 2,
        warmup: 0.1,
        patience: 5,
        lr: 0.5,
        ..settings(20)
    };
    let outcome = task.train(&settings, folder.path()).unwrap();
    assert_eq!((outcome.epochs, outcome.best.epoch), (10, 5));
    let rates: Vec<f64> = epochs(folder.path()).iter().map(|epoch| epoch.lr).collect();
    // The second epoch is part of the warm-up, so it does not count towards a plateau.
    assert_eq!(
        rates[2..],
        [0.5, 0.5, 0.25, 0.25, 0.25, 0.125, 0.125, 0.0625]
    );
}

#[test]
fn the_warm_up_is_capped_and_uses_no_patience() {
    let task = Toy {
        scripted: vec![1.0; 99],
        ..Toy::new()
    };
    let folder = scratch();
    let outcome = task
        .train(
            &TrainSettings {
                patience: 2,
                ..settings(1000)
            },
            folder.path(),
        )
        .unwrap();
    assert!(outcome.epochs == 7 && epochs(folder.path())[5].lr > 0.0999);
}

#[test]
fn accumulated_batches_make_the_step_of_the_joined_batch() {
    let [whole, parts, apart] = [(10, 1), (3, 4), (3, 1)].map(|(batch_size, accumulate)| {
        let task = Toy {
            stateful: false,
            scripted: vec![1., 2., 3.],
            ..Toy::new()
        };
        let folder = scratch();
        task.train(
            &TrainSettings {
                batch_size,
                accumulate,
                clip: 0.1,
                ..settings(3)
            },
            folder.path(),
        )
        .unwrap();
        (task.weights().concat(), steps(folder.path()))
    });
    let near = |other: &[f32]| whole.0.iter().zip(other).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(near(&parts.0) && !near(&apart.0));
    assert_eq!((parts.1.len(), parts.1[0].items), (3, 10));
    assert!((parts.1[0].gradient_norm.unwrap() - whole.1[0].gradient_norm.unwrap()).abs() < 1e-5);
}

#[test]
fn frozen_parameters_stay_and_wrong_prefixes_are_refused() {
    let frozen = |prefixes: &str| {
        let (task, folder) = (Toy::new(), scratch());
        let freeze = prefixes.split(',').map(String::from).collect();
        let outcome = task
            .train(
                &TrainSettings {
                    freeze,
                    ..settings(3)
                },
                folder.path(),
            )
            .map_err(|error| error.to_string())?;
        assert_eq!(outcome.warnings, [""; 0]);
        Ok::<Vec<bool>, String>(
            task.weights()
                .iter()
                .zip(Toy::new().weights())
                .map(|(now, before)| *now == before)
                .collect(),
        )
    };
    assert_eq!(frozen("body").unwrap(), [true, true, false, false]);
    assert_eq!(frozen("*.bias,head.w").unwrap(), [true, false, true, true]);
    assert!(
        frozen("haed")
            .unwrap_err()
            .ends_with("did you mean `head`?")
    );
    assert!(
        frozen("xyz")
            .unwrap_err()
            .ends_with("they begin with body, head")
    );
    assert!(
        frozen("body,head")
            .unwrap_err()
            .contains("nothing to train")
    );
}

#[test]
fn the_profile_names_each_layer_and_a_frozen_one_has_no_backward() {
    let (parameters, folder, user) = (Parameters::seeded(1), scratch(), User::default());
    parameters.freeze("body");
    let layers = [("body", 1, 4), ("head", 4, 1)].map(|(name, inputs, outputs)| {
        Linear::new(inputs, outputs, parameters.builder().pp(name)).unwrap()
    });
    let run = Run::create(folder.path(), APPLICATION)
        .unwrap()
        .profile(true);
    train(
        &Toy {
            parameters,
            layers,
            ..Toy::new()
        },
        &settings(2),
        run,
        &user,
    )
    .unwrap();
    let notes = user.notes.into_inner().unwrap();
    let has_backward = |name| {
        let row = notes.iter().find(|line| line.starts_with(name)).unwrap();
        !row.contains(" 0 ms")
    };
    assert_eq!(
        ["body (linear)", "dropout", "head (linear)", "mse"].map(has_backward),
        [false, false, true, true]
    );
    assert!(
        String::from_utf8(read(folder.path(), "report.html"))
            .unwrap()
            .contains("head (linear)")
    );
}

#[test]
fn a_good_enough_score_ends_the_run() {
    let task = Toy {
        scripted: vec![f64::NAN, 0.5, 0.9, 1.0],
        ..Toy::new()
    };
    let outcome = task
        .train(
            &TrainSettings {
                stop_at: Some("score=0.9".into()),
                ..settings(4)
            },
            scratch().path(),
        )
        .unwrap();
    assert_eq!((outcome.epochs, outcome.best.epoch), (3, 3));
}
