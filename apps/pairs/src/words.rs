//! How this program writes a prediction, and names its input.

use refrain_recipes_pairs::Prediction;

/// What messages call it.
pub const STANDARD_INPUT: &str = "standard input";

pub fn digit(is_duplicate: bool) -> &'static str {
    if is_duplicate { "1" } else { "0" }
}

/// The probability and the decision, as they are written.
pub fn cells(prediction: Prediction) -> (String, &'static str) {
    let probability = format!("{:.6}", prediction.probability);
    (probability, digit(prediction.is_duplicate))
}
