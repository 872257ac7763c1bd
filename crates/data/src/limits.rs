//! The largest inputs that are read. Each is far above real use, and is checked before the memory
//! for it is taken.

/// The bytes of a line. A tokenizer's JSON can be one line of tens of megabytes.
pub(crate) const LONGEST_LINE: usize = 64 << 20;
/// The bytes of a table's cell.
pub(crate) const LONGEST_CELL: usize = 16 << 20;
/// The columns of a table: as many as a spreadsheet has.
pub(crate) const MOST_COLUMNS: usize = 1 << 14;
/// The bytes of a text or an array that is held in memory.
pub(crate) const LARGEST_HELD: u64 = 4 << 30;
/// How many times its size a packed file may unpack to. AN4's binary alignments reach 41.
const MOST_GROWTH: u64 = 250;
/// What any packed file may unpack to besides.
const FREE_GROWTH: u64 = 32 << 20;

/// Fails if `packed` bytes should not unpack to so many.
pub(crate) fn check_growth(packed: u64, unpacked: u64) -> std::io::Result<()> {
    match unpacked > FREE_GROWTH + MOST_GROWTH * packed {
        true => Err(std::io::Error::other(format!(
            "it unpacks to over {MOST_GROWTH} times its size; if that is right, save it as plain text first"
        ))),
        false => Ok(()),
    }
}
