//! Tables and arrays in the forms that people have them.

use std::collections::BTreeMap;

use refrain_data::{Array, write_npy};

use super::{SMALL, edited, field, number, predict, scores, train, with_field};
use crate::scratch::{Rows, Scratch, csv, noise, parsed};

#[test]
fn a_table_as_people_save_it_gives_the_same_model() {
    let (scratch, flags) = (with_field(), "--layered wet --test-after 2021-05-01");
    let clean = train(&scratch, "run", csv(&field()), flags).0;
    assert!(String::from_utf8_lossy(&clean).contains(r#"[\"wet_2\",\"wet_5\",\"wet_10\"]"#));
    let mut shuffled = field();
    shuffled[1..].sort_by_key(|row| row[7].clone());
    let european: String = shuffled
        .iter()
        .map(|row| row.join(";").replace('.', ",") + "\r\n\r\n")
        .collect();
    let european = format!("\u{FEFF}Feldmessungen Süd\r\n\r\n{european}");
    assert!(
        train(
            &scratch,
            "saved",
            european
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<u8>>(),
            flags
        )
        .0 == clean
    );

    let expected = predict(&scratch, csv(&field()), "");
    let by_key: BTreeMap<_, _> = expected.iter().map(|row| (&row[..2], row)).collect();
    let found = predict(&scratch, csv(&shuffled), "");
    assert!(
        shuffled[1..]
            .iter()
            .zip(&found[1..])
            .all(|(input, output)| by_key[&input[..2]] == output)
    );
    let reordered = edited(|rows| {
        rows[0]
            .iter_mut()
            .for_each(|name| *name = name.to_uppercase());
        rows.iter_mut()
            .for_each(|row| row.pop().map(|_| row.reverse()).unwrap());
    });
    assert_eq!(predict(&scratch, reordered, ""), expected);
    scratch.write(
        "lacking.csv",
        edited(|rows| rows.iter_mut().for_each(|row| drop(row.remove(4)))),
    );
    scratch.fails("predict run lacking.csv", 1, &["lacking.csv", "\"wet_5\""]);
}

#[test]
fn dates_are_settled_by_their_column_or_a_flag_and_gaps_are_reported() {
    let scratch = with_field();
    let slashed = |rows: &mut Rows| {
        rows[1..]
            .iter_mut()
            .for_each(|row| row[1] = row[1].rsplit('-').collect::<Vec<_>>().join("/"))
    };
    let early = |rows: &mut Rows| rows.retain(|row| row[1] == "date" || row[1][8..] <= *"12");
    train(&scratch, "run", csv(&field()), "");
    train(&scratch, "settled", edited(slashed), "");
    assert_eq!(
        scores(&scratch, "settled field.csv"),
        scores(&scratch, "run field.csv")
    );

    scratch.write("early.csv", edited(early));
    scratch.write(
        "unclear.csv",
        edited(|rows| [early, slashed].iter().for_each(|change| change(rows))),
    );
    scratch.fails(
        "train unclear.csv --target flux --out no",
        1,
        &["unclear.csv, line 3", "--dates"],
    );
    let expected = scores(&scratch, "run early.csv");
    assert_eq!(
        [
            scores(&scratch, "run unclear.csv --dates dmy"),
            scores(&scratch, "settled unclear.csv")
        ],
        [expected.clone(), expected]
    );
    assert!(
        scratch
            .succeeds("eval run early.csv")
            .err
            .contains("9 gaps in time; the longest is 20 days in site A after 2021-01-12")
    );
}

#[test]
fn arrays_match_tables_and_a_model_of_one_is_tuned_on_the_other() {
    let scratch = Scratch::new("refrain-series");
    let write = |name: &str, shape: &[usize], value: &dyn Fn(usize) -> f64| {
        write_npy(
            std::fs::File::create(scratch.path(name)).unwrap(),
            shape,
            (0..shape.iter().product()).map(|place| value(place) as f32),
        )
        .unwrap();
    };
    let value = |place: usize| {
        if place.is_multiple_of(97) {
            f64::NAN
        } else {
            (16.0 * noise(0, place, 0)).round()
        }
    };
    write("x.npy", &[40, 3, 2, 4], &value);
    write("y.npy", &[40, 3, 1], &|row| value(8 * row + 5));
    write("short.npy", &[39, 3], &value);
    scratch.fails("train x.npy --out no", 1, &["x.npy", "--targets"]);
    scratch.fails(
        "train x.npy --targets short.npy --out no",
        1,
        &["short.npy", "[39, 3]", "[40, 3"],
    );
    scratch.succeeds(&format!(
        "train x.npy --targets y.npy --inputs wet,heat --valid-sites 2 --out run {SMALL}"
    ));
    assert_eq!(scratch.weights("run")["conv1_1.weight"].dims(), [16, 4, 1]);
    scratch.succeeds("predict run x.npy --out p.npy");
    let (array, mut values) = (
        Array::open(&scratch.path("p.npy"), &[]).unwrap().remove(0),
        Vec::new(),
    );
    assert_eq!(array.shape(), [40, 3, 1]);
    array.read(0..120, &mut values).unwrap();

    let rows = (0..120).map(|row| {
        format!(
            "{},{}{},{}\n",
            row % 3,
            row / 3,
            String::from_iter((0..8).map(|place| format!(",{}", value(8 * row + place)))),
            value(8 * row + 5)
        )
    });
    let table = format!(
        "site,time,wet_1,wet_2,wet_3,wet_4,heat_1,heat_2,heat_3,heat_4,flux\n{}",
        String::from_iter(rows)
    );
    let rows = predict(&scratch, table.clone(), "");
    assert!(
        rows.len() == 121
            && rows[1..]
                .iter()
                .zip(values)
                .all(|(row, value)| (number(&row[2]) - value).abs() < 1e-5)
    );
    assert_eq!(parsed(&scratch.succeeds("predict run x.npy").out), rows);

    train(&scratch, "tuned", &table, "--init run --freeze conv,fc");
    let [before, after] = ["run", "tuned"].map(|run| scratch.weights(run));
    for (name, weight) in before {
        let [old, new] = [&weight, &after[&name]]
            .map(|weight| weight.flatten_all().unwrap().to_vec1::<f32>().unwrap());
        assert_eq!(
            old == new,
            name.starts_with("conv") || name.starts_with("fc"),
            "{name}"
        );
    }
    scratch.fails(
        "train table.csv --target flux --init run --hidden 9 --out no",
        1,
        &["--init", "hidden"],
    );
}

#[test]
fn files_are_sites_and_dates_come_before_a_numeric_time() {
    let scratch = with_field();
    for (name, site) in [("north", "A"), ("south", "B")] {
        scratch.write(
            &format!("{name}.csv"),
            edited(|rows| {
                rows.retain(|row| row[0] == site || row[0] == "site");
                rows.iter_mut().for_each(|row| drop(row.remove(0)));
                rows[0][4] = "time".into();
            }),
        );
    }
    scratch.write("plots.csv", "site,area,height\nNorth,1,5\nSouth,2,3\n");
    let said = scratch.succeeds(&format!("train north.csv south.csv --target flux --static plots.csv --inputs time,area,flux --horizon 1 --out run {SMALL}")).err;
    assert!(
        said.contains("the inputs are time, area, past flux\n"),
        "{said}"
    );
    let [both, alone] = ["north.csv south.csv", "south.csv"]
        .map(|files| scratch.succeeds(&format!("predict run {files}")).out);
    assert!(
        alone.contains("\nsouth,2021-01-01,2021-01-02,1,")
            && both.ends_with(alone.split_once('\n').unwrap().1)
    );
}
