//! Refuses queries whose result, batch by batch, is not their result over all files.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::delta::DeltaView;
use crate::error::{Result, fail};
use crate::options::Purpose;
use crate::scan::{CloudFilesTable, Source, SourceView};

pub fn provider_of(plan: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    source_as_provider(&scan.source).ok()
}

/// The source that a plan node scans, be it a table's or that of `read_files`.
pub fn source_of(plan: &LogicalPlan) -> Option<Arc<Source>> {
    let table = provider_of(plan)?;
    let source = table.downcast_ref::<SourceView>().map(|view| &view.source);
    source.or(table.downcast_ref::<CloudFilesTable>().map(|table| &table.source)).cloned()
}

pub fn is_stream(plan: &LogicalPlan) -> bool {
    source_of(plan).is_some_and(|source| source.options.purpose == Purpose::Table)
}

/// The nodes of a plan and its subqueries that `is_wanted` picks.
pub fn nodes(plan: &LogicalPlan, is_wanted: impl Fn(&LogicalPlan) -> bool) -> Vec<LogicalPlan> {
    let mut found = Vec::new();
    let _ = plan.apply_with_subqueries(|node| {
        found.extend(is_wanted(node).then(|| node.clone()));
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

pub fn reads_our_tables(plan: &LogicalPlan) -> bool {
    !nodes(plan, |node| source_of(node).is_some() || provider_of(node).is_some_and(|table| table.is::<DeltaView>()))
        .is_empty()
}

pub fn refuse<T>(what: &str) -> Result<T> {
    fail!(
        Invalid,
        "An INSERT from a CLOUDFILES table runs batch by batch, on new files only, so it cannot have {what}. Load the rows first \
         and query the Delta table, or read all files at once with read_files('path')."
    )
}

/// Checks the way from the one scan of the stream to the top, and returns the conditions on it as SQL.
pub fn check_incremental(plan: &LogicalPlan) -> Result<String> {
    match nodes(plan, is_stream).len() {
        1 => {}
        0 => return refuse("a CLOUDFILES table that it names but does not read"),
        _ => return refuse("two scans of CLOUDFILES tables"),
    }
    let (mut node, mut conditions) = (plan, Vec::new());
    while !is_stream(node) {
        let Some((side, next)) =
            node.inputs().into_iter().enumerate().find(|(_, input)| !nodes(input, is_stream).is_empty())
        else {
            return refuse("the source inside a subquery");
        };
        match node {
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Unnest(_) => {}
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {}
            LogicalPlan::Filter(filter) => conditions.push(to_sql(&filter.predicate)),
            LogicalPlan::Join(join) => match (join.join_type, side) {
                // These keep every record, whatever the condition.
                (JoinType::Left, 0) | (JoinType::Right, 1) => {}
                (JoinType::Inner, _)
                | (JoinType::LeftSemi | JoinType::LeftAnti, 0)
                | (JoinType::RightSemi | JoinType::RightAnti, 1) => {
                    let equalities = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
                    conditions.extend(
                        equalities
                            .chain(join.filter.clone())
                            .map(|condition| format!("{} JOIN {}", join.join_type, to_sql(&condition))),
                    );
                }
                _ => return refuse("a join that keeps the other table's unmatched rows"),
            },
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => return refuse("LIMIT or OFFSET"),
            LogicalPlan::Aggregate(_) => return refuse("GROUP BY or an aggregate"),
            LogicalPlan::Distinct(_) => return refuse("DISTINCT"),
            LogicalPlan::Window(_) => return refuse("a window function"),
            LogicalPlan::Union(_) => return refuse("UNION, whose other side would repeat in each batch"),
            other => return refuse(&format!("`{}`", other.display())),
        }
        node = next;
    }
    Ok(conditions.join(" AND "))
}

/// Without table names, so that a source can be renamed.
fn to_sql(condition: &Expr) -> String {
    let bare = unqualified(condition.clone());
    datafusion::sql::unparser::expr_to_sql(&bare).map_or_else(|_| bare.to_string(), |sql| sql.to_string())
}

pub fn unqualified(expr: Expr) -> Expr {
    let strip = |expr| {
        Ok(if let Expr::Column(column) = expr {
            Transformed::yes(Expr::Column(Column::new_unqualified(column.name)))
        } else {
            Transformed::no(expr)
        })
    };
    expr.clone().transform(strip).map_or(expr, |stripped| stripped.data)
}
