//! From divided pairs to a trained model.

use refrain_models::Siamese;
use refrain_pretrained::Bert;
use refrain_recipes_core::memory::check_batches;
use refrain_recipes_core::{Result, Start, Trainee, ensure_settings, teach};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Keep, LoadSaved, Outcome, Progress, Run};

use crate::Settings;
use crate::description::{BaselineRules, Description};
use crate::encoder::{Encoder, LIKENESSES, all_likenesses, embed};
use crate::importing::keep_unfit_embeddings;
use crate::labels::{Labels, is_duplicate};
use crate::lengths::Lengths;
use crate::lexicon::Lexicon;
use crate::matcher::{CHUNK, Matcher, in_pairs, texts_of, tokenize};
use crate::negatives::Strangers;
use crate::prior::Prior;
use crate::study::Study;
use crate::task::{Example, PairTask};
use crate::wording::Wording;

/// The place in its range from which a graded score counts as a duplicate: 4 of 5.
const DUPLICATE_SCORE: f64 = 0.8;
/// With this many pairs, half of what the network adds to an encoder is kept.
const HALF_TRUSTED: f64 = 1500.0;

/// The pairs of one model, and its words.
pub(crate) struct Divided {
    study: Study,
    /// The training pairs after this many are those of a refit.
    own: usize,
    is_bare: bool,
    pub lexicon: Lexicon,
}

impl Divided {
    /// Holds out what validation needs. `copies` are the study's originals.
    pub fn new(
        mut study: Study,
        copies: &[usize],
        settings: &Settings,
        start: &Start<Description>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let is_refitted = study.valid.is_empty() && settings.train.refit > 0.0;
        let is_bare = study.has_only_duplicates();
        study.hold_out(copies, settings, progress)?;
        let own = study.train.len();
        if is_refitted {
            let held = study.valid.iter();
            let labelled = held.filter(|pair| !is_bare || is_duplicate(pair));
            study.train.extend(labelled.cloned());
        }
        let earlier = start.earlier().map(|own| &own.tokenizer);
        let lexicon = match earlier.or(study.encoder.as_ref().map(|own| &own.1)) {
            Some(tokenizer) => Lexicon {
                tokenizer: tokenizer.clone(),
                vectors: None,
            },
            None => Lexicon::fit(&study.train, settings)?,
        };
        Ok(Self {
            study,
            own,
            is_bare,
            lexicon,
        })
    }
}

pub(crate) fn learn(
    divided: Divided,
    settings: &Settings,
    start: &Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let (given, vectors) = (settings.model.embedding, divided.lexicon.vectors.as_ref());
    let width = vectors.map_or(given, |own| own.width());
    ensure_settings!(
        given == width,
        "model.embedding is {given}, but the vectors have {width} values; leave it out"
    );
    let task = prepare(divided, settings, start.clone(), &run, progress)?;
    let remedy = "lower `train.batch_size` or `model.max_tokens`";
    check_batches(&task, &settings.train, 1, 0, remedy)?;
    let judge = |_: LoadSaved| Ok((task.evidence()?, ()));
    Ok(teach(&task, &settings.train, run, progress, judge)?.0)
}

