//! A gRPC stream that carries one request, and any number of replies.

use futures_util::{FutureExt, StreamExt, future, stream};
use http::uri::PathAndQuery;
use prost::Message;
use tokio::sync::oneshot;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::proto::Call;

/// Dropping it ends the stream.
pub(crate) struct Replies<T> {
    replies: Streaming<T>,
    /// Holds the request side open, because etcd's `grpc-proxy` ends a stream once that is closed.
    _open: oneshot::Sender<()>,
}

impl<T: Message + Default + 'static> Replies<T> {
    pub(crate) async fn open<C: Call<Reply = T>>(
        mut grpc: Grpc<Channel>,
        request: Request<C>,
    ) -> Result<Self, Status> {
        let (open, closed) = oneshot::channel();
        let silence = closed.into_stream().filter_map(|_| future::ready(None));
        let request = request.map(|message| stream::iter([message]).chain(silence));
        let method = PathAndQuery::from_static(C::METHOD);
        let replies = grpc.streaming(request, method, ProstCodec::default()).await?.into_inner();
        Ok(Self { replies, _open: open })
    }

    pub(crate) async fn next(&mut self) -> Result<T, Status> {
        self.replies.message().await?.ok_or_else(|| Status::unavailable("the stream has ended"))
    }
}
