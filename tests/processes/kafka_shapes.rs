//! The znodes that Regent writes, held against what Kafka 3.9 reads.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use integration_tests::{Cluster, JOBS, Tree, move_list, same};
use serde_json::{Value, json};

on_real_stores!(every_znode_has_the_shape_that_kafka_requires);

/// A znode without Regent's own field, which Kafka's readers skip.
fn as_kafka_sees(tree: &Tree, path: &str) -> Result<Value> {
    let mut json = tree.json(path)?;
    json.as_object_mut().context("it is no object")?.remove("regent");
    Ok(json)
}

fn assert_uuid(text: &Value) -> Result<()> {
    let text = text.as_str().context("an id is no string")?;
    assert_eq!(BASE64_URL_SAFE_NO_PAD.decode(text)?.len(), 16);
    assert!(!text.starts_with('-'));
    Ok(())
}

fn every_znode_has_the_shape_that_kafka_requires(cluster: &mut Cluster) -> Result<()> {
    const REQUEST: &str = "/admin/reassign_partitions";
    cluster.set_flags(1, &["--rack", "a"])?;
    cluster.form(&[1, 2, 3])?;
    let clients = cluster.clients();
    clients.regent("topic create --topic jobs --replica-assignment 2:3,1:2 --config flush.ms=5")?;
    clients.regent("topic alter --topic jobs --config retention.ms=1000")?;
    // One move ends and one stays pending, so the controller rewrites the request.
    cluster.stop(3)?;
    cluster.store.put(REQUEST, move_list(&[(JOBS, &[1, 3]), (("jobs", 1), &[2])]))?;
    cluster.await_tree("the request to be trimmed", |tree| {
        same(&tree.json(REQUEST)?, &move_list(&[(JOBS, &[1, 3])]))
    })?;
    let state = cluster.await_state(JOBS, 2, &[2, 1])?;
    let tree = cluster.tree()?;

    let broker = as_kafka_sees(&tree, "/brokers/ids/1")?;
    let (port, timestamp) = (&broker["port"], &broker["timestamp"]);
    assert!(port.is_u64() && timestamp.is_string(), "{broker}");
    let expected = json!({
        "version": 5, "host": "127.0.0.1", "port": port, "jmx_port": -1, "timestamp": timestamp,
        "endpoints": [format!("PLAINTEXT://127.0.0.1:{port}")],
        "listener_security_protocol_map": {"PLAINTEXT": "PLAINTEXT"},
        "rack": "a", "features": {},
    });
    assert_eq!(broker, expected);

    let topic = as_kafka_sees(&tree, "/brokers/topics/jobs")?;
    assert_uuid(&topic["topic_id"])?;
    let expected = json!({
        "version": 3, "topic_id": topic["topic_id"], "partitions": {"0": [1, 3, 2], "1": [2]},
        "adding_replicas": {"0": [1]}, "removing_replicas": {"0": [2]},
    });
    assert_eq!(topic, expected);

    let expected = json!({
        "version": 1, "leader": 2, "leader_epoch": state.leader_epoch, "controller_epoch": 1,
        "isr": [2, 1],
    });
    assert_eq!(as_kafka_sees(&tree, &Tree::state_path(JOBS))?, expected);

    let expected = json!({"version": 1, "config": {"flush.ms": "5", "retention.ms": "1000"}});
    assert_eq!(tree.json("/config/topics/jobs")?, expected);
    let notices: Vec<_> = tree.below("/config/changes").collect();
    assert!(!notices.is_empty());
    for (number, name) in notices.into_iter().enumerate() {
        assert_eq!(name, format!("config_change_{number:010}"));
        let notice = tree.json(&format!("/config/changes/{name}"))?;
        assert_eq!(notice, json!({"version": 2, "entity_path": "topics/jobs"}));
    }

    let id = tree.json("/cluster/id")?;
    assert_uuid(&id["id"])?;
    assert_eq!(id, json!({"version": "1", "id": id["id"]}));

    let ephemeral = tree.znodes.iter().filter(|(_, znode)| znode.is_ephemeral);
    // A session's znode ends in that session's id.
    let ephemeral: Vec<_> = ephemeral.filter_map(|(path, _)| path.split('-').next()).collect();
    let own = ["/regent/sessions/1", "/regent/sessions/2", "/regent/terms/1"];
    assert_eq!(
        ephemeral,
        [&["/brokers/ids/1", "/brokers/ids/2", "/controller"][..], &own].concat()
    );
    Ok(())
}
