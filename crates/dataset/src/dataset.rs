//! The sequences that one command has read.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use refrain_data::{DateOrder, Texts, parse_date};
use refrain_report::Progress;
use refrain_report::words::{a_few, counted};

use crate::cells::Categories;
use crate::error::{Result, ensure, unfit};
use crate::gaps::report_gaps;
use crate::names::{RESPELL, likeness, quoted, warn_of_twins};
use crate::time::format_date;
use crate::{Layout, Site};

/// How an application names and finds its sequences.
#[derive(Clone, Copy)]
pub struct Terms {
    /// What one is called.
    pub noun: &'static str,
    /// The setting that gives their column.
    pub setting: &'static str,
    /// Columns that name them even if the layout does not say so.
    pub usual_columns: &'static [&'static str],
    /// Whether times of day alone will do. They then run on past midnight in the order of the file.
    pub takes_clocks: bool,
}

/// Where a row of a table went.
#[derive(Clone, Copy, Default)]
pub struct Written(pub(crate) u32, pub(crate) u32);

impl Written {
    /// The index of its site, and its place in that.
    pub fn place(self) -> (usize, usize) {
        (self.0 as usize, self.1 as usize)
    }
}

/// The data of a command. A missing value is NaN, and a category is its index in `categories`.
pub struct Dataset {
    /// What it was read by.
    pub layout: Layout,
    pub(crate) terms: Terms,
    /// The first file, for messages.
    pub name: String,
    /// The sequences.
    pub sites: Vec<Site>,
    pub(crate) categories: Categories,
    /// Whether the times are seconds since 1970, and not plain numbers.
    pub are_dates: bool,
    /// The rows of tables, in the order of their files. Arrays have none.
    pub written: Vec<Written>,
    /// If this is set, it gets the time of each of those as text.
    pub written_times: Option<Texts>,
    /// Whether each table's sites are its own, and are named `TABLE/SITE`.
    pub sites_are_local: bool,
}

impl Dataset {
    /// One without sites yet. `name` is its first file.
    pub fn new(name: String, layout: Layout, terms: Terms) -> Self {
        Self {
            layout,
            terms,
            name,
            sites: Vec::new(),
            categories: Categories::default(),
            are_dates: false,
            written: Vec::new(),
            written_times: None,
            sites_are_local: false,
        }
    }

    /// Readies the sites from `first` on, which were just added from the file `name`, and says
    /// what they lack.
    pub fn survey(
        &mut self,
        first: usize,
        name: &str,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut missing = vec![0; self.layout.width()];
        progress.begin("reading", self.sites.len() - first);
        for site in &mut self.sites[first..] {
            let attributes = self.layout.attributes_of(&site.name, &mut self.categories);
            site.attributes = attributes.map_err(|cause| unfit!("{name}: {cause}"))?;
            site.survey(&mut missing)?;
            progress.advance(1, "");
        }
        progress.end();

        let (sites, layout) = (&self.sites[first..], &self.layout);
        let names = sites.iter().map(|site| &*site.name);
        let what = format!("{}s", self.terms.noun);
        warn_of_twins(name, names, &what, RESPELL, progress);
        let rows: usize = sites.iter().map(Site::len).sum();
        let (empty, filled): (Vec<_>, Vec<_>) = layout
            .placed()
            .partition(|(_, columns)| missing[columns.clone()].iter().all(|&count| count == rows));
        let empty = quoted(empty.iter().map(|(input, _)| &input.name));
        if !empty.is_empty() {
            progress.warn(&format!(
                "{name}: these inputs have no values at all, so the model does without them: {empty}"
            ));
        }
        let of_inputs = filled
            .into_iter()
            .map(|(input, columns)| (&input.name, missing[columns].iter().sum()));
        if let Some((total, named)) = count_missing("missing input", of_inputs) {
            progress.note(&format!("{name}: filling {total} from the past: {named}"));
        }
        let of_targets = layout.targets.iter().enumerate().map(|(target, name)| {
            let values = sites
                .iter()
                .flat_map(|site| site.target(target, 0..site.len()));
            (name, values.filter(|value| value.is_nan()).count())
        });
        if with_targets && let Some((total, named)) = count_missing("missing target", of_targets) {
            progress.note(&format!("{name}: masking {total}: {named}"));
        }
        report_gaps(name, sites, self.are_dates, progress);
        Ok(())
    }

