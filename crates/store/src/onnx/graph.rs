//! A graph as it is put together.

use std::cell::RefCell;
use std::collections::BTreeMap;

use prost::Message;
use serde::Serialize;

use super::proto;
use crate::Array;

/// Those of ONNX 1.12, which every current runtime reads.
const IR_VERSION: i64 = 8;
const OPERATOR_SET: i64 = 17;

/// The type of a tensor's elements, by its number in ONNX.
#[derive(Clone, Copy)]
pub enum Kind {
    Float = 1,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
}

#[derive(Clone, Copy)]
pub enum Axis {
    Free(&'static str),
    Fixed(usize),
}

impl Axis {
    pub const BATCH: Self = Self::Free("batch");
    pub const TIME: Self = Self::Free("time");
}

pub enum Attribute<'a> {
    Integer(i64),
    Integers(&'a [i64]),
    Text(&'a str),
    Texts(&'a [&'a str]),
}

impl Attribute<'_> {
    pub(super) fn named(&self, name: &str) -> proto::Attribute {
        let mut own = proto::Attribute::default();
        match *self {
            Self::Integer(value) => (own.kind, own.i) = (2, Some(value)),
            Self::Text(text) => (own.kind, own.s) = (3, Some(text.into())),
            Self::Integers(values) => (own.kind, own.ints) = (7, values.into()),
            Self::Texts(texts) => {
                (own.kind, own.strings) = (8, texts.iter().map(|&text| text.into()).collect())
            }
        }
        own.name = name.into();
        own
    }
}

/// A tensor in a graph.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub graph: &'g Graph,
    pub(super) id: usize,
}

#[derive(Default)]
pub struct Graph {
    /// Whether a model that can should take an input `state`, and give `next_state`.
    pub wants_state: bool,
    /// Whether a model of speech should take samples, and not features.
    pub wants_samples: bool,
    /// All that the model's layers have asked for is here.
    weights: BTreeMap<String, Array>,
    /// What the names of the weights begin with, in the member that is being drawn.
    member: RefCell<String>,
    /// The name of each value.
    names: RefCell<Vec<String>>,
    graph: RefCell<proto::Graph>,
    metadata: RefCell<Vec<serde_json::Result<proto::Entry>>>,
}

fn described(name: &str, kind: Kind, axes: &[Axis]) -> proto::ValueInfo {
    let dimension = |axis: &Axis| {
        let mut own = proto::Dimension::default();
        match *axis {
            Axis::Free(name) => own.dim_param = Some(name.into()),
            Axis::Fixed(size) => own.dim_value = Some(size as i64),
        }
        own
    };
    let dim = axes.iter().map(dimension).collect();
    let (elem_type, shape) = (kind as i32, Some(proto::Shape { dim }));
    let tensor_type = Some(proto::TensorType { elem_type, shape });
    let (name, kind) = (name.into(), Some(proto::Type { tensor_type }));
    proto::ValueInfo { name, kind }
}

impl Graph {
    pub fn new(weights: BTreeMap<String, Array>) -> Self {
        Self {
            weights,
            ..Self::default()
        }
    }

    pub fn has_state(&self) -> bool {
        let graph = self.graph.borrow();
        graph.input.iter().any(|own| own.name == "state")
    }

    /// A new value, and its name.
    fn value(&self, name: Option<&str>) -> (Value<'_>, String) {
        let mut names = self.names.borrow_mut();
        let id = names.len();
        let name = name.map_or_else(|| format!("v{}", names.len()), String::from);
        names.push(name.clone());
        (Value { graph: self, id }, name)
    }

    /// Adds metadata, as JSON.
    pub fn note(&self, key: &str, value: impl Serialize) {
        let key = key.to_owned();
        let entry = serde_json::to_string(&value).map(|value| proto::Entry { key, value });
        self.metadata.borrow_mut().push(entry);
    }

