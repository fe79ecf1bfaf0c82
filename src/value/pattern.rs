//! `dateFormat` and `timestampFormat`: Spark's patterns, translated for chrono, or strftime's.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{Datelike, NaiveTime, Timelike};

use super::{Instant, Zone};

/// Each optional section doubles the layouts to try.
const MAX_LAYOUTS: usize = 64;

#[derive(Debug, Clone)]
pub struct Pattern {
    /// One for each way of taking or leaving the `[optional]` sections.
    layouts: Vec<Vec<Item<'static>>>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let formats =
            if text.contains('%') { vec![text.to_owned()] } else { translate(&mut text.chars().peekable(), 0)? };
        let layouts = formats.iter().map(|format| StrftimeItems::new(format).parse_to_owned());
        let layouts: Vec<_> = layouts.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        let has = |wanted: &[Numeric]| {
            layouts.iter().flatten().any(|item| matches!(item, Item::Numeric(field, _) if wanted.contains(field)))
        };
        let whole = layouts.iter().flatten().any(|item| matches!(item, Item::Fixed(Fixed::RFC3339)));
        let dated = has(&[Numeric::Year, Numeric::YearMod100]) && has(&[Numeric::Day, Numeric::Ordinal]);
        if !(whole || dated || has(&[Numeric::Timestamp])) {
            return Err("it needs a year, a month and a day, as in dd/MM/yyyy".into());
        }
        if has(&[Numeric::Minute]) && !has(&[Numeric::Hour, Numeric::Hour12]) {
            return Err("it has minutes (mm) but no hours; months are MM".into());
        }
        Ok(Self { layouts })
    }

    fn fields(&self, text: &[u8]) -> Option<Parsed> {
        let text = std::str::from_utf8(text).ok()?;
        self.layouts.iter().find_map(|items| {
            let mut parsed = Parsed::new();
            chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
            // chrono would take the 26 of 1/2/26 for a whole year.
            parsed.year().is_none_or(|year| year >= 1000 || text.contains(&format!("{year:04}"))).then_some(parsed)
        })
    }

    pub(super) fn date(&self, text: &[u8]) -> Option<i32> {
        let parsed = self.fields(text)?;
        let date = parsed.to_naive_date().ok().filter(|date| (1..=9999).contains(&date.year()))?;
        parsed.to_naive_time().ok().is_none_or(|time| time == NaiveTime::MIN).then(|| date.to_epoch_days())
    }

    pub(super) fn timestamp(&self, text: &[u8], zone: Zone) -> Option<Instant> {
        let mut parsed = self.fields(text)?;
        let zone = if parsed.timestamp().is_some() {
            Zone::Fixed(0)
        } else {
            if parsed.hour_mod_12().is_none() {
                parsed.set_hour(0).ok()?;
            }
            if parsed.minute().is_none() {
                parsed.set_minute(0).ok()?;
            }
            parsed.offset().map_or(zone, Zone::Fixed)
        };
        let wall = parsed.to_naive_datetime_with_offset(0).ok()?;
        let nanos = wall.nanosecond();
        if nanos >= 1_000_000_000 || !(1..=9999).contains(&wall.year()) {
            return None;
        }
        let seconds = zone.to_utc(wall.and_utc().timestamp())?;
        Some(Instant { micros: seconds * 1_000_000 + i64::from(nanos / 1000), exact: nanos % 1000 == 0 })
    }
}

/// The strftime formats that a Spark pattern stands for, fullest first.
fn translate(pattern: &mut std::iter::Peekable<std::str::Chars<'_>>, depth: usize) -> Result<Vec<String>, String> {
    let mut formats = vec![String::new()];
    while let Some(next) = pattern.next() {
        let endings = match next {
            ']' if depth > 0 => break,
            '[' if depth < MAX_LAYOUTS => translate(pattern, depth + 1)?.into_iter().chain([String::new()]).collect(),
            '\'' => {
                let literal: String = pattern.by_ref().take_while(|next| *next != '\'').collect();
                vec![if literal.is_empty() { "'".to_owned() } else { literal }]
            }
            '.' if pattern.peek() == Some(&'S') => {
                while pattern.next_if_eq(&'S').is_some() {}
                vec!["%.f".to_owned()]
            }
            letter if letter.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| pattern.next_if_eq(&letter)).count();
                vec![
                    specifier(letter, count)
                        .ok_or(format!("the pattern letter `{letter}` is not supported"))?
                        .to_owned(),
                ]
            }
            other => vec![other.to_string()],
        };
        formats = formats.iter().flat_map(|start| endings.iter().map(move |end| format!("{start}{end}"))).collect();
        if formats.len() > MAX_LAYOUTS {
            return Err("it has too many optional sections".into());
        }
    }
    Ok(formats)
}

fn specifier(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', _) => "%Y",
        ('M' | 'L', 1 | 2) => "%m",
        ('M' | 'L', _) => "%B",
        ('d', _) => "%d",
        ('D', _) => "%j",
        ('E', _) => "%A",
        ('H', _) => "%H",
        ('h', _) => "%I",
        ('a', _) => "%p",
        ('m', _) => "%M",
        ('s', _) => "%S",
        ('S', 3) => "%3f",
        ('S', 6) => "%6f",
        ('S', 9) => "%9f",
        ('X' | 'x' | 'Z', _) => "%#z",
        _ => return None,
    })
}
