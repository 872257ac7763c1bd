//! The pieces that all of Kaldi's archives are made of.

use std::io::{BufRead, Error, Read, Result};

/// No id or token is longer, so a file of another kind is given up early.
const LONGEST_WORD: usize = 4096;

pub(super) fn invalid(cause: impl ToString) -> Error {
    Error::other(cause.to_string())
}

pub(super) fn peek(input: &mut impl BufRead) -> Result<Option<u8>> {
    Ok(input.fill_buf()?.first().copied())
}

/// The next id or token with the one space after it, or `None` at the end.
pub(super) fn word(input: &mut impl BufRead) -> Result<Option<String>> {
    let mut word = Vec::new();
    while let Some(byte) = peek(input)? {
        // A line's end belongs to the empty value that it ends.
        if matches!(byte, b'\n' | b'\r') && !word.is_empty() {
            break;
        }
        input.consume(1);
        match byte {
            b' ' | b'\t' if !word.is_empty() => break,
            _ if byte.is_ascii_whitespace() => {}
            _ if byte.is_ascii_control() || word.len() == LONGEST_WORD => {
                return Err(invalid("expected an id or a type, and found other bytes"));
            }
            _ => word.push(byte),
        }
    }
    Ok((!word.is_empty()).then(|| String::from_utf8_lossy(&word).into_owned()))
}

/// Takes the mark of a binary object, if there is one.
pub(super) fn is_binary(input: &mut impl BufRead) -> Result<bool> {
    Ok(peek(input)? == Some(0) && array(input)? == *b"\0B")
}

/// Grows with what is read, so a damaged length allocates nothing.
pub(super) fn bytes(input: &mut impl Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count.min(1 << 20) as usize);
    match input.take(count).read_to_end(&mut bytes)? as u64 == count {
        true => Ok(bytes),
        false => Err(invalid("the archive is cut short")),
    }
}

pub(super) fn array<const SIZE: usize>(input: &mut impl Read) -> Result<[u8; SIZE]> {
    let bytes = bytes(input, SIZE as u64)?;
    Ok(std::array::from_fn(|index| bytes[index]))
}

/// A number of things, in four bytes.
pub(super) fn count(bytes: [u8; 4]) -> Result<u32> {
    let number = i32::from_le_bytes(bytes);
    let fault = |_| invalid(format!("expected a number from 0 up, and found {number}"));
    number.try_into().map_err(fault)
}

/// The same after a byte with its size.
pub(super) fn sized_count(bytes: [u8; 5]) -> Result<u32> {
    match bytes {
        [4, number @ ..] => count(number),
        _ => Err(invalid("expected a 32-bit integer")),
    }
}
