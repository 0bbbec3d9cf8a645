//! The `StatefulSet` that is shipped, read as Kubernetes would read it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use integration_tests::Id;
use yaml_rust2::{Yaml, YamlLoader};

const TEXT: &str = include_str!("../../../packaging/kubernetes/regent.yaml");
const NAMESPACE: &str = "default";

pub(super) struct Manifest(Vec<Yaml>);

impl Manifest {
    pub(super) fn read() -> Result<Self> {
        Ok(Self(YamlLoader::load_from_str(TEXT)?))
    }

    pub(super) fn object(&self, kind: &str) -> &Yaml {
        self.0.iter().find(|it| it["kind"].as_str() == Some(kind)).unwrap_or(&Yaml::BadValue)
    }

    pub(super) fn set(&self) -> &Yaml {
        &self.object("StatefulSet")["spec"]
    }

    pub(super) fn pod(&self) -> &Yaml {
        &self.set()["template"]["spec"]
    }

    pub(super) fn container(&self) -> &Yaml {
        &self.pod()["containers"][0]
    }

    fn pod_name(&self, ordinal: Id) -> Result<String> {
        Ok(format!("{}-{ordinal}", text(&self.object("StatefulSet")["metadata"]["name"])?))
    }

    /// The name that the headless Service gives a pod.
    pub(super) fn host_name(&self, ordinal: Id) -> Result<String> {
        let service = text(&self.object("Service")["metadata"]["name"])?;
        Ok(format!("{}.{service}.{NAMESPACE}.svc", self.pod_name(ordinal)?))
    }

    /// The number of the container's port that has this name.
    pub(super) fn port(&self, name: &str) -> Result<u64> {
        number(&named(&self.container()["ports"], name)?["containerPort"])
    }

    pub(super) fn mount_path(&self, volume: &str) -> Result<&str> {
        text(&named(&self.container()["volumeMounts"], volume)?["mountPath"])
    }

    /// The container's variables, each with `$(NAME)` filled in from those before it.
    pub(super) fn variables(&self, ordinal: Id) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::<String, String>::new();
        for variable in list(&self.container()["env"])? {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.name") => self.pod_name(ordinal)?,
                Some("metadata.namespace") => NAMESPACE.to_owned(),
                Some("metadata.labels['apps.kubernetes.io/pod-index']") => ordinal.to_string(),
                Some(other) => bail!("this test does not know the field {other}"),
                None => variables.iter().fold(text(&variable["value"])?.to_owned(), expand),
            };
            variables.insert(text(&variable["name"])?.to_owned(), value);
        }
        Ok(variables)
    }
}

fn expand(text: impl AsRef<str>, (name, value): (&String, &String)) -> String {
    text.as_ref().replace(&format!("$({name})"), value)
}

fn named<'a>(items: &'a Yaml, name: &str) -> Result<&'a Yaml> {
    let found = list(items)?.iter().find(|it| it["name"].as_str() == Some(name));
    found.with_context(|| format!("nothing is called {name} in {items:?}"))
}

pub(super) fn text(value: &Yaml) -> Result<&str> {
    value.as_str().with_context(|| format!("{value:?} is no string"))
}

pub(super) fn number(value: &Yaml) -> Result<u64> {
    Ok(value.as_i64().with_context(|| format!("{value:?} is no number"))?.try_into()?)
}

pub(super) fn list(value: &Yaml) -> Result<&[Yaml]> {
    Ok(value.as_vec().with_context(|| format!("{value:?} is no list"))?)
}
