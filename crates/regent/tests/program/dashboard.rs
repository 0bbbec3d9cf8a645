//! The dashboard's routes. What the page makes of them is tested in `tests/browser`.

use std::net::TcpListener;

use anyhow::ensure;
use serde_json::{Value, json};
use test_servers::{Process, eventually, free_ports};

use crate::support::{Operator, Reply, Up, each, http, regent, run, up, word_after};

struct Dashboard(String);

impl Dashboard {
    fn of(process: &Process) -> Self {
        Self(word_after(process, "http://"))
    }

    fn of_up(arguments: &str) -> (Self, Up, Operator) {
        let (up, operator) = up(&format!("--port {} {arguments}", free_ports(3).unwrap().start));
        (Self::of(&up.process), up, operator)
    }

    fn send(&self, request: &str, headers: &[(&str, &str)]) -> Reply {
        http(&self.0, request, headers).unwrap()
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let reply = self.send(&format!("GET /api/{path}"), &[]);
        assert_eq!(reply.status, 200, "{reply:#?}");
        serde_json::from_str(&reply.body).unwrap()
    }

    #[track_caller]
    fn refuses(&self, request: &str, headers: &[(&str, &str)], status: u16, words: &str) {
        let reply = self.send(request, headers);
        let error = serde_json::from_str::<Value>(&reply.body).unwrap()["error"].to_string();
        assert!(reply.status == status && error.contains(words), "{request}: {reply:#?}");
    }

    fn press(&self, node: i32, action: &str) {
        let reply = self.send(&format!("POST /api/nodes/{node}/{action}"), &[]);
        assert_eq!(reply.status, 204, "{reply:#?}");
    }

    /// The overview, once it agrees with `regent status` ending in `exit`.
    fn once_as_status(&self, operator: &Operator, exit: i32) -> Value {
        self.once("overview", |overview| {
            let status = operator.run("status --format json").json(exit);
            overview["status"].as_object().unwrap().iter().all(|(name, it)| status[name] == *it)
        })
    }

    fn once(&self, path: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(path, || {
            let answer = self.json(path);
            ensure!(test(&answer), "{answer:#}");
            Ok(answer)
        })
        .unwrap()
    }
}

#[test]
fn the_overview_and_the_map_follow_a_node_down_and_up() {
    let (dashboard, _up, operator) = Dashboard::of_up("--http 127.0.0.1:0 --rack a --rack b");
    operator.json("topic create --topic few --replica-assignment 2,3");
    operator.json("topic create --topic pair --replica-assignment 2:3");
    operator.json(
        "topic create --topic strict --replica-assignment 3:2 --config min.insync.replicas=2",
    );
    let before = dashboard.once_as_status(&operator, 0);
    assert_eq!(each(&before["status"]["nodes"], "rack"), json!(["a", "b", "a"]));
    assert_eq!((&before["stale"], &before["absent"]), (&json!(null), &json!([])));

    dashboard.press(2, "stop");
    dashboard.press(2, "stop");
    let letters = json!(["x.", "uuuuuu", "u", "i"]);
    let map = dashboard.once("map", |it| each(&it["runs"], "states") == letters);
    assert_eq!(
        map["runs"][0],
        json!({"topic": "few", "first": 0, "states": "x.", "leaders": [null, 3]})
    );
    let after = dashboard.once_as_status(&operator, 3);
    let absent =
        json!({"id": 2, "rack": "b", "holds_replicas": true, "candidate": true, "replicas": 9});
    assert_eq!(after["absent"], json!([absent]));
    assert_eq!(each(&after["embedded"], "running"), json!([true, false, true]));

    dashboard.press(2, "start");
    let again = dashboard.once("overview", |it| it["status"]["healthy"] == true);
    let addresses = |overview: &Value| each(&overview["status"]["nodes"], "address");
    assert_eq!(addresses(&again), addresses(&before));
    dashboard.once("map", |it| it["runs"][2]["states"] == "p");
}

