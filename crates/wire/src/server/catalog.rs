use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::messages::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use crate::{Api, ApiKey, ErrorCode};

/// The APIs that a server offers. One table both advertises and admits.
pub(super) struct Catalog(BTreeMap<ApiKey, RangeInclusive<i16>>);

impl Catalog {
    pub(super) fn new(declared: Vec<Api>) -> Self {
        // Of two entries for one key the later wins, so a service may narrow `ApiVersions` too.
        let apis = [Api::of::<ApiVersionsRequest>()].into_iter().chain(declared);
        let spoken = apis.map(|api| (api.key, api.key.common_versions(&api.versions)));
        Self(spoken.filter(|(_, versions)| !versions.is_empty()).collect())
    }

    pub(super) fn offers(&self, key: ApiKey, version: i16) -> bool {
        self.0.get(&key).is_some_and(|versions| versions.contains(&version))
    }

    pub(super) fn response(&self, error_code: ErrorCode) -> ApiVersionsResponse {
        let api_keys = self.0.iter().map(|(key, versions)| ApiVersion {
            api_key: key.code(),
            // librdkafka uses gzip, snappy and lz4 only if Produce is listed from version 0, though
            // it then sends the highest version. Those below the range are still refused.
            min_version: if *key == ApiKey::Produce { 0 } else { *versions.start() },
            max_version: *versions.end(),
            ..Default::default()
        });
        ApiVersionsResponse { error_code, api_keys: api_keys.collect(), ..Default::default() }
    }
}
