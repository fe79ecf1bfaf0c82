//! Generated columns, CHECK constraints and invariants. NOT NULL is part of the Arrow schema, and holds by that.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::is_null;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::config::Dialect;
use datafusion::execution::SessionState;
use datafusion::logical_expr::ExprSchemable;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, FunctionArguments, Ident, visit_expressions_mut};
use delta_kernel::actions::Metadata;
use delta_kernel::schema::{MetadataValue, StructField, StructType};

use crate::error::{Result, error, fail};
use crate::schema::{Renderer, position_of};

struct Rule {
    sql: String,
    expr: Arc<dyn PhysicalExpr>,
}

pub struct Constraints {
    generated: Vec<(usize, Rule)>,
    checks: Vec<Rule>,
}

fn text<'a>(field: &'a StructField, key: &str) -> Option<&'a String> {
    if let Some(MetadataValue::String(text)) = field.metadata.get(key) { Some(text) } else { None }
}

fn invariants(schema: &StructType, found: &mut Vec<String>) -> Result<()> {
    for field in schema.fields() {
        if let Some(json) = text(field, "delta.invariants") {
            let invariant: serde_json::Value = serde_json::from_str(json)?;
            found.push(invariant["expression"]["expression"].as_str().unwrap_or(json).to_owned());
        }
        if let delta_kernel::schema::DataType::Struct(inner) = &field.data_type {
            invariants(inner, found)?;
        }
    }
    Ok(())
}

/// Spark keeps CHAR and VARCHAR columns as strings, with their declared type beside them.
fn length_limit(field: &StructField) -> Option<String> {
    let declared = text(field, "__CHAR_VARCHAR_TYPE_STRING")?;
    let limit: u32 = declared.trim_start_matches("var").strip_prefix("char(")?.strip_suffix(')')?.parse().ok()?;
    Some(format!("`{0}` IS NULL OR length(`{0}`) <= {limit}", field.name.replace('`', "``")))
}

impl Constraints {
    /// `rows` is the table's schema with every column nullable.
    pub fn of(metadata: &Metadata, schema: &StructType, rows: &SchemaRef, state: &SessionState) -> Result<Self> {
        let rule = |sql: &String, ty: &DataType| {
            let expr = compile(sql, ty, rows, state).map_err(|cause| {
                error!(Unsupported, "The table has a constraint or generated column that cannot be evaluated here: `{sql}` ({cause}). Nothing was written.")
            });
            expr.map(|expr| Rule { sql: sql.clone(), expr })
        };
        let named = metadata.configuration().iter().filter(|(key, _)| key.starts_with("delta.constraints."));
        let mut checks: Vec<_> = named.map(|(_, sql)| sql.clone()).collect();
        invariants(schema, &mut checks)?;
        checks.extend(schema.fields().filter_map(length_limit));
        let generated = schema
            .fields()
            .enumerate()
            .filter_map(|(index, field)| Some((index, text(field, "delta.generationExpression")?)));
        Ok(Self {
            generated: generated
                .map(|(index, sql)| Ok((index, rule(sql, rows.field(index).data_type())?)))
                .collect::<Result<_>>()?,
            checks: checks.iter().map(|sql| rule(sql, &DataType::Boolean)).collect::<Result<_>>()?,
        })
    }

    /// Fills the NULLs of generated columns, and checks every rule.
    pub fn apply(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let evaluate = |rule: &Rule, batch: &RecordBatch| {
            Ok::<_, crate::Error>(rule.expr.evaluate(batch)?.into_array(batch.num_rows())?)
        };
        for (index, rule) in &self.generated {
            let (computed, mut columns) = (evaluate(rule, &batch)?, batch.columns().to_vec());
            columns[*index] = zip(&is_null(&columns[*index])?, &computed, &columns[*index])?;
            let agrees: ArrayRef = Arc::new(not_distinct(&columns[*index], &computed)?);
            require(&agrees, &format!("{} = {}", batch.schema_ref().field(*index).name(), rule.sql), &batch)?;
            batch = RecordBatch::try_new(batch.schema(), columns)?;
        }
        self.checks.iter().try_for_each(|rule| require(&evaluate(rule, &batch)?, &rule.sql, &batch))?;
        Ok(batch)
    }
}

