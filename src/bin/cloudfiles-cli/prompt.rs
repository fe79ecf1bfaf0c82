//! The interactive loop: line editing, history and backslash commands.

use std::borrow::Cow;
use std::io::IsTerminal;
use std::path::Path;

use datafusion::error::DataFusionError;
use datafusion_cli::command::{Command, OutputFormat};
use datafusion_cli::helper::CliHelper;
use datafusion_cloudfiles::split_statements;
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Editor};

use crate::interrupt::Signal;
use crate::shell::{Shell, Stop, print_error};

/// A statement with any of these in it stays out of the history file.
const SECRET_MARKS: [&str; 9] =
    ["secret", "password", "token", "_key", "accesskey", "privatekey", "connectionstring", "sig=", "signature="];

/// datafusion-cli's colours and completion, without its refusal of statements that DataFusion cannot parse.
struct Helper(CliHelper);

impl rustyline::Helper for Helper {}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, line: &str, at: usize, context: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        self.0.complete(line, at, context)
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, at: usize) -> Cow<'l, str> {
        self.0.highlight(line, at)
    }

    fn highlight_char(&self, line: &str, at: usize, kind: CmdKind) -> bool {
        self.0.highlight_char(line, at, kind)
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(if is_whole(context.input()) { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

pub async fn run(shell: &mut Shell) -> Result<(), Stop> {
    // Piped input is a script, and so stops at its first error.
    if !std::io::stdin().is_terminal() {
        return run_piped(shell).await;
    }
    let external = |cause: ReadlineError| DataFusionError::External(Box::new(cause));
    let mut editor = Editor::new().map_err(external)?;
    let dialect = shell.session.context().state_ref().read().config_options().sql_parser.dialect;
    editor.set_helper(Some(Helper(CliHelper::new(&dialect, shell.print.color))));
    let history = std::env::home_dir().map(|home| home.join(".cloudfiles_history"));
    let _ = history.as_ref().map(|file| editor.load_history(file));
    loop {
        let input = match editor.readline("> ") {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(cause) => return Err(external(cause).into()),
        };
        if !holds_secret(&input) && editor.add_history_entry(input.trim_end()).map_err(external)? {
            let _ = history.as_ref().map(|file| editor.append_history(file));
        }
        match run_input(shell, &input).await {
            Ok(Flow::Quit) => return Ok(()),
            Err(stop @ Stop::Cancelled(Signal::Terminate)) => return Err(stop),
            Err(Stop::Failed(cause)) => print_error(&cause),
            Err(Stop::Cancelled(_) | Stop::Done) => eprintln!("Cancelled."),
            Ok(Flow::GoOn) => {}
        }
    }
}

fn holds_secret(input: &str) -> bool {
    let input = input.to_lowercase();
    let is_about_stores = ["options", "=>", "://", "set "].iter().any(|mark| input.contains(mark));
    let has_password = input
        .split("://")
        .skip(1)
        .any(|rest| rest.split(['/', '\'']).next().is_some_and(|host| host.contains(':') && host.contains('@')));
    has_password || (is_about_stores && SECRET_MARKS.iter().any(|mark| input.contains(mark)))
}

async fn run_piped(shell: &mut Shell) -> Result<(), Stop> {
    let mut pending = String::new();
    for line in std::io::stdin().lines() {
        pending += &line?;
        pending.push('\n');
        let may_end = pending.starts_with('\\') || pending.trim_end().ends_with(';');
        if may_end && is_whole(&pending) && run_input(shell, &std::mem::take(&mut pending)).await? == Flow::Quit {
            return Ok(());
        }
        if pending.trim().is_empty() {
            pending.clear();
        }
    }
    shell.run_script(&pending).await
}

/// Input is whole if another word after it would start a statement of its own.
fn is_whole(input: &str) -> bool {
    input.starts_with('\\') || split_statements(&format!("{input}\nx")).last() == Some(&"x")
}

#[derive(PartialEq)]
enum Flow {
    GoOn,
    Quit,
}

async fn run_input(shell: &mut Shell, input: &str) -> Result<Flow, Stop> {
    let Some(command) = input.strip_prefix('\\') else { return shell.run_script(input).await.map(|()| Flow::GoOn) };
    let command = command.split_whitespace().collect::<Vec<_>>().join(" ");
    let unknown = || DataFusionError::Plan(format!("\\{command} is not a command. \\? lists them."));
    match command.parse().map_err(|()| unknown())? {
        Command::Quit => return Ok(Flow::Quit),
        Command::Include(Some(file)) => shell.run_file(Path::new(&file)).await?,
        Command::DescribeTableStmt(table) => shell.run_script(&format!("DESCRIBE {table}")).await?,
        Command::OutputFormat(Some(setting)) => {
            setting.parse::<OutputFormat>().map_err(|()| unknown())?.execute(&mut shell.print)?
        }
        Command::OutputFormat(None) => println!("Output format is {:?}.", shell.print.format),
        other => other.execute(shell.session.context(), &mut shell.print).await?,
    }
    Ok(Flow::GoOn)
}
