use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::ZPath;

/// A set of znodes to read or to watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Select {
    /// One znode.
    Node(ZPath),
    /// The znodes below `root` that fit any of the patterns.
    ///
    /// Naming the shape lets each store take its quickest route: etcd reads one range, and
    /// ZooKeeper lists children only where a pattern has a `*`.
    Matching {
        /// Where the patterns start.
        root: ZPath,
        /// Paths relative to `root`.
        patterns: Vec<Pattern>,
    },
    /// A znode and everything below it.
    Tree(ZPath),
}

/// A relative path in which the segment `*` stands for any one name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Cow<'static, str>);

/// A run of paths that lie together in sorted order. See [`Select::scopes`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// This path.
    Node(ZPath),
    /// Every path strictly below this one.
    Below(ZPath),
}

impl Select {
    /// The znodes below `root` that fit any of `patterns`, such as `*/partitions/*/state`.
    pub fn matching<P>(root: ZPath, patterns: impl IntoIterator<Item = P>) -> Self
    where
        P: Into<Cow<'static, str>>,
    {
        let patterns = patterns.into_iter().map(|pattern| Pattern(pattern.into())).collect();
        Self::Matching { root, patterns }
    }

    /// The znodes directly below `parent`.
    pub fn children(parent: ZPath) -> Self {
        Self::matching(parent, ["*"])
    }

    /// The path that everything selected lies at or below.
    pub fn root(&self) -> &ZPath {
        match self {
            Self::Node(root) | Self::Matching { root, .. } | Self::Tree(root) => root,
        }
    }

    /// Whether a znode at `path` belongs to the set.
    pub fn covers(&self, path: &ZPath) -> bool {
        match self {
            Self::Node(node) => node == path,
            Self::Matching { root, patterns } => path
                .below(root)
                .is_some_and(|relative| patterns.iter().any(|pattern| pattern.fits(relative))),
            Self::Tree(root) => root == path || path.below(root).is_some(),
        }
    }

    /// Where a store with sorted keys has to look. The scopes do not overlap, and hold every
    /// selected znode among others.
    pub fn scopes(&self) -> Vec<Scope> {
        match self {
            Self::Node(path) => vec![Scope::Node(path.clone())],
            Self::Tree(top) => vec![Scope::Node(top.clone()), Scope::Below(top.clone())],
            Self::Matching { root, patterns } => {
                let (mut tops, mut nodes) = (BTreeSet::new(), BTreeSet::new());
                for pattern in patterns {
                    let exact = pattern.segments().all(|segment| segment.is_some());
                    (if exact { &mut nodes } else { &mut tops }).extend(pattern.fixed_start(root));
                }
                let outermost = |path: &&ZPath| tops.iter().all(|top| path.below(top).is_none());
                let nodes = nodes.iter().filter(outermost).cloned().map(Scope::Node);
                nodes.chain(tops.iter().filter(outermost).cloned().map(Scope::Below)).collect()
            }
        }
    }
}

impl Pattern {
    /// Each segment in turn: a name, or `None` for `*`.
    pub fn segments(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.split('/').map(|segment| (segment != "*").then_some(segment))
    }

    /// `root` and the names before the first `*`; `None` if no path can start so.
    fn fixed_start(&self, root: &ZPath) -> Option<ZPath> {
        self.segments().map_while(|name| name).try_fold(root.clone(), |at, name| at.join(name).ok())
    }

    fn fits(&self, relative: &str) -> bool {
        let mut names = relative.split('/');
        let fits = |wanted: Option<&str>| {
            names.next().is_some_and(|name| wanted.is_none_or(|wanted| wanted == name))
        };
        self.segments().all(fits) && names.next().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_paths_of_its_own_depth_only() {
        let select = Select::matching(ZPath::new("/t").unwrap(), ["*", "*/p/*/state"]);
        let covers = |path| select.covers(&ZPath::new(path).unwrap());
        assert!(covers("/t/a") && covers("/t/a/p/0/state"));
        assert!(!covers("/t") && !covers("/t/a/p") && !covers("/t/a/q/0/state"));
        assert!(!covers("/t/a/p/0/state/x") && !covers("/tt/a"));
    }
}
