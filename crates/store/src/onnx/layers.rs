//! The layers of our models. Each takes its sizes from its weights.

use super::{Attribute, Axis, Graph, Kind, Value};
use crate::Array;

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    /// With `tanh`.
    Rnn,
    RnnRelu,
    Lstm,
    Gru,
}

/// Padded sequences.
#[derive(Clone, Copy)]
pub struct Batch<'g> {
    /// `[batch, time, values]`
    pub steps: Value<'g>,
    /// `[batch]`
    pub lengths: Value<'g>,
}

impl Value<'_> {
    pub fn linear(self, layer: &str) -> Self {
        let [weight, bias] = ["weight", "bias"].map(|part| format!("{layer}.{part}"));
        let product = self.with("MatMul", self.graph.weight(&weight).transpose(&[1, 0]));
        match self.graph.has(&bias) {
            true => product + self.graph.weight(&bias),
            false => product,
        }
    }

    /// The power in each bin of a transform of `length` values, of frames under this `window`.
    pub fn power_spectrum(self, window: &[f64], length: usize) -> Self {
        let (bins, step) = (length / 2 + 1, std::f64::consts::TAU / length as f64);
        let [real, imaginary] = [f64::cos, f64::sin].map(|wave| {
            let weight =
                |at: usize| window[at / bins] * wave(step * (at / bins * (at % bins)) as f64);
            let weights = Vec::from_iter((0..window.len() * bins).map(|at| weight(at) as f32));
            self.with("MatMul", self.graph.matrix(&weights, bins))
        });
        real * real + imaginary * imaginary
    }

    /// A convolution of `[items, channels, positions]` that keeps the positions, and ReLU.
    pub fn convolve(self, layer: &str) -> Self {
        let names = ["weight", "bias"].map(|part| format!("{layer}.{part}"));
        let pads = [self.graph.array(&names[0]).shape[2] as i64 / 2; 2];
        let weights = names.map(|name| self.graph.weight(&name));
        let attributes = [("pads", Attribute::Integers(&pads))];
        self.through("Conv", &weights, &attributes).map("Relu")
    }
}

impl<'g> Batch<'g> {
    /// The inputs `name`, with so many values in a step, and `lengths`.
    pub fn input(graph: &'g Graph, name: &str, width: usize) -> Self {
        let axes = [Axis::BATCH, Axis::TIME, Axis::Fixed(width)];
        let steps = graph.input(name, Kind::Float, &axes);
        let lengths = graph.input("lengths", Kind::Int64, &[Axis::BATCH]);
        Self { steps, lengths }
    }

    pub fn with(self, steps: Value<'g>) -> Self {
        Self { steps, ..self }
    }

