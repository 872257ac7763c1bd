//! An acoustic model in ONNX, from raw features to log-probabilities.

use refrain_audio::{Features, Normalization};
use refrain_recipes_core::{Result, fault};

use crate::front_end::FrontEnd;
use crate::recognizer::{Description, Output};
use refrain_store::onnx::{Attribute, Axis, Batch, Graph, Kind, Value};

/// As in the model's convolutions.
const POOLED_BANDS: i64 = 3;
/// As in [`refrain_audio::Statistics`].
const LEAST_DEVIATION: f64 = 1e-4;

pub(crate) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let Description {
        front_end,
        network,
        output,
        ..
    } = description;
    graph.note(
        "features",
        front_end.takes_audio.then_some(&front_end.features),
    );
    if let Output::Text(vocabulary) = output {
        graph.note(
            "labels",
            Vec::from_iter(
                [""].into_iter()
                    .chain(vocabulary.symbols.iter().map(String::as_str)),
            ),
        );
    }
    let frames = with_deltas(
        Batch::input(graph, "features", front_end.raw_width),
        front_end.features.deltas,
    )?;
    let steps = stacked(frames.with(normalized(frames, front_end)?), front_end);

    let look_ahead = network.look_ahead as i64;
    let mut input = Batch {
        steps: steps
            .masked()
            .pad(&[0, 0, 0, 0, look_ahead, 0], graph.float(0.0)),
        lengths: steps.lengths + graph.integer(look_ahead),
    };
    if network.channels > 0 {
        let groups = || Attribute::Integers(&[POOLED_BANDS]);
        let pooling = [
            ("kernel_shape", groups()),
            ("strides", groups()),
            ("ceil_mode", Attribute::Integer(1)),
        ];
        let shape = [front_end.width() / front_end.raw_width, front_end.raw_width];
        input = input.each_step(shape, |items| {
            items
                .convolve("conv1")
                .through("MaxPool", &[], &pooling)
                .convolve("conv2")
        });
    }
    let logits = input
        .recurrent(
            "rnn",
            refrain_recipes_core::onnx_cell(description.network.cell),
        )
        .0
        .steps
        .slice(1, look_ahead..i64::MAX)
        .linear("fc1");
    let axes = [
        Axis::BATCH,
        Axis::Free("steps"),
        Axis::Fixed(output.classes()),
    ];
    graph.output(
        "log_probabilities",
        steps.with(logits.map("LogSoftmax")).masked(),
        Kind::Float,
        &axes,
    );
    graph.output("output_lengths", steps.lengths, Kind::Int64, &[Axis::BATCH]);
    Ok(())
}

/// The filters are the answer of [`Features::with_deltas`] to an impulse.
fn with_deltas(frames: Batch, order: usize) -> Result<Batch> {
    if order == 0 {
        return Ok(frames);
    }
    let graph = frames.steps.graph;
    let times = frames.steps.size(1).range();
    let middle = 2 * order + 1;
    let impulse = Features::new(
        (0..=2 * middle)
            .map(|frame| f32::from(frame == middle))
            .collect(),
        1,
    )?
    .with_deltas(order);
    let terms = Vec::from_iter(
        impulse
            .rows()
            .zip(0..)
            .filter(|(weights, _)| weights.iter().any(|&weight| weight != 0.0))
            .map(|(weights, frame)| {
                frames
                    .at(times + graph.integer(middle as i64 - frame))
                    .unsqueeze(2)
                    * graph
                        .floats(weights.iter().map(|&weight| weight.into()))
                        .unsqueeze(1)
            }),
    );
    Ok(frames.with(
        terms[0]
            .through("Sum", &terms[1..], &[])
            .reshape(&[0, 0, -1]),
    ))
}

fn normalized<'g>(frames: Batch<'g>, front_end: &FrontEnd) -> Result<Value<'g>> {
    let graph = frames.steps.graph;
    Ok(match front_end.features.normalization {
        Normalization::None => frames.steps,
        Normalization::Corpus => {
            let statistics = front_end.statistics.as_ref().ok_or_else(|| {
                fault!(
                    Model,
                    "the model is damaged: corpus normalisation has no statistics"
                )
            })?;
            let [mean, deviation] = [statistics.mean(), statistics.deviation()]
                .map(|values| graph.floats(values.iter().map(|&value| value.into())));
            (frames.steps - mean) / deviation
        }
        Normalization::UtteranceMean => frames.steps - frames.mean(),
        Normalization::Utterance => {
            let centred = frames.steps - frames.mean();
            let deviation = frames.with(centred * centred).mean().map("Sqrt");
            centred
                / deviation.only(
                    deviation.with("GreaterOrEqual", graph.float(LEAST_DEVIATION)),
                    1.0,
                )
        }
        other => return Err(fault!(Data, "{other:?} normalisation has no ONNX graph")),
    })
}

fn stacked<'g>(frames: Batch<'g>, front_end: &FrontEnd) -> Batch<'g> {
    let graph = frames.steps.graph;
    let stack = graph.integer(front_end.stack as i64);
    let steps_in = |frames: Value<'g>| (frames + stack - graph.integer(1)) / stack;
    Batch {
        steps: frames
            .at((steps_in(frames.steps.size(1)) * stack).range())
            .reshape(&[0, -1, front_end.width() as i64]),
        lengths: steps_in(frames.lengths),
    }
}
