//! Tables, folders and labels as people write them, and the errors for bad ones.

use serde_json::json;

use super::{
    SMALL, STAGES, edited, nights, number, predict, scores, trained, with_each, write_folder,
};
use crate::scratch::{Scratch, csv, parsed};

#[test]
fn a_ts_file_has_a_labelled_recording_on_each_line() {
    let scratch = Scratch::new("refrain-tagger");
    let line = |index: usize| {
        format!(
            "{index},2,3,?:4,{},6,?:{}\n",
            index % 2 * 9,
            ["low", "high"][index % 2]
        )
    };
    let text = format!(
        "#A note\n@classLabel true low high\n@data\n{}",
        String::from_iter((0..20).map(line))
    );
    scratch.write("a.ts", &text);
    scratch.write("b.ts", &text);
    let table = refrain_data::Table::read(scratch.path("a.ts"), &[]).unwrap();
    assert_eq!(table.columns(), ["recording", "dim_0", "dim_1", "label"]);
    assert_eq!(
        (
            table.len(),
            [0, 1, 2, 3].map(|column| table.row(4).cell(column))
        ),
        (60, ["a_1", "2", "9", "high"])
    );
    scratch.succeeds(&format!("train a.ts --out run {SMALL}"));
    let scores = scratch.succeeds("eval run a.ts b.ts --json").out;
    assert_eq!(scores.parse::<serde_json::Value>().unwrap()["count"], 40);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, text.as_bytes()).unwrap();
    scratch.write("packed/a.ts.gz", packer.finish().unwrap());
    scratch.succeeds(&format!("train packed --out again {SMALL}"));
    assert!(scratch.read("again/model.safetensors") == scratch.read("run/model.safetensors"));
    scratch.write("short.ts", text + "1,2:low");
    scratch.fails("train short.ts", 1, &["short.ts", "line 24"]);
}

