//! Data that a program hands over trains and predicts as the same data in files does.

use std::path::{Path, PathBuf};

use refrain_audio::{Audio, Source, Utterance};
use refrain_data::{Array, Column, Table, write_npy};
use refrain_recipes::{Error, asr, pairs, series, tagger};
use refrain_text::files::Pair;
use refrain_train::{Overrides, Quiet, Run};

const ROWS: usize = 240;

fn brief() -> Overrides {
    let mut overrides = Overrides::default();
    overrides.set("train", "epochs", Some(2));
    overrides.set("model", "hidden", Some(8));
    overrides
}

fn run(folder: &Path, name: &str, application: &str) -> Run {
    Run::create(folder.join(name), application).unwrap()
}

/// Checks that the runs `file` and `memory` have one model, and returns the latter.
#[track_caller]
fn same_model(folder: &Path) -> PathBuf {
    let [file, memory] =
        ["file", "memory"].map(|name| std::fs::read(Run::model_of(&folder.join(name))).unwrap());
    assert!(file == memory);
    folder.join("memory")
}

/// Four sites that take turns, with a gap, a category, a quantity and a label.
fn table(shift: f64) -> Table {
    let rain = |row: usize| {
        if row == 50 {
            f64::NAN
        } else {
            (row as f64 * 0.37 + shift).sin() / 3.0
        }
    };
    let texts = |text: &dyn Fn(usize) -> String| Column::Texts((0..ROWS).map(text).collect());
    let columns = [
        ("site", texts(&|row| format!("plot {}", row % 4))),
        (
            "time",
            texts(&|row| format!("2021-{:02}-{:02}", 3 + row / 4 / 31, 1 + row / 4 % 31)),
        ),
        ("rain", Column::Numbers((0..ROWS).map(rain).collect())),
        (
            "flow",
            Column::Integers((0..ROWS as i64).map(|row| row % 7).collect()),
        ),
        (
            "label",
            texts(&|row| ["dry", "wet"][usize::from(rain(row) > 0.0)].into()),
        ),
    ];
    Table::from_columns("plots", columns).unwrap()
}

fn saved(table: &Table, folder: &Path) -> PathBuf {
    let mut lines = vec![table.columns().join(",")];
    for row in table.rows() {
        lines.push(
            Vec::from_iter((0..table.columns().len()).map(|column| row.cell(column))).join(","),
        );
    }
    let path = folder.join(table.name() + ".csv");
    std::fs::write(&path, lines.join("\n")).unwrap();
    path
}

#[test]
fn a_series_forecasts_from_columns() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, mut overrides) = (scratch.path(), brief());
    let soil = [
        (
            "site",
            Column::Texts((0..4).map(|site| format!("plot {site}")).collect()),
        ),
        ("clay", Column::Numbers(vec![0.1, 0.4, 0.2, 0.3])),
    ];
    let soil = Table::from_columns("soil", soil).unwrap();
    overrides.set("columns", "target", Some(vec!["flow"]));
    overrides.set("series", "horizon", Some(2));
    let mut named = overrides.clone();
    named.set_paths("run", "data", &[saved(&table(0.0), folder)]);
    named.set_path("files", "static", Some(&saved(&soil, folder)));
    series::train(&named, run(folder, "file", "series"), &Quiet).unwrap();
    let data = |shift| series::Data::from_tables([table(shift)]).with_attributes(soil.clone());
    series::train_on(
        &data(0.0),
        None,
        &overrides,
        run(folder, "memory", "series"),
        &Quiet,
    )
    .unwrap();

    let predictor = series::Predictor::open(&same_model(folder)).unwrap();
    let predictions = predictor.predict(&data(0.0), &Quiet).unwrap();
    let of_file = predictor
        .predict(&series::Data::new([folder.join("plots.csv")]), &Quiet)
        .unwrap();
    assert!(predictions.rows().eq(of_file.rows()));
    assert_eq!(predictions.rows().count(), 2 * ROWS);
    let row = predictions.rows().nth(3).unwrap();
    assert_eq!(
        (row.site, &*row.time, row.origin, row.values.len()),
        ("plot 1", "2021-03-03", Some(("2021-03-01".into(), 2)), 1)
    );

    let resume = |shift| {
        let run = Run::resume(folder.join("memory"), "series").unwrap();
        series::train_on(&data(shift), None, &overrides, run, &Quiet)
    };
    resume(0.0).unwrap();
    assert!(matches!(
        resume(1.0),
        Err(Error::Run(refrain_train::Error::Changed { .. }))
    ));
}

#[test]
fn a_series_learns_from_arrays() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, mut named) = (scratch.path(), brief());
    let [(inputs, x), (targets, y)] = [("x.npy", 3), ("y.npy", 1)].map(|(name, width)| {
        let values = (0..100 * 2 * width).map(|index| (index as f32 * 0.3).cos());
        let (shape, path) = ([100, 2, width], folder.join(name));
        write_npy(
            &mut std::fs::File::create(&path).unwrap(),
            &shape,
            values.clone(),
        )
        .unwrap();
        (Array::from_values(name, &shape, values).unwrap(), path)
    });
    named.set_paths("run", "data", &[x]);
    named.set_path("files", "targets", Some(&y));
    series::train(&named, run(folder, "file", "series"), &Quiet).unwrap();
    let data = series::Data::from_arrays(inputs, Some(targets));
    series::train_on(
        &data,
        None,
        &brief(),
        run(folder, "memory", "series"),
        &Quiet,
    )
    .unwrap();

    let predictions = series::Predictor::open(&same_model(folder))
        .unwrap()
        .predict(&data, &Quiet)
        .unwrap();
    let (shape, values) = predictions.array().unwrap();
    assert_eq!(shape, [100, 2, 1]);
    assert!(
        predictions
            .rows()
            .map(|row| row.values[0] as f32)
            .eq(values)
    );
}

