//! S3 and the servers that speak its protocol, set up by the usual `AWS_*` variables.

use super::redact;
use crate::{
    Code, Error, Result,
    base::{error::fail, input::MIB, mutex::locked},
};
use futures_util::{StreamExt, TryStreamExt};
use object_store::{
    Attribute, Attributes, ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions, RetryConfig,
    UpdateVersion,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    buffered::BufWriter,
    client::HttpError,
    path::Path as Key,
    signer::Signer,
};
use std::{
    collections::BTreeMap,
    env,
    io::Read,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};
use tokio::{io::AsyncWriteExt, runtime::Runtime};

const SCHEME: &str = "s3://";
const PART_BYTES: u64 = 8 * MIB;
const MAX_CUTS: usize = 3;
const PARTS_AT_ONCE: usize = 4;
const REMEDY: &str =
    "Check the bucket's name, AWS_REGION, AWS_ENDPOINT_URL and the credentials in the AWS_* variables.";

pub(crate) fn is_address(text: &str) -> bool {
    text.get(..SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(SCHEME))
}

/// What an upload tells the servers and caches that pass it on.
#[derive(Clone, Copy)]
pub(crate) struct Labels {
    pub(crate) content_type: &'static str,
    pub(crate) cache_control: &'static str,
}

/// When a write takes place.
#[derive(Clone, Copy)]
pub(crate) enum Condition<'a> {
    Absent,
    HasTag(&'a str),
}

pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) written: SystemTime,
    pub(crate) tag: String,
}

impl From<ObjectMeta> for Entry {
    fn from(found: ObjectMeta) -> Self {
        let name = found.location.filename().unwrap_or_default().into();
        Self { name, written: found.last_modified.into(), tag: found.e_tag.unwrap_or_default() }
    }
}

struct Client {
    store: Arc<AmazonS3>,
    runtime: Runtime,
}

/// An object, or the folder that the start of several objects' keys stands for.
#[derive(Clone)]
pub(crate) struct Object {
    client: Arc<Client>,
    bucket: String,
    key: Key,
}

impl Object {
    /// `s3://BUCKET/KEY`. It asks no server yet.
    pub(crate) fn at(address: &str) -> Result<Self> {
        let rest = &address[SCHEME.len()..];
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name =
            !bucket.is_empty() && bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let Some(key) = Key::parse(key).ok().filter(|_| is_name) else {
            fail!(Usage, "{} is not of the form s3://BUCKET/PREFIX", redact::urls_in(address));
        };
        Ok(Self { client: client(bucket)?, bucket: bucket.into(), key })
    }

    pub(crate) fn join(&self, path: &str) -> Self {
        Self { key: path.split('/').fold(self.key.clone(), |key, part| key.join(part)), ..self.clone() }
    }

