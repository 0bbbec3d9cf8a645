//! What brokers are told and what is stored, from the seizure to the end.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use takeover::Error;
use tokio::time::timeout;
use wire::messages::{ControlledShutdownRequest, ListGroupsRequest, UpdateMetadataRequest};

use crate::support::{Heard, ID, PATIENCE, Site, ended, state_path};

fn listed(update: &UpdateMetadataRequest) -> Vec<(i32, Option<&str>)> {
    update.live_brokers.iter().map(|it| (it.id, it.rack.as_deref())).collect()
}

fn roles_of(topic: &str) -> impl Fn(&Heard) -> Option<Vec<Vec<i32>>> {
    move |heard| {
        let Heard::Roles(roles) = heard else { return None };
        let topic = roles.topic_states.iter().find(|it| it.topic_name == topic)?;
        Some(topic.partition_states.iter().map(|it| it.replicas.clone()).collect())
    }
}

#[tokio::test]
async fn a_broker_first_hears_all_metadata_at_once_and_nothing_is_rewritten() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[("min.insync.replicas", "2")]).await?;
    site.broker(2, &[]).await?;
    site.put_topic("large", &vec![&[3][..]; 5000]).await?;
    site.put_topic("t", &[&[1, 2]]).await?;
    site.put_state("t", &[1, 2]).await?;
    let before = site.get(&state_path("t")).await?;

    let _running = site.take_over(&one).await?;
    one.hears(roles_of("t")).await?;
    let Heard::Metadata(first) = one.heard.borrow()[0].clone() else { panic!("roles came first") };
    assert_eq!(first.topic_states.iter().map(|it| it.partition_states.len()).sum::<usize>(), 5001);
    assert_eq!(first.controller_id, ID);
    assert_eq!(listed(&first), [(1, Some("r1")), (2, Some("r2")), (ID, Some("r1"))]);
    assert_eq!(site.get(&state_path("t")).await?, before);
    Ok(())
}

#[tokio::test]
async fn no_broker_hears_of_a_new_topic_while_it_names_us() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.broker(2, &[]).await?;
    let _running = site.take_over(&one).await?;

    site.put("/config/topics/wide", "{}").await?;
    site.put_topic("wide", &[&[1, 2, ID]]).await?;
    site.sees("/config/topics/wide", "", Value::Null).await?;
    assert_eq!(site.get("/brokers/topics/wide").await?, None);

    site.put_topic("t", &[&[ID, 1], &[2, ID]]).await?;
    let mut told = one.hears(roles_of("t")).await?;
    told.sort();
    assert_eq!(told, [[1, 2], [2, 1]]);
    site.sees("/brokers/topics/t", "/topic_id", json!(format!("{:A<22}", "t"))).await?;
    assert!(one.heard.borrow().iter().all(|heard| roles_of("wide")(heard).is_none()));
    Ok(())
}

#[tokio::test]
async fn a_leaving_broker_follows_where_it_led_and_stops_where_it_followed() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.broker(2, &[]).await?;
    for (topic, replicas) in [("led", [1, 2]), ("followed", [2, 1])] {
        site.put_topic(topic, &[&replicas]).await?;
        site.put_state(topic, &replicas).await?;
    }
    let running = site.take_over(&one).await?;
    running.ask(&ControlledShutdownRequest { broker_id: 1, ..Default::default() }).await?;
    let stopped = one.hears(|heard| {
        let Heard::Stops(stops) = heard else { return None };
        Some(stops.topic_states.iter().map(|it| it.topic_name.clone()).collect::<Vec<_>>())
    });
    assert_eq!(stopped.await?, ["followed"]);
    let deposed = one.hears(|heard| {
        let Heard::Roles(roles) = heard else { return None };
        let led = roles.topic_states.iter().find(|it| it.topic_name == "led")?;
        (led.partition_states[0].leader == 2).then_some(())
    });
    deposed.await
}

#[tokio::test]
async fn a_predecessors_replicas_move_as_soon_as_there_is_a_broker_for_them() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    for id in [1, 77] {
        site.put(&format!("/regent/takeovers/{id}"), "").await?;
    }
    site.put_topic("t", &[&[77, 1]]).await?;
    site.put_state("t", &[1]).await?;
    let running = site.take_over(&one).await?;
    assert_eq!(site.get("/regent/takeovers/1").await?, None, "a broker has that id now");
    site.broker(2, &[]).await?;
    site.sees("/brokers/topics/t", "/partitions/0", json!([2, 1, 77])).await?;

    drop(running.stop);
    ended(running.ending).await??;
    assert!(site.get("/regent/takeovers/77").await?.is_some(), "the move has not ended");
    Ok(())
}

