//! Keeps the examples and the options reference true.

use std::path::Path;

use datafusion_cloudfiles::CloudFiles;

use crate::shell::{shell, texts};
use crate::sql_files::files_under;
use crate::zone::{Zone, copy_tree};

#[test]
fn each_example_prints_what_is_expected() {
    let zone = Zone::new();
    copy_tree(Path::new("sql"), &zone.path("sql"));
    let scripts: Vec<_> = files_under(Path::new("sql"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|end| end == "sql"))
        .collect();
    assert!(scripts.len() > 10);
    for script in scripts {
        let output = shell(&zone).arg("-f").arg(&script).output().unwrap();
        let expected =
            std::fs::read_to_string(Path::new("sql/expected").join(script.file_name().unwrap()).with_extension("csv"))
                .unwrap();
        assert!(output.status.success(), "{}: {}", script.display(), texts(&output).1);
        assert_eq!(texts(&output).0, expected, "{}", script.display());
    }
    let again = texts(&shell(&zone).args(["-f", "sql/quickstart.sql"]).output().unwrap()).0;
    assert!(again.contains("schema_changes\n0,0,0,0,0,"), "{again}");
}

#[test]
fn the_reference_lists_the_options_that_the_parser_takes() {
    let page = std::fs::read_to_string("docs/options.md").unwrap();
    for (heading, options) in
        [("CLOUDFILES options", CloudFiles::SOURCE_OPTIONS), ("DELTA options", CloudFiles::TABLE_OPTIONS)]
    {
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let listed: Vec<_> = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
        assert_eq!(listed, options);
    }
}
