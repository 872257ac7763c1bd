//! ONNX's operators, as methods of their first input.

use std::ops::{Add, Div, Mul, Range, Sub};

use super::{Attribute, Kind, Value};

impl Value<'_> {
    /// The output of an operator on this value and `others`.
    pub fn through(
        self,
        operator: &str,
        others: &[Self],
        attributes: &[(&str, Attribute)],
    ) -> Self {
        self.graph
            .node(operator, &[&[self], others].concat(), attributes, 1)[0]
    }

    pub fn map(self, operator: &str) -> Self {
        self.through(operator, &[], &[])
    }

    pub fn with(self, operator: &str, other: Self) -> Self {
        self.through(operator, &[other], &[])
    }

    /// An operator that has an `axis`.
    pub fn along(self, operator: &str, axis: i64, others: &[Self]) -> Self {
        self.through(operator, others, &[("axis", Attribute::Integer(axis))])
    }

    /// Side by side, along the last axis.
    pub fn join(parts: &[Self]) -> Self {
        parts[0].along("Concat", -1, &parts[1..])
    }

    /// `chosen` where this is true, and `other` elsewhere.
    pub fn select(self, chosen: Self, other: Self) -> Self {
        self.through("Where", &[chosen, other], &[])
    }

    /// This where `condition` is true, and `filler` elsewhere.
    pub fn only(self, condition: Self, filler: f64) -> Self {
        condition.select(self, self.graph.float(filler))
    }

    /// Where this is not NaN.
    pub fn is_known(self) -> Self {
        self.map("IsNaN").map("Not")
    }

    pub fn cast(self, kind: Kind) -> Self {
        self.through("Cast", &[], &[("to", Attribute::Integer(kind as i64))])
    }

    /// A size of 0 is kept, and one of -1 takes what is left.
    pub fn reshape(self, shape: &[i64]) -> Self {
        self.with("Reshape", self.graph.integers(shape))
    }

    pub fn unsqueeze(self, axis: i64) -> Self {
        self.with("Unsqueeze", self.graph.integers(&[axis]))
    }

    pub fn transpose(self, order: &[i64]) -> Self {
        self.through("Transpose", &[], &[("perm", Attribute::Integers(order))])
    }

    pub fn size(self, axis: i64) -> Self {
        self.map("Shape")
            .along("Gather", 0, &[self.graph.integer(axis)])
    }

    /// The numbers from 0 up to this one.
    pub fn range(self) -> Self {
        let [start, step] = [0, 1].map(|value| self.graph.integer(value));
        start.through("Range", &[self, step], &[])
    }

    pub fn slice(self, axis: i64, range: Range<i64>) -> Self {
        let bounds = [range.start, range.end, axis].map(|value| self.graph.integers(&[value]));
        self.through("Slice", &bounds, &[])
    }

    /// Some places of the last axis.
    pub fn pick(self, places: impl IntoIterator<Item = usize>) -> Self {
        let places = Vec::from_iter(places.into_iter().map(|place| place as i64));
        self.along("Gather", -1, &[self.graph.integers(&places)])
    }

    /// `pads` has what comes before each axis, and then what comes after each.
    pub fn pad(self, pads: &[i64], filler: Self) -> Self {
        self.through("Pad", &[self.graph.integers(pads), filler], &[])
    }

    /// The axis stays, with a size of 1.
    pub fn sum(self, axis: i64) -> Self {
        self.with("ReduceSum", self.graph.integers(&[axis]))
    }

    /// The axis stays, with a size of 1.
    pub fn largest(self, axis: i64) -> Self {
        self.through("ReduceMax", &[], &[("axes", Attribute::Integers(&[axis]))])
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Value<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(stringify!($name), other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
