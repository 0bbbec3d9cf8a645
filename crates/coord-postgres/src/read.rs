//! Reads, in pages, so that a commit never waits long behind one.

use coord_api::{Revision, Select, SessionId, Stat, StoreError, Version, ZPath, Znode};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::connection::{altered, column};
use crate::link::Link;
use crate::span::{self, Span};

/// The most znodes, and the most spans, of one statement.
const PAGE: u16 = 4096;

pub(crate) async fn read(link: &Link, selects: &[Select]) -> Result<Vec<Znode>, StoreError> {
    let (mut spans, selects): (Vec<_>, Vec<_>) =
        selects.iter().flat_map(|select| Span::of(select).map(move |span| (span, select))).unzip();
    let (mut found, mut first) = (Vec::new(), 0);
    while first < spans.len() {
        let page = first..spans.len().min(first + usize::from(PAGE));
        let rows = read_page(link, &spans[page.clone()]).await?;
        let span_of = |row| {
            let number = usize::try_from(column::<i32>(row, 0)?).ok();
            let index = number.and_then(|number| page.clone().nth(number.checked_sub(1)?));
            index.ok_or_else(|| altered("a znode is of no span"))
        };
        for row in &rows {
            let select = selects[span_of(row)?];
            found.extend(znode(row)?.filter(|znode| select.covers(&znode.path)));
        }
        first = match rows.last().filter(|_| rows.len() >= usize::from(PAGE)) {
            Some(last) => {
                let unfinished = span_of(last)?;
                spans[unfinished].start = span::after(column(last, 1)?);
                unfinished
            }
            None => page.end,
        };
    }
    if let Some(latest) = found.iter().map(|znode| znode.stat.modified).max() {
        link.observe(latest);
    }
    Ok(found)
}

pub(crate) async fn children(link: &Link, parent: &ZPath) -> Result<Vec<String>, StoreError> {
    let sql = "SELECT DISTINCT name FROM regent.children($1, $2) name";
    let rows = link.ask(sql, &[(&parent.stem(), Type::TEXT)]).await?;
    let mut names = rows.iter().map(|row| column(row, 0)).collect::<Result<Vec<String>, _>>()?;
    names.retain(|name| !name.is_empty() && parent.join(name).is_ok());
    names.sort_unstable();
    Ok(names)
}

async fn read_page(link: &Link, spans: &[Span]) -> Result<Vec<Row>, StoreError> {
    let (starts, ends) = span::bounds(spans);
    let depths: Vec<_> = spans.iter().map(|span| span.depth).collect();
    link.ask(
        "SELECT * FROM regent.read($1, $2, $3, $4, $5)",
        &[
            (&starts, Type::TEXT_ARRAY),
            (&ends, Type::TEXT_ARRAY),
            (&depths, Type::INT4_ARRAY),
            (&i32::from(PAGE), Type::INT4),
        ],
    )
    .await
}

/// `None` for a row, made by hand, whose path no znode may have.
fn znode(row: &Row) -> Result<Option<Znode>, StoreError> {
    let Ok(path) = ZPath::new(column::<String>(row, 1)?) else { return Ok(None) };
    let stat = Stat {
        version: Version(column(row, 3)?),
        created: Revision(column(row, 4)?),
        modified: Revision(column(row, 5)?),
        owner: column::<Option<i64>>(row, 6)?.map(SessionId),
    };
    Ok(Some(Znode { path, data: column::<Vec<u8>>(row, 2)?.into(), stat }))
}
