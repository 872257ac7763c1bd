//! From divided pairs to a trained model.

use refrain_models::Siamese;
use refrain_pretrained::Bert;
use refrain_recipes_core::memory::check_batches;
use refrain_recipes_core::{Result, Start, Trainee, ensure_settings, teach};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Keep, LoadSaved, Outcome, Progress, Run};

use crate::corpus::is_duplicate;
use crate::description::{BaselineRules, Description};
use crate::encoder::{Encoder, LIKENESSES, all_likenesses, embed};
use crate::importing::keep_unfit_embeddings;
use crate::labels::Labels;
use crate::lengths::Lengths;
use crate::lexicon::Lexicon;
use crate::matcher::{CHUNK, Matcher, in_pairs, texts_of, tokenize};
use crate::negatives::Strangers;
use crate::prior::Prior;
use crate::task::{Example, PairTask};
use crate::wording::Wording;
use crate::{Corpus, Settings};

/// The place in its range from which a graded score counts as a duplicate: 4 of 5.
const DUPLICATE_SCORE: f64 = 0.8;
/// With this many pairs, half of what the network adds to an encoder is kept.
const HALF_TRUSTED: f64 = 1500.0;

/// The pairs of one model, and its words.
pub(crate) struct Divided {
    corpus: Corpus,
    /// The training pairs after this many are those of a refit.
    own: usize,
    is_bare: bool,
    pub lexicon: Lexicon,
}

impl Divided {
    /// Holds out what validation needs. `copies` are the corpus's originals.
    pub fn new(
        corpus: Corpus,
        copies: &[usize],
        settings: &Settings,
        start: &Start<Description>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let is_refitted = corpus.valid.is_empty() && settings.train.refit > 0.0;
        let is_bare = corpus.has_only_duplicates();
        let mut corpus = corpus.with_validation(copies, settings, progress)?;
        let own = corpus.train.len();
        if is_refitted {
            let labelled = corpus
                .valid
                .iter()
                .filter(|pair| !is_bare || is_duplicate(pair));
            corpus.train.extend(labelled.cloned());
        }
        let known = start
            .earlier()
            .map(|own| &own.tokenizer)
            .or(corpus.encoder.as_ref().map(|own| &own.1));
        let lexicon = match known.cloned() {
            Some(tokenizer) => Lexicon {
                tokenizer,
                vectors: None,
            },
            None => Lexicon::fit(&corpus, settings)?,
        };
        Ok(Self {
            corpus,
            own,
            is_bare,
            lexicon,
        })
    }
}

pub(crate) fn learn(
    divided: Divided,
    settings: &Settings,
    start: Start<Description>,
    run: Run,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let (given, vectors) = (settings.model.embedding, divided.lexicon.vectors.as_ref());
    let width = vectors.map_or(given, |own| own.width());
    ensure_settings!(
        given == width,
        "model.embedding is {given}, but the vectors have {width} values; leave it out"
    );
    let task = prepare(divided, settings, start, &run, progress)?;
    let remedy = "lower `train.batch_size` or `model.max_tokens`";
    check_batches(&task, &settings.train, 1, 0, remedy)?;
    let judge = |_: LoadSaved| Ok((task.evidence()?, ()));
    Ok(teach(&task, &settings.train, run, progress, judge)?.0)
}

