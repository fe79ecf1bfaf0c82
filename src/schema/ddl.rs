//! Spark's DDL for lists of `path TYPE`. DataFusion's parser lacks `MAP<…>` and folds the case of names.

use super::{Column, MAX_TYPE_DEPTH, Type, position_of};
use crate::value::{MAX_PRECISION, Origin};

type Parse<T> = Result<T, String>;

/// `a INT, b.c DATE` as paths and types.
pub(super) fn parse_paths(text: &str) -> Parse<Vec<(Vec<String>, Type)>> {
    let mut parser = Parser { rest: text };
    let mut entries = Vec::new();
    while !parser.rest.trim().is_empty() {
        let mut path = vec![parser.name()?];
        while parser.take('.') {
            path.push(parser.name()?);
        }
        let ty = parser.typed(path.len())?;
        entries.push((path, ty));
        if !parser.take(',') && !parser.rest.trim().is_empty() {
            return Err(parser.expected("a comma"));
        }
    }
    Ok(entries)
}

/// `a INT, b STRUCT<c: DATE>` as columns.
pub fn parse_columns(text: &str) -> Parse<Vec<Column>> {
    let mut parser = Parser { rest: text };
    let columns = parser.columns(0)?;
    if parser.rest.trim().is_empty() { Ok(columns) } else { Err(parser.expected("a comma")) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{}`", crate::error::excerpt(rest.as_bytes())),
        }
    }

    fn take(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, symbol: char) -> Parse<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest.find(|next: char| next.is_whitespace() || ".,:<>()`\"".contains(next)).unwrap_or(rest.len());
        self.rest = &rest[end..];
        &rest[..end]
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let before = self.rest;
        let found = self.word().eq_ignore_ascii_case(keyword);
        if !found {
            self.rest = before;
        }
        found
    }

    fn name(&mut self) -> Parse<String> {
        let mut name = String::new();
        if let Some(quote) = ['`', '"'].into_iter().find(|quote| self.take(*quote)) {
            loop {
                let (part, rest) = self.rest.split_once(quote).ok_or(format!("a name lacks its closing {quote}"))?;
                name.push_str(part);
                self.rest = rest;
                let Some(rest) = rest.strip_prefix(quote) else { break };
                name.push(quote);
                self.rest = rest;
            }
        } else {
            name.push_str(self.word());
        }
        if name.is_empty() { Err(self.expected("a column name")) } else { Ok(name) }
    }

    fn columns(&mut self, depth: usize) -> Parse<Vec<Column>> {
        let mut columns: Vec<Column> = Vec::new();
        loop {
            let name = self.name()?;
            if position_of(columns.iter().map(|column| &column.name), &name).is_some() {
                return Err(format!("`{name}` is named twice"));
            }
            columns.push(Column::new(name, self.typed(depth + 1)?, Origin::Chosen));
            if !self.take(',') {
                return Ok(columns);
            }
        }
    }

    /// What follows a name.
    fn typed(&mut self, depth: usize) -> Parse<Type> {
        self.take(':');
        let ty = self.ty(depth)?;
        if self.keyword("NOT") && !self.keyword("NULL") {
            return Err(self.expected("NULL"));
        }
        Ok(ty)
    }

    fn size(&mut self) -> Parse<u32> {
        let expected = self.expected("a number");
        self.word().parse().or(Err(expected))
    }

    fn ty(&mut self, depth: usize) -> Parse<Type> {
        if depth > MAX_TYPE_DEPTH {
            return Err(format!("types nest at most {MAX_TYPE_DEPTH} deep"));
        }
        let expected = self.expected("a type such as STRING, BIGINT, DOUBLE, DECIMAL(10,2), DATE or ARRAY<INT>");
        Ok(match self.word().to_ascii_uppercase().as_str() {
            "BOOLEAN" | "BOOL" => Type::Boolean,
            "TINYINT" | "BYTE" => Type::TinyInt,
            "SMALLINT" | "SHORT" => Type::SmallInt,
            "INT" | "INTEGER" => Type::Int,
            "BIGINT" | "LONG" => Type::BigInt,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => Type::Double,
            "DATE" => Type::Date,
            "TIMESTAMP" | "TIMESTAMP_LTZ" => Type::Timestamp,
            "BINARY" => Type::Binary,
            "STRING" | "TEXT" | "VARCHAR" | "CHAR" => {
                if self.take('(') {
                    self.size()?;
                    self.require(')')?;
                }
                Type::String
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            nested @ ("ARRAY" | "MAP" | "STRUCT") => {
                self.require('<')?;
                let ty = match nested {
                    "ARRAY" => Type::Array(Box::new(self.ty(depth + 1)?)),
                    "MAP" => self.map(depth)?,
                    _ => Type::Struct(self.columns(depth)?),
                };
                self.require('>')?;
                ty
            }
            _ => return Err(expected),
        })
    }

    fn map(&mut self, depth: usize) -> Parse<Type> {
        let key = self.ty(depth + 1)?;
        self.require(',')?;
        Ok(Type::Map { key: Box::new(key), value: Box::new(self.ty(depth + 1)?) })
    }

    fn decimal(&mut self) -> Parse<Type> {
        let (mut precision, mut scale) = (10, 0);
        if self.take('(') {
            precision = self.size()?;
            if self.take(',') {
                scale = self.size()?;
            }
            self.require(')')?;
        }
        if precision == 0 || precision > MAX_PRECISION.into() || scale > precision {
            return Err(format!(
                "DECIMAL({precision},{scale}) needs 1 to {MAX_PRECISION} digits, and no more after the point"
            ));
        }
        Ok(Type::Decimal { precision: precision as u8, scale: scale as u8 })
    }
}