/// In Delta, unlike in standard SQL, a NULL breaks a constraint.
fn require(holds: &ArrayRef, sql: &str, batch: &RecordBatch) -> Result<()> {
    let Some(row) = holds.as_boolean().iter().position(|holds| holds != Some(true)) else { return Ok(()) };
    let row = Renderer::new(&arrow::array::StructArray::from(batch.clone()))?.text(row)?;
    fail!(
        Mismatch,
        "A row breaks the table's constraint `{sql}`, so nothing was written: {}",
        crate::error::excerpt(row.as_bytes())
    )
}

/// Functions that mean in DataFusion what they mean in Spark.
const SAME_FUNCTIONS: [&str; 9] =
    ["abs", "coalesce", "nullif", "lower", "upper", "length", "char_length", "date_trunc", "isnan"];

/// The DataFusion SQL for one Spark expression, if it must be spelt otherwise. Any other function is refused, since
/// a namesake with another meaning would write wrong values.
fn translate(expr: &Expr) -> Result<Option<String>> {
    let call = match expr {
        Expr::Function(call) => call,
        Expr::BinaryOp { left, op: BinaryOperator::Divide, right } => {
            return Ok(Some(format!("CAST({left} AS DOUBLE) / ({right})")));
        }
        Expr::Substring { substring_from: Some(start), .. }
            if !start.to_string().parse().is_ok_and(|start: u32| start > 0) =>
        {
            fail!(Unsupported, "substring must start at a constant above 0")
        }
        _ => return Ok(None),
    };
    let FunctionArguments::List(list) = &call.args else { fail!(Unsupported, "{} is not supported", call.name) };
    let arguments: Vec<_> = list.args.iter().map(ToString::to_string).collect();
    Ok(Some(match (call.name.to_string().to_lowercase().as_str(), &arguments[..]) {
        (part @ ("year" | "quarter" | "month" | "day" | "hour" | "minute"), [time]) => {
            format!("date_part('{part}', {time})")
        }
        ("to_date" | "date", [time]) => format!("CAST({time} AS DATE)"),
        ("concat", _) => format!("({})", arguments.join(") || (")),
        ("date_format", [time, pattern]) if let Some(format) = strftime_of_figures(pattern) => {
            format!("to_char({time}, {format})")
        }
        (name, _) if SAME_FUNCTIONS.contains(&name) => return Ok(None),
        (name, _) => fail!(Unsupported, "this use of {name} is not supported"),
    }))
}

fn strftime_of_figures(pattern: &str) -> Option<String> {
    let fields = [("yyyy", "%Y"), ("MM", "%m"), ("dd", "%d"), ("HH", "%H")];
    let rest = fields.iter().fold(pattern.to_owned(), |rest, (field, _)| rest.replace(field, ""));
    let is_plain = rest.chars().all(|symbol| "'-/_: ".contains(symbol));
    is_plain
        .then(|| fields.iter().fold(pattern.to_owned(), |format, (field, specifier)| format.replace(field, specifier)))
}

/// Plans Spark SQL, whose names ignore case.
fn compile(sql: &str, ty: &DataType, rows: &SchemaRef, state: &SessionState) -> Result<Arc<dyn PhysicalExpr>> {
    let mut parsed = state.sql_to_expr_with_alias(sql, &Dialect::Databricks)?;
    let spell = |ident: &mut Ident| {
        if let Some(index) = position_of(rows.fields().iter().map(|field| field.name()), &ident.value) {
            *ident = Ident::with_quote('"', rows.field(index).name());
        }
    };
    let rewrite = |expr: &mut Expr| -> Result<()> {
        match expr {
            Expr::Identifier(ident) => spell(ident),
            Expr::CompoundIdentifier(idents) => idents.iter_mut().take(1).for_each(spell),
            _ => {}
        }
        if let Some(sql) = translate(expr)? {
            *expr = Expr::Nested(Box::new(state.sql_to_expr(&sql, &Dialect::Generic)?));
        }
        Ok(())
    };
    let visited = visit_expressions_mut(&mut parsed.expr, |expr| {
        rewrite(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    });
    if let ControlFlow::Break(cause) = visited {
        return Err(cause);
    }
    let schema = DFSchema::try_from(Arc::clone(rows))?;
    let expr = state.create_logical_expr_from_sql_expr(parsed, &schema)?.cast_to(ty, &schema)?;
    Ok(state.create_physical_expr(expr, &schema)?)
}
