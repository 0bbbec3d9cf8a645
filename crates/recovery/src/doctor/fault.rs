//! The kinds of fault, each with its remedy.

use serde::Serialize;

/// A controller watches no state, so it has to be told to look.
macro_rules! reread {
    () => {
        concat!(
            "have the running controller repair it, by writing ",
            r#"{"partitions":[{"topic":"T","partition":P}]} to /isr_change_notification/repair"#
        )
    };
}

macro_rules! kinds {
    ($($name:ident: $summary:literal, $remedy:expr;)+) => {
        /// What can be wrong with a tree. Causes come before their effects.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum FaultKind {
            $(#[doc = $summary] $name,)+
        }

        impl FaultKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name,)+];

            /// What is wrong, in a few words.
            pub const fn summary(self) -> &'static str {
                match self { $(Self::$name => $summary,)+ }
            }

            /// What to do about it.
            pub const fn remedy(self) -> &'static str {
                match self { $(Self::$name => $remedy,)+ }
            }
        }
    };
}

kinds! {
    NoCluster: "The store holds no cluster",
        "check the URL, and its prefix or chroot; if the tree is lost, use `regent store restore`";
    UnknownFormat: "The tree has a format that this release does not know",
        "use the release that wrote it, or a later one";
    RestoreUnfinished: "A restore has not finished",
        "let it finish, or run `regent store restore` again with the same file";
    NoWrites: "The store takes no writes, so no leader can change",
        "mend what its own words above name, such as a lack of room or of a quorum";
    UnreadableClusterId: "The cluster's id is lost or unreadable",
        r#"write {"version":"1","id":"ID"} there, with the id in any log folder's meta file"#;
    BadControllerEpoch: "The controller epoch is lost or has fallen",
        "write a number there that is above every epoch in the states and in the nodes' logs";
    EpochExhausted: "An epoch cannot rise any further",
        "copy the records to a new topic, or for the controller epoch to a new cluster";
    FalseController: "/controller elects nobody",
        "remove it with `regent store rm`, unless a node that stands for controller does so first";
    NoController: "Nodes run without a controller",
        "start a node with the controller role, or see the nodes' logs for why none is elected";
    UnownedRegistration: "A registration has no session", "remove it with `regent store rm`";
    UnreadableRegistration: "A registration is unreadable", "restart that node";
    InvalidName: "A znode has a name that is not valid there",
        "remove it with `regent store rm --recursive`";
    UnreadableTopic: "A topic's znode is unreadable",
        "write it again with its id and replicas, or delete the topic with `regent topic delete`";
    UnreadableDelta: "A delta is unreadable, so no new controller serves its topic",
        "put back what it held; or use `regent store backup` and `restore`, after which the replicas' \
         logs decide";
    DuplicateTopicId: "Two topics have one id",
        "write the younger one's znode again without its topic_id, or remove it";
    UnreadableSettings: "A topic's settings are unreadable",
        r#"write {"version":1,"config":{…}} there, with the settings that the topic should have"#;
    InvalidSetting: "A topic's setting makes no sense, so a safe value is in force",
        "set it again with `regent topic alter`";
    UnreadableRequest: "A request is unreadable",
        "remove it with `regent store rm`, unless a controller does so first, and ask again";
    DamagedPlan: "A rebalance or drain has lost a part of its plan",
        "cancel it with `regent rebalance --cancel`, unless a controller gives it up first, and \
         plan again";
    OrphanState: "A state belongs to no partition", "remove it with `regent store rm`";
    UnreadableState: "A partition's state is unreadable", reread!();
    EmptyIsr: "An ISR is empty", reread!();
    LeaderOutsideIsr: "A leader is not in its ISR", reread!();
    IsrOutsideReplicas: "An ISR names a broker that is no replica", reread!();
    LeftoverThrottle: "A plan's replication throttle is set, and no takeover runs to clear it",
        "run `regent takeover` again; it goes on with the plan, and clears the throttle when the \
         plan ends or it is stopped";
    TakeoverReplica: "A replica is assigned to a takeover's id, which holds no records",
        "run `regent takeover` again, which moves it to a broker; or move it with `regent reassign`";
    AbsentBroker: "A broker that has replicas is not registered",
        "start it, or move its replicas with `regent drain`";
    HungNode: "A node seems to hang", "mend it or stop it; `regent status` says what was observed";
    SuspectedNode: "One node gets no answer from another", "check the network between the two";
    StuckDeletion: "A topic's deletion waits for a broker that is down",
        "start the broker, if need be on an empty disk, or give it up with `regent drain --execute`";
    Strays: "A broker holds replicas that are not assigned to it",
        "after a restore, start every node and wait, as they may be the only copies; otherwise, if their \
         records are not wanted, stop the node, add `.removed` to the names of the folders that its log \
         lists, and start it";
    MissingState: "A partition has no state", "start one of its replicas, and a controller";
    AwaitingReports: "A restored partition waits for its replicas to report",
        "start all its replicas, or ask `regent explain` if they run; if one is gone for good, \
         `regent elect --election-type unclean` goes on without it, and may lose records";
    DeadLeader: "A leader is not registered",
        "see the controller's log for why it elects no other";
    Leaderless: "A partition has no leader",
        "start a replica that was in sync, or ask `regent explain` if all run; \
         `regent elect --election-type unclean` takes any other, and may lose records";
    UnderMinIsr: "A partition has too few replicas in sync to commit",
        "start its other replicas, or ask `regent explain` if all run";
    UnderReplicated: "A partition has a replica out of sync",
        "start that replica's broker, or ask `regent explain` if it runs";
}