#[test]
fn a_tagger_labels_columns() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, mut named) = (scratch.path(), brief());
    named.set_paths("run", "data", &[saved(&table(0.0), folder)]);
    named.set("columns", "id", Some("site"));
    tagger::train(&named, run(folder, "file", "tagger"), &Quiet).unwrap();
    let mut data = tagger::Data::from_tables([table(0.0)]);
    data.id = Some("site".into());
    tagger::train_on(
        &data,
        None,
        &brief(),
        run(folder, "memory", "tagger"),
        &Quiet,
    )
    .unwrap();

    let labeler = tagger::Labeler::open(&same_model(folder)).unwrap();
    let predictions = labeler.predict(&data, &Quiet).unwrap();
    let of_file = labeler
        .predict(&tagger::Data::new([folder.join("plots.csv")]), &Quiet)
        .unwrap();
    assert!(predictions.rows().eq(of_file.rows()));
    assert_eq!(predictions.classes(), ["dry", "wet"]);
    let row = predictions.rows().nth(6).unwrap();
    assert_eq!((row.id, row.step), ("plot 2", Some(1)));
    assert!((row.probabilities.iter().sum::<f32>() - 1.0).abs() < 1e-5);

    for (tables, cause) in [
        (vec![], "no data"),
        (
            vec![table(0.0), table(1.0)],
            "plots: two tables have this name",
        ),
    ] {
        let error = labeler
            .predict(&tagger::Data::from_tables(tables), &Quiet)
            .err()
            .unwrap();
        assert!(
            matches!(error, Error::Data(_)) && error.to_string().contains(cause),
            "{error}"
        );
    }
}

#[test]
fn pairs_without_a_label_are_left_out_of_training_and_scores() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, mut corpus) = (scratch.path(), pairs::Corpus::sample());
    corpus.train.truncate(200);
    pairs::train(
        corpus.clone(),
        &brief(),
        run(folder, "file", "pairs"),
        &Quiet,
    )
    .unwrap();
    let unlabelled = Pair::new("new", ["Is it so?", "Is that so?"], None);
    corpus.train.insert(3, unlabelled.clone());
    pairs::train(
        corpus.clone(),
        &brief(),
        run(folder, "memory", "pairs"),
        &Quiet,
    )
    .unwrap();

    let matcher = pairs::Matcher::open(&same_model(folder)).unwrap();
    let nothing = pairs::Index::new(&matcher, &[], None, &Quiet);
    assert!(matches!(nothing, Err(refrain_recipes::Error::Data(_))));
    let scores = matcher.evaluate_pairs(&corpus.train, &Quiet).unwrap();
    let said = matcher.predict(&corpus.train).unwrap();
    let right = corpus
        .train
        .iter()
        .zip(said)
        .filter(|(pair, said)| pair.label == Some(said.is_duplicate));
    assert_eq!(
        (scores.count, scores.decisions.accuracy),
        (200, right.count() as f64 / 200.0)
    );
    assert!(matches!(
        matcher.evaluate_pairs(&[unlabelled], &Quiet),
        Err(Error::Data(_))
    ));
}

#[test]
fn speech_is_learned_from_samples() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, mut files) = (scratch.path(), asr::Corpus::sample());
    files.train.truncate(40);
    files.valid.truncate(5);
    let mut memory = files.clone();
    for utterance in memory.train.iter_mut().chain(&mut memory.valid) {
        let Source::Memory(bytes) = utterance.source else {
            unreachable!()
        };
        let audio = Audio::decode("clip", bytes).unwrap();
        let samples = audio
            .samples()
            .iter()
            .map(|sample| sample / audio.full_scale());
        utterance.source = Source::from(&Audio::new(samples.collect(), audio.rate()).unwrap());
    }
    asr::train(&files, &brief(), run(folder, "file", "asr"), &Quiet).unwrap();
    asr::train(&memory, &brief(), run(folder, "memory", "asr"), &Quiet).unwrap();

    let recognizer = asr::Recognizer::open(&same_model(folder)).unwrap();
    let posteriors = |utterances: &[Utterance]| {
        let mut bytes = Vec::new();
        recognizer
            .write_posteriors(utterances, false, &mut bytes, &Quiet)
            .unwrap();
        bytes
    };
    assert!(posteriors(&files.valid) == posteriors(&memory.valid));
}

#[test]
fn an_error_says_what_is_at_fault_and_names_no_flag() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, data) = (scratch.path(), series::Data::from_tables([table(0.0)]));
    let fault = |name, overrides: &Overrides| {
        series::train_on(&data, None, overrides, run(folder, name, "series"), &Quiet).unwrap_err()
    };
    let mut overrides = brief();
    let error = fault("a", &overrides);
    assert!(matches!(error, Error::Data(_)));
    assert!(
        error
            .to_string()
            .starts_with("plots: name the column to predict with `columns.target`"),
        "{error}"
    );
    overrides.set("model", "layers", Some(0));
    assert!(matches!(fault("b", &overrides), Error::Settings(_)));
    std::fs::write(folder.join("model"), "not a model").unwrap();
    assert!(matches!(
        series::Predictor::open(&folder.join("model")),
        Err(Error::Model(_))
    ));
}
