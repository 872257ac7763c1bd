//! The files of `torch.save`: a pickle whose tensors are views of storages kept beside it.

use std::collections::HashMap;
use std::io::{Cursor, Read};

use safetensors::Dtype;
use zip::{ZipArchive, ZipReadOptions};

use super::pickle::{Id, Pickle, Value};
use super::values::{LONGEST_NAME, Weights, floats};
use crate::Array;
use crate::reading::PICKLE;

/// Where checkpoints usually keep the model, best first.
const MODEL_KEYS: [&str; 7] = [
    "model_state_dict",
    "state_dict",
    "model",
    "model_state",
    "net",
    "module",
    "weights",
];
/// How many times its own size a file may take once it is unpacked. Weights hardly compress.
const MOST_GROWTH: usize = 32;
const MOST_DEPTH: usize = 32;

/// The bytes, or visits to values, that reading may still cost.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, amount: usize) -> Result<(), String> {
        let fault = || format!("it would unpack to over {MOST_GROWTH} times its size");
        self.0 = self.0.checked_sub(amount).ok_or_else(fault)?;
        Ok(())
    }
}

fn damaged(what: impl std::fmt::Display) -> String {
    format!("it is cut off or damaged: {what}")
}

pub(super) fn decode(mut bytes: &[u8]) -> Result<Weights, String> {
    let budget = &mut Budget(bytes.len().saturating_mul(MOST_GROWTH));
    if !bytes.starts_with(b"PK") {
        // The magic number, the version and the system come first.
        (0..3).try_for_each(|_| Pickle::read(&mut bytes).map(drop))?;
        let (pickle, keys) = (Pickle::read(&mut bytes)?, Pickle::read(&mut bytes)?);
        let storages = legacy_storages(&pickle, &keys, bytes)
            .ok_or_else(|| damaged("its tensors' values are incomplete"))?;
        return gather(&pickle, budget, |key, budget| {
            let lacking = || damaged(format!("it lacks storage {key}"));
            let bytes = storages.get(key).ok_or_else(lacking)?;
            budget.spend(bytes.len()).map(|()| bytes.to_vec())
        });
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let names = Vec::from_iter(archive.file_names().flatten().map(String::from));
    let folder = names.iter().find_map(|name| name.strip_suffix(PICKLE));
    let folder = folder.ok_or_else(|| damaged("it lacks data.pkl"))?;
    if names.contains(&format!("{folder}/constants.pkl")) {
        return Err("it is a TorchScript program; save its state_dict() instead".into());
    }
    let mut entry = |name: &str, budget: &mut Budget| {
        let name = format!("{folder}{name}");
        // PyTorch writes 0 where it was told to compute no checksums.
        let is_unchecked = archive.by_name(&name).map_err(damaged)?.crc32() == 0;
        let options = ZipReadOptions::new().ignore_crc32(is_unchecked);
        let file = archive.by_name_with_options(&name, options);
        let (mut file, mut bytes) = (file.map_err(damaged)?.take(budget.0 as u64 + 1), Vec::new());
        file.read_to_end(&mut bytes).map_err(damaged)?;
        budget.spend(bytes.len()).map(|()| bytes)
    };
    if entry("/byteorder", budget).is_ok_and(|order| order != b"little") {
        return Err("it comes from a big-endian machine; save it as safetensors".into());
    }
    let pickle = entry(PICKLE, budget)?;
    gather(&Pickle::read(&mut &pickle[..])?, budget, |key, budget| {
        entry(&format!("/data/{key}"), budget)
    })
}

/// The class of a storage, such as `Float`, and its key.
fn storage<'a>(pickle: &Pickle<'a>, id: Id) -> Option<(&'a str, &'a str)> {
    let Value::Persistent(tuple) = pickle.values[id] else {
        return None;
    };
    let &[_, class, key, ..] = pickle.items(tuple)? else {
        return None;
    };
    let class = pickle.text(class)?.strip_suffix("Storage");
    class.zip(pickle.text(key))
}

/// The bytes of a value in a storage of this class, and their type if it is that of weights.
fn element(class: &str) -> (usize, Option<Dtype>) {
    match class {
        "Half" => (2, Some(Dtype::F16)),
        "BFloat16" => (2, Some(Dtype::BF16)),
        "Float" => (4, Some(Dtype::F32)),
        "Double" => (8, Some(Dtype::F64)),
        "Short" => (2, None),
        "Int" | "QInt32" => (4, None),
        "Long" | "ComplexFloat" => (8, None),
        "ComplexDouble" => (16, None),
        _ => (1, None),
    }
}

/// They follow each other in the order of `keys`, each after its number of values.
fn legacy_storages<'a>(
    pickle: &Pickle<'a>,
    keys: &Pickle<'a>,
    mut bytes: &'a [u8],
) -> Option<HashMap<&'a str, &'a [u8]>> {
    let all = (0..pickle.values.len()).filter_map(|id| storage(pickle, id));
    let sizes: HashMap<_, _> = all.map(|(class, key)| (key, element(class).0)).collect();
    let one = |&key: &Id| {
        let key = keys.text(key)?;
        let count = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
        let size = usize::try_from(count).ok()?.checked_mul(*sizes.get(key)?)?;
        Some((key, bytes.split_off(..size)?))
    };
    keys.items(keys.root)?.iter().map(one).collect()
}

