//! What a user who wrote an unknown name may have meant.

/// The least Jaro-Winkler similarity of a name that is worth suggesting.
const SIMILAR: f64 = 0.8;
/// What a name counts as if it is one of the words that were written, or their initials.
const RELATED: f64 = 0.9;

/// The likeliest of `known` for a slip of the hand, or for another toolkit's word for the same
/// thing: `num_layers` for `layers`, and `learning_rate` for `lr`.
pub(crate) fn closest<'a>(
    written: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let written = written.to_lowercase().replace(['-', ' '], "_");
    let initials = String::from_iter(written.split('_').flat_map(|word| word.chars().next()));
    let likeness = |name: &str| {
        let related = initials == name || written.split('_').any(|word| word == name);
        strsim::jaro_winkler(&written, name).max(if related { RELATED } else { 0.0 })
    };
    let scored = known.into_iter().map(|name| (likeness(name), name));
    let similar = scored.filter(|(likeness, _)| *likeness >= SIMILAR);
    let best = similar.max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| name)
}

/// A question to put after serde's `message` about an unknown field or variant. `defaults` has
/// the keys of all sections, for one that stands in the wrong section.
pub(super) fn for_message(message: &str, defaults: &toml::Table) -> Option<String> {
    let unknown = message.strip_prefix("unknown ")?;
    let mut quoted = unknown.split('`').skip(1).step_by(2);
    let written = quoted.next()?;
    let mut keys = Vec::new();
    for (section, table) in defaults.iter().filter(|_| unknown.starts_with("field")) {
        let names = table.as_table().into_iter().flat_map(toml::Table::keys);
        keys.extend(names.map(|key| (section, key.as_str())));
    }
    let elsewhere = |name: &str| {
        let (section, key) = keys.iter().find(|(_, key)| *key == name)?;
        Some(format!("did you mean `{key}` under [{section}]?"))
    };
    elsewhere(written)
        .or_else(|| closest(written, quoted).map(|name| format!("did you mean `{name}`?")))
        .or_else(|| elsewhere(closest(written, keys.iter().map(|(_, key)| *key))?))
}