    fn run<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        self.client.runtime.block_on(request).map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let said = without_markup(&redact::urls_in(&error.to_string()));
        let cause = chain(error).last().map(|cause| redact::urls_in(&cause.to_string())).unwrap_or_default();
        let cause = if said.contains(&cause) || cause.contains('<') { String::new() } else { format!(": {cause}") };
        Error::new(Code::Network, format!("{SCHEME}{}/{}: {said}{cause}", self.bucket, self.key)).with_hint(REMEDY)
    }

    /// An address that a plain GET can use for a while. It is a secret.
    pub(crate) fn signed_url(&self) -> Result<reqwest::Url> {
        const LASTS: Duration = Duration::from_secs(15 * 60);
        self.run(self.client.store.signed_url(reqwest::Method::GET, &self.key, LASTS))
    }

    /// `None` if there is no such object.
    pub(crate) fn read(&self, most: u64) -> Result<Option<(Vec<u8>, Entry)>> {
        let found = match self.client.runtime.block_on(self.client.store.get(&self.key)) {
            Err(object_store::Error::NotFound { source, .. }) if !source.to_string().contains("NoSuchBucket") => {
                return Ok(None);
            }
            found => found.map_err(|error| self.failure(&error))?,
        };
        if found.meta.size > most {
            return Err(Error::over_limit(&self.key, most, "bytes"));
        }
        let entry = found.meta.clone().into();
        Ok(Some((self.run(found.bytes())?.into(), entry)))
    }

    /// False if the condition did not hold. So it is too where only the answer to a first try was lost.
    pub(crate) fn write_if(&self, condition: Condition, bytes: &[u8], labels: Labels) -> Result<bool> {
        let mode = match condition {
            Condition::Absent => PutMode::Create,
            Condition::HasTag(tag) => PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None }),
        };
        let options = PutOptions { mode, attributes: labels.into(), ..PutOptions::default() };
        let put = || {
            self.client.runtime.block_on(self.client.store.put_opts(&self.key, bytes.to_vec().into(), options.clone()))
        };
        // A server that refuses a write may cut the connection, and the library repeats no write with a condition.
        let was_cut = |error: &object_store::Error| chain(error).any(|cause| cause.is::<HttpError>());
        let mut outcome = put();
        for _ in 0..MAX_CUTS {
            if outcome.as_ref().is_err_and(was_cut) {
                outcome = put();
            }
        }
        match outcome {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// In parts, so that it needs little memory. The object appears whole or not at all.
    pub(crate) fn upload(&self, mut content: impl Read, labels: Labels) -> Result<()> {
        let mut writer = BufWriter::with_capacity(self.client.store.clone(), self.key.clone(), PART_BYTES as usize)
            .with_max_concurrency(PARTS_AT_ONCE)
            .with_attributes(labels.into());
        loop {
            let mut part = Vec::new();
            if (&mut content).take(PART_BYTES).read_to_end(&mut part)? == 0 {
                return self.client.runtime.block_on(writer.shutdown()).map_err(|error| self.failure(&error));
            }
            self.run(writer.put(part.into())).inspect_err(|_| _ = self.run(writer.abort()))?;
        }
    }

    /// What lies directly in this folder.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        let listed = self.run(self.client.store.list_with_delimiter(Some(&self.key)))?;
        Ok(listed.objects.into_iter().map(Entry::from).collect())
    }

    pub(crate) fn remove_below(&self, paths: &[String]) -> Result<()> {
        let keys: Vec<Key> = paths.iter().map(|path| self.join(path).key).collect();
        let removed = self.client.store.delete_stream(futures_util::stream::iter(keys).map(Ok).boxed());
        self.run(removed.try_for_each(async |_| Ok(())))
    }
}

/// Of a server's XML it leaves the code and the message. The rest may quote the request, with its session token.
fn without_markup(text: &str) -> String {
    let field = |tag: &str| Some(text.split_once(tag)?.1.split_once('<')?.0);
    let fields: Vec<&str> = ["<Code>", "<Message>"].into_iter().filter_map(field).collect();
    text.split('<').next().unwrap_or_default().to_owned() + &fields.join(": ")
}

fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

impl From<Labels> for Attributes {
    fn from(labels: Labels) -> Self {
        Self::from_iter([
            (Attribute::ContentType, labels.content_type),
            (Attribute::CacheControl, labels.cache_control),
        ])
    }
}

/// One for each bucket, so that credentials are fetched once.
fn client(bucket: &str) -> Result<Arc<Client>> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<Client>>> = Mutex::new(BTreeMap::new());
    let mut clients = locked(&CLIENTS);
    if !clients.contains_key(bucket) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        clients.insert(bucket.into(), Arc::new(Client { store: Arc::new(connect(bucket)?), runtime }));
    }
    Ok(clients[bucket].clone())
}

fn connect(bucket: &str) -> Result<AmazonS3> {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let retry = RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(120), ..RetryConfig::default() };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
    if env::var_os("AWS_TIMEOUT").is_none() {
        // The library's 30 seconds are too few for several parts on a slow link.
        builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "5m");
    }
    let setting = |key| builder.get_config_value(&key).unwrap_or_default().to_ascii_lowercase();
    let is_plain = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint]
        .map(setting)
        .iter()
        .any(|url| url.starts_with("http:"));
    // The library would still sign an address for it.
    if is_plain
        && !["1", "true", "on", "yes", "y"].contains(&&*setting(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp)))
    {
        fail!(Usage, "the bucket's endpoint is plain HTTP; set AWS_ALLOW_HTTP=true to use it all the same");
    }
    builder.build().map_err(|error| Error::new(Code::Usage, redact::urls_in(&error.to_string())).with_hint(REMEDY))
}

#[test]
fn a_servers_refusal_is_told_without_the_request_that_it_quotes() {
    let answer = "400 Bad Request: <?xml version=\"1.0\"?>\n<Error><Code>ExpiredToken</Code>\
        <Message>It is too old.</Message><Token-0>secret</Token-0></Error>";
    assert_eq!(without_markup(answer), "400 Bad Request: ExpiredToken: It is too old.");
}