#[test]
fn a_frozen_controller_is_replaced_and_reported_until_it_thaws() {
    let (dashboard, _up, operator) = Dashboard::of_up(
        "--http 127.0.0.1:0 --set session.timeout.ms=60000 --set hang.detection.timeout.ms=2000",
    );
    let frozen = operator.json("status")["controller"].as_i64().unwrap();
    let (id, at) = (i32::try_from(frozen).unwrap(), usize::try_from(frozen - 1).unwrap());
    operator.json(&format!("topic create --topic alone --replica-assignment {id}"));

    dashboard.press(id, "freeze");
    dashboard.press(id, "freeze");
    let letters = json!(["s", "uuuuuu"]);
    dashboard.once("map", |it| each(&it["runs"], "states") == letters);
    let overview = dashboard.once("overview", |it| it["status"]["stalled_partitions"] == 1);
    let status = &overview["status"];
    assert_eq!(overview["embedded"][at], json!({"id": id, "running": true, "frozen": true}));
    assert_eq!(status["healthy"], false);
    let hang = &status["nodes"][at]["hang"];
    let others: Vec<_> = (1..=3).filter(|&other| other != id).collect();
    assert_eq!(
        (&hang["symptom"], &hang["observers"], &hang["demoted"]),
        (&json!("silent"), &json!(others), &json!(true))
    );
    eventually("the gauge", || {
        let gauge = format!("regent_stalled_partitions{{node=\"{}\"}} 1\n", status["controller"]);
        ensure!(dashboard.send("GET /metrics", &[]).body.contains(&gauge));
        Ok(())
    })
    .unwrap();
    assert_eq!(dashboard.send("GET /readyz", &[]).status, 503);

    dashboard.press(id, "thaw");
    dashboard.once("overview", |it| it["status"]["healthy"] == true);
    dashboard.press(id, "freeze");
    dashboard.press(id, "stop");
    dashboard.press(id, "start");
    dashboard.once("overview", |it| it["status"]["healthy"] == true);
}

#[test]
fn without_a_controller_the_overview_is_what_a_node_last_heard() {
    let (dashboard, _up, _) = Dashboard::of_up("--http 127.0.0.1:0 --nodes 1");
    dashboard.once("overview", |it| it["status"]["partitions"] == 6);
    dashboard.press(1, "stop");
    let overview = dashboard.once("overview", |it| it["stale"] == "no node is running");
    let status = &overview["status"];
    assert_eq!((&status["healthy"], &status["controller"]), (&json!(false), &json!(null)));
    assert_eq!(status["partitions"], 6);
    assert_eq!(dashboard.send("GET /readyz", &[]).status, 503);
}

#[test]
fn the_controller_is_asked_and_its_refusals_are_passed_on() {
    let (dashboard, _up, operator) = Dashboard::of_up("--http 127.0.0.1:0 --rack a&b --rack c");
    operator.json("topic create --topic few --replica-assignment 2:1,3:1");
    assert_eq!(dashboard.json("explain?topic=few&partition=0")["leader"], 2);
    assert_eq!(dashboard.json("what-if?rack=a%26b")["failed"], json!([1, 3]));
    assert_eq!(dashboard.json("what-if?broker=1&broker=2")["toll"]["offline"], 1);
    assert_eq!(dashboard.json("balancing"), json!({"drained": [], "plan": null}));
    assert_eq!(dashboard.send("POST /api/autopilot/repair/off", &[]).status, 204);
    assert_eq!(dashboard.json("autopilot")["repair"]["enabled"], false);
    assert!(dashboard.json("autopilot/preview")["moves"].is_array());
    let timeline = dashboard.json("timeline");
    let first = &timeline["entries"][0]["id"];
    let later = dashboard.json(&format!("timeline?after={}", first.as_str().unwrap()));
    assert!(!each(&later["entries"], "id").as_array().unwrap().contains(first));

    for (request, status, words) in [
        ("GET /api/explain?topic=few&partition=2", 404, "few"),
        ("GET /api/explain?topic=a/b&partition=0", 400, "no topic name"),
        ("GET /api/explain?topic=few", 400, "partition"),
        ("GET /api/what-if?broker=9", 404, "9"),
        ("GET /api/what-if?broker=one", 400, "broker=ID"),
        ("GET /api/what-if", 400, "broker"),
        ("GET /api/timeline?after=now", 400, "cursor"),
        ("POST /api/nodes/9/stop", 404, "no node 9"),
        ("GET /../Cargo.toml", 404, "no such page"),
    ] {
        dashboard.refuses(request, &[], status, words);
    }
    assert_eq!(dashboard.send("GET /api/nodes/1/stop", &[]).status, 405);
}

#[test]
fn what_has_not_changed_is_not_sent_again() {
    let (dashboard, _up, operator) = Dashboard::of_up("--http 127.0.0.1:0 --nodes 1");
    dashboard.once("map", |it| it["runs"][0]["states"] == "......");
    dashboard.once("overview", |it| it["status"]["healthy"] == true);
    let paths = ["GET /", "GET /api/overview", "GET /api/map"];
    let tags = paths.map(|path| dashboard.send(path, &[]).header("etag").to_owned());
    let again = |which: usize| dashboard.send(paths[which], &[("If-None-Match", &tags[which])]);
    for which in 0..paths.len() {
        assert_eq!((again(which).status, &*again(which).body), (304, ""));
    }
    operator.json("topic create --topic new");
    dashboard.once("map", |it| it["runs"][0]["topic"] == "new");
    assert_eq!([0, 1, 2].map(|which| again(which).status), [304, 200, 200]);
}

