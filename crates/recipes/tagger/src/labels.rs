//! From labels as they are written to classes, and each class's weight.

use std::collections::{BTreeMap, BTreeSet};

use refrain_data::{DecimalMark, Table};
use refrain_dataset::category;
use refrain_dataset::names::{find, likeness, quoted, warn_of_twins};
use refrain_recipes_core::{Result, ensure_data, ensure_settings, fault};
use refrain_report::words::counted;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::LabelSettings;

/// More labels than this are measurements or names.
pub(crate) const MOST_CLASSES: usize = 1000;
const UNSCORED: &str = "unscored";
/// Labels that are classes here, though many scorers write them for none.
const DOUBTFUL: [&str; 6] = [
    "-1",
    "-100",
    "unknown",
    "undefined",
    "not scored",
    "sleep stage ?",
];

/// The classes of a model, and the rules that give a label its class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Classes {
    /// Numbers in their order, and then other names in theirs, unless the model was imported.
    pub names: Vec<String>,
    /// The class of each label that is merged.
    pub merges: BTreeMap<String, String>,
    pub unscored: Vec<String>,
}

fn plain(label: &str) -> &str {
    category(label.trim()).unwrap_or(label.trim())
}

fn parse_merges(merges: &[String]) -> Result<BTreeMap<String, String>> {
    let mut classes = BTreeMap::new();
    for merge in merges {
        let (labels, class) = merge.rsplit_once('=').unwrap_or_default();
        let (labels, class) = (labels.split('+').map(plain), plain(class));
        ensure_settings!(
            !class.is_empty() && labels.clone().all(|label| !label.is_empty()),
            "`labels.merge` is {merge:?}, but must be labels and their class, as in N1+N2+N3=NREM"
        );
        for label in labels {
            let earlier = classes.insert(label.to_owned(), class.to_owned());
            ensure_settings!(
                earlier.is_none_or(|earlier| earlier == class),
                "`labels.merge` puts {label:?} in two classes"
            );
        }
    }
    Ok(classes)
}

impl Classes {
    /// Classes with these names, in this order.
    pub fn given(names: &[String], settings: &LabelSettings) -> Result<Self> {
        let plain =
            |labels: &[String]| labels.iter().map(|label| plain(label).to_owned()).collect();
        Ok(Self {
            names: plain(names),
            merges: parse_merges(&settings.merge)?,
            unscored: plain(&settings.unscored),
        })
    }

    /// The classes of the labels in the `column` of some tables.
    pub fn of(
        tables: &[Table],
        column: &str,
        settings: &LabelSettings,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut classes = Self::given(&[], settings)?;
        let (mut written, path) = (BTreeSet::new(), tables[0].header_location().path);
        let file = path.display().to_string();
        for table in tables {
            let index = table.column(&[column])?;
            for row in table.rows() {
                written.extend(category(row.cell(index)));
                ensure_data!(
                    written.len() <= MOST_CLASSES,
                    "{}: column {column:?} has over {MOST_CLASSES} different labels; name another with `columns.label`, or predict a quantity with `series::train`",
                    row.location()
                );
            }
        }
        let is_absent =
            |label: &&String| written.iter().all(|own| likeness(own) != likeness(label));
        let absent: Vec<_> = classes.merges.keys().filter(is_absent).collect();
        if !absent.is_empty() {
            let (absent, all) = (quoted(absent), quoted(&written));
            progress.warn(&format!(
                "{file}: `labels.merge` names {absent}, which no step has; the labels are {all}"
            ));
        }

        let names = BTreeSet::from_iter(written.iter().filter_map(|label| classes.name_of(label)));
        ensure_data!(
            names.len() > 1,
            "{file}: a model needs at least two classes, but column {column:?} has {}",
            match names.len() {
                0 => "none".into(),
                _ => format!("only {}", quoted(&names)),
            }
        );
        let mut names: Vec<String> = names.into_iter().map(String::from).collect();
        let number = |name: &str| match name.parse() {
            Ok(number) if DecimalMark::reads(name) => number,
            _ => f64::INFINITY,
        };
        names.sort_by(|one, other| number(one).total_cmp(&number(other)));
        classes.names = names;
        classes.warn_of_doubts(&file, progress);
        Ok(classes)
    }

    fn warn_of_doubts(&self, file: &str, progress: &dyn Progress) {
        let (names, remedy) = (self.names.iter(), "join them with `labels.merge`");
        warn_of_twins(file, names.map(String::as_str), "classes", remedy, progress);
        for name in &self.names {
            if DOUBTFUL.contains(&&*name.to_lowercase()) {
                progress.warn(&format!("taking {name:?} as a class; if it marks steps without a label, pass it to `labels.unscored`"));
            }
        }
    }

