//! TLS, roles and tokens, as an operator sets them up.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cluster::wire::messages::{DescribeConfigsRequest, DescribeConfigsResource};
use cluster::{Router, Tls, Transport};
use replica_log::Client;
use tempfile::TempDir;
use test_servers::{Authority, Certificate, PATIENCE, Process, eventually};

use crate::support::{
    Operator, await_log, exit_code, file, http, http_status, regent, run, up, word_after,
};

const NODE: &str = "node --id 1 --store memory:// --listen 127.0.0.1:0";
const TOKEN: &str = "a-token-that-nobody-guesses";

fn flags(prefix: &str, authority: &Authority, own: &Certificate) -> String {
    let [ca, cert, key] =
        [authority.certificate(), &own.certificate, &own.key].map(|it| it.display());
    format!("--{prefix}-ca {ca} --{prefix}-cert {cert} --{prefix}-key {key}")
}

fn named(authority: &Authority, name: &str) -> String {
    flags("tls", authority, &authority.issue(name).unwrap())
}

fn transport(authority: &Authority, name: &str) -> Transport {
    let own = authority.issue(name).unwrap();
    Tls::new()
        .trusting(authority.certificate())
        .presenting(own.certificate, own.key)
        .load()
        .unwrap()
}

#[tokio::main]
async fn assert_replicates(operator: &Operator, transport: Transport) {
    let router = Router::new([operator.server.parse().unwrap()]).with_transport(transport);
    let mut client = Client::new(router.topic("strict").await.unwrap()).with_timeout(PATIENCE);
    let offset = client.produce(0, &["hello"]).await.unwrap();
    assert_eq!(client.read(0, offset).await.unwrap()[0].value.as_deref(), Some(&b"hello"[..]));
}

