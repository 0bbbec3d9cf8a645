//! TLS over loopback sockets, with certificates that each test makes.
#![cfg(test)]

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;
use test_servers::{Authority, Certificate, PATIENCE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use wire::CertificateFlaw::{Expired, Missing, Untrusted, WrongHost};
use wire::TlsFailure::{OurCertificate, TheirCertificate};
use wire::messages::{MetadataRequest, MetadataResponse};
use wire::{
    Api, BindError, CodecError, Connection, ConnectionError, Identity, Incoming, Limits, Plaintext,
    Relay, Reply, Service, Stream, Tls, TlsFailure, Transport,
};

/// Tells each client who it is.
struct Mirror;

impl Service for Mirror {
    fn apis(&self) -> Vec<Api> {
        vec![Api::of::<MetadataRequest>()]
    }

    async fn handle(&self, incoming: Incoming) -> Result<Reply, CodecError> {
        let cluster_id = Some(incoming.identity().to_string());
        Ok(incoming.reply(&MetadataResponse { cluster_id, ..Default::default() }))
    }
}

async fn serve(transport: &Transport) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(wire::serve(transport.secure(listener), Mirror, Limits::default()));
    address
}

fn trusting(authority: &Authority) -> Tls {
    Tls::new().trusting(authority.certificate())
}

fn holding(authority: &Authority, own: &Certificate) -> Tls {
    trusting(authority).presenting(&own.certificate, &own.key)
}

fn named(authority: &Authority, name: &str) -> Transport {
    holding(authority, &authority.issue(name).unwrap()).load().unwrap()
}

async fn ask(connection: &mut Connection) -> Result<String, ConnectionError> {
    let response = connection.call(&MetadataRequest::default(), 12).await;
    Ok(response.map_err(|error| error.failure)?.cluster_id.unwrap())
}

async fn who_am_i(client: &Transport, address: &str) -> Result<String, TlsFailure> {
    let answer = match client.connect(address, "test", PATIENCE).await {
        Ok(mut connection) => ask(&mut connection).await,
        Err(error) => Err(error.failure),
    };
    answer.map_err(|failure| match (failure.outcome_unknown(), failure) {
        (false, ConnectionError::Tls(failure)) => failure,
        (_, other) => panic!("{other}"),
    })
}

