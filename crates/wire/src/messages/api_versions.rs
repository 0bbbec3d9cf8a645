//! Learning what a server speaks.

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks which APIs and versions a server offers.
    struct ApiVersionsRequest {
        client_software_name: String [since 3],
        client_software_version: String [since 3],
    }

    /// The answer to an [`ApiVersionsRequest`].
    struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [since 1],
        supported_features: Vec<SupportedFeatureKey> [since 3, tag 0],
        finalized_features_epoch: i64 [since 3, tag 1] = -1,
        finalized_features: Vec<FinalizedFeatureKey> [since 3, tag 2],
        zk_migration_ready: bool [since 3, tag 3],
    }

    /// The versions offered of one API.
    struct ApiVersion {
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    /// The levels of a feature that the server can run at.
    struct SupportedFeatureKey {
        name: String,
        min_version: i16,
        max_version: i16,
    }

    /// The levels of a feature that the cluster has settled on.
    struct FinalizedFeatureKey {
        name: String,
        max_version_level: i16,
        min_version_level: i16,
    }
}
