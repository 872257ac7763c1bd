//! From labelled pairs to a trained model.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use candle_core::Tensor;
use refrain_models::Siamese;
use refrain_report::words::counted;
use refrain_tensor::Seed;
use refrain_text::Vectors;
use refrain_train::{
    Digest, Keep, Outcome, Overrides, Progress, Run, differences, train_and_judge,
};

use super::corpus::is_duplicate;
use super::lexicon::Lexicon;
use super::matcher::{BaselineRules, CHUNK, Description, Lengths, Matcher, encode};
use super::negatives::Strangers;
use super::task::{Example, PairTask};
use super::{Corpus, Settings, TextSettings};
use crate::holdout::{ENOUGH, ONE_IN, distinct, fit_to_few};
use crate::starting::new_parameters;

type Weights = BTreeMap<String, Tensor>;

/// Trains a model in `run`, or goes on with it. Settings that `overrides` does not give are those
/// of the model that `run.init` names, or else fitted to the corpus.
pub fn train(
    corpus: Corpus,
    overrides: &Overrides,
    mut run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let (file, bare, overrides) =
        crate::exchange::initial::<Description>(&mut run, overrides, progress)?;
    let overrides = &overrides;
    let pretrained = file
        .as_deref()
        .map(Matcher::open_with_weights)
        .transpose()?;
    let (copies, is_held_out) = (corpus.originals(), corpus.valid.is_empty());
    let is_few = ENOUGH
        > if is_held_out {
            distinct(&copies) / ONE_IN
        } else {
            corpus.valid.len()
        };
    let described = pretrained.as_ref().map(|(matcher, _)| &matcher.description);
    let mut settings = settle(
        overrides,
        corpus.train.len(),
        is_few && corpus.train.len() < ENOUGH * ONE_IN,
        described,
    )?;
    if is_few {
        let asked = settings.train.clone();
        fit_to_few(&mut settings.train, &asked, is_held_out);
        settings = overrides.apply(&settings)?;
    }
    let mut inventory = corpus.inventory();
    for (noun, path) in [
        ("vector file", &settings.files.vectors),
        ("tokenizer", &settings.files.tokenizer),
    ] {
        if let Some(path) = path {
            let name = path.display().to_string();
            ensure!(
                path.is_file() || !path.exists(),
                "{name}: it is read more than once, so it must be a file and not a pipe or a folder"
            );
            let digest =
                Digest::of_file(path).with_context(|| format!("{name}: cannot read it"))?;
            inventory.add(noun, &name, &[("contents", digest)]);
        }
    }
    let mut corpus = corpus.with_validation(&copies, &settings, progress)?;
    let own = corpus.train.len();
    if is_held_out && settings.train.refit > 0.0 {
        corpus.train.extend(corpus.valid.clone());
    }

    let (lexicon, weights) = match pretrained {
        Some((matcher, weights)) => (
            Lexicon {
                tokenizer: matcher.description.tokenizer,
                vectors: None,
            },
            Some(weights),
        ),
        None => {
            let lexicon = Lexicon::fit(&corpus, &settings)?;
            let mut fitted = settings.clone();
            fitted.model.embedding = lexicon
                .vectors
                .as_ref()
                .map_or(settings.model.embedding, Vectors::width);
            settings = overrides.apply(&fitted)?;
            let (given, width) = (settings.model.embedding, fitted.model.embedding);
            ensure!(
                given == width,
                "model.embedding is {given}, but the vectors have {width} values; leave it out"
            );
            (lexicon, None)
        }
    };
    run.declare(&settings, &inventory)?;
    drop(inventory);
    let task = prepare(corpus, own, &settings, lexicon, weights, &run, progress)?;
    bare.map(|bare| super::exchange::start_from(bare, &task.parameters, progress))
        .transpose()?;
    train_and_judge(&task, &settings.train, run, progress, |_| task.evidence())
}

