//! The header of a `.npy` file, and the numbers that it describes, by npyz.

use std::io::{self, Read};

use npyz::{DType, Deserialize, NpyHeader, Order, TypeRead};

use crate::ArrayError;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses longer ones.
const LONGEST: u64 = 10_000;
/// Only records need more, and npyz takes exponential time in their depth.
const MOST_BRACKETS: usize = 8;

/// Appends the values in some bytes.
type Decode = Box<dyn Fn(&[u8], &mut Vec<f64>) + Send + Sync>;

pub(super) struct Header {
    pub decode: Decode,
    /// The bytes of a value.
    pub size: usize,
    pub shape: Vec<usize>,
    /// Whether the first axis is the one that changes fastest.
    pub fortran: bool,
    /// The bytes before the values, and those of the values.
    pub start: u64,
    pub bytes: u64,
}

/// Counts opening brackets, and gives nothing more once there are too many.
struct Shallow<R>(R, usize);

impl<R: Read> Read for Shallow<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1 += memchr::memchr3_iter(b'(', b'[', b'{', &buffer[..count]).count();
        Ok(if self.1 > MOST_BRACKETS { 0 } else { count })
    }
}

impl std::fmt::Debug for Header {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.shape.fmt(formatter)
    }
}

fn decoder<T: Deserialize<TypeReader: Send + Sync + 'static>>(
    dtype: &DType,
    widen: impl Fn(T) -> f64 + Send + Sync + 'static,
) -> Option<Decode> {
    let reader = T::reader(dtype).ok()?;
    Some(Box::new(move |bytes, values| {
        let read = |bytes| reader.read_one(bytes).map_or(f64::NAN, &widen);
        values.extend(bytes.chunks_exact(size_of::<T>()).map(read));
    }))
}

impl Header {
    /// For values of this type, in C order from the first byte.
    pub fn new(dtype: &DType, shape: Vec<usize>) -> Result<Self, ArrayError> {
        let decode = (decoder::<f32>(dtype, f64::from)
            .or_else(|| decoder::<f64>(dtype, f64::from)))
        .or_else(|| decoder::<half::f16>(dtype, f64::from))
        .or_else(|| decoder::<bool>(dtype, f64::from))
        .or_else(|| decoder::<i8>(dtype, f64::from))
        .or_else(|| decoder::<u8>(dtype, f64::from))
        .or_else(|| decoder::<i16>(dtype, f64::from))
        .or_else(|| decoder::<u16>(dtype, f64::from))
        .or_else(|| decoder::<i32>(dtype, f64::from))
        .or_else(|| decoder::<u32>(dtype, f64::from))
        .or_else(|| decoder(dtype, |value: i64| value as f64))
        .or_else(|| decoder(dtype, |value: u64| value as f64));
        let name = match dtype {
            DType::Plain(plain) => plain.to_string(),
            _ => "records".into(),
        };
        // Dates and spans of time would pass for integers.
        let size = dtype.num_bytes().filter(|_| !name.contains(['M', 'm']));
        let (decode, size) = decode.zip(size).ok_or(ArrayError::NotNumbers(name))?;
        if shape.contains(&0) {
            return Err(ArrayError::Empty(shape));
        }
        let mut lengths = shape.iter().map(|&length| length as u64);
        let bytes = lengths.try_fold(size as u64, u64::checked_mul);
        Ok(Self {
            decode,
            size,
            shape,
            fortran: false,
            start: 0,
            bytes: bytes.ok_or(ArrayError::Header)?,
        })
    }

    pub fn read(reader: &mut impl Read) -> Result<Self, ArrayError> {
        let mut magic = [0; MAGIC.len()];
        if reader.read_exact(&mut magic).is_err() || magic != MAGIC {
            return Err(ArrayError::NotAnArray);
        }
        let mut limited = MAGIC.chain(Shallow(reader, 0)).take(LONGEST);
        let own = NpyHeader::from_reader(&mut limited).map_err(|_| {
            match limited.get_ref().get_ref().1.1 > MOST_BRACKETS {
                true => ArrayError::NotNumbers("records".into()),
                false => ArrayError::Header,
            }
        })?;
        let shape = own.shape().iter().map(|&length| length as usize).collect();
        Ok(Self {
            fortran: own.order() == Order::Fortran,
            start: LONGEST - limited.limit(),
            ..Self::new(&own.dtype(), shape)?
        })
    }
}
