//! Reading and changing settings.

use crate::ErrorCode;
use crate::codec::structs;

structs! {
    /// Asks for the settings of topics or brokers.
    struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource>,
        include_synonyms: bool [since 1],
        include_documentation: bool [since 3],
    }

    /// A topic or broker to describe.
    struct DescribeConfigsResource {
        /// 2 is a topic, 4 a broker, 8 a broker's loggers.
        resource_type: i8,
        resource_name: String,
        /// `None` means every setting.
        configuration_keys: Option<Vec<String>> = Some(Vec::new()),
    }

    /// The answer to a [`DescribeConfigsRequest`].
    struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribeConfigsResult>,
    }

    /// The settings of one topic or broker.
    struct DescribeConfigsResult {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        resource_type: i8,
        resource_name: String,
        configs: Vec<DescribeConfigsResourceResult>,
    }

    /// One setting in force.
    struct DescribeConfigsResourceResult {
        name: String,
        value: Option<String> = Some(String::new()),
        read_only: bool,
        is_default: bool [until 0],
        /// 1 is the topic, 2 the broker, 3 the cluster, 4 the broker's file, 5 the default.
        config_source: i8 [since 1] = -1,
        is_sensitive: bool,
        synonyms: Vec<DescribeConfigsSynonym> [since 1],
        config_type: i8 [since 3],
        documentation: Option<String> [since 3] = Some(String::new()),
    }

    /// One of the places that a setting could take its value from.
    struct DescribeConfigsSynonym {
        name: String,
        value: Option<String> = Some(String::new()),
        source: i8,
    }

    /// Replaces all the settings of topics or brokers.
    struct AlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    /// A topic or broker, and all its new settings.
    struct AlterConfigsResource {
        /// 2 is a topic, 4 a broker.
        resource_type: i8,
        resource_name: String,
        configs: Vec<AlterableConfig>,
    }

    /// A setting's new value.
    struct AlterableConfig {
        name: String,
        value: Option<String> = Some(String::new()),
    }

    /// The answer to an [`AlterConfigsRequest`].
    struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }

    /// The outcome of changing the settings of one topic or broker.
    struct AlterConfigsResourceResponse {
        error_code: ErrorCode,
        error_message: Option<String> = Some(String::new()),
        resource_type: i8,
        resource_name: String,
    }

    /// Changes some settings of topics or brokers, and keeps the rest.
    struct IncrementalAlterConfigsRequest {
        resources: Vec<IncrementalAlterConfigsResource>,
        validate_only: bool,
    }

    /// A topic or broker, and the changes to its settings.
    struct IncrementalAlterConfigsResource {
        /// 2 is a topic, 4 a broker, 8 a broker's loggers.
        resource_type: i8,
        resource_name: String,
        configs: Vec<IncrementalAlterableConfig>,
    }

    /// A change to one setting.
    struct IncrementalAlterableConfig {
        name: String,
        /// 0 sets, 1 deletes, 2 appends to a list, 3 subtracts from one.
        config_operation: i8,
        value: Option<String> = Some(String::new()),
    }

    /// The answer to an [`IncrementalAlterConfigsRequest`].
    struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }
}
