//! Any table, written in any dialect, reads back to the same bits; and no bytes cause a panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{bits, try_read};
use crate::table::Options;

#[derive(Clone, Debug)]
struct Dialect {
    separator: &'static str,
    line_end: &'static str,
    missing: &'static str,
    encoding: usize,
    decimal_comma: bool,
    quoted: bool,
    title: bool,
    ids: bool,
    trailing_separator: bool,
}

prop_compose! {
    fn dialects()(
        separator in prop::sample::select(&[",", ", ", ";", "\t", "|", " ", "   "][..]),
        line_end in prop::sample::select(&["\n", "\r\n", "\r", "\n\n"][..]),
        missing in prop::sample::select(&["", "NA", "?", ".", "NaN"][..]),
        encoding in 0..5_usize,
        [decimal_comma, quoted, title, ids, trailing_separator] in any::<[bool; 5]>(),
    ) -> Dialect {
        Dialect { separator, line_end, missing, encoding, decimal_comma, quoted, title, ids, trailing_separator }
    }
}

impl Dialect {
    fn line(&self, label: String, fields: impl Iterator<Item = String>) -> String {
        let written = |field: String| {
            let needs_quotes = field.is_empty() && self.separator.trim().is_empty()
                || field.contains(&self.separator[..1]);
            if self.quoted || needs_quotes { format!("\"{field}\"") } else { field }
        };
        let fields: Vec<String> =
            self.ids.then_some(label).into_iter().chain(fields).map(written).collect();
        fields.join(self.separator)
            + if self.trailing_separator { self.separator } else { "" }
            + self.line_end
    }

    fn write(&self, rows: &[Vec<f64>]) -> Vec<u8> {
        let cell = |y: &f64| match (y.is_nan(), self.decimal_comma) {
            (true, _) => self.missing.to_owned(),
            (_, true) => format!("{y:?}").replace('.', ","),
            _ => format!("{y:?}"),
        };
        let mut text = if self.title { format!("Results{}", self.line_end) } else { String::new() };
        text += &self.line("name".to_owned(), (0..rows[0].len()).map(|j| format!("größe {j}")));
        for (i, row) in rows.iter().enumerate() {
            text += &self.line(format!("José {i}"), row.iter().map(cell));
        }
        let marked = format!("\u{FEFF}{text}");
        match self.encoding {
            0 => text.into_bytes(),
            1 => marked.into_bytes(),
            2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            3 => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => encoding_rs::WINDOWS_1252.encode(&text).0.into_owned(),
        }
    }

    fn check(&self, rows: &[Vec<f64>]) {
        let table = try_read(self.write(rows), &Options::default()).unwrap();
        assert_eq!(bits(table.values()), bits(&rows.concat()));
        assert_eq!(table.names[1], "größe 1");
        let last = table.ids.map(|ids| ids.get(rows.len() - 1).to_owned());
        assert_eq!(last, self.ids.then(|| format!("José {}", rows.len() - 1)));
    }
}

/// Rows of short, long and missing numbers, between two complete ones.
fn tables() -> impl Strategy<Value = Vec<Vec<f64>>> {
    let short = (-99_999_999_i64..99_999_999, 0..8_i32)
        .prop_map(|(digits, places)| digits as f64 / 10_f64.powi(places));
    let cell = prop_oneof![4 => short, 2 => prop::num::f64::NORMAL, 2 => (0..10).prop_map(f64::from), 1 => Just(f64::NAN)];
    (2..6_usize).prop_flat_map(move |d| {
        prop::collection::vec(prop::collection::vec(cell.clone(), d), 1..8)
            .prop_map(move |rows| [vec![vec![0.25; d]], rows, vec![vec![-7.5; d]]].concat())
    })
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_table_reads_back_from_any_dialect(dialect in dialects(), rows in tables()) {
        dialect.check(&rows);
    }

    #[test]
    fn any_text_is_refused_or_gives_a_rectangular_table(text in "[0-9a-cny.,;\\-e\"#%() \t\r\né]{0,80}") {
        if let Ok(table) = try_read(text, &Options::default()) {
            prop_assert!(table.rows > 0 && table.values().len() == table.rows * table.columns());
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_table_longer_than_the_buffers_reads_back(dialect in dialects(), rows in tables()) {
        dialect.check(&rows.iter().cycle().take(rows.len() * 4000).cloned().collect::<Vec<_>>());
    }
}
