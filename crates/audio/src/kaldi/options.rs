//! The settings with which Kaldi made a folder's features.

use std::path::Path;

use refrain_data::{lines, read_text};

use crate::{Error, FeatureConfig, FeatureKind};

/// Options that are not settings here, with the value that they always have.
const FIXED: [(&str, &str); 13] = [
    ("window-type", "povey"),
    ("preemphasis-coefficient", "0.97"),
    ("remove-dc-offset", "true"),
    ("round-to-power-of-two", "true"),
    ("snip-edges", "true"),
    ("raw-energy", "true"),
    ("energy-floor", "0"),
    ("cepstral-lifter", "22"),
    ("htk-compat", "false"),
    ("use-log-fbank", "true"),
    ("use-power", "true"),
    ("subtract-mean", "false"),
    ("vtln-warp", "1"),
];

/// The settings in the `conf/mfcc.conf` or `conf/fbank.conf` of a data folder. It is an error if
/// there is not just one of them, or if it asks for features that an extractor cannot make.
pub fn feature_settings(folder: impl AsRef<Path>) -> Result<FeatureConfig, Error> {
    let (folder, mut found) = (folder.as_ref().join("conf"), Vec::new());
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        for (prefix, kind) in [("mfcc", FeatureKind::Mfcc), ("fbank", FeatureKind::Fbank)] {
            if name.starts_with(prefix) && name.ends_with(".conf") {
                found.push((entry.path(), kind));
            }
        }
    }
    let [(path, kind)] = &found[..] else {
        let cause = "it should have one mfcc.conf or fbank.conf";
        return Err(Error::file(&folder, cause));
    };
    let mut config = FeatureConfig {
        kind: *kind,
        dither: 1.0,
        ..FeatureConfig::default()
    };
    for (line, content) in (1..).zip(lines(&read_text(path)?)) {
        let option = content.split('#').next().unwrap_or_default().trim();
        if !option.is_empty() && set(&mut config, option).is_none() {
            let cause = format!("line {line}: features cannot be computed with {option}");
            return Err(Error::file(path, cause));
        }
    }
    let checked = config.validate().map_err(|cause| Error::file(path, cause));
    checked.map(|()| config)
}

fn set(config: &mut FeatureConfig, option: &str) -> Option<()> {
    let option = option.strip_prefix("--")?;
    let (name, value) = option.split_once('=').unwrap_or((option, "true"));
    let number = value.parse::<f64>().ok();
    match name.replace('_', "-").as_str() {
        "sample-frequency" => config.sample_rate = number? as u32,
        "num-mel-bins" => config.mel_bins = number? as usize,
        "num-ceps" => config.cepstra = number? as usize,
        "low-freq" => config.low_hertz = number?,
        "high-freq" => config.high_hertz = number?,
        "frame-length" => config.window_ms = number?,
        "frame-shift" => config.shift_ms = number?,
        "dither" => config.dither = number?,
        "use-energy" if config.kind == FeatureKind::Mfcc => config.energy = value.parse().ok()?,
        "use-energy" if value == "false" => {}
        "allow-downsample" | "allow-upsample" => {}
        name => {
            let (_, fixed) = FIXED.iter().find(|(known, _)| *known == name)?;
            (value == *fixed || number.is_some() && number == fixed.parse().ok()).then_some(())?;
        }
    }
    Some(())
}
