//! Checked class labels.

use crate::error::{Error, Result, check_positive, check_shape};

/// The class and the weight of each row of a classification loss.
#[derive(Clone, Debug)]
pub struct Labels {
    /// `None` for an ignored row.
    pub(super) rows: Vec<Option<(u32, f32)>>,
    pub(super) classes: usize,
}

impl Labels {
    /// Checks that each label is `ignored` or one of `0..classes`. A row weighs what its class
    /// does in `class_weights`, or else 1.
    pub fn new(
        labels: &[i64],
        classes: usize,
        ignored: Option<i64>,
        class_weights: Option<&[f32]>,
    ) -> Result<Self> {
        check_positive("the number of classes", classes)?;
        if let Some(weights) = class_weights {
            check_shape("class weights", weights, &[classes])?;
            let is_unfit = |weight: &f32| !(weight.is_finite() && *weight >= 0.0);
            if let Some(class) = weights.iter().position(is_unfit) {
                let weight = weights[class];
                return Err(Error::Invalid(format!(
                    "class {class} has weight {weight}; weights are finite and not negative"
                )));
            }
        }
        let weight = |class: u32| class_weights.map_or(1.0, |weights| weights[class as usize]);
        let check = |(row, &label): (usize, &i64)| match u32::try_from(label) {
            _ if Some(label) == ignored => Ok(None),
            Ok(class) if (class as usize) < classes => Ok(Some((class, weight(class)))),
            _ => Err(Error::Invalid(format!(
                "row {row} has label {label}, but the classes are 0 to {}",
                classes - 1
            ))),
        };
        let mut rows = Vec::with_capacity(labels.len());
        for row in labels.iter().enumerate() {
            rows.push(check(row)?);
        }
        Ok(Self { rows, classes })
    }

    /// The class and the weight of each row, or `None` where it is ignored.
    pub fn rows(&self) -> &[Option<(u32, f32)>] {
        &self.rows
    }

    /// The sum of the rows' weights.
    pub fn weight(&self) -> f64 {
        let counted = self.rows.iter().flatten();
        counted.map(|&(_, weight)| f64::from(weight)).sum()
    }
}
