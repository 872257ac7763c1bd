//! Choosing the parameters that stay as they are.

use refrain_report::words::{a_few, counted};
use refrain_tensor::Parameters;

use crate::settings::suggestion::closest;
use crate::{Error, Progress};

/// Freezes what `prefixes` name. Each must name something, and something must be left.
pub(super) fn freeze(
    parameters: &Parameters,
    prefixes: &[String],
    progress: &dyn Progress,
) -> Result<(), Error> {
    let names = parameters.matching("");
    for prefix in prefixes {
        if parameters.matching(prefix).is_empty() {
            let mut layers: Vec<String> = names
                .iter()
                .filter_map(|name| name.split('.').next())
                .map(String::from)
                .collect();
            layers.dedup();
            let near = closest(prefix, layers.iter().chain(&names).map(String::as_str));
            return Err(Error::Settings(format!(
                "cannot freeze `{prefix}`, since no parameter's name begins with it; {}",
                near.map_or_else(
                    || format!("they begin with {}", a_few(&layers)),
                    |name| format!("did you mean `{name}`?")
                )
            )));
        }
        parameters.freeze(prefix);
    }
    let trainable: usize = parameters
        .trainable()
        .iter()
        .map(|(_, var)| var.elem_count())
        .sum();
    match parameters.count() - trainable {
        0 if trainable == 0 => {
            return Err(Error::Contract(
                "the model has no parameters; build it from their `builder()`".into(),
            ));
        }
        _ if trainable == 0 => {
            return Err(Error::Settings(
                "every parameter is frozen, so there is nothing to train".into(),
            ));
        }
        0 => (),
        frozen => progress.note(&format!(
            "keeping {} frozen, and training {}",
            counted(frozen, "parameter"),
            counted(trainable, "other")
        )),
    }
    Ok(())
}
