//! Tables as people save them, and the errors for bad ones.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

fn parse(text: &str) -> Table {
    Table::parse("t.csv", text, &[]).unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

fn cells(table: &Table) -> Vec<Vec<&str>> {
    let columns = 0..table.columns().len();
    table
        .rows()
        .map(|row| columns.clone().map(|column| row.cell(column)).collect())
        .collect()
}

fn failure(text: &str) -> String {
    Table::parse("t.csv", text, &[]).unwrap_err().to_string()
}

fn numbers(text: &str) -> Result<Vec<Option<f64>>, String> {
    parse(text).numbers(1).map_err(|error| error.to_string())
}

#[test]
fn saved_forms_equal_the_clean_file() {
    for text in [
        "site,flux rate\nnorth,1.5\nsouth,2\n",
        "site;flux rate\r\nnorth;1,5\r\nsouth;2",
        "site\tflux rate\rnorth\t1,5\rsouth\t2\r",
        "site | flux rate\nnorth | 1.5\nsouth | 2\n",
        "\u{FEFF}sep=:\nsite:flux rate\nnorth:1.5\nsouth:2\n",
        "Fluxes\nsite,flux rate\nnorth,1.5\nsouth,2\n",
        "\"Fluxes\" for May\n\nsite,flux rate\nnorth,1.5\nsouth,2\n",
        "Fluxes, May;;\n;;\nsite;flux rate;\nnorth;1,5;\n;;\n  \nsouth;2;\n;;\n",
        " SITE , Flux_Rate \n\"north\", \"1.5\" \n south ,2\n",
        "site,flux rate\nnorth,1.5,\nsouth,2,\n",
    ] {
        for expected in [&[][..], &["site", "flux-rate"]] {
            let table = Table::parse("t.csv", text, expected).unwrap();
            let site = table.column(&["place", "site"]).unwrap();
            assert!(
                table
                    .rows()
                    .map(|row| row.cell(site))
                    .eq(["north", "south"]),
                "{text:?}"
            );
            let flux = table.column(&["flux rate"]).unwrap();
            assert_eq!(
                table.numbers(flux).unwrap(),
                [Some(1.5), Some(2.0)],
                "{text:?}"
            );
            assert_eq!(table.columns().len(), 2);
        }
    }
}

#[test]
fn expected_names_find_a_header_below_notes_of_its_own_shape() {
    let text = "File,export\nAuthor,Ann\n\nfile,text\na.wav,one\n";
    let table = Table::parse("t.csv", text, &["file", "text"]).unwrap();
    assert_eq!(cells(&table), [["a.wav", "one"]]);
    assert_eq!(table.header_location().line, 4);
}

#[test]
fn a_row_is_not_taken_for_the_header() {
    let table = Table::parse("t.csv", "file,note\na,b\nfile,text\n", &["file", "text"]).unwrap();
    assert_eq!(table.len(), 2);
    assert_eq!(parse(",value\n0,a\n1,b\n").columns(), ["", "value"]);
    assert_eq!(parse(",,value\n0,0,a\n0,1,b\n").len(), 2);
    assert_eq!(cells(&parse("value\n1,5\n2,5\n")), [["1,5"], ["2,5"]]);
    assert!(failure("a,b\nx,y,z\nu,v,w\n").starts_with("t.csv, line 2: the header on line 1"));
}

#[test]
fn a_quoted_cell_is_one_cell_and_lines_stay_true() {
    for text in [
        "id,q\r\n\r\n1,\"a,\r\n\"\"b\"\"\"\r\n2,5\" nail",
        "id\tq\n\n1\t\"a,\n\"\"b\"\"\"\n2\t5\" nail",
    ] {
        let table = parse(text);
        assert_eq!(cells(&table), [["1", "a,\n\"b\""], ["2", "5\" nail"]]);
        assert!(table.rows().map(|row| row.line()).eq([3, 5]));
    }
}

#[test]
fn stray_quotes_in_tab_separated_text_are_characters() {
    for last in ["end", "end\"", "\"so\" it ends"] {
        let table = parse(&format!("\u{FEFF}id\tq\n1\t\"why\n2\tnot\n3\t{last}\n"));
        assert_eq!(cells(&table), [["1", "\"why"], ["2", "not"], ["3", last]]);
    }
}

#[test]
fn faults_name_file_line_and_cause() {
    for (text, start) in [
        ("", "t.csv: the file is empty"),
        ("\"a,b\nx,y\nu,v\n", "t.csv, line 1: a quote opens here"),
        (",,\n \n", "t.csv: the file is empty"),
        (
            "a,b,a\n1,2,3\n",
            "t.csv, line 1: two columns are named \"a\"",
        ),
        (
            "a,b\n1,2\n\n3\n",
            "t.csv, line 4: the header on line 1 has 2 column(s), but this row has 1",
        ),
        (
            "a,b\n1,2\n3,4,5\n",
            "t.csv, line 3: the header on line 1 has 2 column(s), but this row has 3",
        ),
        ("a,b,c\n1,2,\n3,x, y,\n4,5,\n", "t.csv, line 3: the header"),
        (
            "a,b\n1,\"x\n2,y\n",
            "t.csv, line 2: a quote opens here and never closes",
        ),
        (
            "a,b\n1,\"x\n2,\"y\"\n",
            "t.csv, line 2: a quote opens here, and text follows where it closes on line 3",
        ),
        ("a\tb\n1\t\"x\n2\n", "t.csv, line 3: the header"),
    ] {
        assert!(
            failure(text).starts_with(start),
            "{text:?}: {}",
            failure(text)
        );
    }
}

#[test]
fn lookup_lists_the_columns_and_does_not_choose_between_twins() {
    let table = parse("Temp,TEMP\n1,2\n");
    assert_eq!(table.column(&["TEMP"]).unwrap(), 1);
    assert!(
        table
            .column(&["temp"])
            .unwrap_err()
            .to_string()
            .contains("two columns")
    );
    assert_eq!(
        table.column(&["x", "y"]).unwrap_err().to_string(),
        r#"t.csv, line 1: no column is named "x" or "y"; the header has "Temp", "TEMP""#
    );
}

#[test]
fn the_column_then_the_table_settles_the_decimal_mark() {
    for (text, expected) in [
        ("a;x\na;1,234\nb;2,5", [1.234, 2.5]),
        ("a;x\na;1,234\nb;2.5", [1234.0, 2.5]),
        ("a;x\na;1.234,5\nb;\u{2212}1\u{A0}000", [1234.5, -1000.0]),
        ("word;x\nsum;4\ntotal;4", [4.0, 4.0]),
        ("a;x\na;0,125\nb;1,5E-1", [0.125, 0.15]),
        ("a;x\n0,5;1.234\n1;2", [1234.0, 2.0]),
        ("a,x\na,1.234\nb,+2e3", [1.234, 2000.0]),
    ] {
        assert_eq!(numbers(text).unwrap(), expected.map(Some), "{text:?}");
    }
    let gaps = numbers("a,x\na,1\nb,NA\nc,\nd,#N/A\ne,nan\nf,3").unwrap();
    assert_eq!(gaps, [Some(1.0), None, None, None, None, Some(3.0)]);
}

#[test]
fn doubtful_numbers_are_errors() {
    for (text, part) in [
        ("a;x\na;7\nb;1,234", "line 3: the mark in \"1,234\""),
        ("a;x\na;7\nb;1.234", "line 3: the mark in \"1.234\""),
        ("a,x\na,7\nb,\"1,234\"", "line 3: the mark in \"1,234\""),
        (
            "a;x\na;1.5\nb;2,5",
            "line 3: \"2,5\" in column \"x\" does not fit",
        ),
        (
            "a,x\na,1\nb,inf",
            "line 3: \"inf\" in column \"x\" is not a finite number",
        ),
        ("a,x\na,1\nb,2\nTotal,3", "line 4: this row is the total"),
        ("a,x\na,1e999", "is not a finite number"),
        ("a,x\na,1.2.2024", "is not a finite number"),
        ("a,x\na,1 2", "is not a finite number"),
    ] {
        let message = numbers(text).unwrap_err();
        assert!(message.contains(part), "{message}");
    }
    let named = parse("a;x\na;1,234").numbers_with(1, DecimalMark::Comma);
    assert_eq!(named.unwrap(), [Some(1.234)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded_cases() })]

    #[test]
    fn quoted_cells_come_back(
        // No tabs: with a line break they can make a cell read as rows with stray quotes.
        rows in vec(vec("[aé,;|\"\n ]{0,5}", 2), 1..6),
        separator in "[,;\t|]",
    ) {
        let mut text = ["id", "left", "right"].join(&separator);
        for row in &rows {
            text += "\n7";
            for cell in row {
                text += &format!("{separator}\"{}\"", cell.replace('"', "\"\""));
            }
        }
        let table = Table::parse("t.csv", &text, &["id"]).unwrap();
        let expected: Vec<_> = rows.iter().map(|row| ["7", row[0].trim(), row[1].trim()]).collect();
        prop_assert_eq!(cells(&table), expected);
    }

    #[test]
    fn any_text_is_a_table_or_an_error_that_names_it(text in "(sep=)?[a1é.,;\t\"\r\n ]{0,24}") {
        let outcome = Table::parse("t.csv", &text, &["a"]).and_then(|table| table.numbers(0));
        if let Err(error) = outcome {
            prop_assert!(error.to_string().starts_with("t.csv"));
        }
    }
}

