//! The stored form of a recording.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use controller_core::{
    Answer, BalanceRequest, CallId, ConfigEdit, Controller, Digest, Input, Layout, NewPlan,
    OrderRefusal, Output, Recorder, Replay, ReplicaStatus, Request, SessionInfo, Settings,
    StoreAnswer, Ticket, TopicRef, UnderWay,
};
use coord_api::{
    CommitError, Committed, Limits, Notice, Refusal, Revision, SessionId, Stat, StoreError,
    Version, ZPath, Znode,
};
use replica_fsm::{
    Assignment, Ballot, BrokerId, ElectionType, IsrProposal, LogEnd, Member, Moment, PlannedMove,
    Selection, TopicId, TopicPartition,
};

/// [`inputs`], as the first release recorded them. It must never change.
const FORMAT_1: &[u8] = include_bytes!("format-1.rec");

const CANDIDATE: u64 = 1;
const TERM: u64 = 2;
/// How many a term had when the fixture was made.
const WATCHES: u64 = 15;

fn from_store(term: u64, serial: u64, answer: StoreAnswer) -> Input {
    Input::Store { ticket: Ticket { term, serial }, answer }
}

fn found(znodes: &[(&str, &'static str)]) -> StoreAnswer {
    let znode = |&(path, data): &(&str, &'static str)| {
        let (created, modified) = (Revision(3), Revision(4));
        let owner = path.starts_with("/brokers/ids").then_some(SessionId(5));
        let stat = Stat { version: Version::CREATED, created, modified, owner };
        Znode { path: path.parse().expect("a path"), data: data.into(), stat }
    };
    StoreAnswer::Read(Ok(znodes.iter().map(znode).collect()))
}

/// A node is elected, and finds a partition that has never been led.
fn election(watches: u64) -> Vec<Input> {
    let session = SessionInfo {
        id: SessionId(5),
        timeout: Duration::from_secs(18),
        limits: Limits { ops: 127, bytes: 1_000_000 },
        unix_millis: 1_608_173_427_409,
    };
    let stands = || StoreAnswer::Notice(Notice::Missed);
    let tree = [
        ("/brokers/ids/1", r#"{"version":1,"host":"a","port":1}"#),
        ("/brokers/ids/2", r#"{"version":1,"host":"a","port":2}"#),
        ("/brokers/topics/t", r#"{"topic_id":"BwcHBwcHBwcHBwcHBwcHBw","partitions":{"0":[1,2]}}"#),
    ];
    let mut inputs = vec![
        Input::SessionBegan(session),
        from_store(CANDIDATE, 1, stands()),
        from_store(CANDIDATE, 2, found(&[])),
        from_store(CANDIDATE, 3, StoreAnswer::Commit(Ok(Committed::default()))),
    ];
    inputs.extend((1..=watches).map(|serial| from_store(TERM, serial, stands())));
    inputs.push(from_store(TERM, watches + 1, found(&tree)));
    inputs.push(from_store(TERM, watches + 2, found(&[("/controller_epoch", "1")])));
    inputs
}

fn partition() -> TopicPartition {
    TopicPartition::new("t".parse().expect("a name"), 0)
}

fn requests() -> Vec<Request> {
    let topic = || partition().topic;
    let replicas = |ids: [i32; 2]| Assignment::new(ids.map(BrokerId)).expect("an assignment");
    let create = |layout| Request::CreateTopic {
        topic: topic(),
        layout,
        config: vec![("a".into(), "b".into())],
        validate_only: true,
    };
    let edits =
        [ConfigEdit::Set, ConfigEdit::Append, ConfigEdit::Subtract].map(|it| it("v".into()));
    let edits = edits.into_iter().chain([ConfigEdit::Delete]).map(|edit| ("k".into(), edit));
    let proposal = IsrProposal {
        leader_epoch: 1.into(),
        partition_epoch: 2.into(),
        isr: vec![(1.into(), Some(3.into()))],
        recovering: true,
    };
    let (from, to) = (replicas([1, 2]), replicas([3, 2]));
    let plan = NewPlan {
        id: 4.into(),
        max_moves_per_broker: NonZeroU16::MIN,
        drains: vec![1.into()],
        moves: vec![PlannedMove { partition: partition(), topic_id: TopicId([7; 16]), from, to }],
    };
    vec![
        create(Layout::Spread { partitions: Some(2), replication_factor: None }),
        create(Layout::Explicit(vec![replicas([1, 2])])),
        Request::DeleteTopic(TopicRef::Id(TopicId([9; 16]))),
        Request::AddPartitions { topic: topic(), total: 2, assignments: None, validate_only: true },
        Request::Reassign {
            partition: partition(),
            target: Some(replicas([1, 2]).towards(&replicas([2, 3]))),
        },
        Request::ListReassignments,
        Request::ListPartitions,
        Request::Elect { partition: partition(), election_type: ElectionType::Preferred },
        Request::Elect { partition: partition(), election_type: ElectionType::Unclean },
        Request::DescribeConfig(topic()),
        Request::AlterConfig {
            topic: topic(),
            edits: edits.collect(),
            replace: true,
            validate_only: false,
        },
        Request::AlterIsr {
            sender: Member { id: 1.into(), epoch: 3.into() },
            topic: TopicRef::Name(topic()),
            partition: 0.into(),
            proposal,
        },
        Request::ControlledShutdown { broker: 2.into(), epoch: Some(3.into()) },
        Request::Balance(BalanceRequest::Describe),
        Request::Balance(BalanceRequest::Start(plan)),
        Request::Balance(BalanceRequest::Cancel(4.into(), UnderWay::TakeBack)),
        Request::Balance(BalanceRequest::Cancel(4.into(), UnderWay::LetFinish)),
        Request::Balance(BalanceRequest::Undrain(1.into())),
    ]
}

fn store_answers() -> Vec<StoreAnswer> {
    let path = ZPath::root;
    let refusals = [Refusal::Missing, Refusal::Exists, Refusal::OtherVersion, Refusal::NotEmpty];
    let refused = refusals.map(|refusal| CommitError::Refused { index: 1, path: path(), refusal });
    let failed = [
        CommitError::NotApplied(StoreError::Rejected("full".into())),
        CommitError::Unknown(StoreError::Unavailable("cut".into())),
    ];
    let commits = refused.into_iter().chain(failed).map(|error| StoreAnswer::Commit(Err(error)));
    let others = [
        StoreAnswer::Commit(Ok(Committed { sequential: vec![path()] })),
        StoreAnswer::Read(Err(StoreError::SessionEnded)),
        StoreAnswer::Notice(Notice::Changed([path()].into())),
    ];
    commits.chain(others).collect()
}

fn broker_answers() -> Vec<Answer> {
    let end = LogEnd { last_epoch: Some(1.into()), offset: 2.into() };
    let notes = [
        ReplicaStatus::Busy,
        ReplicaStatus::Failed,
        ReplicaStatus::LogEnd(end),
        ReplicaStatus::Ahead(3.into()),
    ];
    vec![
        Answer::Done(notes.map(|note| (partition(), note)).into()),
        Answer::InStep,
        Answer::Holds { topics: vec![(TopicId([7; 16]), Digest(8))], is_consistent: true },
        Answer::Refused(OrderRefusal::NotRegistered),
        Answer::Refused(OrderRefusal::StaleBrokerEpoch),
        Answer::Refused(OrderRefusal::StaleControllerEpoch),
        Answer::Unreachable("cut".into()),
    ]
}

/// Every variant of everything that an input holds.
fn inputs() -> Vec<Input> {
    let ticket = |serial| Ticket { term: TERM, serial };
    let serials = || WATCHES + 3..;
    let mut inputs = election(WATCHES);
    inputs.push(Input::Call { id: CallId(6), requests: requests() });
    let answers = serials().zip(broker_answers());
    inputs
        .extend(answers.map(|(serial, answer)| Input::Answered { ticket: ticket(serial), answer }));
    let answers = serials().zip(store_answers());
    inputs.extend(answers.map(|(serial, answer)| from_store(TERM, serial, answer)));
    let others = [Input::Vanished(ticket(1)), Input::AllowUnclean(false), Input::Tick];
    inputs.extend(others.into_iter().chain([Input::SessionEnded]));
    inputs
}

fn record(settings: Settings, inputs: Vec<Input>) -> Vec<u8> {
    let mut controller = Controller::new(BrokerId(1), settings, 7);
    let mut recorder = Recorder::new(Vec::new(), &controller, u64::MAX).expect("memory");
    for (millis, input) in (0..).zip(inputs) {
        recorder.step(&mut controller, Moment::START + Duration::from_millis(millis), input);
    }
    recorder.into_output()
}

#[test]
fn the_first_format_opens_whole() {
    let replay = Replay::new(FORMAT_1).unwrap();
    assert_eq!(replay.map(|step| step.unwrap().input).collect::<Vec<_>>(), inputs());
}

#[test]
fn a_step_whose_checksum_is_cut_off_is_not_passed_off_as_recorded() {
    let file = record(Settings::default(), election(0));
    let steps = |file| Replay::new(file).unwrap().map(Result::unwrap).count();
    assert_eq!(steps(&file[..file.len() - 1]), steps(&file[..]) - 1);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let newer = frame_file::Writer::new(Vec::new(), frame_file::Format::new("recording", 2));
    let error = Replay::new(&newer.unwrap().into_inner()[..]).unwrap_err().to_string();
    assert!(error.contains("it has recording format 2"), "{error}");
}

#[test]
fn a_later_release_is_refused_by_name_and_an_earlier_one_is_not() {
    let open = |release: &str| {
        let format = frame_file::Format::new("recording", 1);
        let mut writer = frame_file::Writer::new(Vec::new(), format).unwrap();
        writer.append(&(release, 1, "{}", 7_u64, None::<()>)).unwrap();
        Replay::new(&writer.into_inner()[..]).map(|replay| replay.release().to_owned())
    };
    assert_eq!(open("0.0.10").unwrap(), "0.0.10");
    let error = open("100.0.0-rc.1").unwrap_err().to_string();
    assert!(error.contains(r#"recorded by Regent "100.0.0-rc.1""#), "{error}");
}

#[derive(Debug)]
struct Last;

impl Selection for Last {
    fn select(&self, ballot: &Ballot<'_>) -> BrokerId {
        ballot.candidates[ballot.candidates.len() - 1]
    }
}

#[test]
fn a_core_that_elects_otherwise_is_found_out() {
    let mut settings = Settings::default();
    settings.selection = Arc::new(Last);
    let mut controller = Controller::new(BrokerId(1), Settings::default(), 7);
    let outputs = election(0).into_iter().flat_map(|input| controller.step(Moment::START, input));
    let is_terms = |it: &_| matches!(it, Output::Store { ticket, .. } if ticket.term == TERM);
    let inputs = election(outputs.filter(is_terms).count() as u64);
    let file = record(settings, inputs.clone());
    let first_difference =
        |mut replay: Replay<&[u8]>| replay.position(|step| step.unwrap().differs);
    assert_eq!(first_difference(Replay::new(&file[..]).unwrap()), Some(inputs.len() - 1));
    assert_eq!(first_difference(Replay::with_selection(&file[..], Arc::new(Last)).unwrap()), None);
}
