//! `update`, and what `status` and `log` say of it.

use super::{
    args::Update,
    installing::{current, show},
    output::Report,
    resolve::public_keys,
};
use crate::{
    Result, Store,
    base::wording::list,
    install::{
        Context, Installed,
        connection::Named,
        update::{self, Mode, Outcome, Pick, Request, Seat, Settings, Step},
    },
    outside::redact,
    store::{Subscription, attempt::Attempt, subscription::Exception},
    verifier::store::ArtifactId,
};
use serde_json::{Value, json};

pub(super) fn update(context: &Context, args: Update, report: &mut Report) -> Result<()> {
    let Update { repo, keys, channel, release, health, host_id, new_repository, check, no_use } = args;
    if repo.iter().any(|address| address.contains("://") && redact::without_secrets(address.trim()) != address.trim()) {
        context.progress.say("The address's login is not remembered. Give later runs GATEWAY_TOKEN, or --repo again.");
    }
    let mode = match (check, no_use) {
        (true, _) => Mode::Check,
        (false, true) => Mode::Fetch,
        (false, false) => Mode::Switch,
    };
    let repository = Named { addresses: repo, root_keys: public_keys(&keys)?, may_be_new: new_repository };
    let request = Request { repository, settings: Settings { channel, health, host_id }, release, mode };
    let before = current(context);
    update::update(context, &request, |outcome| tell(context, outcome, before, check, report))
}

fn tell(context: &Context, outcome: Outcome, before: Option<ArtifactId>, is_check: bool, report: &mut Report) {
    let Outcome { channel, steps, pick, installed, remark, revoked } = outcome;
    let Some(channel) = channel else { return };
    if let Some(remark) = remark {
        context.progress.say(&remark);
        if pick.is_none() {
            report.set("reason", remark);
        }
    }
    if let Some(installed) = installed {
        tell_of_change(context, &installed, before.as_ref());
        show(context, &installed, before.clone(), report);
    }
    if is_check {
        show_offer(context, pick, before.as_ref(), report);
    }
    if let Some(reason) = revoked {
        report.set("revoked", reason);
    }
    report.field("channel", channel);
    if is_check {
        report.set("changed", steps.iter().any(|step| matches!(step, Step::Switch(_))));
        show_steps(&context.store, steps, report);
    } else {
        report.set("changed", current(context) != before);
    }
}

fn tell_of_change(context: &Context, installed: &Installed, before: Option<&ArtifactId>) {
    let Some(before) = before else { return };
    if *before == ArtifactId::of(&installed.record) {
        context.progress.say("Already up to date");
    } else if context.store.is_current(&ArtifactId::of(&installed.record)) {
        context.progress.say(&format!(
            "Switched from {} to {}",
            label(&context.store, before),
            installed.record.manifest.label()
        ));
    }
}

fn label(store: &Store, id: &ArtifactId) -> String {
    store.record(id).map_or_else(|_| id.to_string(), |record| record.manifest.label().to_string())
}

fn show_offer(context: &Context, pick: Option<Pick>, current: Option<&ArtifactId>, report: &mut Report) {
    let Some(Pick { release, bundle }) = pick else {
        if let Some(id) = current
            && let Ok(record) = context.store.record(id)
            && let Ok(path) = context.store.artifact_path(id).canonicalize()
        {
            report.artifact(&record, &path);
        }
        return;
    };
    report.field("sdk_rev", &bundle.sdk_rev);
    report.field("version", &bundle.version);
    report.field("target", &bundle.target);
    report.field("sha256", bundle.sha256);
    report.field("manifest_sha256", bundle.manifest_sha256);
    let state = if current == Some(&bundle.artifact()) { "current" } else { "not current yet" };
    report.shown_as("release", format!("{release}, which is {state}"), release);
}

fn show_steps(store: &Store, steps: &[Step], report: &mut Report) {
    let of_pick = |pick: &Pick| (Some(pick.release), format!("release {}", pick.release));
    let of_seat = |Seat { artifact, release, .. }: &Seat| {
        (*release, release.map_or_else(|| label(store, artifact), |release| format!("release {release}")))
    };
    let mut listed: Vec<Value> = Vec::new();
    for step in steps {
        let (action, (release, subject)) = match step {
            Step::Learn(news) => {
                ("revoke", (None, list(news.iter().map(|news| format!("release {}", news.origin.release)))))
            }
            Step::Bar(manifests) => {
                ("refuse", (None, list(manifests.iter().map(|manifest| format!("{manifest:.12}")))))
            }
            Step::Retire(key) => ("retire", (None, format!("the key {key}"))),
            Step::Vouch(pick) => ("vouch", of_pick(pick)),
            Step::Trust | Step::Follow => continue,
            Step::Lift(pick) => ("lift", of_pick(pick)),
            Step::Fetch(pick) => ("fetch", of_pick(pick)),
            Step::Shelve(pick, _) => ("shelve", of_pick(pick)),
            Step::Switch(seat) => ("switch", of_seat(seat)),
            Step::Keep(seat) => ("keep", of_seat(seat)),
        };
        report.line(format!("{:<16}{action} {subject}", "step"));
        listed.push(json!({ "action": action, "release": release, "subject": subject }));
    }
    report.set("steps", listed);
}

/// What the store follows, and why its current artifact is not the channel's.
pub(super) fn show_subscription(store: &Store, report: &mut Report) {
    // A damaged record is for `update` to refuse. It must not hide the rest.
    let Ok(Some(subscription)) = Subscription::read(store) else { return };
    let Subscription { location, mirrors, channel, exceptions, .. } = subscription;
    report.line(format!("It follows the channel {channel} of {location}"));
    report.set("repository", location);
    if !mirrors.is_empty() {
        report.list("mirrors", &mirrors);
    }
    report.set("channel", channel);
    let exception = store.current().unwrap_or_default().and_then(|current| exceptions.get(&current).copied());
    let is_held = matches!(exception, Some(Exception::Held { .. }));
    if is_held {
        report.line("The current artifact was chosen by hand, and stays until the channel has moved on");
    }
    report.set("held", is_held);
}

/// The last attempt, the repository's expiry, and the releases that failed here.
pub(super) fn show_attempts(store: &Store, report: &mut Report) {
    if let Some(Attempt { time, error, expires }) = Attempt::read(store) {
        report.line(match &error {
            Some(error) => format!("The last update, at {time}, failed with {}: {}", error.code, error.message),
            None => format!("The last update, at {time}, succeeded"),
        });
        report.set("last_update", json!({ "time": time, "error": error }));
        if let Some(expires) = expires {
            report.line(format!("The repository expires at {expires}"));
            report.set("expires", expires);
        }
    }
    let Ok(Some(Subscription { failed, .. })) = Subscription::read(store) else { return };
    for failure in &failed {
        report.line(format!("Release {} failed here at {}: {}", failure.release, failure.time, failure.message));
    }
    report.set("failed", failed);
}