/// A header and 20,000 rows.
fn long_table(separator: char) -> String {
    format!("id{separator}q\r\n") + &format!("7{separator}a question\r\n").repeat(20_000)
}

#[test]
fn a_late_stray_quote_settles_the_quoting_of_the_whole_file() {
    let text = long_table('\t').replacen("a question", "\"early\"", 1);
    assert_eq!(parse(&text).row(0).cell(1), "early");
    let table = parse(&(text + "8\t\"late"));
    assert_eq!(
        [0, 20_000].map(|row| table.row(row).cell(1)),
        ["\"early\"", "\"late"]
    );
}

#[test]
fn a_cell_may_span_many_lines_but_not_the_rest_of_the_file() {
    let cell = "one, \"\"two\"\"\n".repeat(30_000);
    for above in ["id,q\n".to_owned(), long_table(',')] {
        let table = parse(&format!("{above}8,\"{cell}\"\n9,last"));
        let [long, last] = [2, 1].map(|back| table.row(table.len() - back).line());
        assert_eq!(last, long + 30_001);
        assert!(
            failure(&format!("{above}8,\"{cell}\"more")).contains("text follows where it closes")
        );
    }
    let open = long_table(',') + "8,\"open\n" + &format!("9,{:999}\n", "a").repeat(20_000);
    assert!(failure(&open).contains("line 20002: a cell is longer"));
}

#[test]
fn white_space_sets_off_numbers_but_not_words() {
    for text in [
        " 46.8\n353.0\nYear Mnth Day rain\n2019 01 01 0.240\n2019  01 02   1.550 \n2019 01 03 1.000\n",
        "Year Mnth Day\train\n2019 01 01\t0.240\n2019 01 02\t1.550\n2019 01 03\t1.000\n",
    ] {
        let table = parse(text);
        assert_eq!(table.columns(), ["Year", "Mnth", "Day", "rain"]);
        assert_eq!(table.numbers(3).unwrap(), [0.24, 1.55, 1.0].map(Some));
    }
    for (text, width) in [
        ("the question\nwhy not\nhow so\n", 1),
        ("date time\tx\n2020-01-01 10:00\t1\n", 2),
    ] {
        assert_eq!(parse(text).columns().len(), width);
    }
    let commented = "# A long, long note\n".repeat(300) + "a\tb\n1\t2\n";
    assert_eq!(parse(&commented).header_location().line, 301);
}
