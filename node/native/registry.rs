//! The registry, and a verified spawn.

use crate::{Failure, off_loop, request};
use gateway_install::{Generation, Lookup, Registry, Store};
use napi::{
    Env,
    bindgen_prelude::{Function, Object},
};
use napi_derive::napi;
use serde_json::{Value, json};
use std::{collections::BTreeMap, process::Command, sync::Arc};

#[napi]
pub struct NativeRegistry {
    pub(crate) registry: Arc<Registry>,
}

#[napi]
impl NativeRegistry {
    #[napi(constructor)]
    pub fn new(options: String, variables: String) -> napi::Result<Self> {
        let request::Options { store } = request::parse(&options)?;
        let variables: request::Variables = request::parse(&variables)?;
        let store = store
            .map_or_else(|| Store::from_variables(variables), |root| Ok(Store::new(root)))
            .map_err(Failure::from)?;
        Ok(Self { registry: Arc::new(Registry::new(store)) })
    }

    #[napi]
    pub fn acquire<'env>(
        &self,
        env: &'env Env,
        expect: String,
        launch: String,
        variables: String,
    ) -> napi::Result<Object<'env>> {
        let registry = self.registry.clone();
        off_loop::queued(env, move || {
            let launch = request::launch(&launch)?.host_variables(request::parse::<request::Variables>(&variables)?);
            Ok(match registry.acquire(&request::expect(&expect)?, &launch)? {
                Lookup::Verified(generation) => {
                    let description = describe(&generation).to_string().into();
                    Some(NativeGeneration { generation: Some(generation), description })
                }
                Lookup::Absent => None,
            })
        })
    }

    #[napi]
    pub fn peek<'env>(&self, env: &'env Env, expect: String) -> napi::Result<Object<'env>> {
        let registry = self.registry.clone();
        off_loop::queued(env, move || Ok(registry.peek(&request::expect(&expect)?)?.map(|digest| digest.to_string())))
    }

    #[napi]
    pub fn live(&self) -> Vec<String> {
        self.registry.live().iter().map(ToString::to_string).collect()
    }
}

pub(crate) fn describe(generation: &Generation) -> Value {
    let artifact = generation.artifact();
    json!({
        "id": generation.id(),
        "sha256": artifact.sha256(),
        "manifestSha256": artifact.manifest_sha256(),
        "sdkRev": artifact.sdk_rev(),
        "capabilities": artifact.capabilities(),
        "path": artifact.path().to_string_lossy(),
        "executable": artifact.executable().to_string_lossy(),
        "home": generation.home().ok().map(|home| home.to_string_lossy().into_owned()),
    })
}

#[napi]
pub struct NativeGeneration {
    generation: Option<Generation>,
    description: Arc<str>,
}

#[napi]
impl NativeGeneration {
    fn held(&self) -> Result<Generation, Failure> {
        self.generation.clone().ok_or_else(|| Failure::usage("the generation was released"))
    }

    #[napi]
    pub fn describe(&self) -> String {
        self.description.to_string()
    }

    /// Another lease on it.
    #[napi]
    pub fn share(&self) -> napi::Result<NativeGeneration> {
        Ok(Self { generation: Some(self.held()?), description: self.description.clone() })
    }

    /// Hashes again if a file may have changed.
    #[napi]
    pub fn protection<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let generation = self.held()?;
        off_loop::queued(env, move || Ok(format!("{:?}", generation.protection()?).to_lowercase()))
    }

    /// Calls `start` with the command, while the executable is guarded. False if that would have taken hashing.
    #[napi]
    pub fn guard(&self, start: Function<String, ()>) -> napi::Result<bool> {
        // JavaScript supplies the variables that are inherited.
        let called = self.held()?.try_spawn_with(Command::env_clear, |command| Ok(start.call(words_of(&command))));
        Ok(called.map_err(Failure::from)?.transpose()?.is_some())
    }

    #[napi]
    pub fn release(&mut self) {
        self.generation = None;
    }
}

fn words_of(command: &Command) -> String {
    let env: BTreeMap<_, _> = command
        .get_envs()
        .filter_map(|(name, value)| Some((name.to_string_lossy(), value?.to_string_lossy())))
        .collect();
    let args: Vec<_> = command.get_args().map(|arg| arg.to_string_lossy()).collect();
    json!({ "program": command.get_program().to_string_lossy(), "args": args, "env": env }).to_string()
}
