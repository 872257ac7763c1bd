//! NumPy's `.npy` and `.npz` files.

mod header;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::{ArrayError, Error};
use header::{Header, MAGIC};
use npyz::AutoSerialize;

/// A larger `.npy` stays on the disk.
const MOST_IN_MEMORY: u64 = 64 << 20;
const ZIP_MAGIC: &[u8] = b"PK";

/// An array of numbers of any type and byte order. A large `.npy` in C order is read from its
/// file piece by piece, and anything else is held in memory.
#[derive(Debug)]
pub struct Array {
    path: PathBuf,
    name: String,
    header: Header,
    store: Store,
}

#[derive(Debug)]
enum Store {
    /// In C order.
    Memory(Vec<u8>),
    Disk(Mutex<File>),
}

impl Array {
    fn new(path: impl Into<PathBuf>, name: &str, header: Header, store: Store) -> Self {
        Self {
            path: path.into(),
            name: name.into(),
            header,
            store,
        }
    }

    /// An array of `values` in C order, with NaN where one is missing. In messages, `name` stands
    /// for the file.
    pub fn from_values(
        name: &str,
        shape: &[usize],
        values: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Result<Self, Error> {
        let values = values.into_iter().map(Into::into);
        let bytes = Vec::from_iter(values.flat_map(f64::to_ne_bytes));
        let (count, path) = (bytes.len() / size_of::<f64>(), name.into());
        let header = Header::new(&f64::default_dtype(), shape.into()).ok();
        let fits = |header: &Header| !shape.is_empty() && header.bytes == bytes.len() as u64;
        let Some(header) = header.filter(fits) else {
            let cause = ArrayError::Shape(count, shape.into());
            return Err(Error::Array { path, cause });
        };
        Ok(Self::new(path, "", header, Store::Memory(bytes)))
    }

    /// Whether `path` is named as an array file is, or begins as a `.npy` does.
    pub fn is_file(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        let is_named = |known| extension.eq_ignore_ascii_case(known);
        let mut opening = [0; MAGIC.len()];
        let read = |mut file: File| file.read_exact(&mut opening);
        ["npy", "npz"].into_iter().any(is_named)
            || path.is_file() && File::open(path).and_then(read).is_ok() && opening == MAGIC
    }

    /// The array of a `.npy`, or those of a `.npz` that are named one of `wanted` in any case. An
    /// archive that has only one gives that, and one that has none of them is an error.
    pub fn open(path: &Path, wanted: &[&str]) -> Result<Vec<Self>, Error> {
        Self::open_within(path, wanted, MOST_IN_MEMORY)
    }

    fn open_within(path: &Path, wanted: &[&str], most_in_memory: u64) -> Result<Vec<Self>, Error> {
        let fault = |cause| Error::Array {
            path: path.into(),
            cause,
        };
        let failed = Error::io(path);
        let (mut file, mut opening) = (File::open(path).map_err(&failed)?, Vec::new());
        let mut start = (&file).take(ZIP_MAGIC.len() as u64);
        start.read_to_end(&mut opening).map_err(&failed)?;
        file.rewind().map_err(&failed)?;
        if opening == ZIP_MAGIC {
            return Self::unzip(path, file, wanted).map_err(fault);
        }
        let header = Header::read(&mut file).map_err(fault)?;
        let size = file.metadata().map_err(&failed)?.len();
        check_length(&header, size.saturating_sub(header.start)).map_err(fault)?;
        let store = match header.bytes > most_in_memory && !header.fortran {
            true => Store::Disk(Mutex::new(file)),
            false => load(&header, file).map_err(fault)?,
        };
        Ok(vec![Self::new(path, "", header, store)])
    }

    fn unzip(path: &Path, file: File, wanted: &[&str]) -> Result<Vec<Self>, ArrayError> {
        let damaged = |error: zip::result::ZipError| ArrayError::Damaged(error.to_string());
        let mut archive = zip::ZipArchive::new(io::BufReader::new(file)).map_err(damaged)?;
        let (mut arrays, mut found, is_alone) = (Vec::new(), Vec::new(), archive.len() == 1);
        for index in 0..archive.len() {
            let mut member = archive.by_index(index).map_err(damaged)?;
            let name = String::from_utf8_lossy(member.name_raw());
            let name = name.trim_end_matches(".npy").to_owned();
            if is_alone || wanted.iter().any(|own| own.eq_ignore_ascii_case(&name)) {
                let header = Header::read(&mut member)?;
                let store = load(&header, member)?;
                arrays.push(Self::new(path, &name, header, store));
            }
            found.push(name);
        }
        if arrays.is_empty() {
            let wanted = wanted.iter().map(|&name| name.to_owned()).collect();
            return Err(ArrayError::Missing { wanted, found });
        }
        Ok(arrays)
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its name in a `.npz`. That of a `.npy` is empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The length of each axis. None is zero.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// Appends the values at some places, counted in C order. Panics if they lie past the end.
    pub fn read(&self, places: Range<usize>, values: &mut Vec<f64>) -> Result<(), Error> {
        let Header { size, decode, .. } = &self.header;
        assert!(places.end <= self.shape().iter().product());
        match &self.store {
            Store::Memory(bytes) => decode(&bytes[places.start * size..places.end * size], values),
            Store::Disk(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let mut bytes = vec![0; places.len() * size];
                let start = self.header.start + places.start as u64 * *size as u64;
                file.seek(SeekFrom::Start(start))
                    .and_then(|_| file.read_exact(&mut bytes))
                    .map_err(Error::io(&self.path))?;
                decode(&bytes, values);
            }
        }
        Ok(())
    }
}

fn check_length(header: &Header, found: u64) -> Result<(), ArrayError> {
    if found == header.bytes {
        return Ok(());
    }
    Err(ArrayError::Length {
        shape: header.shape.clone(),
        expected: header.bytes,
        found,
    })
}

fn load(header: &Header, reader: impl Read) -> Result<Store, ArrayError> {
    if header.bytes > crate::limits::LARGEST_HELD {
        return Err(ArrayError::TooLarge(header.shape.clone()));
    }
    // Asking for one more byte reaches the end of an archive's member, where its checksum is tested.
    let mut bytes = Vec::new();
    let mut limited = reader.take(header.bytes.saturating_add(1));
    let read = limited.read_to_end(&mut bytes);
    read.map_err(|error| ArrayError::Damaged(error.to_string()))?;
    check_length(header, bytes.len() as u64)?;
    if !header.fortran {
        return Ok(Store::Memory(bytes));
    }
    let (size, mut turned) = (header.size, Vec::with_capacity(bytes.len()));
    for mut rest in 0..bytes.len() / size {
        let mut place = 0;
        for &length in header.shape.iter().rev() {
            (place, rest) = (place * length + rest % length, rest / length);
        }
        turned.extend_from_slice(&bytes[place * size..][..size]);
    }
    Ok(Store::Memory(turned))
}

/// Writes `values`, which are in C order, as a `.npy` of `float32` with this `shape`.
///
/// npyz ends the shape with a comma, which candle cannot read.
pub fn write_npy(
    writer: impl Write,
    shape: &[usize],
    values: impl IntoIterator<Item = f32>,
) -> io::Result<()> {
    let sizes = Vec::from_iter(shape.iter().map(usize::to_string));
    let sizes = sizes.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The version and the length take four bytes, and the values start on a multiple of 64.
    let length = (MAGIC.len() + 4 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    let mut writer = BufWriter::new(writer);
    let field = u16::try_from(length).map_err(io::Error::other)?;
    writer.write_all(&[MAGIC, &[1, 0], &field.to_le_bytes()].concat())?;
    writeln!(writer, "{text:<0$}", length - 1)?;
    for value in values {
        writer.write_all(&value.to_le_bytes())?;
    }
    writer.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(description: &str, fortran: &str, shape: &str, values: &[u8]) -> Vec<u8> {
        let text =
            format!("{{'descr': {description}, 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [
            MAGIC,
            &[2, 0],
            &(text.len() as u32).to_le_bytes(),
            text.as_bytes(),
            values,
        ]
        .concat()
    }

    /// From memory and from the disk alike.
    fn read(bytes: &[u8]) -> Result<Vec<f64>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let [small, large] = [u64::MAX, 0].map(|most| {
            let array = Array::open_within(file.path(), &["x"], most)
                .map_err(|error| error.to_string())?
                .remove(0);
            let mut values = Vec::new();
            for places in [0..1, 1..array.shape().iter().product()] {
                array.read(places, &mut values).unwrap();
            }
            Ok(values)
        });
        assert_eq!(small, large);
        small
    }

    fn npz(names: &[&str], member: &[u8]) -> Vec<u8> {
        let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
        for name in names {
            archive
                .start_file(name, zip::write::SimpleFileOptions::default())
                .unwrap();
            archive.write_all(member).unwrap();
        }
        archive.finish().unwrap().into_inner()
    }

    #[test]
    fn every_type_and_order_gives_the_same_numbers() {
        for (description, bytes) in [
            ("'<f2'", vec![0, 0x3c, 0, 0xc0]),
            ("'>f4'", [1f32, -2.0].map(f32::to_be_bytes).concat()),
            ("'<f8'", [1f64, -2.0].map(f64::to_le_bytes).concat()),
            ("'|i1'", vec![1, 254]),
            ("'>i8'", [1i64, -2].map(i64::to_be_bytes).concat()),
        ] {
            assert_eq!(
                read(&npy(description, "False", "(2,)", &bytes)),
                Ok(vec![1.0, -2.0]),
                "{description}"
            );
        }
        let expected: Vec<f64> = (0..12).map(f64::from).collect();
        assert_eq!(
            read(&npy(
                "'|u1'",
                "True",
                "(2, 3, 2)",
                &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]
            ))
            .unwrap(),
            expected
        );
        let mut written = Vec::new();
        write_npy(&mut written, &[3, 4], (0..12u8).map(f32::from)).unwrap();
        assert_eq!(written.len(), 128 + 48);
        for bytes in [
            npz(&["notes.npy", "X.npy"], &written),
            npz(&["any.npy"], &written),
            written,
        ] {
            assert_eq!(read(&bytes).unwrap(), expected);
        }
    }

    #[test]
    fn faults_are_named() {
        let sound = npy("'|u1'", "False", "(4,)", &[1, 2, 3, 4]);
        for (bytes, expected) in [
            (b"time,x\n".to_vec(), "not a NumPy"),
            (npy("'|O'", "False", "(1,)", &[0; 8]), "\"|O\""),
            (npy("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "records"),
            (npy(&"[".repeat(4000), "False", "(1,)", &[]), "records"),
            (npy("'<f4'", "False", "(0, 3)", &[]), "no values"),
            (
                npy("'<f4'", "False", "(99999999999, 99999999999)", &[]),
                "header",
            ),
            (
                npy("'<f4'", "False", "(9999999999,)", &[]),
                "but there are 0",
            ),
            (npz(&["a.npy", "b.npy"], &sound), "it has \"a\", \"b\""),
        ] {
            let message = read(&bytes).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
        for whole in [npz(&["x.npy"], &sound), sound] {
            assert!((0..whole.len()).all(|length| read(&whole[..length]).is_err()));
        }
    }
}
