//! A backup as a file.

use std::fs;
use std::path::Path;

use anyhow::Result;
use frame_file::{Format, Writer};
use recovery::{Backup, ReadError, SaveError};
use serde_json::json;

use crate::support::{OTHER_ID, Site, TOPIC, topic};

fn bytes_of(backup: &Backup) -> Vec<u8> {
    let mut bytes = Vec::new();
    backup.write(&mut bytes).unwrap();
    bytes
}

/// The fixture is never written again: a new format gets a new one beside it.
#[test]
fn a_file_of_the_first_format_opens_whole() -> Result<()> {
    let fixture = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1.backup"))?;
    let backup = Backup::read(&fixture[..])?;
    assert_eq!(backup, Site::stopped().backup());
    let expected = json!({
        "cluster_id": "orders", "taken_unix_ms": 1_700_000_000_000_u64,
        "topics": 1, "partitions": 1, "znodes": 5, "discarded": 0,
    });
    assert_eq!(json!(backup.contents()), expected);
    Ok(())
}

#[test]
fn every_cut_every_changed_byte_and_any_addition_is_refused() {
    let bytes = bytes_of(&Site::stopped().backup());
    for at in 0..bytes.len() {
        assert!(matches!(Backup::read(&bytes[..at]), Err(ReadError::Cut { .. })), "{at}");
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        assert!(Backup::read(&damaged[..]).is_err(), "{at}");
    }
    assert!(Backup::read(&[&bytes[..], &[0]].concat()[..]).is_err());
    assert!(Backup::read(&bytes.repeat(2)[..]).is_err());
}

#[test]
fn a_path_that_no_backup_holds_is_refused() -> Result<()> {
    let cases: [&[&str]; 4] = [&["a"], &["/a", "/a"], &["/regent/restoring"], &["/admin/x"]];
    for paths in cases {
        let mut writer = Writer::new(Vec::new(), Format::new("backup", 1))?;
        writer.append(&(0_u64, 0_u64, paths.len()))?;
        for path in paths {
            writer.append(&(path, ""))?;
        }
        let error = Backup::read(&writer.into_inner()[..]).unwrap_err().to_string();
        assert!(error.contains("a path is invalid"), "{paths:?}: {error}");
    }
    Ok(())
}

#[test]
fn a_backup_of_a_newer_tree_is_refused_by_name() -> Result<()> {
    let mut writer = Writer::new(Vec::new(), Format::new("backup", 1))?;
    writer.append(&(0_u64, 0_u64, 1_u64))?;
    writer.append(&("/regent/format", "3"))?;
    let error = Backup::read(&writer.into_inner()[..]).unwrap_err().to_string();
    assert!(error.contains("it has znode tree format 3"), "{error}");
    Ok(())
}

#[test]
fn a_good_backup_is_replaced_only_by_a_substitute() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (file, mut site) = (folder.path().join("backup"), Site::stopped());
    fs::write(&file, "")?;
    site.backup().save(&file)?;
    site.put("/controller_epoch", 8);
    site.backup().save(&file)?;

    let (mut wiped, mut other) = (site.clone(), site.clone());
    wiped.remove(TOPIC);
    other.put("/cluster/id", json!({"id": "another"}));
    let mut made_anew = wiped.clone();
    made_anew.put(TOPIC, topic(OTHER_ID, &[1, 2]));
    for bad in [wiped, made_anew, other] {
        assert!(matches!(bad.backup().save(&file), Err(SaveError::WouldLose(_))));
    }
    assert_eq!(fs::read(&file)?, bytes_of(&site.backup()));

    fs::write(&file, Writer::new(Vec::new(), Format::new("backup", 2))?.into_inner())?;
    assert!(matches!(site.backup().save(&file), Err(SaveError::Newer { found: 2, newest: 1, .. })));
    fs::write(&file, "a=b")?;
    assert!(matches!(site.backup().save(&file), Err(SaveError::NoBackup)));
    assert!(matches!(site.backup().save(folder.path()), Err(SaveError::NoFile)));
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);
    Ok(())
}
