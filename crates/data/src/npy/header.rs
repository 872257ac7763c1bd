//! The header of a `.npy` file, and the numbers that it describes.

use std::io::Read;

use crate::ArrayError;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses far shorter ones.
const LONGEST: usize = 1 << 20;

/// How one value is stored.
#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    kind: u8,
    pub size: usize,
    big_endian: bool,
}

#[derive(Debug)]
pub(super) struct Header {
    pub element: Element,
    pub shape: Vec<usize>,
    /// Whether the first axis is the one that changes fastest.
    pub fortran: bool,
    /// The bytes before the values, and those of the values.
    pub start: u64,
    pub bytes: u64,
}

impl Element {
    pub const LITTLE_F64: Self = Self {
        kind: b'f',
        size: 8,
        big_endian: false,
    };

    fn parse(description: &str) -> Option<Self> {
        let (order, rest) = description.split_at_checked(1)?;
        let (kind, size) = (*rest.as_bytes().first()?, rest.get(1..)?.parse().ok()?);
        let is_known = matches!(
            (kind, size),
            (b'f', 2 | 4 | 8) | (b'i' | b'u', 1 | 2 | 4 | 8) | (b'b', 1)
        );
        is_known.then_some(Self {
            kind,
            size,
            big_endian: order == ">",
        })
    }

    /// Appends the values in `bytes`.
    pub fn decode(self, bytes: &[u8], values: &mut Vec<f64>) {
        if let (b'f', 4, false) = (self.kind, self.size, self.big_endian) {
            let floats = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes);
            return values.extend(floats.map(f64::from));
        }
        values.extend(bytes.chunks_exact(self.size).map(|bytes| {
            let next = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
            let bits = if self.big_endian {
                bytes.iter().fold(0, next)
            } else {
                bytes.iter().rfold(0, next)
            };
            let unused = 64 - 8 * self.size;
            match (self.kind, self.size) {
                (b'f', 2) => half::f16::from_bits(bits as u16).to_f64(),
                (b'f', 4) => f32::from_bits(bits as u32).into(),
                (b'f', _) => f64::from_bits(bits),
                (b'i', _) => ((bits << unused).cast_signed() >> unused) as f64,
                _ => bits as f64,
            }
        }));
    }
}

impl Header {
    pub fn read(reader: &mut impl Read) -> Result<Self, ArrayError> {
        let mut take = |count: usize| {
            let mut bytes = vec![0; count];
            let read = reader.read_exact(&mut bytes);
            read.map(|()| bytes).map_err(|_| ArrayError::Header)
        };
        let opening = take(MAGIC.len() + 2)
            .ok()
            .filter(|opening| opening.starts_with(MAGIC))
            .ok_or(ArrayError::NotAnArray)?;
        let field = take(if opening[MAGIC.len()] == 1 { 2 } else { 4 })?;
        let append = |length: usize, &byte: &u8| length << 8 | usize::from(byte);
        let length = field.iter().rfold(0, append);
        if length > LONGEST {
            return Err(ArrayError::Header);
        }
        let text = String::from_utf8_lossy(&take(length)?)
            .replace('"', "'")
            .replace(char::is_whitespace, "");

        let after = |key: &str| match text.split_once(&format!("'{key}':")) {
            Some((_, rest)) => Ok(rest),
            None => Err(ArrayError::Header),
        };
        let description = after("descr")?
            .strip_prefix('\'')
            .and_then(|rest| rest.split('\'').next())
            .unwrap_or("records");
        let element = Element::parse(description)
            .ok_or_else(|| ArrayError::NotNumbers(description.chars().take(20).collect()))?;
        let (sizes, _) = after("shape")?
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(')'))
            .ok_or(ArrayError::Header)?;
        let mut shape = Vec::new();
        for size in sizes.split_terminator(',') {
            let size = size.trim_end_matches('L').parse::<usize>();
            shape.push(size.map_err(|_| ArrayError::Header)?);
        }
        if shape.contains(&0) {
            return Err(ArrayError::Empty(shape));
        }
        let bytes = shape.iter().try_fold(element.size as u64, |bytes, &size| {
            bytes.checked_mul(size as u64)
        });
        Ok(Self {
            element,
            shape,
            fortran: after("fortran_order")?.starts_with("True"),
            start: (opening.len() + field.len() + length) as u64,
            bytes: bytes.ok_or(ArrayError::Header)?,
        })
    }
}