    pub fn input(&self, name: &str, kind: Kind, axes: &[Axis]) -> Value<'_> {
        let input = described(name, kind, axes);
        self.graph.borrow_mut().input.push(input);
        self.value(Some(name)).0
    }

    pub fn output(&self, name: &str, value: Value, kind: Kind, axes: &[Axis]) {
        let input = vec![self.names.borrow()[value.id].clone()];
        let mut graph = self.graph.borrow_mut();
        graph.node.push(proto::Node {
            input,
            output: vec![name.into()],
            op_type: "Identity".into(),
            attribute: Vec::new(),
        });
        // The results come before what is only handed on to the next call.
        let is_before = |own: &str| name.starts_with("next_") || !own.starts_with("next_");
        let place = graph.output.partition_point(|own| is_before(&own.name));
        graph.output.insert(place, described(name, kind, axes));
    }

    fn constant(&self, name: Option<&str>, kind: Kind, shape: &[usize], raw: Vec<u8>) -> Value<'_> {
        let (value, name) = self.value(name);
        let dims = shape.iter().map(|&size| size as i64).collect();
        self.graph.borrow_mut().initializer.push(proto::Tensor {
            dims,
            data_type: kind as i32,
            name,
            raw_data: raw,
        });
        value
    }

    /// What a weight is called in the member that is being drawn.
    fn in_member(&self, name: &str) -> String {
        format!("{}{name}", self.member.borrow())
    }

    /// The constant of this name, which is made when it is first asked for.
    pub(super) fn named(&self, name: &str, make: impl FnOnce() -> Array) -> Value<'_> {
        let name = &self.in_member(name);
        if let Some(id) = self.names.borrow().iter().position(|known| known == name) {
            return Value { graph: self, id };
        }
        let Array { shape, values } = make();
        let bytes = values.into_iter().flat_map(f32::to_le_bytes).collect();
        self.constant(Some(name), Kind::Float, &shape, bytes)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.weights.contains_key(&self.in_member(name))
    }

    pub fn array(&self, name: &str) -> &Array {
        &self.weights[&self.in_member(name)]
    }

    pub fn weight(&self, name: &str) -> Value<'_> {
        self.named(name, || self.array(name).clone())
    }

    /// The mean of what `draw` makes of each of an ensemble's `count` members, with its weights.
    pub fn members<'g>(&self, count: usize, mut draw: impl FnMut(usize) -> Value<'g>) -> Value<'g> {
        let first = draw(0);
        let others = Vec::from_iter((1..count).map(|member| {
            self.member.replace(format!("members.{member}."));
            draw(member)
        }));
        self.member.take();
        match count {
            1 => first,
            _ => first.through("Mean", &others, &[]),
        }
    }

    pub fn floats(&self, values: impl IntoIterator<Item = f64>) -> Value<'_> {
        let values = values.into_iter().map(|value| value as f32);
        let bytes = Vec::from_iter(values.flat_map(f32::to_le_bytes));
        self.constant(None, Kind::Float, &[bytes.len() / size_of::<f32>()], bytes)
    }

    pub fn matrix(&self, values: &[f32], columns: usize) -> Value<'_> {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        let shape = [values.len() / columns, columns];
        self.constant(None, Kind::Float, &shape, bytes.collect())
    }

    pub fn float(&self, value: f64) -> Value<'_> {
        self.constant(None, Kind::Float, &[], (value as f32).to_le_bytes().into())
    }

    pub fn integers(&self, values: &[i64]) -> Value<'_> {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        self.constant(None, Kind::Int64, &[values.len()], bytes.collect())
    }

    pub fn integer(&self, value: i64) -> Value<'_> {
        self.constant(None, Kind::Int64, &[], value.to_le_bytes().into())
    }

    /// Adds a node with `count` outputs.
    pub fn node(
        &self,
        operator: &str,
        inputs: &[Value],
        attributes: &[(&str, Attribute)],
        count: usize,
    ) -> Vec<Value<'_>> {
        let name = |input: &Value| self.names.borrow()[input.id].clone();
        let input = inputs.iter().map(name).collect();
        let (values, output) = (0..count).map(|_| self.value(None)).unzip();
        let attributes = attributes.iter().map(|(name, value)| value.named(name));
        self.graph.borrow_mut().node.push(proto::Node {
            input,
            output,
            op_type: operator.into(),
            attribute: attributes.collect(),
        });
        values
    }

    /// The bytes of the file, or why there can be none.
    pub fn finish(self) -> Result<Vec<u8>, String> {
        let metadata = Result::from_iter(self.metadata.into_inner());
        let mut graph = self.graph.into_inner();
        graph.name = "model".into();
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "refrain".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Some(graph),
            opset_import: vec![proto::OperatorSet {
                version: OPERATOR_SET,
            }],
            metadata_props: metadata.map_err(|error| error.to_string())?,
        };
        if i32::try_from(model.encoded_len()).is_err() {
            return Err("the model is larger than the 2 GB that an ONNX file can hold".into());
        }
        Ok(model.encode_to_vec())
    }
}
