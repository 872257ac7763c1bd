//! Names that are written in two ways, and rows that are not data.

use crate::formats::stored_for;

#[test]
fn names_that_are_alike_are_warned_of_in_training() {
    let scratch = stored_for("series");
    let table = scratch
        .text("field.csv")
        .replacen("maize", "Maize", 6)
        .replace("A,2021-02-2", "a,2021-02-2");
    scratch.write("mixed.csv", table);
    let said = scratch
        .succeeds("train mixed.csv --target flux --epochs 1")
        .err;
    assert!(
        said.contains(r#"taking "A" and "a" as two sites"#)
            && said.contains(r#""Maize" and "maize" as two categories of "crop""#),
        "{said}"
    );

    let scratch = stored_for("tagger");
    let table = scratch
        .text("nights.csv")
        .replacen("wake", "e\u{301}veil", 1)
        .replace("wake", "éveil");
    let subject = |(line, row): (usize, &str)| {
        format!(
            "{row},{}\n",
            ["subject", "P 1", "p_1", "q", "r"][line.div_ceil(12)]
        )
    };
    scratch.write(
        "mixed.csv",
        String::from_iter(table.lines().enumerate().map(subject)),
    );
    let said = scratch.succeeds("train mixed.csv --epochs 1").err;
    assert!(
        said.contains("(in two Unicode forms) as two classes")
            && said.contains(r#""P 1" and "p_1" as two subjects"#),
        "{said}"
    );
}

#[test]
fn a_later_file_may_spell_categories_and_sites_otherwise() {
    let scratch = stored_for("series");
    let clean = scratch.succeeds("predict series field.csv").out;
    scratch.write(
        "later.csv",
        scratch.text("field.csv").replace("maize", "MAIZE"),
    );
    assert_eq!(scratch.succeeds("predict series later.csv").out, clean);
    let [exact, alike] = ["A", "a"].map(|site| {
        scratch.write("clay.csv", format!("site,clay\n{site},0.9\n"));
        scratch
            .succeeds("predict series field.csv --static clay.csv")
            .out
    });
    assert!(exact == alike && exact != clean);
}

#[test]
fn a_row_of_totals_is_named_as_one() {
    let scratch = stored_for("series");
    scratch.write("total.csv", scratch.text("field.csv") + "Total,,,,,71\n");
    scratch.fails(
        "predict series total.csv",
        1,
        &["total.csv, line 58", "total"],
    );
}

#[test]
fn vectors_in_windows_1252_give_the_same_model() {
    let scratch = stored_for("pairs");
    scratch.write(
        "legacy.txt",
        Vec::from_iter(
            scratch
                .text("vectors.txt")
                .chars()
                .map(|letter| letter as u8),
        ),
    );
    let [clean, legacy] = ["vectors", "legacy"].map(|name| {
        scratch.succeeds(&format!(
            "train pairs.csv --vectors {name}.txt --epochs 1 --hidden 4 --out {name}"
        ));
        scratch.read(&format!("{name}/model.safetensors"))
    });
    assert!(clean == legacy);
}

#[test]
fn a_measurement_named_y_is_not_taken_for_the_label() {
    let scratch = stored_for("tagger");
    scratch.write(
        "moves.csv",
        "id,x,y,gesture\n1,0.1,2,wave\n1,0.2,0.5,wave\n2,0.3,0.7,clap\n",
    );
    scratch.fails(
        "train moves.csv",
        1,
        &["moves.csv, line 3", "\"y\" has 0.5", "--label"],
    );
}