#[test]
fn a_folder_and_a_table_as_people_save_them_give_the_same_model() {
    let scratch = trained(SMALL);
    let (clean, expected) = (csv(&nights()), scratch.succeeds("predict run all.csv").out);
    write_folder(&scratch, "nights", &clean);
    scratch.write("nights/._n0.csv", [0, 5, 22, 7]);
    scratch.write("nights/README.txt", "Eight nights.");
    let european = format!(
        "Study 4\r\n\r\n{}",
        clean
            .replace(',', ";")
            .replace('.', ",")
            .replace('\n', "\r\n")
            .replace("stage", "Stage")
    );
    scratch.write(
        "saved.csv",
        [0xFEFF]
            .into_iter()
            .chain(european.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for data in ["nights", "saved.csv"] {
        assert_eq!(
            scratch.succeeds(&format!("predict run {data}")).out,
            expected
        );
        let said = scratch
            .succeeds(&format!("train {data} --out {data}-run {SMALL}"))
            .err;
        assert_eq!(said.contains("and not README.txt"), data == "nights");
        assert_eq!(
            scratch.succeeds(&format!("predict {data}-run all.csv")).out,
            expected
        );
    }
}

#[test]
fn labels_come_back_as_they_were_written_and_merges_are_remembered() {
    let scratch = Scratch::new("refrain-tagger");
    let coded = with_each(|row| {
        row[5] = if row[2] == "90" {
            "-1"
        } else {
            ["1", "2.0", "3", "10"][STAGES.iter().position(|stage| *stage == row[5]).unwrap()]
        }
        .into()
    });
    scratch.write("coded.csv", &coded);
    assert!(
        scratch
            .succeeds(&format!("train coded.csv --out plain {SMALL}"))
            .err
            .contains("pass it to --unscored")
    );
    assert!(scratch.succeeds("predict plain coded.csv").out.starts_with(
        "id,step,label,probability_-1,probability_1,probability_2,probability_3,probability_10\n"
    ));

    let said = scratch.succeeds(&format!("train coded.csv --out run --unscored -1 --merge 2+3+4=NREM --merge 1=<script> --merge 10=@sum {SMALL}")).err;
    assert!(
        said.contains("masking 7 unscored steps")
            && said.contains("--merge names \"4\", which no step has"),
        "{said}"
    );
    let found = scores(
        &scratch,
        &coded.replace("\nn3,s1,0,", "\nn3,s1,60,60,0,4\nn3,s1,30,60,0,7\nn3,s1,0,"),
        "--report page.html",
    );
    let rows = nights().len() - 1;
    assert_eq!(
        (&found["labels"], &found["count"]),
        (
            &json!(["<script>", "@sum", "NREM", "7"]),
            &json!(rows - 7 + 2)
        )
    );
    let light = nights()
        .iter()
        .filter(|row| row[5].starts_with('N') && row[2] != "90")
        .count();
    assert_eq!(
        (
            &found["classes"]["NREM"]["count"],
            number(&found["classes"]["7"]["recall"])
        ),
        (&json!(light + 1), 0.0)
    );
    assert!(
        !scratch.text("page.html").contains("<script")
            && !scratch.text("run/report.html").contains("<script")
    );
    assert!(
        !scratch
            .succeeds("predict run coded.csv")
            .out
            .contains(",@sum")
    );
}

#[test]
fn bad_input_is_named_with_its_place() {
    let scratch = trained(SMALL);
    let short = edited(|rows| {
        rows.retain(|row| row[0] != "n1" || row[2].parse::<usize>().unwrap() < 360);
        rows[71..73]
            .iter_mut()
            .for_each(|row| row[3..5].fill(String::new()));
    });
    write_folder(&scratch, "short", &short);
    scratch.write("short.csv", short);
    scratch.write("one.csv", edited(|rows| rows.truncate(40)));
    scratch.write("shared.csv", edited(|rows| rows[9][1] = "s9".into()));
    scratch.write("text.csv", edited(|rows| rows[4][3] = "low".into()));
    scratch.write("blank.csv", with_each(|row| row[5].clear()));
    scratch.write("narrow.csv", csv(&nights()).replace("motion", "other"));
    scratch.write("deep/inner/n0.csv", "");
    for (arguments, parts) in [
        (
            "train short.csv",
            &[
                "short.csv, line 72",
                "recording n1 has inputs for 10 steps, but labels for 12",
            ][..],
        ),
        (
            "eval run short",
            &[
                "n1.csv, line 12",
                "recording n1 has inputs for 10 steps, but labels for 12",
            ],
        ),
        ("train one.csv", &["one.csv", "1 subject", "--valid"]),
        (
            "train shared.csv",
            &["shared.csv, line 10", "recording n0 has \"s9\""],
        ),
        ("train text.csv", &["text.csv, line 5", "\"low\"", "pulse"]),
        ("train blank.csv", &["blank.csv", "two classes"]),
        ("eval run blank.csv", &["blank.csv", "none of the classes"]),
        ("predict run narrow.csv", &["narrow.csv", "motion"]),
        ("train deep", &["deep", "only inner"]),
        ("train all.csv all.csv", &["given twice"]),
        ("train all.csv --label sleep", &["all.csv", "sleep"]),
        ("train all.csv --folds 5", &["4 subjects", "--folds 5"]),
        (
            "train all.csv --wake W --step-seconds 30",
            &["--wake names \"W\"", "\"wake\""],
        ),
        ("train all.csv --wake wake", &["--step-seconds"]),
        ("train all.csv --class-weights N4=2", &["\"N4\""]),
        (
            "predict run short --out short/n0.csv",
            &["was not overwritten"],
        ),
    ] {
        scratch.fails(arguments, 1, parts);
    }
    scratch.fails("train all.csv --merge N1+N2", 2, &["N1+N2+N3=NREM"]);
    assert!(scratch.path("runs").read_dir().unwrap().next().is_none());
}

#[test]
fn nights_that_are_numbered_for_each_subject_stay_apart() {
    let scratch = trained(SMALL);
    let numbered =
        with_each(|row| row[0] = (row[0][1..].parse::<usize>().unwrap() % 2).to_string());
    let [expected, found] =
        [csv(&nights()), numbered.clone()].map(|table| predict(&scratch, table));
    assert_eq!([&found[1][0], &found[found.len() - 1][0]], ["s0/0", "s3/1"]);
    assert!(
        found
            .iter()
            .map(|row| &row[1..])
            .eq(expected.iter().map(|row| &row[1..]))
    );

    // A file for each subject.
    let rows = parsed(&numbered);
    for own in rows[1..].chunk_by(|one, other| one[1] == other[1]) {
        scratch.write(
            &format!("people/{}.csv", own[0][1]),
            csv(&[&rows[..1], own].concat()),
        );
    }
    for (data, run) in [("asked.csv", "long"), ("people --id night", "apart")] {
        scratch.succeeds(&format!("train {data} --out {run} {SMALL}"));
        assert!(
            scratch.read(&format!("{run}/model.safetensors"))
                == scratch.read("run/model.safetensors")
        );
    }
}

#[test]
fn nights_that_are_numbered_in_each_file_stay_apart() {
    let scratch = Scratch::new("refrain-tagger");
    let file = |nights: [u8; 2]| {
        let night = |night| format!("{night},50,W\n{night},60,R\n").repeat(10);
        format!("night,heart,stage\n{}", nights.map(night).concat())
    };
    for (name, nights) in [("a.csv", [1, 2]), ("b.csv", [1, 2]), ("c.csv", [2, 3])] {
        scratch.write(name, file(nights));
    }
    scratch.succeeds(&format!("train a.csv b.csv --id night --out run {SMALL}"));
    for (files, expected) in [("a.csv b.csv", "a/1 a/2 b/1 b/2"), ("a.csv c.csv", "1 2 3")] {
        let rows = parsed(&scratch.succeeds(&format!("predict run {files}")).out);
        let mut names = Vec::from_iter(rows[1..].iter().map(|row| &*row[0]));
        names.dedup();
        assert_eq!(names.join(" "), expected);
    }
}
