//! Tables that are not delimited text. Each is written out as CSV, so that all go through one reader.

mod guard;
#[cfg(feature = "netcdf")]
mod netcdf;
#[cfg(feature = "parquet")]
mod parquet;
mod sink;
mod ucr;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::io::{self, Write};
use std::path::Path;

use sink::{Outcome, Sink};

type Convert = fn(&Path, &mut Sink) -> Outcome;

const AUDIO: &str = "an audio file";
const NETCDF: &str = "a NetCDF or HDF5 file; refrain-series reads NetCDF, and xarray's to_dataframe().to_csv() converts it";
const EDF: &str =
    "an EDF or BDF recording; convert it with MNE's read_raw(...).to_data_frame().to_csv()";
const ZIP: &str = "a workbook or a zip archive; save it as CSV, or unpack it";
const OFFICE: &str = "an old or encrypted Excel or Office file; save it as .xlsx or CSV";
const ARROW: &str = "an Arrow or Feather file; convert it with pandas' read_feather and to_parquet";
const PICKLE: &str = "a Python pickle; save its table with pandas' to_parquet";
const SQLITE: &str = "an SQLite database; export its table with sqlite3 -csv -header";
const MATLAB: &str = "a MATLAB file; save its table with writetable";
const STATA: &str = "a Stata file; convert it with pandas' read_stata and to_parquet";
const SPSS: &str = "an SPSS file; convert it with pandas' read_spss and to_parquet";
const SIGNATURES: [(&[u8], &str); 25] = [
    (b"PK\x03\x04", ZIP),
    (b"\xD0\xCF\x11\xE0", OFFICE),
    (b"\x1F\x8B", "a gzip archive; unpack it first"),
    (b"\x28\xB5\x2F\xFD", "a Zstandard archive; unpack it first"),
    (b"\xFD7zXZ", "an xz archive; unpack it first"),
    (b"BZh91AY", "a bzip2 archive; unpack it first"),
    (b"PAR1\x15", "a Parquet file; save it as CSV"),
    (b"ARROW1\0", ARROW),
    (b"\x80\x04\x95", PICKLE),
    (b"\x80\x05\x95", PICKLE),
    (b"SQLite format 3\0", SQLITE),
    (b"MATLAB 5.0 MAT", MATLAB),
    (b"MATLAB 7.3 MAT", MATLAB),
    (b"<stata_dta>", STATA),
    (b"$FL2@", SPSS),
    (b"\x89HDF", NETCDF),
    (b"CDF\x01", NETCDF),
    (b"CDF\x02", NETCDF),
    (b"\xFFBIOSEMI", EDF),
    (b"\x93NUMPY", "a NumPy array"),
    (b"%PDF-", "a PDF document"),
    (b"fLaC", AUDIO),
    (b"OggS\0", AUDIO),
    (b"ID3\x03", AUDIO),
    (b"ID3\x04", AUDIO),
];

/// What a file that begins with `head` is, and how to convert it, if it is known not to be text.
pub(crate) fn binary_kind(head: &[u8]) -> Option<&'static str> {
    // EDF's header is ASCII, with a date such as 24.04.89 at a fixed place.
    let is_dated = matches!(head.get(168..176), Some([_, _, b'.', _, _, b'.', _, _]));
    match SIGNATURES.iter().find(|(start, _)| head.starts_with(start)) {
        Some((_, kind)) => Some(kind),
        None if head.starts_with(b"0       ") && is_dated => Some(EDF),
        None => (head.get(8..12) == Some(b"WAVE") && head.contains(&0)).then_some(AUDIO),
    }
}

/// What reads the file at `path`, which begins with `head`, unless that is delimited text.
pub(crate) fn converter(path: &Path, head: &[u8]) -> Option<Convert> {
    match head {
        #[cfg(feature = "parquet")]
        [b'P', b'A', b'R', b'1', ..] if head.contains(&0) => Some(parquet::convert),
        #[cfg(feature = "xlsx")]
        [b'P', b'K', 3, 4, ..] => Some(xlsx::convert),
        #[cfg(feature = "netcdf")]
        [0x89, b'H', b'D', b'F', ..] | [b'C', b'D', b'F', 1 | 2 | 5, ..] => Some(netcdf::convert),
        _ => ucr::stem(path).map(|_| ucr::convert as Convert),
    }
}

pub(crate) fn as_csv(path: &Path, convert: Convert, output: &mut dyn Write) -> io::Result<()> {
    if !path.is_file() {
        let cause = "only text can come through a pipe; give this table as a file";
        return Err(io::Error::other(cause));
    }
    let mut sink = Sink::new(output, path.metadata()?.len());
    let outcome = guard::guarded(|| convert(path, &mut sink));
    let outcome = outcome.unwrap_or_else(|| Err("the file is damaged".into()));
    outcome.map_err(|cause| io::Error::other(cause.to_string()))?;
    sink.flush()
}
