//! The steps of an acoustic model in ONNX, from its raw features on.

use refrain_audio::{Features, Normalization};
use refrain_recipes_core::{Result, fault};
use refrain_store::onnx::{Attribute, Batch, Value};

use crate::front_end::FrontEnd;
use crate::recognizer::Description;

/// As in the model's convolutions.
const POOLED_BANDS: i64 = 3;
/// As in [`refrain_audio::Statistics`].
const LEAST_DEVIATION: f64 = 1e-4;

/// Raw frames with their deltas, normalised.
pub(super) fn finished<'g>(raw: Batch<'g>, front_end: &FrontEnd) -> Result<Batch<'g>> {
    let frames = with_deltas(raw, front_end.features.deltas)?;
    Ok(frames.with(normalized(frames, front_end)?))
}

pub(super) fn convolved<'g>(mut input: Batch<'g>, description: &Description) -> Batch<'g> {
    let (front_end, network) = (&description.front_end, &description.network);

    if network.channels > 0 {
        let groups = || Attribute::Integers(&[POOLED_BANDS]);
        let pooling = [
            ("kernel_shape", groups()),
            ("strides", groups()),
            ("ceil_mode", Attribute::Integer(1)),
        ];
        let shape = [front_end.width() / front_end.raw_width, front_end.raw_width];
        input = input.each_step(shape, |items| {
            let pooled = items.convolve("conv1").through("MaxPool", &[], &pooling);
            pooled.convolve("conv2")
        });
    }
    input
}

/// The filters are the answer of [`Features::with_deltas`] to an impulse.
fn with_deltas(frames: Batch, order: usize) -> Result<Batch> {
    if order == 0 {
        return Ok(frames);
    }
    let graph = frames.steps.graph;
    let times = frames.steps.size(1).range();
    let middle = 2 * order + 1;
    let impulse = (0..=2 * middle).map(|frame| f32::from(frame == middle));
    let answer = Features::new(impulse.collect(), 1)?.with_deltas(order);
    let mut terms = Vec::new();
    for (weights, frame) in answer.rows().zip(0..) {
        if weights.iter().any(|&weight| weight != 0.0) {
            let shifted = frames.at(times + graph.integer(middle as i64 - frame));
            let weights = weights.iter().map(|&weight| weight.into());
            terms.push(shifted.unsqueeze(2) * graph.floats(weights).unsqueeze(1));
        }
    }
    let sum = terms[0].through("Sum", &terms[1..], &[]);
    Ok(frames.with(sum.reshape(&[0, 0, -1])))
}

fn normalized<'g>(frames: Batch<'g>, front_end: &FrontEnd) -> Result<Value<'g>> {
    let graph = frames.steps.graph;
    Ok(match front_end.features.normalization {
        Normalization::None => frames.steps,
        Normalization::Corpus => {
            let cause = "the model is damaged: corpus normalisation has no statistics";
            let statistics = front_end.statistics.as_ref();
            let statistics = statistics.ok_or_else(|| fault!(Model, "{cause}"))?;
            let [mean, deviation] = [statistics.mean(), statistics.deviation()]
                .map(|values| graph.floats(values.iter().map(|&value| value.into())));
            (frames.steps - mean) / deviation
        }
        Normalization::UtteranceMean => frames.steps - frames.mean(),
        Normalization::Utterance => {
            let centred = frames.steps - frames.mean();
            let deviation = frames.with(centred * centred).mean().map("Sqrt");
            let varies = deviation.with("GreaterOrEqual", graph.float(LEAST_DEVIATION));
            centred / deviation.only(varies, 1.0)
        }
        other => return Err(fault!(Data, "{other:?} normalisation has no ONNX graph")),
    })
}

pub(super) fn stacked<'g>(frames: Batch<'g>, front_end: &FrontEnd) -> Batch<'g> {
    let graph = frames.steps.graph;
    let stack = graph.integer(front_end.stack as i64);
    let steps_in = |frames: Value<'g>| (frames + stack - graph.integer(1)) / stack;
    let filled = frames.at((steps_in(frames.steps.size(1)) * stack).range());
    Batch {
        steps: filled.reshape(&[0, -1, front_end.width() as i64]),
        lengths: steps_in(frames.lengths),
    }
}
