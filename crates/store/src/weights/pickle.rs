//! Python's pickle format, read as plain data. Calls are written down and never made.
//!
//! The libraries for it either lack PyTorch's persistent ids or panic on a damaged file.

use std::collections::HashMap;

/// Where a value is in [`Pickle::values`]. Values may refer to each other in cycles.
pub(super) type Id = usize;

/// The most values in a pickle, which bounds its memory.
const MOST_VALUES: usize = 1 << 22;

#[derive(Debug)]
pub(super) enum Value<'a> {
    Integer(i64),
    Text(&'a str),
    /// A class or a function, without its module.
    Global(&'a str),
    /// A tuple, a list or a set.
    Items(Vec<Id>),
    /// A dictionary, or what a call returns. Its attributes are the entries of `state`.
    Object {
        /// The function and the tuple of its arguments.
        call: Option<[Id; 2]>,
        /// Keys and values in turn.
        entries: Vec<Id>,
        state: Option<Id>,
    },
    Persistent(Id),
    /// Anything that weights do not need.
    Other,
}

pub(super) struct Pickle<'a> {
    pub values: Vec<Value<'a>>,
    pub root: Id,
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    values: Vec<Value<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<'a> Pickle<'a> {
    /// Reads the pickle at the start of `bytes`, and moves them past it.
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self, String> {
        let mut machine = Machine {
            rest: bytes,
            ..Machine::default()
        };
        let root = machine.run().ok_or_else(|| {
            let place = bytes.len() - machine.rest.len();
            format!("its pickle is cut off, damaged or too large, at byte {place}")
        })?;
        *bytes = machine.rest;
        let values = machine.values;
        Ok(Self { values, root })
    }

    pub fn items(&self, id: Id) -> Option<&[Id]> {
        match &self.values[id] {
            Value::Items(items) => Some(items),
            _ => None,
        }
    }

    /// A string, or the name of a global.
    pub fn text(&self, id: Id) -> Option<&'a str> {
        match self.values[id] {
            Value::Text(text) | Value::Global(text) => Some(text),
            _ => None,
        }
    }

    pub fn size(&self, id: Id) -> Option<usize> {
        match self.values[id] {
            Value::Integer(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The name of the function that made a value, and its arguments.
    pub fn call(&self, id: Id) -> Option<(&'a str, &[Id])> {
        let Value::Object { call, .. } = self.values[id] else {
            return None;
        };
        call.and_then(|[function, arguments]| self.text(function).zip(self.items(arguments)))
    }

    /// The entries of a dictionary whose keys are strings.
    pub fn entries(&self, id: Id) -> impl Iterator<Item = (&'a str, Id)> {
        let entries = match &self.values[id] {
            Value::Object { entries, .. } => &entries[..],
            _ => &[],
        };
        let pairs = entries.as_chunks().0.iter();
        pairs.filter_map(|&[key, value]| Some((self.text(key)?, value)))
    }
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(count).ok()?)
    }

    fn number(&mut self, width: u64) -> Option<u64> {
        let bytes = self.take(width)?.iter();
        Some(bytes.rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes after their count, which has this `width`.
    fn counted(&mut self, width: u64) -> Option<&'a [u8]> {
        let count = self.number(width)?;
        self.take(count)
    }

    fn text(&mut self, width: u64) -> Option<Value<'a>> {
        Some(str::from_utf8(self.counted(width)?).map_or(Value::Other, Value::Text))
    }

    fn line(&mut self) -> Option<&'a str> {
        let end = self.rest.iter().position(|&byte| byte == b'\n')?;
        Some(str::from_utf8(self.take(end as u64 + 1)?).ok()?.trim_end())
    }

    fn last(&mut self, count: usize) -> Option<Vec<Id>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn since_mark(&mut self) -> Option<Vec<Id>> {
        let mark = self.marks.pop()?;
        self.last(self.stack.len().checked_sub(mark)?)
    }

    /// Returns the root.
    fn run(&mut self) -> Option<Id> {
        while self.values.len().max(self.stack.len()) < MOST_VALUES
            && self.marks.len().max(self.memo.len()) < MOST_VALUES
        {
            let code = self.number(1)? as u8;
            if code == b'.' {
                return self.stack.pop();
            }
            if let Some(value) = self.make(code)? {
                self.stack.push(self.values.len());
                self.values.push(value);
            }
        }
        None
    }

    /// Follows one instruction of protocols 2 to 5, and returns the value that it makes, if any.
    fn make(&mut self, code: u8) -> Option<Option<Value<'a>>> {
        let object = |call| Value::Object {
            call,
            entries: Vec::new(),
            state: None,
        };
        Some(Some(match code {
            b'N' | 0x88 | 0x89 => Value::Other,
            b'K' => Value::Integer(self.number(1)? as i64),
            b'M' => Value::Integer(self.number(2)? as i64),
            b'J' => Value::Integer((self.number(4)? as i32).into()),
            b'G' => self.take(8).map(|_| Value::Other)?,
            // Long integers and bytes.
            0x8a | b'C' => self.counted(1).map(|_| Value::Other)?,
            0x8b | b'B' => self.counted(4).map(|_| Value::Other)?,
            0x8e | 0x96 => self.counted(8).map(|_| Value::Other)?,
            b'U' | 0x8c => self.text(1)?,
            b'T' | b'X' => self.text(4)?,
            0x8d => self.text(8)?,
            b'c' => Value::Global(self.line().and(self.line())?),
            0x93 => match self.last(2).map(|both| &self.values[both[1]])? {
                Value::Text(name) => Value::Global(name),
                _ => return None,
            },
            b')' | b']' | 0x8f => Value::Items(Vec::new()),
            0x85..=0x87 => Value::Items(self.last(usize::from(code - 0x84))?),
            b't' | 0x91 => Value::Items(self.since_mark()?),
            b'}' => object(None),
            b'R' | 0x81 => object(self.last(2)?.try_into().ok()),
            0x92 => object(self.last(3)?[..2].try_into().ok()),
            b'Q' => Value::Persistent(self.stack.pop()?),
            _ => return self.arrange(code).map(|()| None),
        }))
    }

    /// Follows an instruction that makes no value.
    fn arrange(&mut self, code: u8) -> Option<()> {
        match code {
            // The protocol, and a frame's length.
            0x80 | 0x95 => drop(self.take(if code == 0x80 { 1 } else { 8 })?),
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.last(1)?),
            b'1' => drop(self.since_mark()?),
            b'q' | b'r' | 0x94 => {
                let key = match code {
                    0x94 => self.memo.len() as u64,
                    _ => self.number(if code == b'q' { 1 } else { 4 })?,
                };
                self.memo.insert(key, *self.stack.last()?);
            }
            b'h' | b'j' => {
                let key = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
            }
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let added = match code {
                    b'a' => self.last(1)?,
                    b's' => self.last(2)?,
                    _ => self.since_mark()?,
                };
                match &mut self.values[*self.stack.last()?] {
                    Value::Items(all) | Value::Object { entries: all, .. } => all.extend(added),
                    _ => return None,
                }
            }
            b'b' => {
                let given = self.stack.pop();
                match &mut self.values[*self.stack.last()?] {
                    Value::Object { state, .. } => *state = given,
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }
}
