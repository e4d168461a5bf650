//! The explanation of a Dataset, or of its runtime or its claim.

use serde::Serialize;

use crate::cli::caches::{self, rows::Row};
use crate::cli::error::CommandError;
use crate::cli::reader::Reader;
use crate::cli::reader::resource::Resource;
use crate::cli::render::{BOLD, PLAIN, Page, YELLOW};
use crate::model::index::{Index, users};
use crate::model::kind::{Key, Kind};

/// `-o json` prints these keys.
#[derive(Serialize)]
pub struct Explanation {
    kind: String,
    namespace: String,
    name: String,
    /// This is missing if there is no Dataset.
    cache: Option<Row>,
}

/// Returns `None` for a kind that is no part of a cache.
pub async fn explain(
    reader: &Reader,
    Resource(resource): &Resource,
    namespace: &str,
    name: &str,
) -> Result<Option<Explanation>, CommandError> {
    let dataset = match Kind::named(&resource.group, &resource.kind) {
        Some(Kind::Dataset | Kind::Runtime(_)) => name.to_owned(),
        Some(Kind::Claim) => {
            let claim = Key::new(Kind::Claim, namespace, name);
            let mut index = Index::default();
            index.set(Kind::Claim, &claim, reader.get(&claim).await?);
            users::dataset_of(&index, namespace, name).unwrap_or_default().to_owned()
        }
        _ => return Ok(None),
    };
    let cache = Box::pin(caches::read(reader, Some(namespace), Some(&dataset))).await?.pop();
    Ok(Some(Explanation { kind: resource.kind.clone(), namespace: namespace.into(), name: name.into(), cache }))
}

pub fn page(Explanation { kind, namespace, name, cache }: &Explanation, reader: &Reader) -> Page {
    let mut page = Page::default();
    let Some(row) = cache else {
        page.line(BOLD, format_args!("{kind} {namespace}/{name} has no Dataset."));
        if kind != Kind::Claim.name() {
            page.line(PLAIN, "  Fluid sets a runtime up only for a Dataset of the same name.");
        }
        return page;
    };
    page.faults(&row.faults);
    if row.faults.is_empty() && row.state == Some("up") {
        let title = format!("Dataset {namespace}/{}", row.name);
        if row.doubts.is_empty() {
            page.line(BOLD, format_args!("penstock sees no fault in {title}. It has not tried a read."));
        } else {
            page.line(
                YELLOW,
                format_args!(
                    "The pods of {title} are up, but Fluid has lately warned of it. penstock has not tried a read."
                ),
            );
        }
        for doubt in &row.doubts {
            page.line(PLAIN, format_args!("  {doubt}."));
        }
        if row.pods > 0 {
            page.unchecked_mounts("its pods", namespace);
        }
        page.blank();
    }
    caches::table(&mut page, std::slice::from_ref(row));
    caches::notes(&mut page, std::slice::from_ref(row), &reader.config);
    page
}