#[test]
fn an_admin_changes_the_cluster_and_a_client_uses_it() {
    let authority = Authority::new().unwrap();
    let (up, operator) = up(&format!("--port 0 {} --tls-admin bob,alice", named(&authority, "n")));
    let (alice, guest) = (named(&authority, "alice"), named(&authority, "guest"));
    let create = "topic create --topic strict --replica-assignment 2:3:1 \
                  --config min.insync.replicas=3";
    operator.run(&format!("{create} {guest}")).fails(1, r#""guest" may not send"#);
    await_log(&up.process, r#"refused a request: the certificate of "guest""#);
    operator.json(&format!("{create} {alice}"));
    assert_replicates(&operator, transport(&authority, "guest"));

    for steer in ["autopilot off", "autopilot preview", "maintenance enable --broker 1"] {
        operator.run(&format!("{steer} {guest}")).fails(1, r#""guest" may not send"#);
    }
    operator.json(&format!("autopilot reset {alice}"));
    for look in ["status", "topic describe", "reassign list", "maintenance status"] {
        let ran = operator.run(&format!("{look} {guest}"));
        assert_eq!((ran.status, &*ran.stderr), (Some(0), ""), "{look}");
    }
    let mut by_variables = operator.command("explain --topic strict --partition 0");
    by_variables.env("REGENT_TLS_CA", authority.certificate());
    run(by_variables.env("REGENT_TLS_CERT", authority.issue("alice").unwrap().keystore)).text();
}

#[test]
fn a_command_says_at_once_why_it_is_not_let_in() {
    let (authority, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let kafkas = file("security.inter.broker.protocol=SSL");
    let mut node = regent(&format!("{NODE} {}", named(&authority, "n")));
    let node = Process::spawn(node.arg("--config").arg(kafkas.path())).unwrap();
    let operator = Operator { server: word_after(&node, "registered at ") };
    let holding = |own: anyhow::Result<_>| flags("tls", &authority, &own.unwrap());
    for (flags, words) in [
        (String::new(), "it expects TLS"),
        (format!("--tls-ca {}", authority.certificate().display()), "our certificate is missing"),
        (named(&other, "alice"), "its certificate is not signed by a trusted authority"),
        (holding(other.issue("alice")), "our certificate is not signed by a trusted authority"),
        (holding(authority.issue_expired("alice")), "our certificate has expired"),
    ] {
        let ran = operator.run(&format!("status --timeout 120 {flags}"));
        // Had it tried again until the timeout, it would not begin so.
        assert!(ran.stderr.starts_with("error: cannot talk to "), "{ran:#?}");
        ran.fails(1, words);
    }
    await_log(&node, "it does not speak TLS");

    let plain = Process::spawn(&mut regent(NODE)).unwrap();
    let operator = Operator { server: word_after(&plain, "registered at ") };
    operator.run(&format!("status {}", named(&authority, "alice"))).fails(1, "has TLS on");
}

#[test]
fn a_node_keeps_its_certificate_until_a_renewal_is_whole() {
    let authority = Authority::new().unwrap();
    let (own, renewed) = (authority.issue("n").unwrap(), authority.issue("n").unwrap());
    let line = format!("{NODE} {}", flags("tls", &authority, &own));
    let node = Process::spawn(&mut regent(&line)).unwrap();
    let operator = Operator { server: word_after(&node, "registered at ") };
    let list = format!("reassign list {}", named(&authority, "guest"));
    for (new, old, words) in [
        (&renewed.key, &own.key, "keeping the certificates that were read before"),
        (&renewed.certificate, &own.certificate, "new connections use them"),
    ] {
        fs::rename(new, old).unwrap();
        await_log(&node, words);
        operator.run(&list).text();
    }
}

#[test]
fn with_tls_a_node_takes_the_ssl_one_of_a_files_listeners() {
    let (authority, port) = (Authority::new().unwrap(), test_servers::free_port().unwrap());
    let kafkas = file(format!("listeners=PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:{port}"));
    let mut node = regent(&format!("node --id 1 --store memory:// {}", named(&authority, "n")));
    let node = Process::spawn(node.arg("--config").arg(kafkas.path())).unwrap();
    let operator = Operator { server: word_after(&node, "registered at ") };
    assert_eq!(operator.server, format!("127.0.0.1:{port}"));
    operator.run(&format!("reassign list {}", named(&authority, "guest"))).text();
    operator.run("reassign list").fails(1, "--tls-ca");
}

#[test]
fn flags_that_would_not_protect_exit_2() {
    let authority = Authority::new().unwrap();
    let own = authority.issue("n").unwrap();
    let mismatched = Certificate { key: authority.issue("n").unwrap().key, ..own.clone() };
    let elsewhere = authority.issue_for("n", &["localhost"]).unwrap();
    let short = file("too-short\n");
    for (flags, words) in [
        ("--tls-admin alice".to_owned(), "--tls-admin needs --tls-cert"),
        ("--tls-ca ca.pem".to_owned(), "--tls-ca needs --tls-cert"),
        ("--tls-cert own.pem".to_owned(), "--tls-cert needs --tls-ca"),
        ("--http-tls-ca ca.pem".to_owned(), "--http-tls-ca needs --http-tls-cert"),
        ("--tls-admin User:CN=alice".to_owned(), "a common name alone"),
        (flags("tls", &authority, &mismatched), "not the key of"),
        (flags("http-tls", &authority, &mismatched), "not the key of"),
        (flags("tls", &authority, &elsewhere), "not for the host 127.0.0.1"),
        (format!("--http-token-file {}", short.path().display()), "must be 16 to"),
    ] {
        run(&mut regent(&format!("{NODE} {flags}"))).fails(2, words);
    }
    run(regent(NODE).env("REGENT_HTTP_TOKEN", "")).fails(2, "must be 16 to");
}

/// The port is taken, so nothing ever listens beyond loopback.
#[test]
fn plaintext_beyond_loopback_must_be_allowed() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let local = taken.local_addr().unwrap();
    let anywhere = format!("0.0.0.0:{}", local.port());
    let kafka = format!("node --id 1 --store memory:// --listen {anywhere} --advertise {local}");
    for (line, flag, other) in [
        (kafka, "--allow-plaintext", "--http-allow-plaintext"),
        (format!("{NODE} --http {anywhere}"), "--http-allow-plaintext", "--allow-plaintext"),
        (format!("up --port 0 --http {anywhere}"), "--http-allow-plaintext", "--allow-plaintext"),
    ] {
        let run = |flag| run(regent(&format!("{line} {flag}")).env("REGENT_LOG", "off"));
        run(other).fails(2, flag);
        run(flag).fails(1, "in use");
    }
}

#[test]
fn a_token_opens_all_but_the_probes_which_need_none() {
    let token = file(format!("\u{feff}{TOKEN}\r\n"));
    let (up, _) = up(&format!("--port 0 --nodes 1 --http-token-file {}", token.path().display()));
    let address = word_after(&up.process, "http://");
    let send = |request, value: &str| http(&address, request, &[("Authorization", value)]).unwrap();
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("anyone:{TOKEN}")));
    for request in ["GET /", "GET /main.js", "GET /metrics", "GET /api/timeline"] {
        for wrong in ["", "Bearer a-token-that-nobody-guessed"] {
            let refusal = send(request, wrong);
            assert_eq!(refusal.status, 401);
            assert!(refusal.header("www-authenticate").starts_with("Basic "));
        }
        for right in [&format!("Bearer {TOKEN}"), &basic] {
            assert_eq!(send(request, right).status, 200);
        }
    }
    let stop = "POST /api/nodes/1/stop";
    assert_eq!([stop, "GET /healthz/../metrics"].map(|it| send(it, "").status), [401; 2]);
    // A browser that knows the password sends it for other sites too.
    let from_elsewhere = [("Authorization", &*basic), ("Origin", "http://other.example")];
    assert_eq!(http(&address, stop, &from_elsewhere).unwrap().status, 403);
    assert_eq!(["/healthz", "/readyz"].map(|it| http_status(&address, it).unwrap()), [200; 2]);
}

/// The status for a GET over TLS, or `None` if there was no answer.
fn https(
    address: &str,
    path: &str,
    authority: &Authority,
    own: Option<&Certificate>,
) -> Option<u16> {
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};

    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority.certificate()).unwrap()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let config = rustls::ClientConfig::builder_with_provider(provider);
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let config = match own {
        Some(Certificate { certificate, key, .. }) => {
            let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
            config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap()).unwrap()
        }
        None => config.with_no_client_auth(),
    };
    let session = rustls::ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap());
    let mut stream =
        rustls::StreamOwned::new(session.unwrap(), TcpStream::connect(address).unwrap());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").ok()?;
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).ok()?;
    str::from_utf8(&start[9..]).unwrap().parse().ok()
}

