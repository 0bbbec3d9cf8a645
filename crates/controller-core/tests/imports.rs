//! The crate can be read from the bottom up: no module imports another in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

/// Such as `["rounds", "plan"]`.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

#[test]
fn no_module_imports_another_in_a_circle() -> io::Result<()> {
    let mut sources = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources)?;
    let (mut files, mut folders) = (Imports::new(), Imports::new());
    for (module, source) in &sources {
        for mut imported in paths_used(module, source) {
            while !sources.contains_key(&imported) {
                imported.pop();
            }
            let top = |module: &Module| module.iter().take(1).cloned().collect();
            folders.entry(top(module)).or_default().insert(top(&imported));
            files.entry(module.clone()).or_default().insert(imported);
        }
    }
    assert!(files[&vec!["controller".to_owned()]].contains(&vec!["term".to_owned()]));
    assert_eq!(circles(files), Imports::new());
    assert_eq!(circles(folders), Imports::new());
    Ok(())
}

fn read(
    folder: &Path,
    parent: &[String],
    sources: &mut BTreeMap<Module, String>,
) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let module = [parent, std::slice::from_ref(&name)].concat();
        if path.is_dir() {
            read(&path, &module, sources)?;
        } else {
            let module = if name == "mod" || name == "lib" { parent.to_vec() } else { module };
            sources.insert(module, fs::read_to_string(path)?);
        }
    }
    Ok(())
}

/// What a module's `use` items name within the crate. Those of inline test modules are indented.
fn paths_used(module: &Module, source: &str) -> Vec<Module> {
    let mut paths = Vec::new();
    for start in ["\nuse ", "\npub use ", "\npub(crate) use "] {
        for item in source.split(start).skip(1).filter_map(|rest| rest.split(';').next()) {
            let (prefix, names) = item.split_once('{').unwrap_or((item, ""));
            for name in names.split(',') {
                let mut path = module.clone();
                for segment in prefix.split("::").chain(name.split("::")) {
                    match segment.trim_matches([' ', '\n', '}']) {
                        "" | "self" => {}
                        "crate" => path.clear(),
                        "super" => drop(path.pop()),
                        other => path.push(other.to_owned()),
                    }
                }
                paths.push(path);
            }
        }
    }
    paths
}

/// What is left once the modules that import nothing have been taken away, again and again.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|module, imported| {
            imported.retain(|other| other != module && left.contains(other));
            !imported.is_empty()
        });
        if imports.len() == left.len() {
            return imports;
        }
    }
}
