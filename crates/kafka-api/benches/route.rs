//! Times look-ups in the routes of a topic with 10,000 partitions, served over loopback.

use std::error::Error;
use std::hint::black_box;

use criterion::Criterion;
use kafka_api::Router;

#[path = "../tests/api/support.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod support;

const PARTITIONS: i32 = 10_000;

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let routes = runtime.block_on(async {
        let nodes = support::cluster::<3>().await;
        let led = |index| support::partition("orders", index, index % 3 + 1, 0);
        support::tell(&nodes, (0..PARTITIONS).map(led));
        Router::new([nodes[0].endpoint()]).topic("orders").await
    })?;

    let mut criterion = Criterion::default().configure_from_args();
    let mut partition = 0;
    criterion.bench_function("route", |bencher| {
        bencher.iter(|| {
            partition = (partition + 7919) % PARTITIONS;
            routes.route(black_box(partition))
        });
    });
    criterion.bench_function("key to address", |bencher| {
        bencher.iter(|| {
            let route = routes.route(routes.partition_for(black_box(b"customer-0000017")));
            route.and_then(|route| route.address(black_box("app")).map(str::len))
        });
    });
    criterion.final_summary();
    Ok(())
}