fn settle(
    overrides: &Overrides,
    pairs: usize,
    is_few: bool,
    pretrained: Option<&Description>,
) -> Result<Settings> {
    let lend = |mut settings: Settings| {
        if let Some(Description {
            network,
            tokenizer,
            columns,
            ..
        }) = pretrained
        {
            (settings.model, settings.text.normalizer) = (*network, tokenizer.normalizer());
            settings.text.columns.clone_from(columns);
        }
        settings
    };
    let given = overrides.apply(&lend(Settings::default()))?;
    let settings = overrides.apply(&lend(Settings::fitted(&given, pairs, is_few)))?;
    settings.validate()?;
    if pretrained.is_some() {
        let mut own = lend(settings.clone());
        (own.model.dropout, own.model.both_orders) =
            (settings.model.dropout, settings.model.both_orders);
        own.text = TextSettings {
            normalizer: own.text.normalizer,
            train_vectors: settings.text.train_vectors,
            columns: settings.text.columns.clone(),
            ..TextSettings::default()
        };
        let mut changes = differences(&own, &settings)?;
        changes.extend(
            (settings.files.vectors.is_some() || settings.files.tokenizer.is_some())
                .then(|| "--vectors or --tokenizer is given".into()),
        );
        ensure!(
            changes.is_empty(),
            "the layers and the vocabulary must be those of the --init model, but {}; leave those settings out",
            changes.join("; ")
        );
    }
    Ok(settings)
}

/// The training pairs after the first `own` are those of a refit. Without `weights`, the embeddings
/// start from the lexicon's vectors.
fn prepare(
    corpus: Corpus,
    own: usize,
    settings: &Settings,
    lexicon: Lexicon,
    weights: Option<Weights>,
    run: &Run,
    progress: &dyn Progress,
) -> Result<PairTask> {
    let (
        baselines,
        Corpus {
            train: mut pairs,
            valid: held,
        },
    ) = (BaselineRules::fit(&corpus.train), corpus);
    let (valid, mut train) = (
        encode(&lexicon.tokenizer, &held)?,
        Vec::with_capacity(pairs.len()),
    );
    // The ids are copied into the memory that their texts have just left.
    for chunk in pairs.chunks_mut(CHUNK) {
        let encoded = encode(&lexicon.tokenizer, chunk)?;
        for (pair, questions) in chunk.iter_mut().zip(&encoded) {
            let (is_duplicate, id) = (is_duplicate(pair), std::mem::take(pair).id);
            train.push(Example {
                id,
                is_duplicate,
                questions: questions.clone(),
            });
        }
    }
    drop(pairs);
    let (questions, mut lengths) = (
        train.iter().flat_map(|example| &example.questions),
        Lengths::default(),
    );
    lexicon.report_coverage(questions.clone().flatten(), progress);
    lengths.add(questions.chain(valid.iter().flatten()), &settings.model);
    lengths.report(&settings.model, progress);
    let duplicates = train.iter().filter(|example| example.is_duplicate).count();
    let description = Description {
        tokenizer: lexicon.tokenizer.clone(),
        network: settings.model,
        columns: settings.text.columns.clone(),
        // True probabilities have the best mean of the two recalls there.
        threshold: (duplicates as f64 / train.len() as f64).min(0.5),
        search_threshold: None,
        imported: false,
        baselines,
    };

    let parameters = new_parameters(&description, &settings.train)?;
    let seed = Seed::new(settings.train.seed).named("embedding");
    let table = |member: u64| {
        lexicon.table(
            settings.model.embedding,
            if member == 0 { seed } else { seed.at(member) },
        )
    };
    let tables = (0..settings.model.members as u64)
        .filter(|_| weights.is_none())
        .map(table)
        .collect::<Result<Vec<_>>>()?;
    drop(lexicon);
    let embeddings = format!("*{}", Siamese::EMBEDDING);
    if !settings.text.train_vectors {
        parameters.freeze(&embeddings);
    }
    let model = description.build(parameters.builder())?;
    let mut all = parameters.snapshot()?;
    all.extend(
        weights.into_iter().flatten().chain(
            parameters
                .matching(&embeddings)
                .into_iter()
                .rev()
                .zip(tables),
        ),
    );
    parameters.load(&all)?;
    progress.note(&format!(
        "training on {} with an embedding of {} by {}, validating on {}",
        counted(own, "pair"),
        counted(description.tokenizer.rows(), "row"),
        settings.model.embedding,
        valid.len()
    ));

    let questions = Vec::from_iter(
        train[..own]
            .iter()
            .flat_map(|example| &example.questions)
            .map(Vec::as_slice),
    );
    let labels = train[..own].iter().map(|example| example.is_duplicate);
    Ok(PairTask {
        strangers: Strangers::new(
            &questions,
            labels,
            settings.negatives.most_alike,
            seed.named("strangers"),
        ),
        negatives: settings.negatives,
        fits_threshold: settings.train.keep == Keep::Best && settings.train.refit == 0.0,
        own,
        matcher: Matcher {
            model: description.build(parameters.detached())?,
            description,
            path: Run::model_of(run.path()),
        },
        parameters,
        model,
        train,
        valid: held,
        encoded: valid,
    })
}
