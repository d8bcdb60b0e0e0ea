//! Lists the files in `named/`, so that a new named study is one TOML file.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=named");
    let mut names = Vec::new();
    for entry in fs::read_dir("named")? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".toml").map(str::to_owned));
    }
    names.sort();
    let entry = |name: &String| {
        format!(
            r#"({name:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/named/{name}.toml"))),"#
        )
    };
    let folder = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    fs::write(
        PathBuf::from(folder).join("named.rs"),
        format!("&[{}]", names.iter().map(entry).collect::<String>()),
    )
}
