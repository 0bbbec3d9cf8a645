//! The in-memory store keeps the contract.

use coord_memory::MemoryStore;

coord_api::conformance_tests!(async { (MemoryStore::new(), ()) }, start_paused = true);
