//! The language that steers a world. `docs/testing.md` lists it.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use controller_core::DeltaThresholds;
use coord_api::{Limits, Op, ZPath};
use coord_memory::Tree;
use replica_fsm::{BrokerId, TopicPartition};
use znodes::Key;

use super::calls::ClientMail;
use super::network::Party;
use super::requests::{parse_partition, request};
use super::store::{Outage, Store};
use super::{Happening, World};

impl World {
    /// Runs one command. Only `wait`, `step`, `converge` and the loss of the store let time pass.
    pub fn run(&mut self, command: &str) -> Result<()> {
        if self.setup.shows_time {
            self.say(format_args!("> {command}"));
        }
        let words: Vec<&str> = command.split_whitespace().collect();
        match words[..] {
            ["wait", span] => self.wait(millis(span)?)?,
            ["converge"] => self.converge()?,
            ["heal"] => self.heal(),
            ["set", ref pairs @ ..] => pairs.iter().try_for_each(|pair| self.set(pair))?,
            ["show"] => self.show(),
            ["status"] => self.show_health(),
            ["check-health"] => self.check_health()?,
            ["check-forecast"] => self.check_forecast()?,
            ["counts"] => self.show_counts(),
            ["explain", partition] => self.show_explanation(&parse_partition(partition)?),
            ["what-if", ref names @ ..] => self.show_forecast(names),
            ["timeline"] => self.show_timeline(),
            ["disks"] => self.show_disks(),
            ["told"] => self.show_told_settings(),
            ["write-every", pause] => {
                self.client.writes_every = Some(millis(pause)?);
                self.at_client(ClientMail::Write);
            }
            ["write", partition] => self.write(&parse_partition(partition)?),
            ["get" | "put" | "rm", path, ref data @ ..] => {
                self.use_store(words[0], path.parse()?, data.join(" "));
            }
            ["cut", from, to] => self.network.cuts.extend([(self.party(from)?, self.party(to)?)]),
            ["freeze-store"] => self.store.outage = Some(Outage::Frozen),
            ["stop-store"] => self.store.outage = Some(Outage::Stopped),
            ["resign", partition] => self.resign(&parse_partition(partition)?),
            ["deafen", id, root] => self.deafen(self.node_named(id)?, root.parse()?),
            ["backup"] => self.back_up()?,
            ["lose-store"] => self.lose_store()?,
            ["wipe-store"] => self.wipe_store()?,
            ["snapshot"] => self.restores.snapshot = Some(self.store.clone()),
            ["roll-back"] => self.roll_back()?,
            ["drop-epoch"] => self.drop_epoch(),
            ["drop-replica", id, partition] => {
                self.drop_replica(self.node_named(id)?, &parse_partition(partition)?);
            }
            ["begin-restore"] => self.restore(None)?,
            ["restore", leap] => self.restore(Some(leap.parse()?))?,
            ["mend"] => self.mend(),
            ["step", count] => (0..count.parse::<u64>()?).try_for_each(|_| self.step())?,
            ["fate", skipped, fate] => self.network.doom(skipped.parse()?, fate.parse()?),
            ["later", span, ref command @ ..] => {
                self.after(millis(span)?, Happening::Command(command.join(" ")));
            }
            ["kill-after-write", count] => {
                self.store.kill_after_write = Some(self.store.term_writes + count.parse::<u64>()?);
            }
            ["node", id, ref traits @ ..] => self.describe_node(BrokerId(id.parse()?), traits)?,
            ["fail-disk", id, partition] => {
                self.fail_disk(self.node_named(id)?, &parse_partition(partition)?);
            }
            _ if self.balance(command, &words)? || self.steer(command, &words)? => {}
            _ => match request(&words)? {
                Some(requests) => self.ask(command, requests),
                None => self.act_on_nodes(&words)?,
            },
        }
        let is_on = self.setup.settings.unclean_election.unwrap_or(!self.setup.holds_records);
        let is_named =
            command.contains("unclean") && words[0] != "set" && !command.contains("false");
        self.history.loss_is_accepted |= is_named || (is_on && !self.hosts.is_empty());
        self.history.unclean_is_possible |= self.history.loss_is_accepted;
        self.history.unclean_was_asked_for |= matches!(words[..], ["elect", "unclean", ..]);
        if let ["create", topic, _, ref settings @ ..] = words[..]
            && settings.contains(&"exclusive.leadership.enable=true")
        {
            self.history.exclusive.insert(topic.to_owned());
        }
        self.history.has_topic_settings |=
            command.contains("election.enable") || command.contains("balance.enable");
        self.history.suspicion_may_be_overruled |=
            matches!(words[..], ["elect", "unclean", ..] | ["fail-disk", ..]);
        self.check()
    }