#[tokio::test]
async fn each_end_learns_the_others_name() {
    let authority = Authority::new().unwrap();
    let address = serve(&named(&authority, "node")).await;
    let client = named(&authority, "alice");
    let mut connection = client.connect(&address, "node", PATIENCE).await.unwrap();
    assert_eq!(ask(&mut connection).await.unwrap(), r#"the certificate of "alice""#);
    assert_eq!(connection.identity().unwrap().to_string(), r#"the certificate of "node""#);
}

#[tokio::test]
async fn a_client_is_told_what_is_wrong_with_its_certificate() {
    let (authority, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let own = holding(&authority, &authority.issue("node").unwrap());
    let strict = serve(&own.clone().load().unwrap()).await;
    let lenient = serve(&own.admitting_anonymous().load().unwrap()).await;

    let anonymous = trusting(&authority).load().unwrap();
    assert_eq!(who_am_i(&anonymous, &strict).await, Err(OurCertificate(Missing)));
    assert_eq!(who_am_i(&anonymous, &lenient).await.unwrap(), "a client without a certificate");
    for (own, flaw) in
        [(other.issue("node"), Untrusted), (authority.issue_expired("node"), Expired)]
    {
        let client = holding(&authority, &own.unwrap()).load().unwrap();
        for address in [&strict, &lenient] {
            assert_eq!(who_am_i(&client, address).await, Err(OurCertificate(flaw.clone())));
        }
    }
}

#[tokio::test]
async fn a_servers_bad_certificate_is_refused_by_clients_and_by_its_own_check() {
    let (authority, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let client = named(&authority, "alice");
    assert_eq!(client.own_name("127.0.0.1"), Ok(Some("alice".to_owned())));
    for (own, flaw) in [
        (other.issue("node"), Untrusted),
        (authority.issue_expired("node"), Expired),
        (authority.issue_for("node", &["localhost"]), WrongHost("127.0.0.1".to_owned())),
    ] {
        let server = holding(&authority, &own.unwrap()).load().unwrap();
        let complaint = server.own_name("127.0.0.1").unwrap_err().cause;
        assert_eq!(complaint, format!("the certificate {flaw}"));
        assert_eq!(who_am_i(&client, &serve(&server).await).await, Err(TheirCertificate(flaw)));
    }
}

#[tokio::test]
async fn tls_at_one_end_only_is_named() {
    let (tls, plaintext) = (named(&Authority::new().unwrap(), "node"), Transport::default());
    assert_eq!(who_am_i(&plaintext, &serve(&tls).await).await, Err(TlsFailure::Expected));
    assert_eq!(who_am_i(&tls, &serve(&plaintext).await).await, Err(TlsFailure::HungUp));
}

/// It cannot read the key 200, and trusts only `alice` with that.
struct Doorman(mpsc::UnboundedSender<()>);

impl Relay for Doorman {
    async fn answer(&self, _: Incoming) -> Result<Option<Reply>, CodecError> {
        Ok(None)
    }

    fn trusts(&self, sender: &Identity, api_key: i16) -> bool {
        (sender, api_key) == (&Identity::Certified(Some("alice".into())), 200)
    }

    async fn connect(&self) -> Result<Connection, String> {
        self.0.send(()).unwrap();
        Err("it has been counted".to_owned())
    }
}

#[tokio::test]
async fn a_relay_passes_on_what_it_cannot_read_only_for_those_it_trusts() {
    let (authority, (doorman, mut passed)) = (Authority::new().unwrap(), mpsc::unbounded_channel());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listener = named(&authority, "node").secure(listener);
    tokio::spawn(wire::relay(listener, Doorman(doorman), Limits::default()));

    for (name, key, is_passed) in
        [("guest", 200, false), ("alice", 201, false), ("alice", 200, true)]
    {
        let mut stream = raw_client(&authority, name, address).await;
        stream.write_all(&[0, 0, 0, 8, 0, key, 0, 0, 0, 0, 0, 1]).await.unwrap();
        stream.flush().await.unwrap();
        let _closed = timeout(PATIENCE, stream.read(&mut [0])).await.unwrap();
        assert_eq!(passed.try_recv().is_ok(), is_passed, "{name} {key}");
    }
}

async fn raw_client(authority: &Authority, name: &str, server: SocketAddr) -> impl Stream + use<> {
    let (own, mut roots) = (authority.issue(name).unwrap(), RootCertStore::empty());
    roots.add(PemObject::from_pem_file(authority.certificate()).unwrap()).unwrap();
    let chain = vec![PemObject::from_pem_file(own.certificate).unwrap()];
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&rustls::version::TLS12])
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(chain, PemObject::from_pem_file(own.key).unwrap());
    let stream = TcpStream::connect(server).await.unwrap();
    TlsConnector::from(Arc::new(config.unwrap())).connect(server.ip().into(), stream).await.unwrap()
}

#[tokio::test]
async fn a_silent_peer_delays_no_other() {
    let transport = named(&Authority::new().unwrap(), "node");
    let address = serve(&transport).await;
    let silent = TcpStream::connect(&address).await.unwrap();
    // Were it to wait for the silent one's ten seconds, that one would be closed by now.
    who_am_i(&transport, &address).await.unwrap();
    let silent = silent.into_std().unwrap();
    assert_eq!(silent.peek(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test(start_paused = true)]
async fn a_handshake_that_never_comes_is_given_up() {
    let transport = named(&Authority::new().unwrap(), "node");
    let (_near, far) = tokio::io::duplex(64);
    let accepted = transport.accept(far, SocketAddr::from(([127, 0, 0, 1], 0)));
    assert!(timeout(PATIENCE, accepted).await.unwrap().is_none());
}

#[tokio::test]
async fn renewed_files_serve_new_connections_and_leave_old_ones_be() {
    let (old, new) = (Authority::new().unwrap(), Authority::new().unwrap());
    let (before, after) = (old.issue("node").unwrap(), new.issue("node").unwrap());
    let (old_client, new_client) = (named(&old, "alice"), named(&new, "bob"));
    let folder = TempDir::new().unwrap();
    let trusted = folder.path().join("trusted.pem");
    fs::copy(old.certificate(), &trusted).unwrap();
    let server = Tls::new().trusting(&trusted).presenting(&before.certificate, &before.key);
    let address = serve(&server.load().unwrap()).await;
    let mut earlier = old_client.connect(&address, "test", PATIENCE).await.unwrap();
    ask(&mut earlier).await.unwrap();

    fs::copy(new.certificate(), &trusted).unwrap();
    fs::copy(&after.certificate, &before.certificate).unwrap();
    fs::copy(&after.key, &before.key).unwrap();
    let renewal = async {
        while who_am_i(&new_client, &address).await.is_err() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(PATIENCE, renewal).await.unwrap();
    assert_eq!(who_am_i(&old_client, &address).await, Err(TheirCertificate(Untrusted)));
    ask(&mut earlier).await.unwrap();
}

#[test]
fn a_bad_file_is_named_and_never_quoted() {
    let authority = Authority::new().unwrap();
    let (own, other) = (authority.issue("node").unwrap(), authority.issue("node").unwrap());
    let (folder, key) = (TempDir::new().unwrap(), fs::read_to_string(&own.key).unwrap());
    let save = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    };
    let load = |certificate: &Path, key: &Path| Tls::new().presenting(certificate, key).load();
    let secret = key.lines().nth(1).unwrap();
    let one_line = save("one-line", &key.replace('\n', " "));
    for (certificate, key, words) in [
        (&own.certificate, other.key, "it is not the key of the first certificate"),
        (&own.certificate, own.certificate.clone(), "no private key"),
        (&own.key, own.key.clone(), "no certificate"),
        (&own.certificate, folder.path().join("absent"), "absent for TLS: No such file"),
        (&own.certificate, save("big", &key.repeat(10_000)), "over 1 MiB"),
        (&own.certificate, save("e", &key.replace("PRIV", "ENCRYPTED PRIV")), "is encrypted"),
        (&own.certificate, one_line.clone(), "line breaks"),
        (&one_line, own.key.clone(), "one-line for TLS"),
        (&own.certificate, key.clone().into(), "it is PEM text"),
    ] {
        let error = load(certificate, &key).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert!(!format!("{error} {error:?}").contains(secret), "{words}");
    }

    let from_windows = save("windows", &format!("\u{feff}{}", key.replace('\n', "\r\n")));
    load(&own.certificate, &from_windows).unwrap();
    let loaded = load(&own.keystore, &own.keystore).unwrap();
    let paths = Tls::new().presenting(&own.keystore, &own.keystore);
    assert_eq!(format!("{loaded:?}"), format!("Transport(Some({paths:?}))"));
}

/// The port is taken, so nothing ever listens beyond loopback.
#[test]
fn plaintext_beyond_loopback_must_be_allowed() {
    let (plaintext, tls) = (Transport::default(), named(&Authority::new().unwrap(), "node"));
    let taken = plaintext.bind("localhost:0", Plaintext::LoopbackOnly).unwrap();
    let local = taken.local_addr().unwrap();
    let anywhere = (if local.is_ipv4() { "0.0.0.0" } else { "::" }, local.port());
    assert!(matches!(plaintext.bind(anywhere, Plaintext::LoopbackOnly), Err(BindError::Exposed)));
    assert!(matches!(plaintext.bind(anywhere, Plaintext::Anywhere), Err(BindError::Io(_))));
    assert!(matches!(tls.bind(anywhere, Plaintext::LoopbackOnly), Err(BindError::Io(_))));
}
