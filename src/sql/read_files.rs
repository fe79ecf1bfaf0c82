//! `read_files('path', name => value, …)`: a read with no state.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr, TableFactor, VisitorMut};

use crate::blocking::block_on;
use crate::error::{Result, error, fail};
use crate::options::Purpose;
use crate::scan::{Metadata, Source, SourceView, Storing};

pub const NAME: &str = "read_files";
const USAGE: &str = "read_files takes a path, and then options with constant values: read_files('landing', format => 'csv', header => true).";

pub struct Call {
    path: String,
    options: HashMap<String, String>,
}

impl Call {
    /// The call that a table in `FROM` is, if it is one.
    fn of(factor: &TableFactor) -> Option<Result<Self>> {
        let TableFactor::Table { name, args: Some(arguments), .. } = factor else { return None };
        name.to_string().eq_ignore_ascii_case(NAME).then(|| Self::parse(&arguments.args))
    }

    fn parse(arguments: &[FunctionArg]) -> Result<Self> {
        let constant = |argument: &FunctionArgExpr| match argument {
            FunctionArgExpr::Expr(ast::Expr::Value(value)) => {
                Ok(value.value.clone().into_string().unwrap_or_else(|| value.to_string()))
            }
            _ => Err(error!(Invalid, "{USAGE}")),
        };
        let Some((FunctionArg::Unnamed(path), named)) = arguments.split_first() else { fail!(Invalid, "{USAGE}") };
        let option = |argument: &FunctionArg| match argument {
            FunctionArg::Named { name, arg, .. }
            | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, .. } => {
                Ok((name.value.clone(), constant(arg)?))
            }
            _ => Err(error!(Invalid, "{USAGE}")),
        };
        Ok(Self { path: constant(path)?, options: named.iter().map(option).collect::<Result<_>>()? })
    }

    pub async fn open(&self, metadata: Metadata, state: &dyn Session) -> Result<SourceView> {
        let source =
            Arc::new(Source::new(NAME.to_owned(), &self.path, &self.options, None, Purpose::ReadFiles, state).await?);
        let schema = source.schema_for_query(Storing::Never, state).await?;
        Ok(SourceView::new(source, schema, metadata))
    }
}

/// Takes the calls out of a statement, and leaves a table's name for each, so that they can be opened with `await`.
#[derive(Default)]
pub struct Calls(Vec<(String, Result<Call>)>);

impl Calls {
    pub fn finish(self) -> Result<Vec<(String, Call)>> {
        self.0.into_iter().map(|(name, call)| Ok((name, call?))).collect()
    }
}

impl VisitorMut for Calls {
    type Break = ();

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if let Some(call) = Call::of(factor)
            && let TableFactor::Table { name, args, .. } = factor
        {
            let stand_in = format!("{NAME}({})", self.0.len() + 1);
            (*name, *args) = (ast::Ident::with_quote('"', &stand_in).into(), None);
            self.0.push((stand_in, call));
        }
        ControlFlow::Continue(())
    }
}

/// For plain DataFusion, which refuses named arguments: passes them on to [`ReadFiles`] as names and values in turn.
#[derive(Debug)]
pub struct NamedArguments;

impl RelationPlanner for NamedArguments {
    fn plan_relation(
        &self,
        factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> datafusion::error::Result<RelationPlanning> {
        let (Some(call), TableFactor::Table { alias, .. }) = (Call::of(&factor).transpose()?, &factor) else {
            return Ok(RelationPlanning::Original(Box::new(factor)));
        };
        let arguments =
            std::iter::once(call.path).chain(call.options.into_iter().flat_map(<[String; 2]>::from)).map(lit).collect();
        let plan = LogicalPlanBuilder::scan(
            NAME,
            context.context_provider().get_table_function_source(NAME, arguments)?,
            None,
        )?
        .build()?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias.clone()))))
    }
}

#[derive(Debug)]
pub struct ReadFiles;

pub fn string_arguments(arguments: &[Expr]) -> Option<Vec<String>> {
    arguments.iter().map(|argument| Some(argument.as_literal()?.try_as_str()??.to_owned())).collect()
}

impl TableFunctionImpl for ReadFiles {
    fn call_with_args(&self, arguments: TableFunctionArgs) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let texts = string_arguments(arguments.exprs()).unwrap_or_default();
        let Some((path, pairs)) = texts.split_first() else { fail!(Invalid, "{USAGE}") };
        let call = Call { path: path.clone(), options: pairs.as_chunks().0.iter().cloned().map(Into::into).collect() };
        Ok(Arc::new(block_on(call.open(Metadata::Hidden, arguments.session()))?))
    }
}
