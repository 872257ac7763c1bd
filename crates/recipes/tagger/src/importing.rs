//! Taggers from PyTorch.

use refrain_dataset::{Features, Input, Layout};
use refrain_recipes_core::{ForeignWeights, Result, ensure_settings};
use refrain_train::Overrides;

use crate::Settings;
use crate::description::Description;
use crate::encoder::Encoder;
use crate::labels::Classes;

pub(crate) fn sizes(foreign: &ForeignWeights) -> Overrides {
    let mut sizes = foreign.sizes();
    sizes.set("model", "cell", foreign.cell());
    sizes.set("model", "bidirectional", Some(foreign.is_bidirectional()));
    // The defaults would add to the inputs.
    sizes.set("tagging", "changes", Some(Vec::<i64>::new()));
    sizes.set("tagging", "normalize", Some("training"));
    sizes
}

pub(crate) fn describe(settings: &Settings, foreign: &mut ForeignWeights) -> Result<Description> {
    settings.validate()?;
    let (columns, import) = (&settings.columns, &settings.import);
    ensure_settings!(
        !columns.inputs.is_empty(),
        "columns.inputs must name the column of each input, in the model's order"
    );
    ensure_settings!(
        columns.categorical.is_empty(),
        "an imported model's inputs are numbers, so leave out columns.categorical"
    );
    ensure_settings!(
        settings.tagging.changes.is_empty(),
        "an imported model reads its columns alone, so leave out tagging.changes"
    );
    let inputs = Vec::from_iter(columns.inputs.iter().map(|name| Input::numbers(name, 1)));
    let labels = import.checked_labels(foreign.needed("out.weight", 0)?)?;
    Ok(Description {
        classes: Classes::given(labels, &settings.labels)?,
        encoder: Encoder {
            normalize: settings.tagging.normalize,
            features: Features::imported(&inputs, import.input_scalers(&vec![1; inputs.len()])?),
            elapsed: None,
            changes: Vec::new(),
        },
        columns: Layout {
            targets: vec![columns.label.clone().unwrap_or_else(|| "label".into())],
            files_are_sites: true,
            site: columns.id.clone(),
            subject: columns.subject.clone(),
            time: columns.time.clone(),
            dates: columns.dates,
            missing: columns.missing.clone(),
            inputs,
            ..Layout::default()
        },
        network: settings.model,
        majority: 0,
        log_weights: Vec::new(),
        offsets: Vec::new(),
        sleep: settings.sleep.clone(),
        imported: true,
    })
}
