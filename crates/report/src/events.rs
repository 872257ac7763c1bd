//! TensorBoard's event files: protocol buffers in checksummed records.

use std::io::{Result, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

const VERSION: &str = "brain.Event:2";
/// `SessionLog.START`.
const START: i32 = 1;

/// The fields of TensorFlow's `Event` that we write. All but the first two are alternatives.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, so that a zero is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

/// A stream of scalars for TensorBoard, which reads files whose names start with
/// `events.out.tfevents.`, in the order of those names.
#[derive(Debug)]
pub struct Events<W>(W);

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let rotated = crc32c::crc32c(bytes).rotate_right(15);
    rotated.wrapping_add(0xA282_EAD8).to_le_bytes()
}

impl<W: Write> Events<W> {
    /// Starts a file. TensorBoard forgets what earlier files say of `first_step` and later.
    pub fn new(writer: W, first_step: u64) -> Result<Self> {
        let mut events = Self(writer);
        events.write(Event {
            file_version: Some(VERSION.into()),
            ..Event::default()
        })?;
        events.write(Event {
            step: first_step,
            session_log: Some(SessionLog { status: START }),
            ..Event::default()
        })?;
        Ok(events)
    }

    /// Logs values by tag. The format holds them as `f32`.
    pub fn scalars(
        &mut self,
        step: u64,
        values: impl IntoIterator<Item = (impl Into<String>, f64)>,
    ) -> Result<()> {
        let values = values.into_iter().map(|(tag, value)| Value {
            tag: tag.into(),
            simple_value: Some(value as f32),
        });
        let values = values.collect();
        self.write(Event {
            step,
            summary: Some(Summary { values }),
            ..Event::default()
        })
    }

    /// Flushes the writer.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    fn write(&mut self, event: Event) -> Result<()> {
        let since = SystemTime::now().duration_since(UNIX_EPOCH);
        let wall_time = since.unwrap_or_default().as_secs_f64();
        self.0.write_all(&record(&Event { wall_time, ..event }))
    }
}

fn record(event: &Event) -> Vec<u8> {
    let data = event.encode_to_vec();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes are those that TensorBoard 2.22's `RecordWriter` gives for this event.
    #[test]
    fn a_record_has_tensorboards_own_bytes() {
        let values = [("a", 0.0), ("b", 0.25)].map(|(tag, value)| Value {
            tag: tag.into(),
            simple_value: Some(value),
        });
        let event = Event {
            wall_time: 1.5,
            step: 300,
            summary: Some(Summary {
                values: values.into(),
            }),
            ..Event::default()
        };
        let hex: String = record(&event)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        assert_eq!(
            hex,
            "220000000000000078113dfd09000000000000f83f10ac022a140a080a016115000000000a080a0162150000803ee2408a6a"
        );
    }
}
