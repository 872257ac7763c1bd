//! What a run was trained on, so that resuming it can say what has changed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::path::Path;

use candle_core::{Device, Tensor};
use refrain_report::words::{a_few, counted};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// The 64-bit XXH3 hash of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Digest(i64);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(xxh3_64(bytes.as_ref()).cast_signed())
    }

    /// The digest of a file's bytes.
    pub fn of_file(path: &Path) -> std::io::Result<Self> {
        let mut file = BufReader::with_capacity(1 << 16, std::fs::File::open(path)?);
        let mut hash = Xxh3::new();
        while let bytes @ [_, ..] = file.fill_buf()? {
            hash.update(bytes);
            let length = bytes.len();
            file.consume(length);
        }
        Ok(Self(hash.digest().cast_signed()))
    }
}

/// Lists of named items, with a digest of each of their parts. A checkpoint keeps the digests.
///
/// Digest what the user gave rather than what is computed from it, which may differ in its last
/// bits on another machine.
#[derive(Clone, Debug, Default)]
pub struct Inventory(BTreeMap<String, List>);

#[derive(Clone, Debug, Default)]
struct List {
    parts: Vec<String>,
    names: Vec<String>,
    /// For each item, the digest of its name and then those of its parts.
    digests: Vec<i64>,
}

impl Inventory {
    /// Adds an item to the list of those called `noun`, such as `training utterance`. Every item
    /// of a list has the parts of its first.
    pub fn add(&mut self, noun: &str, name: &str, parts: &[(&str, Digest)]) {
        let list = self.0.entry(noun.to_owned()).or_insert_with(|| List {
            parts: parts.iter().map(|(part, _)| (*part).to_owned()).collect(),
            ..List::default()
        });
        list.names.push(name.to_owned());
        let digests = &mut list.digests;
        digests.push(Digest::of(name).0);
        digests.extend(parts.iter().map(|(_, digest)| digest.0));
        digests.resize(list.names.len() * (1 + list.parts.len()), 0);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn tensors(&self) -> candle_core::Result<BTreeMap<String, Tensor>> {
        let tensor = |(noun, list): (&String, &List)| {
            let shape = (list.names.len(), 1 + list.parts.len());
            let tensor = Tensor::from_slice(&list.digests, shape, &Device::Cpu)?;
            Ok((noun.clone(), tensor))
        };
        self.0.iter().map(tensor).collect()
    }

    /// A line for each way in which this differs from the [`tensors`](Self::tensors) of another.
    pub(crate) fn changes(
        &self,
        saved: &BTreeMap<String, Tensor>,
    ) -> candle_core::Result<Vec<String>> {
        let (mut changes, nothing) = (Vec::new(), List::default());
        let gone = saved.keys().filter(|noun| !self.0.contains_key(*noun));
        for noun in self.0.keys().chain(gone) {
            let old = saved.get(noun).map_or(Ok(Vec::new()), Tensor::to_vec2)?;
            changes.extend(self.0.get(noun).unwrap_or(&nothing).changes(noun, &old));
        }
        Ok(changes)
    }
}

impl List {
    fn changes(&self, noun: &str, old: &[Vec<i64>]) -> Vec<String> {
        let old = old.iter().filter_map(|item| item.split_first());
        let new = self.digests.chunks(1 + self.parts.len());
        let new = new.filter_map(<[i64]>::split_first);
        // Names only serve the message, so files may be moved and renamed.
        let old_parts = old.clone().map(|(_, parts)| parts);
        if old_parts.eq(new.clone().map(|(_, parts)| parts)) {
            return Vec::new();
        }

        let by_name: HashMap<_, _> = old.clone().collect();
        let unchanged: HashSet<_> = old.clone().collect();
        let (mut added, mut changed) = (Vec::new(), vec![Vec::new(); self.parts.len()]);
        let named = self.names.iter().zip(new.clone());
        for (name, item) in named.filter(|(_, item)| !unchanged.contains(item)) {
            match by_name.get(item.0) {
                None => added.push(name.clone()),
                Some(before) => (0..self.parts.len())
                    .filter(|&part| before.get(part) != item.1.get(part))
                    .for_each(|part| changed[part].push(name.clone())),
            }
        }
        let present: HashSet<_> = new.map(|(name, _)| name).collect();
        let gone = old.filter(|(name, _)| !present.contains(name)).count();

        let kinds = self.parts.iter().map(|part| format!("with changed {part}"));
        let kinds = kinds.zip(changed).chain([("added".to_owned(), added)]);
        let mut lines: Vec<String> = kinds
            .filter(|(_, names)| !names.is_empty())
            .map(|(how, names)| format!("{} {how}: {}", counted(names.len(), noun), a_few(&names)))
            .collect();
        lines.extend((gone > 0).then(|| format!("{} removed", counted(gone, noun))));
        if lines.is_empty() {
            let line = format!("the {noun}s are in another order, or repeated differently");
            lines.push(line);
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a1 b2` is the items `a` and `b`, whose texts are 1 and 2.
    fn inventory(items: &str) -> Inventory {
        let mut inventory = Inventory::default();
        for item in items.split_whitespace() {
            inventory.add(
                "clip",
                &item[..1],
                &[("audio", Digest::of("")), ("text", Digest::of(&item[1..]))],
            );
        }
        inventory
    }

    #[test]
    fn each_kind_of_change_is_named() {
        let saved = inventory("a1 b2 c3").tensors().unwrap();
        for (items, expected) in [
            ("a1 b2 c3", ""),
            ("x1 y2 z3", ""),
            (
                "a1 b7 d4 e5",
                "1 clip with changed text: b; 2 clips added: d, e; 1 clip removed",
            ),
            (
                "b2 a1 c3",
                "the clips are in another order, or repeated differently",
            ),
            ("", "3 clips removed"),
        ] {
            assert_eq!(
                inventory(items).changes(&saved).unwrap().join("; "),
                expected
            );
        }
    }

    /// Checkpoints hold digests, so they can never change.
    #[test]
    fn a_digest_is_xxh3_of_the_bytes() {
        assert_eq!(Digest::of(""), Digest(0x2D06_8005_38D3_94C2));
        let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), "long".repeat(9999));
        std::fs::write(&file, &bytes).unwrap();
        assert_eq!(Digest::of_file(file.path()).unwrap(), Digest::of(bytes));
    }
}
