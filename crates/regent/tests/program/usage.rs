//! Mistakes get one line and the right exit status.

use std::net::TcpListener;

use test_servers::free_port;

use crate::support::{file, regent, run};

const NODE: &str = "node --id 1 --store memory://";

#[test]
fn a_wrong_command_line_exits_2() {
    for (arguments, words) in [
        ("nod", "similar subcommand"),
        ("node --idd 1", "'--id'"),
        ("node --id 1", "--store"),
        ("node --id -1 --store memory:// --listen 127.0.0.1:0", "'-1'"),
        ("node --id 1 --store mongo://x --listen 127.0.0.1:0", "no store called \"mongo\""),
        ("node --id 1 --store etcd://nohost --listen 127.0.0.1:0", "no HOST:PORT"),
        ("node --id 1 --store memory:// --listen 9092", "'9092'"),
        ("node --id 1 --store memory:// --listen 127.0.0.1:0 --roles boss", "broker, controller"),
        ("up --port 0 --nodes 0", "'0'"),
        ("up --port 65535", "lower --port"),
        ("up --port 0 --set nothing", "KEY=VALUE"),
        ("store ls brokers --store memory://", "'brokers'"),
        ("store restore no/such/file --store memory://", "cannot read no/such/file"),
        ("replay no/such/file", "cannot read no/such/file"),
        ("doctor --store mongo://x", "no store called"),
        ("store rm / --store memory://", "cannot be removed"),
    ] {
        let ran = run(&mut regent(arguments));
        ran.fails(2, words);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
#[cfg(feature = "takeover")]
fn a_wrong_takeover_exits_2_without_asking_the_store() {
    let store = format!("--store zk://127.0.0.1:{}", free_port().unwrap());
    for (arguments, words) in [
        ("--store memory://".to_owned(), "give --store zk://"),
        (format!("{store} --set num.partitions=3"), "is taken from the brokers"),
        (format!("{store} --advertise OTHER://127.0.0.1:0"), "matches no --listen"),
    ] {
        run(&mut regent(&format!("takeover --id 9 --listen 127.0.0.1:0 {arguments}")))
            .fails(2, words);
    }
    assert!(run(&mut regent("takeover --help")).stdout.starts_with("Experimental"));
}

#[test]
fn a_wrong_request_exits_2_without_asking_the_cluster() {
    let server = format!("127.0.0.1:{}", free_port().unwrap());
    let fails = |arguments: &str, words| {
        run(&mut regent(&format!("{arguments} --bootstrap-server {server}"))).fails(2, words);
    };
    fails("status --format yaml", "text, json");
    fails("topic create --topic a/b", "no topic name");
    fails("topic create --topic t --partitions 1 --replica-assignment 1", "cannot be used with");
    fails("topic create --topic t --replica-assignment 1:x", "no node id");
    fails("topic create --topic t --replica-assignment 1:2,3:3", "partition 1");
    fails("topic alter --topic t", "--partitions");
    fails("topic alter --topic t --partitions 3 --replica-assignment 1,2", "old and new");
    fails("topic alter --topic t --config a=1 --delete-config a", "both set and deleted");
    fails("elect --election-type preferred --topic t", "--partition");
    fails("elect --election-type preferred --all-topic-partitions --partition 0", "--partition");
    fails("reassign verify --reassignment-json-file no/such/file", "cannot read no/such/file");
}

#[test]
fn a_port_in_use_exits_1() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap();
    for arguments in [
        format!("{NODE} --listen {taken}"),
        format!("{NODE} --listen 127.0.0.1:0 --http {taken}"),
        format!("up --nodes 1 --port {}", taken.port()),
    ] {
        run(&mut regent(&arguments)).fails(1, &taken.to_string());
    }
}

#[test]
fn an_absent_cluster_or_store_exits_1() {
    let absent = format!("127.0.0.1:{}", free_port().unwrap());
    run(&mut regent(&format!("status --bootstrap-server {absent}"))).fails(1, "`regent up`");
    run(&mut regent(&format!("store ls / --store etcd://{absent}"))).fails(1, &absent);
}

#[test]
fn help_is_a_result_only_when_asked_for() {
    assert!(run(&mut regent("--help")).text().contains("reassign"));
    let bare = run(&mut regent(""));
    assert_eq!((bare.status, &*bare.stdout), (Some(2), ""));
    assert!(bare.stderr.contains("reassign"));
}

#[test]
fn a_mistake_in_the_stores_security_exits_2_and_repeats_no_password() {
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let secret = file("hunter2");
    let secret = secret.path().display();
    for (arguments, words) in [
        (format!("etcd://me:hunter2@{address}"), "must be given apart"),
        (format!("etcd://{address} --store-user me:hunter2"), "a name alone"),
        (format!("etcd://{address} --store-user me --store-password hunter2"), "unexpected"),
        (format!("{address} --store-user me --store-password-file hunter2"), "cannot read --store"),
        (format!("etcd://{address} --store-user me"), "has no password"),
        (format!("etcd://{address} --store-password-file {secret}"), "--store-user"),
        (format!("etcd://{address} --store-cert {secret} --store-key {secret}"), "--store-ca"),
        (format!("etcd://{address} --store-ca {secret}"), "certificate is unreadable"),
        (format!("etcd://{address} --store-set-acl"), "etcd has no ACLs"),
        (format!("{address} --store-set-acl"), "nobody to name"),
        (format!("{address} --store-digest"), "has no user"),
    ] {
        let ran = run(&mut regent(&format!("doctor --store {arguments}")));
        ran.fails(2, words);
        assert!(!ran.stderr.contains("hunter2"), "{ran:?}");
    }
    let mut help = regent("doctor --help");
    help.env("REGENT_STORE", "etcd://me:hunter2@host:1").env("REGENT_STORE_PASSWORD", "hunter2");
    assert!(!run(&mut help).text().contains("hunter2"));
}