    /// `[batch, time, 1]`: whether a step is not padding.
    pub fn mask(self) -> Value<'g> {
        let times = self.steps.size(1).range();
        times.with("Less", self.lengths.unsqueeze(1)).unsqueeze(2)
    }

    /// The steps, with zeros for padding.
    pub fn masked(self) -> Value<'g> {
        self.steps.only(self.mask(), 0.0)
    }

    /// The steps at some `times`, where each sequence's first and last are repeated beyond its ends.
    pub fn at(self, times: Value<'g>) -> Value<'g> {
        let graph = times.graph;
        let last = self.lengths.unsqueeze(1) - graph.integer(1);
        let times = times.with("Min", last).with("Max", graph.integer(0));
        let batched = [("batch_dims", Attribute::Integer(1))];
        self.steps
            .through("GatherND", &[times.unsqueeze(2)], &batched)
    }

    /// `[batch, 1, values]`. An empty sequence gives zeros.
    pub fn mean(self) -> Value<'g> {
        let lengths = self.lengths.cast(Kind::Float);
        let count = lengths.with("Max", self.steps.graph.float(1.0));
        self.masked().sum(1) / count.reshape(&[-1, 1, 1])
    }

    /// The maximum and the mean side by side, as `[batch, values]`. An empty sequence gives zeros.
    pub fn pooled(self) -> Value<'g> {
        let mask = self.mask();
        let largest = self.steps.only(mask, f32::MIN.into()).largest(1);
        let largest = largest.only(mask.slice(1, 0..1), 0.0);
        Value::join(&[largest, self.mean()]).reshape(&[0, -1])
    }

    /// Applies `layers` to all steps as `[items, channels, positions]`.
    pub fn each_step(
        self,
        [channels, positions]: [usize; 2],
        layers: impl FnOnce(Value<'g>) -> Value<'g>,
    ) -> Self {
        let leading = self.steps.map("Shape").slice(0, 0..2);
        let shape = Value::join(&[leading, self.steps.graph.integers(&[-1])]);
        let items = self.steps.reshape(&[-1, channels as i64, positions as i64]);
        self.with(layers(items).with("Reshape", shape))
    }

    /// The outputs of a recurrent stack, and its final states as `[directions, batch, hidden]`:
    /// each layer's `h`, and then each layer's `c`.
    pub fn recurrent(self, stack: &str, cell: Cell) -> (Self, Vec<Value<'g>>) {
        self.recurrent_from(stack, cell, &[])
    }

    /// The same from such `initial` states, if there are any.
    pub fn recurrent_from(
        self,
        stack: &str,
        cell: Cell,
        initial: &[Value<'g>],
    ) -> (Self, Vec<Value<'g>>) {
        let (graph, lengths) = (self.steps.graph, self.lengths.cast(Kind::Int32));
        let has = |name: &str| graph.has(&format!("{stack}.{name}"));
        let shape = &graph.array(&format!("{stack}.weight_hh_l0")).shape;
        let hidden = shape[1];
        let directions = &["", "_reverse"][..1 + usize::from(has("weight_hh_l0_reverse"))];
        // ONNX has the gates in another order.
        let (operator, gates): (_, &[usize]) = match cell {
            Cell::Lstm => ("LSTM", &[0, 3, 1, 2]),
            Cell::Gru => ("GRU", &[1, 0, 2]),
            Cell::Rnn | Cell::RnnRelu => ("RNN", &[0]),
        };
        let direction = ["forward", "bidirectional"][directions.len() - 1];
        let mut attributes = vec![
            ("hidden_size", Attribute::Integer(hidden as i64)),
            ("direction", Attribute::Text(direction)),
        ];
        attributes
            .extend((cell == Cell::Gru).then_some(("linear_before_reset", Attribute::Integer(1))));
        let relu = Attribute::Texts(&["Relu"; 2][..directions.len()]);
        attributes.extend((cell == Cell::RnnRelu).then_some(("activations", relu)));

        let (mut steps, mut h, mut c) = (self.steps.transpose(&[1, 0, 2]), Vec::new(), Vec::new());
        let layers = (0..)
            .take_while(|layer| has(&format!("weight_hh_l{layer}")))
            .count();
        for layer in 0..layers {
            let stacked = |parts: &[&str]| {
                graph.named(&format!("{stack}.{}_l{layer}", parts[0]), || {
                    let arrays = Vec::from_iter(directions.iter().flat_map(|direction| {
                        parts.iter().map(move |part| {
                            graph.array(&format!("{stack}.{part}_l{layer}{direction}"))
                        })
                    }));
                    let blocks = arrays.iter().flat_map(|array| {
                        let size = array.values.len() / gates.len();
                        gates
                            .iter()
                            .flat_map(move |gate| &array.values[gate * size..][..size])
                    });
                    let leading = [directions.len(), parts.len() * shape[0]];
                    let shape = [&leading, &arrays[0].shape[1..]].concat();
                    let values = blocks.copied().collect();
                    Array { shape, values }
                })
            };
            let (of_input, of_hidden) = (stacked(&["weight_ih"]), stacked(&["weight_hh"]));
            let biases = stacked(&["bias_ih", "bias_hh"]);
            let mut inputs = vec![steps, of_input, of_hidden, biases, lengths];
            inputs.extend(initial.iter().skip(layer).step_by(layers));
            let count = 2 + usize::from(cell == Cell::Lstm);
            let outputs = graph.node(operator, &inputs, &attributes, count);
            steps = outputs[0].transpose(&[0, 2, 1, 3]).reshape(&[0, 0, -1]);
            h.push(outputs[1]);
            c.extend(outputs.get(2));
        }
        (self.with(steps.transpose(&[1, 0, 2])), [h, c].concat())
    }
}
