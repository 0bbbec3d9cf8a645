//! A versioned file of checksummed bincode frames.
//!
//! **Invariant:** a [`Reader`] gives the frames that were written, in order, up to the first flaw,
//! and tells a file that was cut short from one that is damaged. Its memory follows the bytes that
//! are there, not the lengths that they claim.
//!
//! A file that is cut between two frames looks whole. A format that must notice that ends with a
//! frame of its own.
//!
//! ```
//! use frame_file::{Format, Reader, Writer};
//!
//! const NOTES: Format = Format::new("notes", 1);
//!
//! let mut writer = Writer::new(Vec::new(), NOTES)?;
//! writer.append(&("orders", 3))?;
//! let file = writer.into_inner();
//!
//! let mut reader = Reader::new(&file[..], NOTES)?;
//! assert_eq!(reader.read()?, Some(("orders", 3)));
//! assert_eq!(reader.read::<(&str, i32)>()?, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod layout;
mod reader;
mod writer;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use layout::mend_checksums;
pub use layout::{Format, MAX_FRAME_BYTES};
pub use reader::{ReadError, Reader};
pub use writer::Writer;