/// Without an earlier model, the embeddings start from the lexicon's vectors.
fn prepare(
    Divided {
        corpus,
        own,
        is_bare,
        lexicon,
    }: Divided,
    settings: &Settings,
    mut start: Start<Description>,
    run: &Run,
    progress: &dyn Progress,
) -> Result<PairTask> {
    let baselines = BaselineRules::fit(&corpus.train);
    let wording = match start.earlier() {
        Some(earlier) => earlier.wording.clone(),
        None => (is_bare && corpus.encoder.is_none()).then(|| Wording::fit(&corpus.train[..own])),
    };
    let (mut pairs, held) = (corpus.train, corpus.valid);
    let (labels, mut valid) = (
        corpus.labels,
        in_pairs(tokenize(&lexicon.tokenizer, &texts_of(&held))?),
    );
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
    if let Some((bert, tokenizer)) = &corpus.encoder {
        let texts = train
            .iter_mut()
            .map(|own| &mut own.questions)
            .chain(&mut valid)
            .flatten();
        embed(
            bert,
            tokenizer,
            settings.model.max_tokens,
            texts,
            &corpus.memory,
            progress,
        )?;
    }
    let seed = Seed::new(settings.train.seed).named("embedding");
    let ids = Vec::from_iter(
        train[..own]
            .iter()
            .flat_map(|example| &example.questions)
            .map(AsRef::as_ref),
    );
    let duplicates = train[..own].iter().map(|example| example.value == 1.0);
    let strangers = Strangers::new(
        &ids,
        duplicates,
        settings.negatives.most_alike,
        seed.named("strangers"),
    );
    let encoder = match start.earlier() {
        Some(earlier) => earlier.encoder.clone(),
        None => corpus.encoder.map(|(bert, _)| {
            fit_encoder(bert, &train, &labels, is_bare.then_some((&strangers, own)))
        }),
    };
    let questions = train.iter().flat_map(|example| &example.questions);
    let mut lengths = Lengths::default();
    lexicon.report_coverage(questions.clone().flat_map(|own| &own.ids), progress);
    let duplicates = train.iter().filter(|example| example.value == 1.0).count();
    let description = Description {
        tokenizer: lexicon.tokenizer.clone(),
        network: settings.model,
        columns: settings.text.columns.clone(),
        // True probabilities have the best mean of the two recalls there.
        threshold: match labels {
            Labels::Duplicates => (duplicates as f64 / train.len() as f64).min(0.5),
            _ => DUPLICATE_SCORE,
        },
        search_threshold: None,
        imported: false,
        baselines,
        labels,
        encoder,
        wording,
    };

    lengths.add(questions.chain(valid.iter().flatten()), &description);
    lengths.report(&settings.model, progress);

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
    let reads = match &description.encoder {
        Some(own) => format!("the encoder {}", own.bert.transformer.name),
        None => format!(
            "an embedding of {} by {}",
            counted(description.tokenizer.rows(), "row"),
            settings.model.embedding
        ),
    };
    progress.note(&format!(
        "training on {} with {reads}, validating on {}",
        counted(own, "pair"),
        valid.len()
    ));
    match &description.labels {
        Labels::Scores([low, high]) => progress.note(&format!(
            "the labels are taken for scores from {low} to {high}; if they are not, give `text.labels`"
        )),
        Labels::Classes(names) => progress.note(&format!(
            "the labels are taken for the classes {}; if they are not, give `text.labels`",
            a_few(names)
        )),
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

/// Fits the encoder's likenesses to the labels. Duplicates that have no others beside them get
/// look-alikes from the `strangers` of their first so many.
fn fit_encoder(
    bert: Bert,
    train: &[Example],
    labels: &Labels,
    strangers: Option<(&Strangers, usize)>,
) -> Encoder {
    let mut texts = Vec::from_iter(train.iter().flat_map(|own| &own.questions));
    let (mut values, mut rng) = (
        Vec::from_iter(train.iter().map(|own| own.value)),
        Seed::new(0).rng(),
    );
    if let Some((strangers, count)) = strangers {
        for own in (0..2 * count).step_by(2) {
            if let Some(other) = strangers.draw(own, true, &mut rng) {
                texts.extend([texts[own], texts[other]]);
                values.push(0.0);
            }
        }
    }
    let (likenesses, targets) = (
        all_likenesses(&texts),
        Vec::from_iter(values.iter().map(|&own| labels.target(own))),
    );
    let pairs = train.len() as f64;
    Encoder {
        bert,
        alone: Prior::fit(&likenesses, 1, &targets),
        threshold: match labels {
            Labels::Duplicates => (values.iter().sum::<f64>() / values.len() as f64).min(0.5),
            _ => DUPLICATE_SCORE,
        },
        prior: Prior::fit(&likenesses, LIKENESSES, &targets),
        trust: 1.0 / (1.0 + (HALF_TRUSTED / pairs).powi(2)),
    }
}
