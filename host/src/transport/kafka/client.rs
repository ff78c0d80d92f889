//! The settings that every client shares.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;

use super::confined::TENANTS_DEFAULTS;
use crate::spec::Cluster;
use crate::{Error, Result, tenancy};

/// How long the first contact may take, and any one request to the brokers.
pub const TIMEOUT: Duration = Duration::from_secs(10);

/// The user's properties override `defaults`. None that the host relies on can be among them.
pub fn configure(cluster: &Cluster, defaults: &[(&str, &str)]) -> Result<ClientConfig> {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", &cluster.brokers)
        .set("client.id", "cofferdam")
        .set("enable.metrics.push", "false");
    config.set_log_level(RDKafkaLogLevel::Warning);
    let of_tenant = tenancy::current().map(|_| TENANTS_DEFAULTS);
    for (name, value) in defaults.iter().chain(of_tenant.iter().flatten()) {
        config.set(*name, *value);
    }
    for property in &cluster.properties {
        let value = property.value.read().map_err(|why| property.place.error(why))?;
        // Tried alone, to know whose line to show. The library's own message would repeat the value.
        if let Err(error) = ClientConfig::new().set(&property.name, &value).create_native_config() {
            let why = match error {
                KafkaError::ClientConfig(_, why, ..) if !value.is_empty() => {
                    why.replace(&format!("\"{value}\""), "(not shown)")
                }
                _ => "it is not valid".to_owned(),
            };
            return Err(property
                .place
                .error(format!("librdkafka refuses `{}`: {why}", property.name))
                .into());
        }
        // Under two names, which of the user's value and the default counts would be left to chance.
        let name = match property.name.strip_prefix("topic.").unwrap_or(&property.name) {
            "queue.buffering.max.ms" => "linger.ms",
            "message.timeout.ms" | "delivery.timeout.ms" => "message.timeout.ms",
            "partitioner" => "partitioner",
            "sasl.mechanisms" => "sasl.mechanism",
            "metadata.broker.list" => "bootstrap.servers",
            _ => &property.name,
        };
        config.set(name, value);
    }
    Ok(config)
}

pub fn creation_failed(cluster: &Cluster, error: KafkaError) -> Error {
    match error {
        KafkaError::ClientCreation(why) => {
            cluster.place.error(format!("librdkafka refuses these settings: {why}")).into()
        }
        _ => cluster.place.error("librdkafka refuses these settings").into(),
    }
}