    /// Which sites have one of the `names` that `setting` gave. Each must name a site.
    pub fn named(&self, setting: &str, names: &[String]) -> Result<Vec<bool>> {
        let mut chosen = vec![false; self.sites.len()];
        for name in names {
            let is_exact = self.sites.iter().any(|site| site.name == *name);
            let fits = |site: &Site| match is_exact {
                true => site.name == *name,
                false => likeness(&site.name) == likeness(name),
            };
            let known = || match &self.sites[..] {
                [only] if only.name.is_empty() => {
                    "it has no column of sites; name one with `columns.site`".to_owned()
                }
                all => format!("its sites are {}", quoted(all.iter().map(|own| &own.name))),
            };
            ensure!(
                self.sites.iter().any(fits),
                "{}: it has no site {name:?}, which {setting} names; {}",
                self.name,
                known()
            );
            for (chosen, site) in chosen.iter_mut().zip(&self.sites) {
                *chosen |= fits(site);
            }
        }
        Ok(chosen)
    }

    /// The first and the last time, for a message.
    pub fn span(&self) -> String {
        let of_site = |site: &Site| [site.times[0], site.times[site.len() - 1]];
        let times = self.sites.iter().flat_map(of_site);
        let ends = [f64::min, f64::max].map(|end| times.clone().reduce(end).unwrap_or_default());
        ends.map(|time| self.format_time(time)).join(" to ")
    }

    /// A time's date, or the plain number that it is.
    pub fn format_time(&self, time: f64) -> String {
        match self.are_dates {
            true => format_date(time),
            false => time.to_string(),
        }
    }

    /// For each site, its rows before the time that `setting` gave, if it gave one. A time without
    /// an offset is that of the site's own clock if it `is_local`, and else UTC.
    pub fn rows_before(
        &self,
        setting: &str,
        text: Option<&str>,
        is_local: bool,
    ) -> Result<Option<Vec<usize>>> {
        let Some(text) = text else { return Ok(None) };
        let (time, form) = if self.are_dates {
            let is_year = text.len() == "2021".len();
            let text = if is_year { &format!("{text}-01") } else { text };
            let [one, other] = [DateOrder::Dmy, DateOrder::Mdy]
                .map(|fallback| parse_date(text, self.layout.dates.unwrap_or(fallback)));
            let time = one.xor(other).or(one.filter(|_| one == other));
            (time, "a date such as 2021-06-30 or 2021-06-30 15:00")
        } else {
            let time = text.trim().parse::<f64>().ok();
            (time.filter(|time| time.is_finite()), "a number")
        };
        let name = &self.name;
        let refusal = || unfit!("{setting} is {text:?}, but the times of {name} need {form}");
        let (time, is_local) = (
            time.ok_or_else(refusal)?,
            is_local && !refrain_data::has_offset(text),
        );
        let before = |site: &Site| {
            let clock = |step| {
                if is_local {
                    site.local(step)
                } else {
                    site.times[step]
                }
            };
            (0..site.len())
                .take_while(|&step| clock(step) < time)
                .count()
        };
        Ok(Some(self.sites.iter().map(before).collect()))
    }
}

/// The total of the `counts` in words, and the largest with their names, unless all are 0.
fn count_missing<'a>(
    noun: &str,
    counts: impl Iterator<Item = (&'a String, usize)>,
) -> Option<(String, String)> {
    let counts = counts.filter(|(_, count)| *count > 0);
    let counts = BTreeSet::from_iter(counts.map(|(name, count)| (Reverse(count), name)));
    let describe = |(Reverse(count), name): &(_, _)| format!("{count} of {name}");
    let named = Vec::from_iter(counts.iter().map(describe));
    let total = counts.iter().map(|(Reverse(count), _)| count).sum();
    (total > 0).then(|| (counted(total, noun), a_few(&named)))
}
