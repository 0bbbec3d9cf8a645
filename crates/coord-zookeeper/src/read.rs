//! From selections to znodes, one level of the tree at a time.

use std::collections::HashMap;
use std::mem;

use coord_api::{Select, StoreError, ZPath, Znode};
use zookeeper_client as zk;

use crate::channel::Channel;
use crate::link::Link;
use crate::{acl, fetch};

pub(crate) async fn znodes(link: &Link, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
    let channel = &link.connected().await?;
    up_to_date(channel, async { fetch::znodes(channel, &expand(channel, selects).await?).await })
        .await
}

pub(crate) async fn children(link: &Link, parent: &ZPath) -> Result<Vec<String>, StoreError> {
    let children = paths(link, &[Select::children(parent.clone())]).await?;
    let mut names: Vec<_> = children.iter().map(|child| child.name().to_owned()).collect();
    names.sort_unstable();
    Ok(names)
}

pub(crate) async fn has_other_acl(link: &Link, path: &ZPath) -> Result<bool, StoreError> {
    let failure = |error| link.failure(&format!("judge the access list of {path}"), &error);
    let security = &link.ensemble.security;
    let channel = link.connected().await?;
    let granted = match channel.during(channel.client().get_acl(path.as_str())).await? {
        Ok((granted, _)) => granted,
        Err(zk::Error::NoNode) => return Ok(false),
        Err(zk::Error::NoAuth) => return Ok(true),
        Err(error) => return Err(failure(error)),
    };
    match (acl::is_open(&granted), acl::is_open(&acl::of_new(path, security))) {
        (true, would_be_open) => Ok(!would_be_open && !path.is_root()),
        (false, true) => Ok(true),
        (false, false) => {
            let identities = channel.during(channel.client().list_auth_users()).await?;
            Ok(!acl::is_own(&granted, &identities.map_err(failure)?, security.login.is_some()))
        }
    }
}

/// Where selected znodes may stand, parents first. For a [`Select::Tree`], they do stand there.
pub(crate) async fn paths(link: &Link, selects: &[Select]) -> Result<Vec<ZPath>, StoreError> {
    let channel = &link.connected().await?;
    up_to_date(channel, expand(channel, selects)).await
}

/// A follower may lag its leader. It holds back the requests behind a sync until it has caught
/// up, so sending one first costs no round trip.
async fn up_to_date<T>(
    channel: &Channel<'_>,
    reading: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let sync = channel.client().sync("/");
    let found = reading.await?;
    channel.during(sync).await?.map_err(|error| channel.link.failure("read", &error))?;
    Ok(found)
}

async fn expand(channel: &Channel<'_>, selects: &[Select]) -> Result<Vec<ZPath>, StoreError> {
    let patterns: Vec<_> = selects.iter().map(segments).collect();
    let mut walk = Walk::default();
    for (select, patterns) in selects.iter().zip(&patterns) {
        match select {
            Select::Node(path) => walk.found.push(path.clone()),
            Select::Tree(root) => walk.list(root.clone(), Descent::Everything),
            Select::Matching { root, .. } => {
                for pattern in patterns {
                    walk.follow(root.clone(), pattern);
                }
            }
        }
    }
    while !walk.to_list.is_empty() {
        let level = mem::take(&mut walk.to_list);
        let parents: Vec<_> = level.keys().cloned().collect();
        fetch::children(channel, &parents, |parent, children| {
            for &descent in level.get(parent).into_iter().flatten() {
                walk.descend(parent, &children, descent);
            }
        })
        .await?;
    }
    Ok(walk.found)
}

/// A name, or `None` for `*`.
type Segment<'a> = Option<&'a str>;

fn segments(select: &Select) -> Vec<Vec<Segment<'_>>> {
    match select {
        Select::Matching { patterns, .. } => {
            patterns.iter().map(|pattern| pattern.segments().collect()).collect()
        }
        Select::Node(_) | Select::Tree(_) => Vec::new(),
    }
}

/// What to do with each child of a znode.
#[derive(Clone, Copy)]
enum Descent<'a> {
    Everything,
    Along(&'a [Segment<'a>]),
}

#[derive(Default)]
struct Walk<'a> {
    found: Vec<ZPath>,
    /// Patterns that reach a `*` under the same znode share one listing.
    to_list: HashMap<ZPath, Vec<Descent<'a>>>,
}

impl<'a> Walk<'a> {
    fn list(&mut self, path: ZPath, descent: Descent<'a>) {
        self.to_list.entry(path).or_default().push(descent);
    }

    /// Goes down by name, without asking the server, as far as the next `*`.
    fn follow(&mut self, mut path: ZPath, mut pattern: &'a [Segment<'a>]) {
        while let Some(segment) = pattern.split_off_first() {
            match segment.map(|name| path.join(name)) {
                None => return self.list(path, Descent::Along(pattern)),
                Some(Ok(child)) if !child.is_root() => path = child,
                // No znode can have such a name.
                Some(_) => return,
            }
        }
        self.found.push(path);
    }

    fn descend(&mut self, parent: &ZPath, children: &[ZPath], descent: Descent<'a>) {
        if matches!(descent, Descent::Everything) {
            self.found.push(parent.clone());
        }
        for child in children.iter().cloned() {
            match descent {
                Descent::Everything => self.list(child, descent),
                Descent::Along(pattern) => self.follow(child, pattern),
            }
        }
    }
}
