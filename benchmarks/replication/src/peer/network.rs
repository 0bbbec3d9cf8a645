//! How one of openraft's groups calls its other members.

use std::fmt::Debug;
use std::future::ready;

use futures_util::{FutureExt, Stream, StreamExt, stream};
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};

use super::Types;
use super::link::Link;
use super::protocol::{Group, Request, Response};

type Appended = Result<AppendResult<Types>, RPCError<Types>>;

pub(super) struct Members {
    /// By node id.
    pub(super) links: Vec<(u64, Link)>,
    pub(super) group: Group,
    pub(super) is_pipelined: bool,
}

pub(super) struct Member {
    link: Link,
    group: Group,
    is_pipelined: bool,
}

impl RaftNetworkFactory<Types> for Members {
    type Network = Member;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Member {
        let (_, link) = self.links.iter().find(|(id, _)| *id == target).expect("a known node");
        Member { link: link.clone(), group: self.group, is_pipelined: self.is_pipelined }
    }

    /// A heartbeat's stream has one request, for which a plain call is cheaper.
    async fn new_heartbeat_client(&mut self, target: u64, node: &EmptyNode) -> Member {
        Member { is_pipelined: false, ..self.new_client(target, node).await }
    }
}

impl RaftNetworkV2<Types> for Member {
    type SnapshotData = Vec<u8>;

    async fn append_entries(&mut self, rpc: AppendEntriesRequest<Types>, _: RPCOption) -> Appended {
        appended(self.call(Request::Append(rpc)).await?)
    }

    fn stream_append<S>(
        &mut self,
        input: S,
        option: RPCOption,
    ) -> BoxFuture<'_, Result<BoxStream<'_, Appended>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        if self.is_pipelined {
            ready(self.pipeline(input)).boxed()
        } else {
            stream_append_sequential(self, input, option)
        }
    }

    async fn vote(
        &mut self,
        rpc: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(Request::Vote(rpc)).await? {
            Response::Vote(vote) => Ok(vote),
            other => Err(unreachable(&other).into()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Vec<u8>>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        match self.call(Request::Snapshot(vote, snapshot.meta, snapshot.snapshot)).await? {
            Response::Snapshot(response) => Ok(response),
            other => Err(unreachable(&other).into()),
        }
    }
}

impl Member {
    async fn call(&self, request: Request) -> Result<Response, Unreachable<Types>> {
        self.link.call(self.group, request).await.map_err(|error| unreachable(&error))
    }

    fn pipeline(
        &self,
        mut input: impl Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    ) -> Result<BoxStream<'static, Appended>, RPCError<Types>> {
        let (link, group) = (self.link.clone(), self.group);
        let (id, mut responses) = link.open_stream().map_err(|error| unreachable(&error))?;
        // openraft ends the input when it drops the output.
        tokio::spawn(async move {
            while let Some(rpc) = input.next().await {
                link.send(id, group, Request::Streamed(rpc));
            }
            link.send(id, group, Request::EndOfStream);
        });
        Ok(stream::poll_fn(move |context| responses.poll_recv(context)).map(appended).boxed())
    }
}

fn appended(response: Response) -> Appended {
    match response {
        Response::Append(result) => Ok(result.map_err(Into::into)),
        other => Err(unreachable(&other).into()),
    }
}

fn unreachable(cause: &impl Debug) -> Unreachable<Types> {
    Unreachable::from_string(format!("{cause:?}"))
}