#[test]
fn other_sites_are_kept_out_and_probes_are_not() {
    let (dashboard, _up, _) =
        Dashboard::of_up("--http 127.0.0.1:0 --nodes 1 --http-allow-host ops.example");
    let (read, stop) = ("GET /api/overview", "POST /api/nodes/1/stop");
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:80"] {
        let origin = format!("http://{host}");
        for request in ["GET /", read, stop, "POST /api/autopilot/repair/off"] {
            dashboard.refuses(request, &[("Host", host), ("Origin", &origin)], 403, "allow-host");
        }
        for probe in ["GET /healthz", "GET /readyz", "GET /metrics"] {
            assert_eq!(dashboard.send(probe, &[("Host", host)]).status, 200);
        }
    }
    for origin in
        ["http://other.example", "http://ops.example:3000", "http://127.0.0.1:1", "null", "", "é"]
    {
        dashboard.refuses(stop, &[("Origin", origin)], 403, "another site");
    }
    let link = [("Sec-Fetch-Site", "cross-site")];
    dashboard.refuses(read, &link, 403, "another site");
    let page = dashboard.send("GET /", &link);
    assert_eq!(page.status, 200);
    assert!(page.header("content-security-policy").starts_with("default-src 'none';"));

    for host in ["localhost:1", "[::1]:1", "192.0.2.1", "OPS.example:443"] {
        let origin = format!("https://{host}");
        assert_eq!(dashboard.send(read, &[("Host", host), ("Origin", &origin)]).status, 200);
    }
    assert_eq!(dashboard.send(read, &[("Origin", "https://ops.example")]).status, 200);
    assert_eq!(
        dashboard.json("overview")["embedded"],
        json!([{"id": 1, "running": true, "frozen": false}])
    );
    run(&mut regent("up --port 0 --http-allow-host http://ops.example")).fails(2, "no scheme");
}

#[test]
fn a_node_has_a_dashboard_without_buttons() {
    let arguments = "node --id 1 --store memory:// --listen 127.0.0.1:0 --http 127.0.0.1:0";
    let node = Process::spawn(regent(arguments).env("REGENT_HTTP_ALLOW_HOST", "a,b")).unwrap();
    let dashboard = Dashboard::of(&node);
    let overview = dashboard.once("overview", |it| it["status"]["healthy"] == true);
    assert_eq!(overview["embedded"], json!([]));
    assert_eq!(dashboard.send("GET /", &[("Host", "b")]).status, 200);
    for action in ["stop", "start", "freeze", "thaw"] {
        dashboard.refuses(&format!("POST /api/nodes/1/{action}"), &[], 404, "no such page");
    }
    dashboard.refuses("POST /api/autopilot/repair/off", &[], 404, "no such page");
}

#[test]
fn up_finds_another_port_if_the_usual_one_is_taken() {
    // If this fails, another process has taken it.
    let _usual = TcpListener::bind("127.0.0.1:8092");
    let (dashboard, _up, _) = Dashboard::of_up("--nodes 1");
    assert!(dashboard.send("GET /", &[]).body.contains("<title>Regent</title>"));
}

#[test]
fn a_node_that_has_never_had_a_controller_says_so() {
    let arguments = "node --id 1 --store memory:// --listen 127.0.0.1:0 --http 127.0.0.1:0";
    let node = Process::spawn(regent(arguments).args(["--roles", "broker"])).unwrap();
    let dashboard = Dashboard::of(&node);
    let overview = dashboard.json("overview");
    assert!(overview["stale"].as_str().unwrap().contains("no controller"), "{overview}");
    assert_eq!(overview["status"]["healthy"], false);
    dashboard.refuses("GET /api/timeline", &[], 503, "gave up after 5s");
}

#[cfg(feature = "takeover")]
#[test]
fn a_takeover_is_healthy_without_its_store_and_has_nothing_to_show_yet() {
    // It serves HTTP while it waits for this to answer.
    let silent_store = TcpListener::bind("127.0.0.1:0").unwrap();
    let store = silent_store.local_addr().unwrap();
    let address = format!("127.0.0.1:{}", free_ports(1).unwrap().start);
    let arguments =
        format!("takeover --id 1 --store zk://{store}/kafka --listen 127.0.0.1:0 --http {address}");
    let _takeover = Process::spawn(&mut regent(&arguments)).unwrap();
    let reply = eventually("an answer", || http(&address, "GET /", &[])).unwrap();
    assert_eq!(
        (reply.status, http(&address, "GET /api/overview", &[]).unwrap().status),
        (200, 503)
    );
    let probes = ["GET /healthz", "GET /readyz"].map(|it| http(&address, it, &[]).unwrap().status);
    assert_eq!(probes, [200, 503]);
}
