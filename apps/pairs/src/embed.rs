//! The `embed` command.

use std::path::Path;

use anyhow::{Result, ensure};
use parquet::data_type::{ByteArray, ByteArrayType, FloatType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use refrain_cli::{Held, check_output, write_file};
use refrain_text::files::Question;
use refrain_train::{Progress, Run};

use crate::flags::Questions;

const SCHEMA: &str = "message questions {
    required binary id (STRING);
    required binary text (STRING);
    required group vector (LIST) { repeated group list { required float element; } }
}";
const ROWS_IN_GROUP: usize = 10_000;

pub fn run(input: &Questions, held: Held, out: &Path, progress: &dyn Progress) -> Result<()> {
    let extension = out.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(
        extension == "npy" || extension == "parquet",
        "{}: end --out with .npy or .parquet",
        out.display()
    );
    check_output(out, &[input.questions.clone(), Run::model_of(&input.run)])?;
    let (matcher, questions) = input.open(held)?;
    let vectors = matcher.embed(
        &Vec::from_iter(questions.iter().map(|own| &*own.text)),
        progress,
    )?;
    let shape = [vectors.len(), vectors[0].len()];
    write_file(out, |file| match extension == "npy" {
        true => refrain_data::write_npy(file, &shape, vectors.iter().flatten().copied()),
        false => file.write_all(&parquet(&questions, &vectors)?),
    })
}

fn parquet(questions: &[Question], vectors: &[Vec<f32>]) -> parquet::errors::Result<Vec<u8>> {
    let schema = parse_message_type(SCHEMA)?.into();
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default())?;
    for (questions, vectors) in questions
        .chunks(ROWS_IN_GROUP)
        .zip(vectors.chunks(ROWS_IN_GROUP))
    {
        let (mut group, mut place) = (file.next_row_group()?, 0);
        while let Some(mut column) = group.next_column()? {
            if place < 2 {
                let cells = Vec::from_iter(
                    questions
                        .iter()
                        .map(|own| ByteArray::from([&*own.id, &*own.text][place])),
                );
                column
                    .typed::<ByteArrayType>()
                    .write_batch(&cells, None, None)?;
            } else {
                let repeats = Vec::from_iter(
                    vectors
                        .iter()
                        .flat_map(|own| (0..own.len()).map(|at| i16::from(at > 0))),
                );
                column.typed::<FloatType>().write_batch(
                    &vectors.concat(),
                    Some(&vec![1; repeats.len()]),
                    Some(&repeats),
                )?;
            }
            column.close()?;
            place += 1;
        }
        group.close()?;
    }
    file.into_inner()
}
