//! A Siamese model in ONNX, from the ids of two questions to the probability of a duplicate.

use refrain_models::{Siamese, SiameseKind};
use refrain_recipes_core::{Result, ensure_settings};
use refrain_store::onnx::{Axis, Batch, Cell, Graph, Kind, Value};

use crate::description::Description;
use crate::labels::Labels;

/// As in the model's cosines.
const LEAST_NORM: f64 = 1e-12;

pub(crate) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let network = &description.network;
    ensure_settings!(
        description.is_network_alone(),
        "a model with a sentence encoder, or of duplicates alone, has no ONNX graph; use `predict`, or `embed` for its vectors"
    );
    match &description.labels {
        Labels::Classes(names) => graph.note("labels", names),
        Labels::Scores(range) => graph.note("range", range),
        Labels::Duplicates => graph.note("labels", ["different", "duplicate"]),
    }
    graph.note("threshold", description.threshold);
    graph.note("tokenizer", &description.tokenizer);
    let tokens = network.max_tokens;
    let sides = [("left", "left_tokens"), ("right", "right_tokens")].map(|(name, axis)| {
        let input = |axis| graph.input(name, Kind::Int64, &[Axis::BATCH, axis]);
        match network.kind {
            SiameseKind::Concat => input(Axis::Fixed(tokens)),
            _ => input(Axis::Free(axis)).slice(1, 0..tokens as i64),
        }
    });
    let outputs = description.labels.outputs();
    let logits = graph.members(network.members, |_| Member(description).logits(sides));
    let (shares, axes) = (logits.map("Softmax"), [Axis::BATCH, Axis::Fixed(outputs)]);
    let place = || {
        let steps = graph.floats((0..outputs).map(|step| step as f64 / (outputs - 1) as f64));
        let place = (shares * steps).sum(1);
        foregone(place, sides, tokens).reshape(&[-1])
    };
    match description.labels {
        Labels::Duplicates => graph.output("probability", place(), Kind::Float, &axes[..1]),
        Labels::Scores([low, high]) => {
            let score = place() * graph.float(high - low) + graph.float(low);
            graph.output("score", score, Kind::Float, &axes[..1]);
        }
        Labels::Classes(_) => graph.output("probabilities", shares, Kind::Float, &axes),
    }
    graph.output("logits", logits, Kind::Float, &axes);
    Ok(())
}

/// Each pair's `share`, but 0 where a text is empty, and else 1 where the ids are the same.
fn foregone<'g>(share: Value<'g>, sides: [Value<'g>; 2], tokens: usize) -> Value<'g> {
    let graph = sides[0].graph;
    let padding = graph.integer(Siamese::PADDING.into());
    let [left, right] = sides.map(|ids| {
        let padded = ids.pad(&[0, 0, 0, tokens as i64], padding);
        padded.slice(1, 0..tokens as i64)
    });
    let differ = |one: Value<'g>, other| {
        let is_other = one.with("Equal", other).map("Not");
        is_other.cast(Kind::Float).largest(1)
    };
    let share = share.with("Max", graph.float(1.0) - differ(left, right));
    share * differ(left, padding) * differ(right, padding)
}

struct Member<'a>(&'a Description);

impl Member<'_> {
    /// Padding counts as a step in `concat` alone.
    fn embed<'g>(&self, ids: Value<'g>) -> Batch<'g> {
        let graph = ids.graph;
        let least = graph.integer(i64::from(self.0.network.kind != SiameseKind::Concat));
        let table = graph.weight(Siamese::EMBEDDING);
        let steps = table.along("Gather", 0, &[ids]);
        let counted = ids.with("GreaterOrEqual", least).cast(Kind::Int64);
        let lengths = counted.sum(1).reshape(&[-1]);
        Batch { steps, lengths }
    }

    fn logits<'g>(&self, [left, right]: [Value<'g>; 2]) -> Value<'g> {
        let kind = self.0.network.kind;
        let head = |parts: &[Value<'g>]| {
            let hidden = Value::join(parts).linear("fc1.0").map("Relu");
            hidden.linear("fc1.2")
        };
        if kind == SiameseKind::Concat {
            let [left, right] = [left, right].map(|ids| {
                let (output, states) = self.embed(ids).recurrent("lstm", Cell::Lstm);
                let all = states.iter().map(|state| state.transpose(&[1, 0, 2]));
                let joined = output.steps.along("Concat", 1, &Vec::from_iter(all));
                joined.reshape(&[0, -1])
            });
            let ordered = |parts: [Value<'g>; 2]| head(&parts).linear("fc1.3");
            let logits = ordered([left, right]);
            return match self.0.network.both_orders {
                true => logits.with("Mean", ordered([right, left])),
                false => logits,
            };
        }
        let [left, right] = [[left, right], [right, left]].map(|[own, other]| {
            let input = match kind {
                SiameseKind::Aligned => self.marked(own, other),
                _ => self.embed(own),
            };
            let (output, _) = input.recurrent("lstm", Cell::Lstm);
            Value::join(&[output.pooled(), input.pooled()])
        });
        let mut parts = vec![(left - right).map("Abs"), left * right];
        parts.extend((kind == SiameseKind::Aligned).then(|| left + right));
        parts.extend(self.0.labels.are_classes().then(|| left - right));
        head(&parts)
    }

    /// Each token's vector, and what it is told of the `other` question.
    fn marked<'g>(&self, own: Value<'g>, other: Value<'g>) -> Batch<'g> {
        let (graph, words, partner) = (own.graph, self.embed(own), self.embed(other));
        let padding = graph.integer(Siamese::PADDING.into());
        let is_token = partner.mask().transpose(&[0, 2, 1]);
        // Whether the tokens so far from each two are the same. Padding stands for the ends.
        let equal = |offset: i64| {
            let end = if offset == 1 { i64::MAX } else { offset - 1 };
            let shifted =
                |ids: Value<'g>| ids.pad(&[0, 1, 0, 1], padding).slice(1, 1 + offset..end);
            let [own, other] = [own, other].map(shifted);
            own.unsqueeze(2).with("Equal", other.unsqueeze(1))
        };
        let same = equal(0).with("And", is_token);
        let [before, after] = [-1, 1].map(|offset| same.with("And", equal(offset)));
        let found = [same, before, after].map(|holds| holds.cast(Kind::Float).largest(2));
        let unmatched =
            self.embed(own * (graph.integer(1) - found[0].reshape(&[0, -1]).cast(Kind::Int64)));

        let [ours, theirs] = [words.steps, partner.steps].map(|vectors| {
            let norms = (vectors * vectors).sum(2).map("Sqrt");
            vectors / norms.with("Max", graph.float(LEAST_NORM))
        });
        let cosines = ours.with("MatMul", theirs.transpose(&[0, 2, 1]));
        let best = cosines.only(is_token, -2.0).largest(2);
        let best = best.only(is_token.slice(2, 0..1), 0.0);
        let flags = Value::join(&found) * graph.float(2.0) - graph.float(1.0);
        let nearness = best * graph.float(3.0) - graph.float(2.0);
        let parts = [words.steps, unmatched.steps, flags, nearness];
        words.with(Value::join(&parts))
    }
}