#[test]
fn the_dashboard_of_a_node_with_tls_is_for_admins() {
    let (authority, other) = (Authority::new().unwrap(), Authority::new().unwrap());
    let node = format!("{NODE} --http 127.0.0.1:0 {} --tls-admin alice", named(&authority, "n"));
    let open = Process::spawn(&mut regent(&node)).unwrap();
    let address = word_after(&open, "http://");
    let paths = ["/healthz", "/metrics", "/api/timeline"];
    assert_eq!(paths.map(|it| http_status(&address, it).unwrap()), [200, 200, 403]);

    let for_http = flags("http-tls", &authority, &authority.issue("web").unwrap());
    let mutual = Process::spawn(&mut regent(&format!("{node} {for_http}"))).unwrap();
    let address = word_after(&mutual, "https://");
    await_log(&mutual, "loaded");
    for (own, expected) in [
        (None, [200, 403, 403].map(Some)),
        (Some(authority.issue("guest")), [200, 200, 403].map(Some)),
        (Some(authority.issue("alice")), [200; 3].map(Some)),
        (Some(authority.issue_expired("alice")), [None; 3]),
        (Some(other.issue("alice")), [None; 3]),
    ] {
        let own = own.transpose().unwrap();
        assert_eq!(paths.map(|it| https(&address, it, &authority, own.as_ref())), expected);
    }
    assert!(http_status(&address, "/healthz").is_err());
}