    /// The name of a cell's class, which the model may lack. `None` if it is unscored.
    pub fn name_of<'a>(&'a self, cell: &'a str) -> Option<&'a str> {
        let label = category(cell)?;
        let merged =
            find(self.merges.keys(), label).and_then(|index| self.merges.values().nth(index));
        let name = merged.map_or(label, String::as_str);
        let is_unscored = |name: &str| {
            name.eq_ignore_ascii_case(UNSCORED) || find(self.unscored.iter(), name).is_some()
        };
        (!is_unscored(label) && !is_unscored(name)).then_some(name)
    }

    /// The class that `setting` names.
    pub fn named(&self, setting: &str, name: &str) -> Result<usize> {
        let merged = || find(self.names.iter(), self.name_of(name.trim())?);
        let class = find(self.names.iter(), plain(name)).or_else(merged);
        let all = quoted(&self.names);
        class.ok_or_else(|| {
            fault!(
                Settings,
                "{setting} names {name:?}, but the classes are {all}"
            )
        })
    }

    /// Each class's weight by the `rule` of [`LabelSettings::weights`], given its training examples.
    pub fn weights(
        &self,
        rule: &str,
        counts: &[usize],
        progress: &dyn Progress,
    ) -> Result<Vec<f32>> {
        let named = self.names.iter().zip(counts);
        let lacking =
            Vec::from_iter(named.filter_map(|(name, &count)| (count == 0).then_some(name)));
        if !lacking.is_empty() {
            let (count, names) = (counted(lacking.len(), "label"), quoted(lacking));
            progress.warn(&format!(
                "only held-out recordings have {count}, so the model cannot learn {names}"
            ));
        }
        let most = counts.iter().copied().max().unwrap_or(1) as f32;
        let by_rarity = |power: f32| {
            let weight = |&count: &usize| match count {
                0 => 1.0,
                _ => (most / count as f32).powf(power),
            };
            counts.iter().map(weight).collect()
        };
        match rule {
            "none" => return Ok(by_rarity(0.0)),
            "sqrt" => return Ok(by_rarity(0.5)),
            "balanced" => return Ok(by_rarity(1.0)),
            _ => (),
        }
        let mut weights = vec![1.0; counts.len()];
        for part in rule.split(',') {
            let parsed = part.rsplit_once('=').and_then(|(name, weight)| {
                let weight: f32 = weight.trim().parse().ok()?;
                (1e-6..=1e6).contains(&weight).then_some((name, weight))
            });
            let (name, weight) = parsed.ok_or_else(|| fault!(Settings, "`labels.weights` is {rule:?}, but must be none, sqrt, balanced, or weights from 1e-6 to 1e6 as in wake=2,REM=1.5"))?;
            weights[self.named("`labels.weights`", name)?] = weight;
        }
        Ok(weights)
    }
}

#[cfg(test)]
mod tests {
    use refrain_train::Quiet;

    use super::*;

    fn classes(labels: &str, merge: &[&str]) -> Result<Classes> {
        let table = Table::parse(
            "t.csv",
            &format!("x,label\n1,{}\n", labels.replace(' ', "\n1,")),
            &["label"],
        )?;
        let settings = LabelSettings {
            merge: merge.iter().map(|&merge| merge.into()).collect(),
            unscored: vec!["9".into()],
            ..LabelSettings::default()
        };
        Classes::of(&[table], "label", &settings, &Quiet)
    }

    #[test]
    fn numbers_sort_as_numbers_and_merges_apply_once() {
        assert_eq!(
            classes("10 2.0 -1 w 2 9 ? Unscored", &[]).unwrap().names,
            ["-1", "2", "10", "w"]
        );
        let shifted = classes("0 1 2 3 n4", &["1+2=1", "3+N4=2", "0=unscored"]).unwrap();
        assert_eq!(
            ["0", "2", "3", "n4"].map(|label| shifted.name_of(label)),
            [None, Some("1"), Some("2"), Some("2")]
        );
        assert_eq!(shifted.named("`sleep.wake`", "2").unwrap(), 1);
        for merges in [
            &["a+b"][..],
            &["a+=c"],
            &["a="],
            &["a=c", "a+b=d"],
            &["a+b=c"],
        ] {
            assert!(classes("a b", merges).is_err(), "{merges:?}");
        }
    }

    #[test]
    fn weights_follow_rarity_or_the_user() {
        let classes = classes("a b c", &[]).unwrap();
        let weights = |rule| classes.weights(rule, &[400, 100, 0], &Quiet).ok();
        assert_eq!(
            [
                "none",
                "sqrt",
                "balanced",
                "C=3, a=0.5",
                "d=1",
                "a=0",
                "some"
            ]
            .map(weights),
            [
                Some(vec![1.0; 3]),
                Some(vec![1.0, 2.0, 1.0]),
                Some(vec![1.0, 4.0, 1.0]),
                Some(vec![0.5, 1.0, 3.0]),
                None,
                None,
                None
            ]
        );
    }
}
