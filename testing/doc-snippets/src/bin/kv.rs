//! The tutorial's program, exactly as the README and the tutorial show it.
#![expect(missing_docs, missing_debug_implementations, reason = "it is a user's program")]

include!("../kv.rs");
