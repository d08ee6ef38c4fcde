//! Figures in Prometheus's text format, for a collector that reads files.

use crate::{
    Result, Store,
    store::{self, Subscription, attempt::Attempt, subscription::Exception},
};
use std::fmt::Display;

#[derive(Default)]
pub(super) struct Gauges {
    pub(super) text: String,
}

pub(super) type Labels<const COUNT: usize> = [(&'static str, String); COUNT];

impl Gauges {
    /// A figure that is not known is left out, so that no alert takes it for 0.
    pub(super) fn of_store(store: &Store) -> Result<Self> {
        let status = store::status::status(store)?;
        let current = status.artifacts.iter().find(|artifact| artifact.current);
        // A damaged record is for `update` to refuse, and then that shows.
        let subscription = Subscription::read(store).ok().flatten();
        let attempt = Attempt::read(store);
        let mut gauges = Self::default();

        let about_current = current.map(|artifact| {
            [
                (
                    "sdk_rev",
                    artifact.recorded.as_ref().map(|recorded| recorded.sdk_rev.to_string()).unwrap_or_default(),
                ),
                ("release", artifact.release.map(|release| release.to_string()).unwrap_or_default()),
                ("channel", subscription.as_ref().map(|followed| followed.channel.to_string()).unwrap_or_default()),
            ]
        });
        gauges.add_labelled("current_info", "The current artifact.", about_current.map(|labels| (labels, 1)));
        let is_revoked = current.is_some_and(|artifact| artifact.revoked);
        gauges.add("current_revoked", "Whether the current artifact was revoked.", Some(u8::from(is_revoked)));
        let exception =
            subscription.as_ref().zip(current).and_then(|(followed, artifact)| followed.exceptions.get(&artifact.id));
        let is_held = matches!(exception, Some(Exception::Held { .. }));
        gauges.add("current_held", "Whether an operator chose the current artifact.", Some(u8::from(is_held)));
        let revoked_in_use = status.artifacts.iter().filter(|artifact| artifact.revoked && artifact.in_use).count();
        gauges.add("revoked_in_use", "Revoked artifacts that a process still uses.", Some(revoked_in_use));
        gauges.add(
            "failed_releases",
            "Releases that failed on this host.",
            subscription.map(|followed| followed.failed.len()),
        );
        let has_succeeded = attempt.as_ref().map(|attempt| u8::from(attempt.error.is_none()));
        gauges.add("last_update_success", "Whether the last update succeeded.", has_succeeded);
        let time = attempt.as_ref().map(|attempt| attempt.time.as_second());
        gauges.add("last_update_timestamp_seconds", "When the last update ended.", time);
        let expiry = attempt.and_then(|attempt| attempt.expires).map(|time| time.as_second());
        gauges.add("repository_expiry_timestamp_seconds", "When the repository expires, as it was last read.", expiry);
        gauges.add(
            "store_bytes",
            "The size of artifacts and caches.",
            Some(status.artifact_bytes + status.cache_bytes),
        );
        Ok(gauges)
    }

    pub(super) fn add(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        self.add_labelled(name, help, value.map(|value| ([], value)));
    }

    pub(super) fn add_labelled<const COUNT: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<COUNT>, impl Display)>,
    ) {
        let name = format!("gateway_install_{name}");
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
        for (labels, value) in samples {
            let escaped = |text: String| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let labels = labels.map(|(label, text)| format!("{label}=\"{}\"", escaped(text))).join(",");
            let labels = if COUNT == 0 { labels } else { format!("{{{labels}}}") };
            self.text += &format!("{name}{labels} {value}\n");
        }
    }
}
