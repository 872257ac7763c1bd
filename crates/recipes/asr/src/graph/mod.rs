//! An acoustic model in ONNX, from samples or raw features to log-probabilities.

mod layers;
mod samples;
mod stream;

use refrain_recipes_core::{Result, ensure_settings, onnx_cell};
use refrain_store::onnx::{Axis, Batch, Graph, Kind};

use crate::recognizer::{Description, Output};
use layers::{convolved, finished, stacked};

pub(crate) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let (front_end, network) = (&description.front_end, &description.network);
    let features = &front_end.features;
    graph.note("features", front_end.takes_audio.then_some(features));
    graph.note("step_seconds", front_end.step_seconds());
    if let Output::Text(vocabulary) = &description.output {
        let symbols = vocabulary.symbols.iter().map(String::as_str);
        graph.note("labels", Vec::from_iter([""].into_iter().chain(symbols)));
        graph.note("pieces", vocabulary.pieces());
    }
    ensure_settings!(
        front_end.takes_audio || !(graph.wants_samples || graph.wants_state),
        "the model reads archives whose feature settings are not known, so its graph cannot take samples"
    );
    if graph.wants_state {
        return stream::draw(description, graph);
    }
    let samples = || {
        let steps = graph.input("samples", Kind::Float, &[Axis::BATCH, Axis::TIME]);
        Batch {
            steps: steps.unsqueeze(2),
            lengths: graph.input("lengths", Kind::Int64, &[Axis::BATCH]),
        }
    };
    let raw = match &front_end.encoder {
        Some(encoder) => encoder.0.draw(samples()),
        None if graph.wants_samples => samples::features(samples(), features)?,
        None => Batch::input(graph, "features", front_end.raw_width),
    };
    let steps = stacked(finished(raw, front_end)?, front_end);

    let look_ahead = network.look_ahead as i64;
    let padding = [0, 0, 0, 0, look_ahead, 0];
    let input = Batch {
        steps: steps.masked().pad(&padding, graph.float(0.0)),
        lengths: steps.lengths + graph.integer(look_ahead),
    };
    let logits = graph.members(network.members, |_| {
        let input = convolved(input, description);
        let (hidden, _) = input.recurrent_from("rnn", onnx_cell(network.cell), &[]);
        hidden.steps.slice(1, look_ahead..i64::MAX).linear("fc1")
    });
    let classes = description.output.classes();
    let axes = [Axis::BATCH, Axis::Free("steps"), Axis::Fixed(classes)];
    let scores = steps.with(logits.map("LogSoftmax")).masked();
    graph.output("log_probabilities", scores, Kind::Float, &axes);
    graph.output("output_lengths", steps.lengths, Kind::Int64, &[Axis::BATCH]);
    Ok(())
}
