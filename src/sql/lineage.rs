//! Which columns of a query are a source's own, untouched.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::checks::is_stream;

/// The source column that output `index` of `plan` is, and the fields taken inside it.
pub fn origin(plan: &LogicalPlan, index: usize) -> Option<Vec<String>> {
    let inside = |input: &LogicalPlan, column: &Column| origin(input, input.schema().maybe_index_of_column(column)?);
    let column = Column::from(plan.schema().qualified_field(index));
    match plan {
        LogicalPlan::Projection(projection) => {
            let (mut expr, mut fields) = (projection.expr[index].clone().unalias_nested().data, Vec::new());
            while let Expr::ScalarFunction(call) = &expr
                && let ("get_field", Some((base, names))) = (call.name(), call.args.split_first())
            {
                let names = names.iter().map(|name| Some(name.as_literal()?.try_as_str()??.to_owned()));
                fields.splice(..0, names.collect::<Option<Vec<_>>>()?);
                expr = base.clone();
            }
            Some([inside(&projection.input, expr.try_as_col()?)?, fields].concat())
        }
        LogicalPlan::SubqueryAlias(alias) => origin(&alias.input, index),
        LogicalPlan::Unnest(unnest) => {
            let from = unnest.dependency_indices[index];
            let is_unnested = unnest.struct_type_columns.contains(&from)
                || unnest.list_type_columns.iter().any(|(list, _)| *list == from);
            origin(&unnest.input, from).filter(|_| !is_unnested)
        }
        scan if is_stream(scan) => Some(vec![column.name]),
        other => other.inputs().into_iter().find_map(|input| inside(input, &column)),
    }
}

/// The first output that is an expression with no alias, and so has no name that a table could use.
pub fn unnamed_output(plan: &LogicalPlan) -> Option<&str> {
    (0..plan.schema().fields().len())
        .find(|index| !is_named(plan, *index))
        .map(|index| plan.schema().field(index).name().as_str())
}

fn is_named(plan: &LogicalPlan, index: usize) -> bool {
    let inside = |input: &LogicalPlan, column: &Column| {
        input.schema().maybe_index_of_column(column).map(|index| is_named(input, index))
    };
    match plan {
        LogicalPlan::Projection(projection) => match &projection.expr[index] {
            // The planner gives some expressions an alias that is only their text.
            Expr::Alias(alias) => {
                !alias.name.starts_with("UNNEST(") && !alias.name.ends_with("()") && !alias.name.starts_with("count(*)")
            }
            Expr::Column(column) => {
                !column.name.starts_with("__unnest_placeholder") && inside(&projection.input, column).unwrap_or(true)
            }
            _ => false,
        },
        LogicalPlan::SubqueryAlias(alias) => is_named(&alias.input, index),
        LogicalPlan::Values(_) => false,
        LogicalPlan::Aggregate(aggregate) => {
            aggregate.group_expr.get(index).is_some_and(|key| matches!(key, Expr::Column(_)))
        }
        LogicalPlan::Window(window) => index < window.input.schema().fields().len() && is_named(&window.input, index),
        other => {
            let column = Column::from(plan.schema().qualified_field(index));
            other.inputs().into_iter().find_map(|input| inside(input, &column)).unwrap_or(true)
        }
    }
}
