//! The commands on a list of questions: `search` and `cluster`.

use std::path::Path;

use anyhow::{Result, ensure};
use refrain_cli::{CsvOutput, Held, check_output};
use refrain_data::Lines;
use refrain_recipes_pairs::{Hit, Index};
use refrain_train::{Progress, Run};

use crate::flags::{Listed, Search};
use crate::words::{STANDARD_INPUT, cells};

const HEADER: [&str; 7] = [
    "query_id",
    "query",
    "rank",
    "id",
    "question",
    "probability",
    "is_duplicate",
];
/// A run folder keeps the encodings of the last file that had at least this many questions.
const WORTH_KEEPING: usize = 10_000;
const INDEX: &str = "index.safetensors";

fn with_index(
    flags: &Listed,
    held: Held,
    progress: &dyn Progress,
    work: impl FnOnce(&Index) -> Result<()>,
) -> Result<()> {
    if let Some(out) = &flags.out {
        let mut inputs = vec![
            flags.input.questions.clone(),
            Run::model_of(&flags.input.run),
        ];
        inputs.extend(flags.index.clone());
        check_output(out, &inputs)?;
    }
    let [out, index] =
        [&flags.out, &flags.index].map(|path| std::path::absolute(path.as_ref()?).ok());
    ensure!(
        out.is_none() || out != index,
        "--out and --index must be two files"
    );
    let (matcher, questions) = flags.input.open(held)?;
    let usual = (flags.input.run.is_dir() && questions.len() >= WORTH_KEEPING)
        .then(|| flags.input.run.join(INDEX));
    let cache = flags.index.clone().or(usual);
    let index = Index::new(&matcher, &questions, cache.as_deref(), progress)?
        .threshold(flags.threshold.unwrap_or(matcher.search_threshold()));

    work(&if flags.exact { index.exact() } else { index })
}

pub fn cluster(flags: &Listed, held: Held, progress: &dyn Progress) -> Result<()> {
    with_index(flags, held, progress, |index| {
        let header = [
            "cluster",
            "size",
            "id",
            "question",
            "representative",
            "probability",
        ];
        let mut output = CsvOutput::new(flags.out.as_deref(), &header)?;
        for (number, cluster) in (1..).zip(index.cluster(progress)?) {
            let [number, size] = [number, cluster.members.len()].map(|own| own.to_string());
            for (own, probability) in &cluster.members {
                output.row(&[
                    &number,
                    &size,
                    &own.id,
                    &own.text,
                    &cluster.members[0].0.id,
                    &format!("{probability:.6}"),
                ])?;
            }
        }
        output.finish()
    })
}

pub fn run(flags: Search, held: Held, progress: &dyn Progress) -> Result<()> {
    with_index(&flags.listed, held, progress, |index| {
        search(index, &flags, progress)
    })
}

fn search(index: &Index, flags: &Search, progress: &dyn Progress) -> Result<()> {
    let top = flags.top as usize;
    let mut output = CsvOutput::new(flags.listed.out.as_deref(), &HEADER)?;
    if flags.query.is_empty() {
        index.search_each(top, progress, |question, hits| {
            write(&mut output, [&question.id, &question.text], hits)
        })?;
    }
    let mut number = 0;
    let mut answer = |query: &str| {
        number += 1;
        let hits = index.search(query, top, progress)?;
        write(&mut output, [&number.to_string(), query], &hits)?;
        output.flush()
    };
    for query in &flags.query {
        if query != "-" || refrain_cli::is_captured() {
            answer(query)?;
            continue;
        }
        for line in Lines::new(Path::new(STANDARD_INPUT), std::io::stdin()) {
            let line = line?;
            if !line.trim().is_empty() {
                answer(&line)?;
            }
        }
    }
    output.finish()
}

fn write(output: &mut CsvOutput, [id, query]: [&str; 2], hits: &[Hit]) -> Result<()> {
    for (rank, hit) in (1..).zip(hits) {
        let (rank, other) = (format!("{rank}"), hit.question);
        let (probability, verdict) = cells(hit.prediction);
        output.row(&[
            id,
            query,
            &rank,
            &other.id,
            &other.text,
            &probability,
            verdict,
        ])?;
    }
    Ok(())
}
