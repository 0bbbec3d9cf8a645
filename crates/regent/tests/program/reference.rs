//! Completions and man pages.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{file, regent, run};

#[test]
fn bash_completes_commands_and_flags() {
    let script = file(run(&mut regent("completions bash")).text());
    let complete = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _regent regent "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (typed, offered) in [
        ("regent wh", "what-if\n"),
        ("regent what-if --fail-r", "--fail-rack\n"),
        ("regent topic create --if", "--if-not-exists\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(script.path()).args(typed.split(' '));
        assert_eq!(run(&mut bash).text(), offered);
    }
}

#[test]
fn each_command_gets_a_man_page_that_shows_no_variables_value() {
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path().join("man1");
    run(regent("man").arg(&folder).env("REGENT_RACK", "here")).text();
    assert!(folder.join("regent.1").exists() && folder.join("regent-topic-create.1").exists());
    let page = fs::read_to_string(folder.join("regent-node.1")).unwrap();
    assert!(page.contains("REGENT_RACK") && !page.contains("=here"), "{page}");

    run(regent("man").arg(folder.join("regent.1"))).fails(1, "cannot write man pages");
}