/// Without an earlier model, the embeddings start from the lexicon's vectors.
fn prepare(
    divided: Divided,
    settings: &Settings,
    mut start: Start<Description>,
    run: &Run,
    progress: &dyn Progress,
) -> Result<PairTask> {
    let (study, lexicon) = (divided.study, divided.lexicon);
    let (own, is_bare) = (divided.own, divided.is_bare);
    let baselines = BaselineRules::fit(&study.train);
    let wording = match start.earlier() {
        Some(earlier) => earlier.wording.clone(),
        None => (is_bare && study.encoder.is_none()).then(|| Wording::fit(&study.train[..own])),
    };
    let (mut pairs, held, labels) = (study.train, study.valid, study.labels);
    let mut valid = in_pairs(tokenize(&lexicon.tokenizer, &texts_of(&held))?);
    let mut train = Vec::with_capacity(pairs.len());
    // The ids are copied into the memory that their texts have just left.
    for chunk in pairs.chunks_mut(CHUNK) {
        let encoded = in_pairs(tokenize(&lexicon.tokenizer, &texts_of(chunk))?);
        for (pair, questions) in chunk.iter_mut().zip(&encoded) {
            let (value, id) = (labels.value(pair)?, std::mem::take(pair).id);
            train.push(Example {
                id,
                value,
                questions: questions.clone(),
            });
        }
    }
    drop(pairs);
    if let Some((bert, tokenizer)) = &study.encoder {
        let questions = train.iter_mut().map(|own| &mut own.questions);
        let texts = questions.chain(&mut valid).flatten();
        let most = settings.model.max_tokens;
        embed(bert, tokenizer, most, texts, &study.memory, progress)?;
    }
    let seed = Seed::new(settings.train.seed).named("embedding");
    let questions = train[..own].iter().flat_map(|example| &example.questions);
    let ids = Vec::from_iter(questions.map(AsRef::as_ref));
    let duplicates = train[..own].iter().map(|example| example.value == 1.0);
    let most_alike = settings.negatives.most_alike;
    let strangers = Strangers::new(&ids, duplicates, most_alike, seed.named("strangers"));
    let fit = |(bert, _)| fit_encoder(bert, &train, &labels, is_bare.then_some((&strangers, own)));
    let encoder = match start.earlier() {
        Some(earlier) => earlier.encoder.clone(),
        None => study.encoder.map(fit),
    };
    let questions = train.iter().flat_map(|example| &example.questions);
    let mut lengths = Lengths::default();
    lexicon.report_coverage(questions.clone().flat_map(|own| &own.ids), progress);
    let description = Description {
        tokenizer: lexicon.tokenizer.clone(),
        network: settings.model,
        columns: settings.text.columns.clone(),
        threshold: first_threshold(&labels, train.iter().map(|example| example.value)),
        search_threshold: None,
        imported: false,
        baselines,
        labels,
        encoder,
        wording,
    };

    lengths.add(questions.chain(valid.iter().flatten()), &description);
    lengths.report(&description, progress);

    let (embeddings, mut frozen) = (format!("*{}", Siamese::EMBEDDING), settings.train.clone());
    if !settings.text.train_vectors && description.encoder.is_none() {
        frozen.freeze.push(embeddings.clone());
    }
    let trainee = Trainee::new(description, &frozen, run.path())?;
    let (description, parameters) = (&trainee.model.description, trainee.parameters);
    if start.earlier().is_none() {
        let mut all = parameters.snapshot()?;
        for (member, name) in (0..).zip(parameters.matching(&embeddings).into_iter().rev()) {
            let seed = if member == 0 { seed } else { seed.at(member) };
            all.insert(name, lexicon.table(settings.model.embedding, seed)?);
        }
        parameters.load(&all)?;
    }
    drop(lexicon);
    if let Start::Foreign(foreign) = &mut start {
        keep_unfit_embeddings(foreign, &parameters, progress)?;
    }
    start.load(&parameters)?;
    let rows = counted(description.tokenizer.rows(), "row");
    let reads = match &description.encoder {
        Some(own) => format!("the encoder {}", own.bert.transformer.name),
        None => format!("an embedding of {rows} by {}", settings.model.embedding),
    };
    let (trained, validated) = (counted(own, "pair"), valid.len());
    progress.note(&format!(
        "training on {trained} with {reads}, validating on {validated}"
    ));
    let note = |what: String| {
        progress.note(&format!(
            "the labels are taken for {what}; if they are not, give `text.labels`"
        ));
    };
    match &description.labels {
        Labels::Scores([low, high]) => note(format!("scores from {low} to {high}")),
        Labels::Classes(names) => note(format!("the classes {}", a_few(names))),
        Labels::Duplicates => (),
    }
    let fits_threshold = description.labels.are_duplicates()
        && settings.train.keep == Keep::Best
        && settings.train.refit == 0.0;
    let matcher = Matcher::new(trainee.model);
    matcher.add_stems(valid.as_flattened_mut(), &texts_of(&held));
    Ok(PairTask {
        strangers,
        negatives: settings.negatives,
        fits_threshold,
        own,
        matcher,
        parameters,
        model: trainee.network,
        train,
        valid: held,
        encoded: valid,
    })
}

/// The threshold for labels of these `values`, until validation chooses one.
fn first_threshold(labels: &Labels, values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    match labels {
        // True probabilities have the best mean of the two recalls there.
        Labels::Duplicates => (values.sum::<f64>() / count).min(0.5),
        _ => DUPLICATE_SCORE,
    }
}

/// Fits the encoder's likenesses to the labels. Duplicates that have no others beside them get
/// look-alikes from the `strangers` of their first so many.
fn fit_encoder(
    bert: Bert,
    train: &[Example],
    labels: &Labels,
    strangers: Option<(&Strangers, usize)>,
) -> Encoder {
    let mut texts = Vec::from_iter(train.iter().flat_map(|own| &own.questions));
    let mut values = Vec::from_iter(train.iter().map(|own| own.value));
    let mut rng = Seed::new(0).rng();
    if let Some((strangers, count)) = strangers {
        for own in (0..2 * count).step_by(2) {
            if let Some(other) = strangers.draw(own, true, &mut rng) {
                texts.extend([texts[own], texts[other]]);
                values.push(0.0);
            }
        }
    }
    let likenesses = all_likenesses(&texts);
    let targets = Vec::from_iter(values.iter().map(|&own| labels.target(own)));
    let pairs = train.len() as f64;
    Encoder {
        bert,
        alone: Prior::fit(&likenesses, 1, &targets),
        threshold: first_threshold(labels, values.into_iter()),
        prior: Prior::fit(&likenesses, LIKENESSES, &targets),
        trust: 1.0 / (1.0 + (HALF_TRUSTED / pairs).powi(2)),
    }
}
