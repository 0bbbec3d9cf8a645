//! Kafka's protocol: messages, frames and connections.
//!
//! **Invariant:** no peer can crash a server or lock another out. No input panics, memory is taken
//! in proportion to the bytes that arrived and never to a length they declare, all peers together
//! stay within the [`Limits`], and a connection that might be out of step is closed.
//!
//! The codec is our own because `kafka-protocol` allocates what a length declares, so that a tiny
//! frame can abort the process, and its later releases drop the requests a controller sends.
//!
//! ```
//! use std::time::Duration;
//! use wire::messages::{MetadataRequest, MetadataResponse};
//! use wire::{Api, CodecError, Connection, Incoming, Limits, Reply, Service};
//!
//! struct Node;
//!
//! impl Service for Node {
//!     fn apis(&self) -> Vec<Api> {
//!         vec![Api::of::<MetadataRequest>()]
//!     }
//!
//!     async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
//!         let _request: MetadataRequest = incoming.decode()?;
//!         Ok(incoming.reply(&MetadataResponse { controller_id: 1, ..Default::default() }))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let address = listener.local_addr()?.to_string();
//! tokio::spawn(wire::serve(listener, Node, Limits::default()));
//!
//! let mut connection = Connection::open(&address, "example", Duration::from_secs(30)).await?;
//! let version = connection.best_version::<MetadataRequest>().await?;
//! let metadata = connection.call(&MetadataRequest::default(), version).await?;
//! assert_eq!(metadata.controller_id, 1);
//! # Ok(())
//! # }
//! ```

mod api;
mod client;
mod codec;
mod error_code;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod header;
mod limits;
pub mod messages;
mod server;
mod transport;
mod uuid;

pub use api::{Api, ApiKey, Message, Request};
pub use client::{ClientError, Connection, ConnectionError, Requests, Responses};
pub use codec::{CodecError, Encoded, Fault, List, TagValue, Tags};
pub use error_code::ErrorCode;
pub use frame::FrameError;
pub use header::RequestHeader;
pub use limits::{Limits, MAX_REQUEST_ITEMS};
pub use server::{Incoming, Listener, Relay, Reply, Responder, Service, relay, serve};
#[cfg(feature = "tls")]
pub use transport::Tls;
pub use transport::{
    BindError, CertificateFlaw, Identity, Network, Plaintext, Socket, Stream, TlsError, TlsFailure,
    Transport,
};
pub use uuid::Uuid;
