//! Rows of cells as a Parquet file.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use refrain_data::Texts;

/// The cells that are held before they are written as a group of rows.
const GROUP: usize = 1 << 20;

/// What a column of results holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Counts and decisions.
    Integers,
    /// Predictions.
    Numbers,
    /// Ids, labels and times, as they were written.
    Texts,
}

impl ColumnKind {
    /// That of one of our columns.
    pub fn of(name: &str) -> Self {
        let is_value = ["_predicted", "_lower", "_upper"]
            .iter()
            .any(|end| name.ends_with(end));
        match name {
            "step" | "rank" | "fold" | "is_duplicate" | "cluster" | "size" => Self::Integers,
            _ if is_value || name == "score" || name.starts_with("probability") => Self::Numbers,
            _ => Self::Texts,
        }
    }
}

pub(crate) struct ParquetOutput {
    writer: SerializedFileWriter<File>,
    width: usize,
    /// The cells of the rows that are not written yet.
    cells: Texts,
    rows: usize,
}

impl ParquetOutput {
    pub fn new(file: File, header: &[String]) -> Result<Self> {
        let mut fields = Vec::new();
        for name in header {
            let (kind, text) = match ColumnKind::of(name) {
                ColumnKind::Integers => (Physical::INT64, None),
                ColumnKind::Numbers => (Physical::DOUBLE, None),
                ColumnKind::Texts => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            };
            let field = Type::primitive_type_builder(name, kind).with_logical_type(text);
            let field = field.with_repetition(Repetition::OPTIONAL).build()?;
            fields.push(Arc::new(field));
        }
        let schema = Type::group_type_builder("schema").with_fields(fields);
        let schema = Arc::new(schema.build()?);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(Self {
            writer: SerializedFileWriter::new(file, schema, properties.build().into())?,
            width: header.len(),
            cells: Texts::default(),
            rows: 0,
        })
    }

    pub fn row(&mut self, cells: &[&str]) -> Result<()> {
        cells
            .iter()
            .for_each(|cell| self.cells.push(&cell.replace('\0', " ")));
        self.rows += 1;
        if self.rows * self.width >= GROUP {
            self.write_group()?;
        }
        Ok(())
    }

    fn write_group(&mut self) -> Result<()> {
        let all = std::mem::take(&mut self.cells);
        let rows = std::mem::take(&mut self.rows);
        let (mut group, mut index) = (self.writer.next_row_group()?, 0);
        while let Some(mut column) = group.next_column()? {
            let cells = (0..rows).map(|row| all.get(row * self.width + index));
            let levels = Vec::from_iter(cells.clone().map(|cell| i16::from(!cell.is_empty())));
            let (cells, levels) = (cells.filter(|cell| !cell.is_empty()), Some(&levels[..]));
            match column.untyped() {
                ColumnWriter::Int64ColumnWriter(own) => {
                    let values: Result<Vec<_>, _> = cells.map(str::parse).collect();
                    own.write_batch(&values?, levels, None)
                }
                ColumnWriter::DoubleColumnWriter(own) => {
                    let values: Result<Vec<_>, _> = cells.map(str::parse).collect();
                    own.write_batch(&values?, levels, None)
                }
                ColumnWriter::ByteArrayColumnWriter(own) => {
                    own.write_batch(&Vec::from_iter(cells.map(ByteArray::from)), levels, None)
                }
                _ => unreachable!("no column has another type"),
            }?;
            column.close()?;
            index += 1;
        }
        Ok(group.close().map(drop)?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_group()?;
        Ok(self.writer.close().map(drop)?)
    }
}