#[tokio::main]
async fn described_settings(address: &str, transport: &Transport) -> String {
    let resources = [(4, "1"), (4, ""), (2, "t")].map(|(kind, name)| DescribeConfigsResource {
        resource_type: kind,
        resource_name: name.into(),
        ..Default::default()
    });
    let request = DescribeConfigsRequest { resources: resources.into(), ..Default::default() };
    let mut connection = transport.connect(address, "test", PATIENCE).await.unwrap();
    format!("{:?}", connection.call(&request, 4).await.unwrap())
}

#[test]
fn no_secret_shows_anywhere() {
    let (authority, recordings) = (Authority::new().unwrap(), TempDir::new().unwrap());
    let own = authority.issue("n").unwrap();
    let key = fs::read_to_string(&own.key).unwrap();
    let line = format!("{NODE} --http 127.0.0.1:0 {}", flags("tls", &authority, &own));
    let mut command = regent(&line);
    command.env("REGENT_HTTP_TOKEN", TOKEN).env("REGENT_LOG", "trace");
    command.env("REGENT_CONTROLLER_RECORDING_DIR", recordings.path());
    let mut node = Process::spawn(&mut command).unwrap();
    let (server, address) = (word_after(&node, "registered at "), word_after(&node, "http://"));
    let operator = Operator { server };
    operator.json(&format!("topic create --topic t {}", named(&authority, "n")));

    let mut seen =
        vec![(described_settings(&operator.server, &transport(&authority, "n")), "min.in")];
    let bearer = format!("Bearer {TOKEN}");
    for (path, sign) in [("metrics", "kafka_"), ("api/overview", "nodes"), ("api/timeline", "text")]
    {
        let get =
            |value: &str| http(&address, &format!("GET /{path}"), &[("Authorization", value)]);
        seen.push((format!("{:?}", get(&bearer).unwrap()), sign));
        seen.push((format!("{:?}", get(&format!("{bearer}!")).unwrap()), "needs the token"));
    }
    seen.push((fs::read_to_string(format!("/proc/{}/cmdline", node.id())).unwrap(), "--tls-key"));
    node.terminate().unwrap();
    assert_eq!(exit_code(&mut node), Some(0));
    seen.push((node.log(), "registered"));
    let recording =
        eventually("a recording", || Ok(fs::read(recordings.path().join("node-1-000001.rec"))?));
    seen.push((String::from_utf8_lossy(&recording.unwrap()).into_owned(), "SSL://"));

    // The key itself where its path belongs, as many a container is set up.
    let misplaced = |line: &str| {
        let mut command = regent(line);
        command.env("REGENT_TLS_CA", authority.certificate()).env("REGENT_HTTP_TOKEN", TOKEN);
        let ran = run(command.env("REGENT_TLS_CERT", &own.certificate).env("REGENT_TLS_KEY", &key));
        ran.stdout + &ran.stderr
    };
    let mut for_store = regent("doctor --store memory://");
    for variable in ["REGENT_STORE_CA", "REGENT_STORE_CERT"] {
        for_store.env(variable, &own.certificate);
    }
    seen.push((run(for_store.env("REGENT_STORE_KEY", &key)).stderr, "PEM text"));
    seen.extend([(misplaced(NODE), "it is PEM text"), (misplaced("node --help"), "--tls-key")]);

    for (text, sign) in seen {
        assert!(text.contains(sign), "{sign:?} is not in {text}");
        for secret in key.lines().filter(|line| line.len() == 64).chain([TOKEN]) {
            assert!(!text.contains(secret), "{text}");
        }
    }
}
