use coord_api::Version;

use super::*;

fn path(text: &str) -> ZPath {
    ZPath::new(text).unwrap()
}

fn no_chroot() -> Chroot {
    Chroot::new(ZPath::root()).unwrap()
}

fn show(steps: &[Step<'_>]) -> Vec<String> {
    let show = |step: &Step<'_>| match step {
        Step::Asked(index, _) => format!("op {index}"),
        Step::Parent(path) => format!("+{path}"),
        Step::Prune(path) => format!("-{path}"),
    };
    steps.iter().map(show).collect()
}

#[test]
fn checks_come_first_and_each_create_follows_its_parents() {
    let ops = [
        Op::create(path("/a/b/c/d"), ""),
        Op::create(path("/a/b"), ""),
        Op::create(path("/a/b/c/e"), ""),
        Op::create(path("/x/y"), ""),
        Op::delete(path("/x"), Version(0)),
        Op::DeleteTree { path: path("/t") },
        Op::check(path("/x"), Version(0)),
    ];
    let observed = ObservedTree {
        missing: ["/a", "/a/b", "/a/b/c"].map(path).into(),
        to_delete: ["/t", "/t/u"].map(path).into(),
    };
    let chroot = no_chroot();
    let plan = Transaction::new(&ops, &chroot).unwrap().plan(&observed).unwrap();
    assert!(plan.ahead.is_empty());
    assert_eq!(
        show(&plan.transaction).join(", "),
        "op 6, -/t/u, -/t, op 4, +/a, op 1, +/a/b/c, op 0, op 2, +/x, op 3"
    );
}

#[test]
fn a_large_tree_goes_in_checked_batches_and_its_top_goes_last() {
    let ops = [Op::DeleteTree { path: path("/t") }, Op::check(path("/t/a/fence"), Version(0))];
    let mut to_delete = Vec::from(["/t", "/t/a", "/t/a/fence"].map(path));
    to_delete.extend((0..40_000).map(|n| path(&format!("/t/a/{n}"))));
    let (observed, chroot) = (ObservedTree { to_delete, ..ObservedTree::default() }, no_chroot());
    let transaction = Transaction::new(&ops, &chroot).unwrap();
    let plan = transaction.plan(&observed).unwrap();

    assert_eq!(show(&plan.transaction), ["op 1", "-/t/a/fence", "-/t/a", "-/t"]);
    assert_eq!(plan.ahead.iter().map(|batch| batch.len() - 1).sum::<usize>(), 40_000);
    for batch in &plan.ahead {
        assert_eq!(batch[0], Step::Asked(1, &ops[1]));
        assert!(transaction.cost(batch) <= REQUEST_BYTES);
    }
}

#[test]
fn parents_that_do_not_fit_go_ahead_unless_they_hang_from_a_new_znode() {
    let chroot = no_chroot();
    let mut ops = vec![Op::create(path("/new"), ""), Op::create(path("/new/a/b"), "")];
    let deep = path(&"/p".repeat(50));
    let used = ops.iter().map(Op::size).sum::<usize>() + Op::create(deep.clone(), "").size();
    ops.push(Op::create(deep, vec![0; chroot.limits().bytes - used]));
    let transaction = Transaction::new(&ops, &chroot).unwrap();
    let observed = ObservedTree { missing: transaction.parents(), ..ObservedTree::default() };
    let plan = transaction.plan(&observed).unwrap();

    assert_eq!(plan.ahead.iter().map(Vec::len).collect::<Vec<_>>(), [49]);
    assert_eq!(show(&plan.transaction), ["op 0", "+/new/a", "op 1", "op 2"]);
}

#[test]
fn the_root_and_the_servers_own_znodes_cannot_be_written() {
    for op in [Op::create_sequential(ZPath::root(), ""), Op::create(path("/zookeeper/a"), "")] {
        let error = Transaction::new(&[op], &no_chroot()).unwrap_err();
        assert!(error.to_string().contains("is not ours to write"), "{error}");
    }
}

#[test]
fn a_batch_of_parents_stays_readable_once_the_server_has_filled_in_the_acls() {
    const READABLE_BYTES: usize = 2 * 1_048_575;
    const IDENTITY_BYTES: usize = 400;
    let deep = |n| Op::create(path(&format!("/{n}{}", "/p".repeat(20))), "");
    let (ops, chroot) = ((0..1_000).map(deep).collect::<Vec<_>>(), no_chroot());
    let transaction = Transaction::new(&ops, &chroot).unwrap();
    let observed = ObservedTree { missing: transaction.parents(), ..ObservedTree::default() };
    let plan = transaction.plan(&observed).unwrap();
    for batch in plan.ahead.iter().chain([&plan.transaction]) {
        let logged = batch.iter().map(|step| chroot.cost(step.path()) + IDENTITY_BYTES);
        assert!(logged.sum::<usize>() <= READABLE_BYTES);
    }
}