/// The arguments that a tensor or a parameter is rebuilt from.
fn tensor<'a>(pickle: &'a Pickle, id: Id) -> Option<&'a [Id]> {
    let call = match pickle.call(id)? {
        (function, &[inner, ..]) if function.starts_with("_rebuild_parameter") => {
            pickle.call(inner)?
        }
        call => call,
    };
    call.0.starts_with("_rebuild_").then_some(call.1)
}

/// Adds the tensors in a dictionary or a module, under the names that `state_dict` would give.
fn find(
    pickle: &Pickle,
    (id, name, depth): (Id, &str, usize),
    budget: &mut Budget,
    found: &mut Vec<(String, Id)>,
) -> Result<(), String> {
    if tensor(pickle, id).is_some() {
        found.extend((!name.is_empty()).then(|| (name.to_owned(), id)));
    } else if let Value::Object { state, entries, .. } = &pickle.values[id]
        && depth < MOST_DEPTH
        && name.len() < LONGEST_NAME
    {
        let count = |id: &Id| match &pickle.values[*id] {
            Value::Object { entries, .. } => entries.len(),
            _ => 0,
        };
        budget.spend(entries.len() + state.iter().map(count).sum::<usize>())?;
        let members = state.iter().flat_map(|&state| pickle.entries(state));
        let holders = ["_parameters", "_buffers", "_modules"];
        for (_, member) in members.filter(|(key, _)| holders.contains(key)) {
            find(pickle, (member, name, depth + 1), budget, found)?;
        }
        for (key, value) in pickle.entries(id) {
            budget.spend(name.len() + key.len())?;
            let name = match name {
                "" => key.to_owned(),
                _ => format!("{name}.{key}"),
            };
            find(pickle, (value, &name, depth + 1), budget, found)?;
        }
    }
    Ok(())
}

/// The model's tensors. Of a tuple or a list, those of the items that have weights.
fn choose(pickle: &Pickle, budget: &mut Budget) -> Result<Vec<(String, Id)>, String> {
    let mut models = Vec::new();
    let Some(items) = pickle.items(pickle.root) else {
        return choose_in(pickle, pickle.root, budget);
    };
    for (index, &item) in items.iter().enumerate() {
        let found = choose_in(pickle, item, budget)?;
        if found.iter().any(|(name, _)| name.contains(".weight")) {
            models.push((index, found));
        }
    }
    let is_alone = models.len() == 1;
    let named = models.into_iter().flat_map(|(index, found)| {
        found.into_iter().map(move |(name, id)| match is_alone {
            true => (name, id),
            false => (format!("{index}.{name}"), id),
        })
    });
    Ok(named.collect())
}

/// The same in a dictionary or a module.
fn choose_in(pickle: &Pickle, root: Id, budget: &mut Budget) -> Result<Vec<(String, Id)>, String> {
    let mut within = |id| {
        let mut found = Vec::new();
        find(pickle, (id, "", 0), budget, &mut found).map(|()| found)
    };
    let mut nested = Vec::new();
    for (key, id) in pickle.entries(root) {
        nested.extend(Some((key, within(id)?)).filter(|(_, found)| !found.is_empty()));
    }
    let place = |usual: &&str| nested.iter().position(|(key, _)| key == usual);
    let usual = MODEL_KEYS.iter().find_map(place);
    match usual.or((nested.len() == 1).then_some(0)) {
        Some(index) => Ok(nested.swap_remove(index).1),
        None => within(root),
    }
}

fn gather(
    pickle: &Pickle,
    budget: &mut Budget,
    mut load: impl FnMut(&str, &mut Budget) -> Result<Vec<u8>, String>,
) -> Result<Weights, String> {
    let (mut storages, mut weights) = (HashMap::new(), Weights::new());
    for (name, id) in choose(pickle, budget)? {
        let size = |&id: &Id| pickle.size(id);
        let sizes = |id| -> Option<Vec<_>> { pickle.items(id)?.iter().map(size).collect() };
        let parts = || {
            let [source, offset, shape, strides] = *tensor(pickle, id)?.first_chunk()?;
            let (source, offset) = (storage(pickle, source)?, pickle.size(offset)?);
            Some((source, offset, sizes(shape)?, sizes(strides)?))
        };
        let Some(((class, key), offset, shape, strides)) = parts() else {
            continue;
        };
        let (_, Some(dtype)) = element(class) else {
            continue;
        };
        if !storages.contains_key(key) {
            storages.insert(key, floats(dtype, &load(key, budget)?).unwrap_or_default());
        }
        let count = shape.iter().copied().fold(1, usize::saturating_mul);
        let cost = size_of::<f32>() + shape.len();
        budget.spend(count.saturating_add(1).saturating_mul(cost))?;
        let value = |mut index: usize| {
            let mut place = offset;
            for (size, stride) in shape.iter().zip(&strides).rev() {
                place = place.saturating_add((index % size).saturating_mul(*stride));
                index /= size;
            }
            storages[key].get(place).copied()
        };
        let values: Option<_> = (0..count).map(value).collect();
        let values = values.filter(|_| shape.len() == strides.len());
        let values = values.ok_or_else(|| damaged(format!("{name} lies outside its storage")))?;
        weights.insert(name, Array { shape, values });
    }
    Ok(weights)
}