    fn set(&mut self, pair: &str) -> Result<()> {
        let (name, value) = pair.split_once('=').context("write NAME=VALUE")?;
        let setup = &mut self.setup;
        let settings = &mut setup.settings;
        match name {
            "unclean" => settings.unclean_election = unless_unset(value)?,
            "hold" => settings.unclean_hold = Some(millis(value)?),
            "brake" => settings.brake_hold = Some(millis(value)?),
            "flap" => settings.flap_hold = millis(value)?,
            "return-batch" => settings.return_batch = value.parse()?,
            "return-every" => settings.return_interval = millis(value)?,
            "min-isr" => settings.min_isr = unless_unset(value)?,
            "max-partitions" => settings.max_partitions = value.parse()?,
            "detect" => settings.detect_crashes = value.parse()?,
            "hangs" => settings.detect_hangs = value.parse()?,
            "silence" => setup.hang_timeouts.silence = millis(value)?,
            "standbys" => settings.standbys = value.parse()?,
            "deltas" => {
                let thresholds = |round| DeltaThresholds { cluster: 1, round, states: 1, topic: 2 };
                settings.deltas = unless_unset(value)?.map(thresholds);
            }
            "delete" => settings.delete_topics = value.parse()?,
            "rebalance" => {
                (settings.auto_rebalance, settings.imbalance_check_interval) =
                    (true, millis(value)?);
            }
            "repair" => {
                (settings.autopilot.repair, settings.autopilot.repair_delay) =
                    (true, millis(value)?);
                self.watch_moves();
            }
            "balance" => {
                (settings.autopilot.balance, settings.autopilot.balance_delay) =
                    (true, millis(value)?);
                self.watch_moves();
            }
            "auto-cap" => settings.autopilot.max_moves_per_broker = value.parse()?,
            "records" => setup.holds_records = value.parse()?,
            "stamps" => setup.keeps_stamps = value.parse()?,
            "trim" => setup.trims_logs = value.parse()?,
            "lag" => setup.max_lag = millis(value)?,
            "drift" => setup.drift = value.parse()?,
            "orders" => setup.shows_orders = value.parse()?,
            "metadata" => setup.shows_metadata = value.parse()?,
            "summaries" => setup.shows_summaries = value.parse()?,
            "time" => setup.shows_time = value.parse()?,
            "trouble" => self.network.trouble = value.parse()?,
            "jitter" => self.network.jitter = millis(value)?,
            "full" => self.store.is_full = value.parse()?,
            "batch" => {
                self.store = Store::over(Tree::with_limits(Limits {
                    ops: value.parse()?,
                    ..self.store.tree.limits()
                }));
            }
            "bytes" => {
                self.store = Store::over(Tree::with_limits(Limits {
                    bytes: value.parse()?,
                    ..self.store.tree.limits()
                }));
            }
            _ => bail!("there is no setting `{name}`"),
        }
        Ok(())
    }

    fn describe_node(&mut self, id: BrokerId, traits: &[&str]) -> Result<()> {
        let profile = &mut self.hosts.entry(id).or_default().profile;
        for word in traits {
            match word.split_once('=') {
                Some(("rack", rack)) => profile.rack = Some(rack.to_owned()),
                Some(("role", "broker")) => profile.never_controller = true,
                Some(("role", "controller")) => profile.never_broker = true,
                _ => bail!("a node has no trait `{word}`"),
            }
        }
        Ok(())
    }

