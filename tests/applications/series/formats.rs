//! Tables from other programs and from loggers.

use std::io::Write;

use refrain_data::Table;

use super::{SMALL, edited, field, number, predict, scores, train, with_field};
use crate::scratch::{Scratch, csv, parsed};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!(
        "{}/fixtures/tables/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

#[test]
fn every_format_gives_the_same_scores_and_parquet_is_written() {
    let scratch = Scratch::new("refrain-series");
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&fixture("field.csv")).unwrap();
    scratch.write("field.csv.gz", packer.finish().unwrap());
    let names = [
        "field.csv",
        "field.parquet",
        "field.xlsx",
        "field.nc",
        "classic.nc",
    ];
    names
        .iter()
        .for_each(|name| scratch.write(name, fixture(name)));
    let all = Vec::from_iter(names.iter().chain(&["field.csv.gz"]).map(|name| {
        scratch.succeeds(&format!(
            "train {name} --target value --out {name}.run {SMALL}"
        ));
        scores(&scratch, &format!("{name}.run {name}"))
    }));
    assert!(all[0]["count"] == 60 && all.iter().all(|own| *own == all[0]));

    let predict = "predict field.csv.run field.xlsx";
    let expected = parsed(&scratch.succeeds(predict).out);
    for name in ["out.parquet", "out.tsv"] {
        scratch.succeeds(&format!("{predict} --out {name}"));
        let table = Table::read(scratch.path(name), &[]).unwrap();
        let rows = table
            .rows()
            .map(|row| [0, 1, 2].map(|column| row.cell(column)));
        assert!(
            table.columns() == expected[0]
                && Vec::from_iter(rows)
                    .iter()
                    .zip(&expected[1..])
                    .filter(|(one, other)| other[..] == one[..])
                    .count()
                    == 60
        );
    }
    assert!(
        scratch.read("out.parquet").starts_with(b"PAR1")
            && scratch.text("out.tsv").starts_with("site\t")
    );
    scratch.fails(
        &format!("{predict} --out out.xlsx"),
        1,
        &["out.xlsx", ".parquet"],
    );
}

#[test]
fn what_pandas_xarray_numpy_and_r_write_keeps_its_meaning() {
    let scratch = Scratch::new("refrain-series");
    let read = |name: &str, bytes: Vec<u8>| {
        scratch.write(name, bytes);
        Table::read(scratch.path(name), &[]).unwrap()
    };
    for (name, expected) in [
        (
            "kinds.parquet",
            "time,value,Q,M,D,list\n2021-03-01 00:00:00+01:00,True,2021Q1,2021-03,2021-03-01,\n\
             2021-04-01 00:00:00+02:00,False,2021Q2,2021-04,2021-04-01,\n\
             2021-05-01 00:00:00+02:00,True,2021Q2,2021-05,2021-05-01,",
        ),
        (
            "merged.xlsx",
            "site,time,value\nA,2021-01-29,0\nA,2021-01-30,1\nBé,2021-01-01,2\nBé,2021-01-02,3",
        ),
        (
            "layers.nc",
            "time,crop,sm_5,sm_10,value,wet\n2021-01-01,rye,1,3,1.5,True\n2021-01-02,oats,2,4,2.5,False",
        ),
    ] {
        let table = read(name, fixture(name));
        let cells = |row: refrain_data::Row| {
            Vec::from_iter((0..table.columns().len()).map(|column| row.cell(column))).join(",")
        };
        let lines = [table.columns().join(",")]
            .into_iter()
            .chain(table.rows().map(cells));
        assert_eq!(Vec::from_iter(lines).join("\n"), expected);
    }
    for text in [
        "# q x\n1 2\n0 3\n",
        "# q,x\n1,2\n0,3\n",
        "\"site\" \"q\"\n\"a b\" 1\n\"c\" 0\n",
        "q,x\nTRUE,2\nFalse,3\n",
    ] {
        let table = read("saved.txt", text.into());
        let numbers = table.numbers(table.column(&["q"]).unwrap());
        assert_eq!(numbers.unwrap(), [Some(1.0), Some(0.0)], "{text}");
    }
}