#[tokio::test]
async fn a_predecessors_replica_stays_while_the_broker_with_the_records_is_down() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[("unclean.leader.election.enable", "true")]).await?;
    site.broker(2, &[("unclean.leader.election.enable", "true")]).await?;
    site.put("/regent/takeovers/77", "").await?;
    for (topic, holder) in [("down", 3), ("up", 1)] {
        site.put_topic(topic, &[&[77, holder]]).await?;
        site.put_state(topic, &[holder]).await?;
    }
    let _running = site.take_over(&one).await?;
    // Both would be moved by one call, and stored in one transaction.
    site.sees("/brokers/topics/up", "/partitions/0", json!([2, 1, 77])).await?;
    site.sees("/brokers/topics/down", "/partitions/0", json!([77, 3])).await?;

    site.broker(3, &[]).await?;
    site.sees("/brokers/topics/down", "/removing_replicas/0", json!([77])).await?;
    site.sees(&state_path("down"), "/leader", json!(3)).await
}

#[tokio::test]
async fn a_deletion_that_a_broker_may_have_missed_is_told_again() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.put("/admin/delete_topics/stale", "").await?;
    let _running = site.take_over(&one).await?;
    let told = one.hears(|heard| {
        let Heard::Metadata(update) = heard else { return None };
        update.topic_states.first().map(|it| (it.topic_name.clone(), it.partition_states[0].leader))
    });
    assert_eq!(told.await?, ("stale".to_owned(), -2));
    Ok(())
}

#[tokio::test]
async fn unclean_elections_wait_until_the_brokers_allow_them() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.broker(2, &[]).await?;
    site.put_topic("t", &[&[2, 1]]).await?;
    site.put_state("t", &[2]).await?;
    let _running = site.take_over(&one).await?;
    site.delete("/brokers/ids/2").await?;
    site.sees(&state_path("t"), "/leader", json!(-1)).await?;
    let allowed = json!({"config": {"unclean.leader.election.enable": "true"}});
    site.put("/config/brokers/<default>", allowed).await?;
    site.sees(&state_path("t"), "/leader", json!(1)).await
}

#[tokio::test]
async fn handing_back_leaves_no_trace_in_the_brokers_or_the_store() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    let running = site.take_over(&one).await?;
    drop(running.stop);
    ended(running.ending).await??;
    let farewell = one.hears(|heard| match heard {
        Heard::Metadata(update) if update.controller_id == -1 => Some(update.clone()),
        _ => None,
    });
    assert_eq!(listed(&farewell.await?), [(1, Some("r1"))]);
    assert_eq!(
        (site.get("/controller").await?, site.get("/regent/takeovers/900").await?),
        (None, None)
    );
    Ok(())
}

#[tokio::test]
async fn once_deposed_it_hangs_up_and_does_not_stand_again() -> Result<()> {
    for by_expiry in [true, false] {
        let site = Site::new().await?;
        let running = site.take_over(&*site.broker(1, &[]).await?).await?;
        let mut client = running.connect().await?;
        client.call(&ListGroupsRequest::default(), 0).await?;
        if by_expiry {
            site.store.expire(
                site.get("/controller").await?.and_then(|it| it.stat.owner).context("no owner")?,
            );
        } else {
            site.delete("/controller").await?;
        }
        assert!(matches!(ended(running.ending).await?, Err(Error::Deposed(_))));
        timeout(PATIENCE, client.closed()).await?;
        assert_eq!(site.get("/controller").await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn brokers_that_cannot_report_are_not_waited_for_after_a_restore() -> Result<()> {
    let site = Site::new().await?;
    let one = site.broker(1, &[]).await?;
    site.broker(2, &[]).await?;
    site.put_topic("t", &[&[1, 2]]).await?;
    let state = json!({
        "leader": -1, "leader_epoch": 4, "controller_epoch": 0, "isr": [2],
        "regent": {"registrations": [[2, 0]], "restored": true},
    });
    site.put(&state_path("t"), state).await?;
    let _running = site.take_over(&one).await?;
    site.sees(&state_path("t"), "/leader", json!(2)).await?;
    site.sees(&state_path("t"), "/regent/restored", Value::Null).await
}
