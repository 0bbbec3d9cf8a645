//! The client against a scripted server, over loopback sockets.
#![cfg(test)]

mod common;

use bytes::Bytes;
use common::{BRIEF, PATIENCE, RawPeer, listen};
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use wire::messages::*;
use wire::{Connection, ConnectionError, ErrorCode, Fault, FrameError, MAX_REQUEST_ITEMS, Message};

async fn connect() -> (Connection, RawPeer) {
    let (listener, address) = listen().await.unwrap();
    let connection = Connection::open(&address, "test", PATIENCE).await.unwrap();
    (connection, RawPeer(listener.accept().await.unwrap().0))
}

/// Answers one request that has a classic response header, and returns its key and version.
async fn answer(server: &mut RawPeer, body: &[u8]) -> Bytes {
    let request = server.receive().await.unwrap();
    server.send(&[&request[4..8], body]).await;
    request.slice(..4)
}

async fn call(connection: &mut Connection) -> Result<MetadataResponse, ConnectionError> {
    connection.call(&MetadataRequest::default(), 1).await.map_err(|error| error.failure)
}

async fn assert_unusable(mut connection: Connection) {
    let failure = call(&mut connection).await.unwrap_err();
    assert!(matches!(failure, ConnectionError::Unusable) && !failure.outcome_unknown());
}

async fn assert_usable(mut connection: Connection, mut server: RawPeer) {
    let response = MetadataResponse { controller_id: 4, ..Default::default() };
    let body = response.encode(1).unwrap();
    let (received, asked) = tokio::join!(call(&mut connection), answer(&mut server, &body));
    assert_eq!((received.unwrap(), &asked[..]), (response, &[0, 3, 0, 1][..]));
}

#[tokio::test]
async fn a_fixed_version_needs_no_negotiation() {
    let (connection, server) = connect().await;
    assert_usable(connection, server).await;
}

#[tokio::test]
async fn negotiation_steps_down_for_an_old_server_and_happens_once() {
    let (mut connection, mut server) = connect().await;
    let offer = |api_key, max_version| ApiVersion { api_key, max_version, ..Default::default() };
    let api_keys = vec![offer(18, 2), offer(3, 5), offer(19, 99), offer(4, 3)];
    let listing = ApiVersionsResponse { api_keys, ..Default::default() };
    let error_code = ErrorCode::UNSUPPORTED_VERSION;
    let refusal = ApiVersionsResponse { error_code, ..listing.clone() };

    let (best, ()) = tokio::join!(connection.best_version::<MetadataRequest>(), async {
        assert_eq!(answer(&mut server, &refusal.encode(0).unwrap()).await, &[0, 18, 0, 4][..]);
        assert_eq!(answer(&mut server, &listing.encode(2).unwrap()).await, &[0, 18, 0, 2][..]);
    });
    assert_eq!(best.unwrap(), 5);
    assert_eq!(connection.best_version::<CreateTopicsRequest>().await.unwrap(), 7);

    let too_old = connection.best_version::<LeaderAndIsrRequest>().await;
    let absent = connection.best_version::<FetchRequest>().await;
    for error in [too_old.unwrap_err(), absent.unwrap_err()] {
        assert!(matches!(error.failure, ConnectionError::NoCommonVersion(_)), "{error}");
    }
    assert_usable(connection, server).await;
}

#[tokio::test]
async fn a_request_that_cannot_be_encoded_leaves_the_connection_usable() {
    let (mut connection, server) = connect().await;
    let error = connection.call(&MetadataRequest::default(), 99).await.unwrap_err();
    assert!(matches!(error.failure, ConnectionError::Encode(_)), "{error}");

    let producer_id_filters = vec![0; MAX_REQUEST_ITEMS + 1];
    let too_many = ListTransactionsRequest { producer_id_filters, ..Default::default() };
    let failure = connection.call(&too_many, 0).await.unwrap_err().failure;
    assert!(
        matches!(failure, ConnectionError::Encode(cause) if cause.fault == Fault::TooManyItems)
    );
    assert_usable(connection, server).await;
}

#[tokio::test]
async fn a_timeout_ends_the_connection() {
    let (mut connection, _silent) = connect().await;
    connection.set_timeout(BRIEF);
    let failure = call(&mut connection).await.unwrap_err();
    assert!(matches!(failure, ConnectionError::TimedOut(BRIEF)) && failure.outcome_unknown());
    assert_unusable(connection).await;
}

#[tokio::test]
async fn a_cancelled_call_ends_the_connection() {
    let (mut connection, mut server) = connect().await;
    tokio::select! {
        outcome = call(&mut connection) => panic!("nothing was answered, yet {outcome:?}"),
        request = server.receive() => assert!(request.is_some()),
    }
    assert_eq!(server.receive().await, None);
    assert_unusable(connection).await;
}

#[tokio::test]
async fn a_bad_response_ends_the_connection() {
    async fn failure_on(response: Option<&[u8]>) -> ConnectionError {
        let (mut connection, mut server) = connect().await;
        let (outcome, ()) = tokio::join!(call(&mut connection), async move {
            server.receive().await.unwrap();
            if let Some(response) = response {
                server.0.write_all(response).await.unwrap();
            }
        });
        assert_unusable(connection).await;
        outcome.unwrap_err()
    }

    let misnumbered = failure_on(Some(&[0, 0, 0, 4, 0, 0, 0, 9])).await;
    assert!(matches!(misnumbered, ConnectionError::OutOfStep { sent: 1, received: 9 }));
    assert!(matches!(
        failure_on(Some(&[0, 0, 0, 5, 0, 0, 0, 1, 0])).await,
        ConnectionError::Decode(_)
    ));
    assert!(matches!(
        failure_on(Some(b"HTTP")).await,
        ConnectionError::Frame(FrameError::Size { .. })
    ));
    assert!(matches!(failure_on(None).await, ConnectionError::Closed));
}

#[tokio::test]
async fn the_server_closing_an_idle_connection_is_noticed() {
    let (mut connection, server) = connect().await;
    drop(server);
    connection.closed().await;
    assert_unusable(connection).await;
}

#[tokio::test]
async fn watching_for_a_close_can_be_cancelled() {
    let (mut connection, server) = connect().await;
    assert_eq!(connection.closed().now_or_never(), None);
    assert_usable(connection, server).await;
}

#[tokio::test]
async fn a_failure_to_connect_names_the_address() {
    let error = Connection::open("no-port", "test", PATIENCE).await.unwrap_err();
    assert!(error.to_string().starts_with("no answer from no-port: cannot connect"), "{error}");
}

#[tokio::test]
async fn a_connection_whose_call_was_cancelled_makes_no_pipeline() {
    let (mut connection, _server) = connect().await;
    assert!(call(&mut connection).now_or_never().is_none());
    assert!(matches!(connection.into_pipeline().unwrap_err().failure, ConnectionError::Unusable));
}
