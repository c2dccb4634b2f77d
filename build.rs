//! Lists the profiles in `configs/devices`, so that a file put there is built into the programs.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=configs/devices");
    let mut entries = Vec::new();
    for file in fs::read_dir("configs/devices")? {
        if let Some(name) = file?.file_name().to_str().and_then(|name| name.strip_suffix(".toml")) {
            let path = format!("/configs/devices/{name}.toml");
            entries.push(format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?})))"));
        }
    }
    entries.sort();
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("profiles.rs"), format!("[{}]", entries.join(",\n")))?)
}
