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
            let layers = names.iter().filter_map(|name| name.split('.').next());
            let mut layers: Vec<String> = layers.map(String::from).collect();
            layers.dedup();
            let near = closest(prefix, layers.iter().chain(&names).map(String::as_str));
            let hint = match near {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("they begin with {}", a_few(&layers)),
            };
            return Err(Error::Settings(format!(
                "cannot freeze `{prefix}`, since no parameter's name begins with it; {hint}"
            )));
        }
        parameters.freeze(prefix);
    }
    let trainable = parameters.trainable();
    let trainable: usize = trainable.iter().map(|(_, var)| var.elem_count()).sum();
    let frozen = parameters.count() - trainable;
    if trainable == 0 {
        return Err(match frozen {
            0 => Error::Contract(
                "the model has no parameters; build it from their `builder()`".into(),
            ),
            _ => Error::Settings("every parameter is frozen, so there is nothing to train".into()),
        });
    }
    if frozen > 0 {
        let (frozen, others) = (counted(frozen, "parameter"), counted(trainable, "other"));
        progress.note(&format!("keeping {frozen} frozen, and training {others}"));
    }
    Ok(())
}