#[test]
fn bombs_and_other_formats_are_refused_by_name() {
    let scratch = Scratch::new("refrain-series");
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive
        .start_file(
            "[Content_Types].xml",
            zip::write::SimpleFileOptions::default(),
        )
        .unwrap();
    archive.write_all(&vec![b' '; 60 << 20]).unwrap();
    let edf = format!("{:168}24.04.8916.13.00", "0");
    for (name, bytes, cause) in [
        (
            "bomb.xlsx",
            archive.finish().unwrap().into_inner(),
            "times its size",
        ),
        ("bomb.parquet", fixture("bomb.parquet"), "times its size"),
        ("sheets.xlsx", fixture("sheets.xlsx"), "have like columns"),
        ("night.edf", edf.into_bytes(), "MNE"),
        ("old.xls", b"\xD0\xCF\x11\xE0".into(), "save it as .xlsx"),
    ] {
        scratch.write(name, bytes);
        scratch.fails(&format!("train {name} --target value"), 1, &[name, cause]);
    }
}

#[test]
fn codes_units_and_excluded_columns_leave_the_same_weights() {
    let scratch = with_field();
    let with = |code: &str| {
        edited(|rows| {
            (5..300)
                .step_by(20)
                .for_each(|row| (rows[row][7], rows[row + 1][5]) = (code.into(), code.into()))
        })
    };
    train(&scratch, "run", with(""), "");
    let expected = predict(&scratch, with(""), "");
    let mut logged = parsed(&with(""));
    logged.splice(
        1..1,
        parsed("5s,10d,1,%,%,degC,,mg\n,,Avg,Avg,Avg,Avg,Smp,Tot"),
    );
    let mut wider = parsed(&with(""));
    wider
        .iter_mut()
        .for_each(|row| row.push(row[7].replace("flux", "copy")));
    for (run, table, flags, said) in [
        ("low", with("-999"), "", "-999 in 15 rows of \"flux\""),
        ("high", with("9999.9"), "", "9999.9 in 15 rows of \"heat\""),
        (
            "dashes",
            with("").replacen('\n', "\n,,-,-,-,-,,-\n", 1),
            "",
            "masking 15",
        ),
        ("word", with("Ice"), "--missing ice", "masking 15"),
        (
            "units",
            "TOA5,plot,a,b,c,d,e,f,g\n".to_owned() + &csv(&logged),
            "",
            "masking 15",
        ),
        ("wider", csv(&wider), "--exclude copy", "masking 15"),
    ] {
        let printed = train(&scratch, run, table, flags).1;
        assert!(printed.contains(said), "{printed}");
        assert_eq!(
            parsed(&scratch.succeeds(&format!("predict {run} table.csv")).out),
            expected,
            "{run}"
        );
    }
    assert!(
        !train(&scratch, "kept", with("-999"), "--missing none")
            .1
            .contains("masking")
    );
    scratch.fails(
        "train field.csv --target flux --exclude nothing",
        1,
        &["--exclude", "nothing"],
    );
    scratch.write(
        "empty.csv",
        edited(|rows| rows[1..].iter_mut().for_each(|row| row[5].clear())),
    );
    let printed = scratch.succeeds("predict run empty.csv").err;
    assert!(
        printed.contains("no values at all") && !printed.contains("filling"),
        "{printed}"
    );
}

#[test]
fn attributes_are_joined_and_the_site_can_be_an_input() {
    let scratch = with_field();
    scratch.write(
        "all.csv",
        "site,depth,soil\nA,1.5,clay\nB,2,sand\nC,3,clay\n",
    );
    scratch.write("one.csv", "gauge_id;depth\nB;2\nA;1,5\n");
    scratch.write("two.csv", "site,depth\nC,3\n");
    scratch.write("soil.csv", "site,soil\nC,clay\nB,sand\nA,clay\n");
    let model = |run, flags| train(&scratch, run, csv(&field()), flags).0;
    assert!(
        model("whole", "--static all.csv")
            == model(
                "parts",
                "--static one.csv --static two.csv --static soil.csv"
            )
    );

    // Nothing but its name tells that B lies higher.
    let raised = edited(|rows| {
        for row in rows.iter_mut().filter(|row| row[0] == "B") {
            row[7] = (number(&row[7]) + 30.0).to_string();
        }
    });
    scratch.write("raised.csv", raised);
    scratch.succeeds(
        "train raised.csv --target flux --inputs site,heat --epochs 150 --hidden 8 --out run",
    );
    assert!(scores(&scratch, "run raised.csv")["nse"].as_f64().unwrap() > 0.9);
}