    fn act_on_nodes(&mut self, words: &[&str]) -> Result<()> {
        let [verb, names @ ..] = words else { bail!("the command is empty") };
        let act: fn(&mut Self, BrokerId) = match *verb {
            "start" => Self::start,
            "crash" => Self::crash,
            "kill" => Self::kill,
            "expire" => Self::expire,
            "false-alarm" => Self::refuse_connections,
            "leave" => Self::leave,
            "pause" => {
                |world, id| _ = world.process(id).map(|it| it.frozen.get_or_insert_default())
            }
            "resume" => Self::resume,
            "stall" => |world, id| world.set_stalled(id, true),
            "unstall" => Self::unstall,
            "hang-disk" => Self::hang_disk,
            "stick" => Self::stick,
            "wall-in" => |world, id| _ = world.network.unreachable.insert(id),
            "wall-out" => |world, id| _ = world.network.confined.insert(id),
            "wipe" => Self::wipe,
            "lose-tail" => Self::lose_tails,
            "shorten" => Self::shorten,
            "copy-disk" => Self::copy_disk,
            "old-disk" => Self::put_back_disk,
            "foreign-order" => Self::misdirect_orders,
            "break-watches" => Self::break_watches,
            "hold-writes" => |world, id| _ = world.store.held.entry(id).or_default(),
            "release-writes" => Self::release_writes,
            "delay-write" => |world, id| _ = world.store.delay_next_write.insert(id),
            "lose-reply" => |world, id| _ = world.store.lose_next_reply.insert(id),
            _ => bail!("there is no command `{}`", words.join(" ")),
        };
        let ids = names.iter().map(|name| self.node_named(name)).collect::<Result<Vec<_>>>()?;
        self.coverage.faults += u64::from(!matches!(
            *verb,
            "start" | "resume" | "unstall" | "release-writes" | "copy-disk"
        ));
        for id in ids {
            act(self, id);
        }
        Ok(())
    }

    /// A node's id, or `controller` for whichever that is now.
    pub(super) fn node_named(&self, name: &str) -> Result<BrokerId> {
        match name {
            "controller" => Ok(self.seated().unwrap_or(BrokerId(1))),
            _ => Ok(BrokerId(name.parse().with_context(|| format!("`{name}` names no node"))?)),
        }
    }

    fn party(&self, name: &str) -> Result<Party> {
        if name == "store" { Ok(Party::Store) } else { self.node_named(name).map(Party::Host) }
    }

    pub(super) fn set_stalled(&mut self, id: BrokerId, is_stalled: bool) {
        if let Some(process) = self.process(id) {
            process.service.is_stalled = is_stalled;
        }
        self.flush(id);
    }

    pub(super) fn release_writes(&mut self, id: BrokerId) {
        let held = self.store.held.remove(&id).unwrap_or_default();
        for mail in std::mem::take(&mut self.store.delayed).into_iter().chain(held) {
            self.after(Duration::ZERO, Happening::Store(mail));
        }
    }

    /// Starts an election with a fence that begins again. If no candidate remembers the epoch, that
    /// does too, and climbs back one election at a time. So an epoch that has leapt is left alone.
    fn drop_epoch(&mut self) {
        if !self.restores.has_begun {
            for key in [Key::ControllerEpoch, Key::Controller] {
                self.edit_by_hand(Op::Delete { path: key.path(), version: None });
            }
        }
    }

    fn fail_disk(&mut self, id: BrokerId, partition: &TopicPartition) {
        let Some(process) = self.process(id).filter(|it| it.frozen.is_none()) else { return };
        for replica in process.service.jobs.keys().filter(|it| it.partition == *partition) {
            process.node.fail(replica, "its disk has failed");
            process.service.has_failed = true;
        }
        self.coverage.faults += 1;
        self.flush(id);
    }

    /// As `etcdctl` would: a put drops the znode's owner, and a delete leaves its children.
    fn use_store(&mut self, verb: &str, path: ZPath, data: String) {
        let known = self.store.tree.get(&path);
        if verb == "get" {
            let data =
                known.map_or("nothing".into(), |it| String::from_utf8_lossy(&it.data).into_owned());
            return self.say(format_args!("{path} holds {data}"));
        }
        let is_kept = verb == "put" && known.as_ref().is_some_and(|it| it.stat.owner.is_none());
        if !is_kept {
            self.edit_by_hand(Op::Delete { path: path.clone(), version: None });
        }
        if verb == "put" {
            self.edit_by_hand(Op::put(
                path,
                data,
                known.filter(|_| is_kept).map(|it| it.stat.version),
            ));
        }
    }
}

fn millis(text: &str) -> Result<Duration> {
    Ok(Duration::from_millis(text.parse()?))
}

fn unless_unset<T: FromStr>(text: &str) -> Result<Option<T>, T::Err> {
    (text != "unset").then(|| text.parse()).transpose()
}
